"""The least-squares loss, which is exactly a quadratic: one Gram matrix serves a whole stretch of path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from solvers.design.curvature import RowCurvature
from solvers.design.factored import FactoredGram
from solvers.design.matrix import Design
from solvers.design.sparsity import BRIEFLY, dwarfed_by_gram, has_sparse_gram
from solvers.engines.loss import (
    MOST_UNSCREENED,
    NO_HINTS,
    Evaluation,
    Hints,
    Loss,
    Solutions,
    needs_screening,
)
from solvers.engines.quadratic import FEWEST_SWEPT, suits_sweeps
from solvers.kernels.extrapolation import straight_on
from solvers.kernels.lanes import LANES
from solvers.kernels.parallel import chunks
from solvers.kernels.squares import deviances
from solvers.penalties.base import IterativeSolver, Penalty
from solvers.types.arrays import Floats, Ints
from solvers.types.path import Path


@dataclass(frozen=True, eq=False)
class LeastSquares(Loss):
    """`y` has its offset taken off. `y_centre` is its mean, or zero with no intercept, and `y_spread`
    its root mean square about that. A tall problem comes with `gram` and `correlations`, and then its
    rows are never read, so their weights are only asked for when needed."""

    design: Design
    names: Sequence[str]
    n: int
    intercept: bool
    spread: Floats
    y: Floats
    y_centre: float
    y_spread: float
    get_weights: Callable[[], Floats]
    gram: Floats | None = None
    correlations: Floats | None = None

    @cached_property
    def weights(self) -> Floats:
        return self.get_weights()

    @cached_property
    def dense_gram(self) -> Floats | None:
        """For a method that cannot sweep: a tall problem's `gram`, even if it came without."""
        return None if needs_screening(self.size, self.n) else self.gram_of(np.arange(self.size))

    @cached_property
    def sparse_gram(self) -> FactoredGram | None:
        """Where there are too many levels for a dense `gram`, this spares the rows in the same way."""
        if not ((self.swept or self.size > MOST_UNSCREENED) and has_sparse_gram(self.design)):
            return None
        return super().null_hessian(np.arange(self.size))

    @cached_property
    def swept(self) -> bool:
        return self.gram is None and dwarfed_by_gram(self.design, BRIEFLY)

    def on(self, design: Design, names: Sequence[str], spread: Floats) -> LeastSquares:
        return replace(self, design=design, names=names, spread=spread, gram=None, correlations=None)

    def among(self, columns: Ints) -> Loss:
        part = super().among(columns)
        if self.correlations is None:
            return part
        assert isinstance(part, LeastSquares)
        return replace(part, gram=self.gram_of(columns), correlations=self.correlations[columns])

    def row_weights(self) -> Floats:
        return self.weights

    def evaluate(self, support: Ints, intercepts: Floats, values: Floats) -> Evaluation:
        if self.gram is None and not (len(support) and self.sparse_gram):
            return self.evaluate_rows(support, values)
        if not len(support) and self.correlations is not None:
            pull = self.correlations[None].repeat(len(values), axis=0)
            return Evaluation(np.array([self.y_spread**2] * len(values)), pull, np.zeros((len(values), 0)))
        b = np.zeros((len(values), self.size))
        b[:, support] = values
        pull = self.null_pull - self._times(b)
        deviance = deviances(b, np.ascontiguousarray(pull), self.null_pull, self.spread, self.y_spread)
        if np.count_nonzero(unclear := np.isnan(deviance)):
            deviance[unclear] = self.evaluate_rows(support, values[unclear]).deviance
        return Evaluation(deviance, pull, np.zeros((len(values), 0)))

    def evaluate_rows(self, support: Ints, values: Floats) -> Evaluation:
        """`evaluate`, from the residuals."""
        deviance, pull = np.zeros(len(values)), None
        columns = self.design.select(support)
        for rows in chunks(slice(0, self.design.n), self.design.chunk_rows):
            squares, weighted = self._residuals(columns, values, rows)
            deviance += squares
            part = self.design.dots(weighted, rows)
            pull = part if pull is None else pull + part
            self.design.release()
        return Evaluation(deviance, np.asarray(pull), np.zeros((len(values), 0)))

    def scores(self, path: Path) -> tuple[Floats, Floats, Floats]:
        columns = self.design.select(path.support)
        deviance, weighted = self._residuals(columns, path.values, slice(0, columns.n))
        return deviance, weighted[:, None], np.zeros((len(path), 0))

    def minimize(
        self,
        penalty: Penalty,
        working: Ints,
        lambdas: Floats,
        aims: Floats,
        start: Path,
        hints: Hints = NO_HINTS,
    ) -> Solutions:
        known, linear, gram = start.on(working), self.null_pull[None, working], None
        sweeper: IterativeSolver | None
        if penalty.matrix_free:
            sweeper = penalty.product_solver(RowCurvature(self.design, self.intercept, self.weights))
        elif self.gram is None and self.design.is_dense and penalty.prefers_root(self.n):
            sweeper = penalty.root_solver(self.design.select(working).root(self.weights))
        elif self._suits_sweeps(penalty, working):
            sweeper = penalty.sweeper(self.null_hessian(working))
        else:
            gram = self.gram_of(working)
            sweeper = penalty.gram_sweeper(gram) if len(lambdas) > 3 else None
        if sweeper:
            values = _sweep_along(sweeper, linear, lambdas, aims, start.lambdas, known)
        else:
            # Precision is nearly free here, and leaves the caller's own check room for its rounding.
            assert gram is not None
            values = penalty.solver(gram, known[-1]).solve(linear, lambdas, 0.02 * aims)
        intercepts = np.full((len(lambdas), 1), self.y_centre)
        return Solutions(intercepts, values, None, partial(self.evaluate, working, intercepts, values))

    def hessian(self, working: Ints, point: Path) -> Floats:
        return self.gram_of(working)

    def gram_of(self, columns: Ints) -> Floats:
        if self.gram is None:
            return self.sparse_gram.select(columns).formed() if self.sparse_gram else super().gram_of(columns)
        return self.gram if len(columns) == self.size else self.gram[columns[:, None], columns]

    def null_hessian(self, columns: Ints) -> FactoredGram:
        return self.sparse_gram.select(columns) if self.sparse_gram else super().null_hessian(columns)

    @property
    def null_intercepts(self) -> Floats:
        return np.array([self.y_centre])

    def magnitude(self, intercepts: Floats, effects: Floats) -> Floats:
        return np.asarray(self.y_spread + effects.sum(axis=1))

    def _residuals(self, columns: Design, values: Floats, rows: slice) -> tuple[Floats, Floats]:
        """These rows' share of each deviance, and their weighted residuals."""
        residuals = (self.y[rows] - self.y_centre) - columns.times(values, rows)
        weighted = residuals * self.weights[rows]
        return (weighted * residuals).sum(axis=1), weighted

    def _suits_sweeps(self, penalty: Penalty, working: Ints) -> bool:
        if self.sparse_gram:
            return penalty.sweeps and len(working) > FEWEST_SWEPT
        return self.gram is None and suits_sweeps(self.design.select(working), penalty)

    def _times(self, b: Floats) -> Floats:
        if self.gram is None:
            assert self.sparse_gram
            return self.sparse_gram.times(b)
        return b @ self.gram if self.size < 300 else Design.of(self.gram).dots(b)


def _sweep_along(
    sweeper: IterativeSolver, linear: Floats, lambdas: Floats, aims: Floats, at: Floats, known: Floats
) -> Floats:
    """A window of lambdas at a time, each starting on the line through the solutions `known` before it."""
    values = np.empty((len(lambdas), linear.shape[1]))
    for part in chunks(slice(0, len(lambdas)), LANES):
        values[part] = sweeper.solve(linear, lambdas[part], aims[part], straight_on(at, known, lambdas[part]))
        at, known = lambdas[part], values[part]
    return values
