"""B-splines and natural splines, with the very columns of R's `bs` and `ns`."""

from dataclasses import dataclass
from functools import cached_property
from math import factorial
from typing import ClassVar

import numpy as np

from solvers.design.terms.base import (
    Basis,
    Coding,
    Columns,
    Encoder,
    OfColumn,
    Term,
    quantiles,
    range_of,
    require_one,
    require_rising,
    training_values,
)
from solvers.kernels.pieces import evaluate_pieces
from solvers.types.arrays import Floats
from solvers.types.errors import Notice, Refusal, quoted
from solvers.types.options import option

MOST_KNOTS = 200
ORDER = 4


@dataclass(frozen=True, eq=False)
class Pieces:
    """Piece `k` holds from `breaks[k - 1]` up to `breaks[k]`, and the outer two go on for ever.

    There, column `j` is the sum over `d` of `coefficients[k, j, d] * ((x - origins[k]) / unit) ** d`.
    """

    breaks: Floats
    origins: Floats
    unit: float
    coefficients: Floats


@dataclass(frozen=True)
class BSplines(Basis):
    """Cubic B-splines, without the first. Beyond the range, the outer cubics go on."""

    basis = "spline"
    columns_with_no_knots: ClassVar[int] = 3

    knots: tuple[float, ...] = option(description="The inner knots. The range gives the boundary knots.")

    def __post_init__(self) -> None:
        require_rising(self.knots, MOST_KNOTS, "knots")
        low, high = self.range
        if not (0 < high - low < np.inf and all(low < knot < high for knot in self.knots)):
            raise Refusal("`range` must be [least, greatest], with every knot between them.", "range")

    @property
    def names(self) -> list[str]:
        return self.numbered(len(self.knots) + self.columns_with_no_knots)

    @cached_property
    def pieces(self) -> Pieces:
        from scipy.interpolate import BSpline  # slow to import

        low, high = self.range
        breaks = np.array([low, *self.knots, high])
        places = (breaks - low) / (high - low)
        if not (np.diff(places) > 1e-50).all():
            message = f"The knots of {quoted([self.column])} are too close to tell apart. Space them out."
            raise Refusal(message, "features")
        knots = np.pad(places, ORDER - 1, "edge")
        splines = BSpline(knots, np.eye(len(knots) - ORDER)[:, 1:], ORDER - 1)
        taylor = np.stack([splines(np.append(0.0, places), d) / factorial(d) for d in range(ORDER)], axis=2)
        return Pieces(breaks, np.append(low, breaks), high - low, self._constrained(taylor))

    def encode(self, columns: Columns) -> Floats:
        x, pieces = columns.numeric(self.column), self.pieces
        piece, out = np.searchsorted(pieces.breaks, x, "right"), np.empty((len(self.names), len(x)))
        evaluate_pieces(pieces.coefficients, piece, (x - pieces.origins[piece]) / pieces.unit, out)
        return out

    def _constrained(self, taylor: Floats) -> Floats:
        return taylor


@dataclass(frozen=True)
class NaturalSplines(BSplines):
    """Cubic splines with no curvature at the ends of the range. Beyond it, they are straight lines."""

    basis = "natural_spline"
    columns_with_no_knots = 1

    def _constrained(self, taylor: Floats) -> Floats:
        free = np.linalg.qr(taylor[[0, -1], :, 2].T, mode="complete")[0][:, 2:]
        natural = np.ascontiguousarray(free.T @ taylor)
        natural[[0, -1], :, 2:] = 0
        return natural


@dataclass(frozen=True)
class Spline(OfColumn, Term):
    """A cubic B-spline, as R's `bs`, with boundary knots at the column's range."""

    basis = "spline"
    encoder: ClassVar[type[BSplines]] = BSplines

    knots: tuple[float, ...] | None = option(None, description="The inner knots, rising.")
    df: int | None = option(
        None,
        description="In place of `knots`: the number of columns. The knots are then at quantiles.",
        ge=1,
        le=MOST_KNOTS,
    )

    def __post_init__(self) -> None:
        require_one(self, "knots", "df")
        require_rising(self.knots or (), MOST_KNOTS, "knots")
        if self._knot_count < 0:
            raise Refusal("A cubic B-spline has `df` of 3 or more. For fewer, use natural_spline.", "df")

    def learn(self, columns: Columns, weights: Floats, coding: Coding) -> BSplines:
        x = training_values(columns, self.column, weights)
        low, high = range_of(x)
        if not 0 < high - low < np.inf:
            fault = "is constant" if low == high else "spans more than a number can hold"
            raise Refusal(f"Column {quoted([self.column])} {fault}, so it has no spline.", "features")
        knots = quantiles(np.sort(x), self._knot_count).tolist() if self.knots is None else self.knots
        return self.encoder(self.column, (low, high), tuple(knot for knot in knots if low < knot < high))

    def notices(self, learned: Encoder) -> list[Notice]:
        assert isinstance(learned, BSplines)
        if not (lost := self._knot_count - len(learned.knots)):
            return []
        cause = "fall on tied values" if self.knots is None else "are not inside the column's range"
        message = f"{lost} of the knots of {quoted([self.column])} {cause}, and were left out."
        return [Notice("basis_reduced", message)]

    @property
    def _knot_count(self) -> int:
        return len(self.knots or ()) if self.df is None else self.df - self.encoder.columns_with_no_knots


@dataclass(frozen=True)
class NaturalSpline(Spline):
    """A natural cubic spline, as R's `ns`: a straight line beyond the column's range."""

    basis = "natural_spline"
    encoder = NaturalSplines
