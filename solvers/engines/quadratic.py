"""A loss's second-order model plus the penalty, with the intercepts solved for in closed form."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy.sparse import csc_array

from solvers.design.blocks import arrays
from solvers.design.curvature import RowCurvature, divide
from solvers.design.factored import FactoredGram
from solvers.design.matrix import Design
from solvers.design.sparsity import BRIEFLY, gram_outweighs, has_sparse_gram, sparse_gram
from solvers.kernels import intercepts, sparse, stride
from solvers.penalties.base import IterativeSolver, Penalty, QuadraticSolver
from solvers.penalties.conjugate import ConjugateSolver
from solvers.penalties.elastic_net import ActiveSetSolver
from solvers.types.arrays import Floats, Ints

FEWEST_SWEPT = 600  # coefficients, below which a Cholesky factor is always cheap
MOST_COMPILED = 1000  # coefficients


@dataclass(frozen=True, eq=False)
class Quadratic:
    """`corner` is the intercepts' own curvature. When the coefficients move by `d`, the best intercepts
    move by `-coupling @ d`, and `times` multiplies by the curvature that is then left."""

    times: Callable[[Floats], Floats]
    solver: QuadraticSolver | IterativeSolver
    corner: Floats
    coupling: Floats
    iterative: bool

    @classmethod
    def explicit(
        cls, gram: Floats, corner: Floats, coupling: Floats, penalty: Penalty, start: Floats, rough: bool
    ) -> Quadratic:
        if rough and (sweeper := penalty.gram_sweeper(gram)):
            return cls(sweeper.times, sweeper, corner, coupling, True)
        solver = penalty.solver(gram, start)
        times = solver.times if isinstance(solver, ActiveSetSolver) else Design.of(gram).times
        return cls(times, solver, corner, coupling, False)

    @classmethod
    def implicit(
        cls, gram: FactoredGram, corner: Floats, coupling: Floats, penalty: Penalty, rough: bool
    ) -> Quadratic:
        return cls((solver := penalty.sweeper(gram, rough)).times, solver, corner, coupling, True)

    @classmethod
    def rooted(cls, design: Design, weights: Floats, intercept: bool, penalty: Penalty) -> Quadratic:
        """For one predictor whose rows have these curvatures, from the weighted columns themselves."""
        corner, means = np.full((int(intercept),) * 2, weights.sum() + 1e-300), np.zeros((0, design.p))
        if intercept:
            means = design.dots(weights[None]) / corner
            design = design.less(means[0])
        solver = penalty.root_solver(design.root(weights))
        return cls(solver.times, solver, corner, means, True)

    @classmethod
    def matrix_free(cls, curvature: RowCurvature, penalty: Penalty) -> Quadratic:
        solver = penalty.product_solver(curvature)
        return cls(solver.times, solver, curvature.corner, curvature.coupling, True)

    def goals(self, points: Floats, pulls: Floats, products: Floats | None = None) -> Floats:
        """The linear terms whose minima are the Newton steps from these points."""
        if products is None:
            products = self.times(points[:, : self.coupling.shape[1]])
        return intercepts.goals(points, pulls, products, self.coupling, self.corner)

    def minimize(self, goals: Floats, lambdas: Floats, aims: Floats, guesses: Floats) -> Floats:
        m = self.coupling.shape[1]
        if self.iterative:  # Sweeps pay for every digit, and the model is only right to about one.
            b = cast(IterativeSolver, self.solver).solve(
                goals[:, :m], lambdas, 0.7 * aims, guesses[:, :m], 0.2
            )
        else:
            b = cast(QuadraticSolver, self.solver).solve(goals[:, :m], lambdas, stride.EXACTNESS * aims)
        return intercepts.completed(np.ascontiguousarray(b), goals, self.coupling, self._inverse)

    @property
    def outdone(self) -> bool:
        """Whether its solver has become slower than one with Hessians."""
        return isinstance(self.solver, ConjugateSolver) and self.solver.outdone

    @cached_property
    def compiled(self) -> stride.Model | None:
        """For many steps in one kernel, which cannot be stopped, and so must be brief."""
        if not isinstance(solver := self.solver, ActiveSetSolver) or len(solver.b) > MOST_COMPILED:
            return None
        own = solver.gram, solver.terms, solver.b, solver.active
        return stride.Model(*own, self.coupling, self.corner, self._inverse)

    @cached_property
    def _inverse(self) -> Floats:
        return divide(self.corner, np.eye(len(self.corner)))


def without_intercepts(hessian: Floats, m: int) -> tuple[Floats, Floats, Floats]:
    """The Schur complement for the first `m` entries, the intercepts' corner, and their coupling."""
    corner = hessian[m:, m:] + 1e-300 * np.eye(len(hessian) - m)
    coupling = np.ascontiguousarray(divide(corner, hessian[m:, :m]))
    fitted = np.dot(hessian[:m, m:], coupling)
    return np.subtract(hessian[:m, :m], fitted, out=fitted), corner, coupling


def suits_sweeps(design: Design, penalty: Penalty, terms: float = 1) -> bool:
    """Whether a Gram matrix of the penalty's coefficients would dwarf the design, if sweeps take so many
    `terms` for each of its entries."""
    m = len(penalty.lower)
    if design.is_dense:
        return penalty.sweeps and m > max(3000, 2 * design.n)
    return penalty.sweeps and m > FEWEST_SWEPT and gram_outweighs(design, m, BRIEFLY * terms)


def factored(curvature: RowCurvature, slots: Ints) -> tuple[FactoredGram, Floats, Floats]:
    """As `without_intercepts`, for the coefficients at these `slots` of a flattened `(K, p)` array."""
    design, roots, corner = curvature.design, curvature.roots, curvature.corner
    count, (predictor, column) = len(roots), np.divmod(slots, design.p)
    ones = roots.swapaxes(1, 2).reshape(count, -1)[: len(corner)]
    if square := count == 1 and has_sparse_gram(design):
        a, sums, shift = sparse_gram(design, curvature.weights)
        cross = np.tile(sums, (len(ones), 1))
    else:
        columns, shift = design.compressed
        a = _spread_rows(columns, column, predictor, roots)
        cross = (a.T @ ones.T).T
    q = np.linalg.inv(np.linalg.cholesky(corner)) @ cross
    coupling = divide(corner, cross) - shift[column] * (predictor == np.arange(len(ones))[:, None])
    gram = FactoredGram.of(a, q.T, bool(square))
    if count > 1:
        whole = np.bincount(column)[column] == count
        gram = replace(gram, siblings=whole.nonzero()[0].reshape(count, -1).T.copy())
    return gram, corner, np.ascontiguousarray(coupling)


def _spread_rows(matrix: csc_array, column: Ints, predictor: Ints, roots: Floats) -> csc_array:
    """These columns with each row's terms one after another, but for those that a predictor lacks."""
    used = roots.any(axis=2) if len(roots) > 1 else np.ones((1, 1), bool)
    starts, places, data = sparse.spread_rows(*arrays(matrix), column, predictor, roots, used)
    return csc_array((data, places, starts), shape=(roots[0].size, len(column)))
