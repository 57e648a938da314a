"""Orthogonal and fractional polynomials."""

from dataclasses import dataclass

import numpy as np

from solvers.design.checks import row_of
from solvers.design.terms.base import (
    Basis,
    Coding,
    Columns,
    OfColumn,
    Term,
    range_of,
    require_one,
    training_values,
)
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal, quoted
from solvers.types.options import option

MOST_DEGREE = 25
POWERS = (-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0)
MOST_REPEATS = 3


@dataclass(frozen=True)
class Orthogonal(Basis):
    """Polynomials in `u = x - centre`: `p[0] = 1 / norms[0]`, and
    `p[k + 1] = ((u - shifts[k]) p[k] - norms[k] p[k - 1]) / norms[k + 1]` with `p[-1] = 0`."""

    basis = "polynomial"

    centre: float = option(description="Subtracted first, so that a column far from zero keeps its digits.")
    shifts: tuple[float, ...] = option(description="The recurrence's shifts: one for each degree.")
    norms: tuple[float, ...] = option(description="The recurrence's norms: one more than shifts.", gt=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= len(self.shifts) == len(self.norms) - 1 <= MOST_DEGREE:
            raise Refusal(f"`shifts` takes 1 to {MOST_DEGREE} values, and `norms` one more.", "shifts")

    @property
    def names(self) -> list[str]:
        return self.numbered(len(self.shifts))

    def encode(self, columns: Columns) -> Floats:
        u = columns.numeric(self.column) - self.centre
        out = np.empty((len(self.shifts), len(u)))
        before: Floats | float = 0.0
        last: Floats | float = 1 / self.norms[0]
        for k, row in enumerate(out):
            np.subtract(u, self.shifts[k], out=row)
            row *= last
            row -= self.norms[k] * before
            row /= self.norms[k + 1]
            before, last = last, row
        return out


@dataclass(frozen=True)
class Polynomial(OfColumn, Term):
    """Polynomials that are orthogonal on the training rows, as R's `poly`."""

    basis = "polynomial"

    degree: int = option(description="The highest power, and the number of columns.", ge=1, le=MOST_DEGREE)

    def learn(self, columns: Columns, weights: Floats, coding: Coding) -> Orthogonal:
        x, weights = training_values(columns, self.column, weights), weights[weights > 0]
        if all(len(np.unique(some)) <= self.degree for some in (x[:1000], x)):
            raise Refusal(
                f"A polynomial of degree {self.degree} needs more distinct values than that, and column "
                f"{quoted([self.column])} has {len(np.unique(x))}. Lower the degree.",
                "features",
            )
        centre = float(np.average(x, weights=weights))
        u, shifts, norms = x - centre, [], [len(x) ** 0.5]
        before, last = np.zeros(len(x)), np.sqrt(weights / weights.sum())
        for _ in range(self.degree):
            following = u * last
            shifts.append(float(following @ last))
            following -= shifts[-1] * last
            following -= norms[-1] * before
            norms.append(float(np.linalg.norm(following)))
            if not 1e-100 < norms[-1] < 1e100:
                message = f"Column {quoted([self.column])} varies by over 1e100 or under 1e-100. Rescale it."
                raise Refusal(message, "data")
            following /= norms[-1]
            before, last = last, following
        return Orthogonal(self.column, range_of(x), centre, tuple(shifts), tuple(norms))


@dataclass(frozen=True)
class Powers(Basis):
    """Powers of `x + shift`. Power 0 is its logarithm, and each repeat of a power multiplies by that."""

    basis = "fractional_polynomial"

    powers: tuple[float, ...] = option(description="One for each column.")
    shift: float = option(0.0, description="Added to the column first.")

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_powers(self.powers)

    @property
    def names(self) -> list[str]:
        return self.numbered(len(self.powers))

    @property
    def logarithms(self) -> list[int]:
        """How many times each column is multiplied by the logarithm."""
        return [self.powers[:k].count(power) + (power == 0) for k, power in enumerate(self.powers)]

    def encode(self, columns: Columns) -> Floats:
        x = columns.numeric(self.column) + self.shift
        if (x <= 0).any():
            title = f"Column {quoted([self.column])}" + (" plus its shift" if self.shift else "")
            raise Refusal(
                f"{title} is zero or negative in {row_of(x <= 0, columns.rows)}, but a fractional polynomial "
                "takes logarithms and roots of it, which need positive values. Leave such rows out, or fit "
                "the term with a `shift` that lifts them above zero.",
                "data",
            )
        out, logarithm = np.empty((len(self.powers), len(x))), np.log(x)
        for row, power, times in zip(out, self.powers, self.logarithms, strict=True):
            row[:] = x**power
            for _ in range(times):
                row *= logarithm
        return out


@dataclass(frozen=True)
class FractionalPolynomial(OfColumn, Term):
    """Royston and Altman's powers of a positive column, given or searched for."""

    basis = "fractional_polynomial"

    powers: tuple[float, ...] | None = option(
        None,
        description="From -2, -1, -0.5, 0, 0.5, 1, 2 and 3, where 0 is the logarithm. A repeated power is "
        "multiplied by the logarithm.",
    )
    degree: int | None = option(
        None,
        description="In place of `powers`: search for so many, by the least deviance.",
        ge=1,
        le=MOST_REPEATS,
    )
    shift: float = option(0.0, description="Added to the column first, to make it positive.")

    def __post_init__(self) -> None:
        require_one(self, "powers", "degree")
        if self.powers is not None:
            _require_powers(self.powers)

    @property
    def learned_in_folds(self) -> bool:
        return self.powers is None

    def learn(self, columns: Columns, weights: Floats, coding: Coding) -> Powers:
        assert self.powers is not None, "The search needs the response, so it has run before."
        x = training_values(columns, self.column, weights)
        return Powers(self.column, range_of(x), self.powers, self.shift)


def _require_powers(powers: tuple[float, ...]) -> None:
    if not powers or not set(powers) <= set(POWERS) or max(map(powers.count, POWERS)) > MOST_REPEATS:
        known = ", ".join(f"{power:g}" for power in POWERS)
        raise Refusal(f"`powers` takes one or more of {known}, each up to {MOST_REPEATS} times.", "powers")
