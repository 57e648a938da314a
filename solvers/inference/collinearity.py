"""How nearly the columns of a design repeat each other."""

from dataclasses import dataclass

import numpy as np

from solvers.engines.loss import MOST_UNSCREENED
from solvers.engines.plain import COLLINEAR, triangle_from_rows
from solvers.engines.ridge import Rotation
from solvers.path.identification import complete_categories, identified
from solvers.path.problem import Problem
from solvers.types.arrays import Floats, Ints
from solvers.types.watch import checkpoint, need_memory


@dataclass(frozen=True, eq=False)
class Collinearity:
    """Infinity marks an exact dependence, and NaN the `vif` of a constant.

    That a category's levels add up to a constant is no fault of the data: the zero singular value
    that this gives is listed, but counts neither in `condition_number` nor in `vif`.
    """

    singular_values: Floats
    condition_number: float
    vif: Floats

    @classmethod
    def of(cls, problem: Problem) -> Collinearity | None:
        """None if both sides of the design are too long to decompose."""
        varying = np.flatnonzero(problem.deviations)
        if min(problem.n, len(varying)) > MOST_UNSCREENED:
            return None
        columns, vif = identified(problem, varying), np.where(problem.deviations > 0, np.inf, np.nan)
        if not len(columns):
            return cls(np.zeros(min(problem.n, problem.p)), np.nan, vif)
        if len(columns) > problem.n:
            square = Rotation.of(problem.loss, np.ones(problem.p)).loss
            values = square.spread[: square.design.p][::-1]
        else:
            lengths, directions = _directions(problem, columns)
            checkpoint()
            mix = _in_terms_of(problem, columns)
            vif[varying] = _inflation(problem, columns, mix, lengths, directions)[varying]
            root = lengths[:, None] * directions @ mix
            checkpoint()
            values = np.linalg.svdvals(root * problem.loss.spread[: problem.p])
        padded = np.zeros(min(problem.n, problem.p))
        padded[: len(values)] = values * np.sqrt(problem.total_weight)
        return cls(padded, values[0] / values[-1] if len(values) >= len(columns) else np.inf, vif)


def _directions(problem: Problem, columns: Ints) -> tuple[Floats, Floats]:
    """The non-zero singular values of these columns at unit length, and their right vectors as rows."""
    loss, spread = problem.loss, problem.loss.spread[columns]
    need_memory(48 * len(columns) ** 2, "a decomposition of the Gram matrix")
    squares, vectors = np.linalg.eigh(loss.gram_of(columns) / np.outer(spread, spread))
    if squares[0] > 1e-7 * squares[-1]:
        return np.sqrt(squares), vectors.T
    _, lengths, directions = np.linalg.svd(
        triangle_from_rows(loss.design.select(columns), loss.row_weights()) / spread
    )
    return lengths[lengths > COLLINEAR], directions[lengths > COLLINEAR]


def _in_terms_of(problem: Problem, columns: Ints) -> Floats:
    """Every column as a combination of the identified ones, all at unit length."""
    mix = np.zeros((len(columns), problem.p))
    mix[np.arange(len(columns)), columns] = 1
    sizes = problem.loss.spread[: problem.p] * problem.scales
    constant = np.zeros(len(columns))  # which centring removes; with no intercept, one category carries it
    for levels in complete_categories(problem, problem.deviations > 0):
        total = mix[:, levels] @ sizes[levels]
        missing = levels.start + np.flatnonzero((sizes[levels] > 0) & ~mix[:, levels].any(axis=0))
        if len(missing):
            mix[:, missing[0]] = (constant - total) / sizes[missing[0]]
        else:
            constant = total
    return mix


def _inflation(problem: Problem, columns: Ints, mix: Floats, lengths: Floats, directions: Floats) -> Floats:
    """Each column against the others. A level of a complete category is set against the other terms."""
    loadings = directions / lengths[:, None]
    vif = np.full(problem.p, np.inf)
    vif[columns] = np.where((directions**2).sum(axis=0) > 1 - 1e-9, (loadings**2).sum(axis=0), np.inf)
    for levels in complete_categories(problem, problem.deviations > 0) if problem.loss.intercept else []:
        own = (levels.start <= columns) & (columns < levels.stop)
        if own.any() and np.isfinite(vif[columns[own]]).all():
            part = mix[own, levels]
            left = (part * np.linalg.solve(loadings[:, own].T @ loadings[:, own], part)).sum(axis=0)
            vif[levels] = np.divide(1, left, out=np.full(len(left), np.nan), where=left > 0)
    return vif
