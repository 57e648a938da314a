"""A linear program's one form: the least `sum f_j(x_j) + sum g_i((Ax)_i)`, all convex, piecewise linear."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from solvers.engines.least_squares import LeastSquares
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats, Ints
from solvers.types.path import Path

NUDGE = 1e-10


@dataclass(frozen=True, eq=False)
class Functions:
    """A function for each column or row, as the kernel has them: `(m, 3)` knots and `(m, 4)` slopes."""

    knots: Floats
    slopes: Floats

    @classmethod
    def of(cls, knots: tuple[Floats | float, ...], slopes: tuple[Floats | float, ...]) -> Functions:
        return cls(*(np.stack(np.broadcast_arrays(*parts), axis=1) for parts in (knots, slopes)))

    @cached_property
    def present(self) -> Ints:
        """Which of the three knots any function has."""
        return np.flatnonzero(np.isfinite(self.knots).any(axis=0))


def segments(knots: Floats, slopes: Floats, values: Floats) -> Ints:
    """The segment that holds each value or, behind a wall, the nearest one."""
    found = np.zeros(len(values), np.int64)
    for k in range(3):
        found += (values > knots[:, k]) & (slopes[:, k + 1] < np.inf) | (slopes[:, k] == -np.inf)
    return found


def nudges(sizes: Floats) -> Floats:
    """Amounts that are tiny beside these sizes, all different, and the same on every run."""
    return NUDGE * sizes * np.random.default_rng(0).uniform(0.1, 1, len(sizes))


@dataclass(frozen=True, eq=False)
class Points:
    """A row for each lambda: `x` on the `columns` in use, `Ax`, the rows' `duals` and `A'duals`."""

    lambdas: Floats
    columns: Ints
    x: Floats
    products: Floats
    duals: Floats
    gradients: Floats


class Program(ABC):
    """Lambda times `rates` is a column's cost for each unit of distance from its middle knot.

    `nudges`, added to the rows' knots, break ties. `slope_scale` is the size of a large slope.
    """

    loss: LeastSquares
    penalty: ElasticNetPenalty
    columns: Functions
    rows: Functions
    rates: Floats
    nudges: Floats
    slope_scale: float
    mobility: Floats | float = 1.0  # about how far each row moves with a step of the columns
    step_ratio: ClassVar[float]  # longer steps in lambda stir so many rows that they get waypoints

    @abstractmethod
    def block(self, columns: Ints, rows: Ints) -> Floats:
        """Part of `A`, as `(columns, rows)`."""

    @abstractmethod
    def times(self, columns: Ints, x: Floats) -> Floats:
        """`Ax`, for each row of values of these columns."""

    @abstractmethod
    def dots(self, duals: Floats) -> Floats:
        """`A'duals`, for each row of duals."""

    def guess(self, x: Floats, products: Floats, gradient: Floats, lambda_: float) -> Floats | None:
        """About the solution at this lambda, from a point with its `Ax` and `A'duals`; if it can tell."""
        return None

    @abstractmethod
    def lasso_lambda(self, lambda_: float, lasso: Path) -> float:
        """The lambda of the lasso that selects most like it, judging by a lasso solution near that."""

    @abstractmethod
    def certified(self, points: Points) -> Path:
        """The regression coefficients that these solutions stand for, with their `kkt`."""
