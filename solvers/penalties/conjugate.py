"""Ridge, or no penalty, for a dense multinomial whose Hessians cost more than products with the design.

Newton's equations are solved by conjugate gradients. The preconditioner is the Hessian that the rows would
give if all had their mean curvature, which one decomposition inverts for every lambda and class.
"""

from dataclasses import dataclass

import numpy as np

from solvers.design.curvature import RowCurvature
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.penalties.sweeper import MOST_FORMED
from solvers.types.arrays import Floats, Ints
from solvers.types.watch import checkpoint

FEWEST_PRODUCTS = 25  # that a step must be worth: about three for each lambda of a window
MOST_PRODUCTS = 300  # in one step, for each lambda


def worth_in_products(n: int, p: int, classes: int) -> float:
    """What a window's Newton step costs with Hessians and their factors, as fitted to timings."""
    return (0.024 * p**2 * classes * (2 * classes - 1) + 0.01 * n * p * (classes - 1)) / (n + p / 2)


@dataclass(frozen=True, eq=False)
class ConjugatePenalty(ElasticNetPenalty):
    """With no bounds. The rows of `basis` are the directions in which least squares has the curvatures
    `spectrum`, and the penalty those of `penalized`. Solutions lie in their span."""

    matrix_free, sweeps = True, False

    basis: Floats
    spectrum: Floats
    penalized: Floats

    @classmethod
    def of(
        cls, plain: ElasticNetPenalty, basis: Floats, spectrum: Floats, penalized: Floats
    ) -> ConjugatePenalty:
        return cls(plain.unit, plain.lower, plain.upper, plain.l1, plain.l2, basis, spectrum, penalized)

    def select(self, indices: Ints) -> ElasticNetPenalty:
        return self if len(indices) == len(self.l2) else super().select(indices)

    def product_solver(self, curvature: RowCurvature) -> ConjugateSolver:
        return ConjugateSolver(self, curvature)


class ConjugateSolver:
    """As classes separate, rows lose curvature unevenly, and the products mount. It is then `outdone`,
    unless the Hessian is too large to form."""

    def __init__(self, penalty: ConjugatePenalty, curvature: RowCurvature) -> None:
        self.penalty, self.multiply = penalty, curvature.times
        means, self.classes = np.linalg.eigh(curvature.total)
        self.curvatures = np.outer(np.where(means > 1e-12 * means.max(), means, 0.0), penalty.spectrum)
        self.last = np.empty((2, 0, m := len(penalty.l2)))
        worth = worth_in_products(curvature.design.n, curvature.design.p, len(means))
        self.budget, self.outdone = 1.5 * worth if m <= MOST_FORMED else np.inf, False

    def times(self, b: Floats) -> Floats:
        return self.last[1, -len(b) :] if self._gave(b) else self.multiply(b)

    def solve(
        self, linear: Floats, lambdas: Floats, aims: Floats, starts: Floats, reduction: float = 0.0
    ) -> Floats:
        b = starts.copy() if self._gave(starts) else self._in_span(starts)
        ridge = np.outer(lambdas, self.penalty.l2)
        residuals = linear - self.times(b) - ridge * b
        aims = np.maximum(aims, reduction * np.abs(residuals).max(axis=1))
        whole = self.curvatures + lambdas[:, None, None] * self.penalty.penalized
        softness = np.divide(1, whole, out=np.zeros(whole.shape), where=whole > 0)
        directions, previous, live = np.zeros(b.shape), np.full(len(b), np.inf), np.arange(len(b))
        spent = 0
        for _ in range(MOST_PRODUCTS):
            checkpoint()
            spent += len(live)
            current = np.vecdot(residuals[live], scaled := self._scaled(residuals[live], softness[live]))
            along = directions[live] = scaled + (current / previous[live])[:, None] * directions[live]
            images = self.multiply(along) + ridge[live] * along
            lengths = current / np.vecdot(along, images)
            lengths = np.where(sound := (lengths > 0) & (lengths < np.inf), lengths, 0.0)[:, None]
            b[live] += lengths * along
            residuals[live] -= lengths * images
            previous[live] = current
            live = live[sound & (np.abs(residuals[live]).max(axis=1) > aims[live])]
            self.outdone = spent > self.budget
            if self.outdone or not len(live):
                break
        self.last = np.array([b, linear - residuals - ridge * b])
        return b

    def _gave(self, b: Floats) -> bool:
        """Whether these are its last solutions, or the later of them."""
        return np.array_equal(b, self.last[0, -len(b) :])

    def _in_span(self, b: Floats) -> Floats:
        """Collinear columns leave directions that no step takes, so a start must have none of them."""
        basis, l2 = self.penalty.basis, self.penalty.l2
        if len(basis) == basis.shape[1]:
            return b.copy()
        spanned = ((b * l2).reshape(-1, basis.shape[1]) @ basis.T @ basis).reshape(b.shape)
        return np.where(l2 > 0, spanned, b)

    def _scaled(self, residuals: Floats, softness: Floats) -> Floats:
        basis = self.penalty.basis
        rotated = (residuals.reshape(-1, basis.shape[1]) @ basis.T).reshape(softness.shape)
        steps = self.classes @ (softness * (self.classes.T @ rotated))
        return np.asarray(steps.reshape(-1, len(basis)) @ basis).reshape(residuals.shape)
