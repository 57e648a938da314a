"""The elastic net's solver for thousands of coefficients, where a Cholesky factor would cost too much."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from solvers.design.blocks import in_lanes
from solvers.design.factored import FactoredGram
from solvers.kernels import net, sweeps
from solvers.kernels.lanes import LANES, aligned
from solvers.kernels.parallel import chunks
from solvers.penalties.base import QuadraticSolver
from solvers.types.arrays import Floats
from solvers.types.watch import checkpoint

PLAIN = 3  # sweeps before any extrapolation, which costs as much as two
DEPTH = 6  # sweeps between extrapolations
OVERSHOOT = 1.2  # of each step
PATIENCE = 400, 3000  # the least and most sweeps to try; between them, about half the cost of a factor
MOST_FORMED = 8000  # coefficients whose Gram matrix may be formed after all


@dataclass
class _Window:
    """Solutions as `rows` and, last first, in lanes. So they keep their lanes as the first ones finish."""

    rows: Floats
    b: Floats
    images: Floats
    products: Floats | None = None

    def ends_with(self, rows: Floats) -> bool:
        return np.array_equal(rows, self.rows[-len(rows) :])


class Sweeper:
    """Coordinate descent with Anderson's extrapolation.

    Strong correlation can stall it. It then hands over to the `direct` solver for a formed Gram matrix,
    or if that is too large, returns what it has and spends little more.
    """

    def __init__(
        self,
        gram: FactoredGram,
        terms: tuple[Floats, Floats, Floats, Floats],
        direct: Callable[[Floats, Floats], QuadraticSolver],
    ) -> None:
        self.gram, self.terms, self.direct = gram, terms, direct
        self.curvatures = sweeps.diagonal(gram.factors) / OVERSHOOT
        self.most = int(np.clip(len(self.curvatures) ** 3 / (80 * gram.matrix.nnz + 1), *PATIENCE))
        self.successor: QuadraticSolver | None = None
        self.last: _Window | None = None  # A GLM comes back with these solutions.

    def times(self, b: Floats) -> Floats:
        if self.last and self.last.ends_with(b):
            return self._products(self.last)[len(b) - 1 :: -1].copy()
        return self.gram.times(b)

    def solve(
        self, linear: Floats, lambdas: Floats, aims: Floats, starts: Floats, reduction: float = 0.0
    ) -> Floats:
        if self.successor:
            return self.successor.solve(linear, lambdas, 0.2 * aims)
        out, linear = np.empty(starts.shape), np.broadcast_to(linear, starts.shape)
        for part in chunks(slice(0, len(lambdas)), LANES):
            if not (self.last and self.last.ends_with(starts[part])):
                b = in_lanes(np.clip(starts[part][::-1], *self.terms[2:]))
                self.last = _Window(starts[part], b, self.gram.images(b))
            converged = self._descend(
                self.last, linear[part][::-1].copy(), lambdas[part][::-1].copy(), aims[part][::-1], reduction
            )
            self.last.rows = out[part] = self.last.b.T[part.stop - part.start - 1 :: -1].copy()
            if not converged:
                self.most = PLAIN + DEPTH
                if len(self.curvatures) <= MOST_FORMED:
                    self.successor = self.direct(self.gram.formed(), out[0])
                    return self.solve(linear, lambdas, aims, starts)
        return out

    def _descend(
        self, window: _Window, linear: Floats, lambdas: Floats, asked: Floats, reduction: float
    ) -> bool:
        count, c, scales = len(lambdas), in_lanes(linear), in_lanes(lambdas[:, None])[0]
        steepest, aims = np.empty(LANES), asked
        history = aligned((DEPTH + 1) * len(c), LANES).reshape(DEPTH + 1, -1, LANES)
        for turn in range(self.most):
            checkpoint()
            sweeps.sweep(
                self.gram.factors, self.curvatures, self.terms, c, scales, window.b, window.images, steepest
            )
            window.products, worst = None, np.sqrt(steepest[:count])
            if turn == 0:
                aims = np.maximum(aims, reduction * worst)
            if not (worst > aims).any():
                # Later steps of a sweep disturb earlier ones, so a final answer is checked.
                if (aims > asked).all():
                    return True
                pull = linear - self._products(window)[:count]
                worst = net.violations(pull, window.b.T[:count].copy(), *self.terms, lambdas).max(axis=1)
                if not (missed := (aims <= asked) & (worst > asked)).any():
                    return True
                aims = np.where(missed, 0.5 * aims * asked / np.maximum(worst, asked), aims)
            if turn >= PLAIN - 1:
                history[step := (turn - PLAIN) % DEPTH + 1 if turn >= PLAIN else 0] = window.b
                if step == DEPTH:
                    self._extrapolate(history, c, scales, window)
                    history[0] = window.b
        return False

    def _products(self, window: _Window) -> Floats:
        if window.products is None:
            window.products = self.gram.products(window.images)
        return window.products

    def _extrapolate(self, history: Floats, c: Floats, lambdas: Floats, window: _Window) -> None:
        """Move each lane to the mix of its iterates whose steps best cancel, if that lowers its objective."""
        products, trial = np.zeros((DEPTH, DEPTH, LANES)), aligned(len(c), LANES)
        sweeps.step_products(history, products)
        systems = products.T / (products[0, 0, :, None, None] + 1e-300) + 1e-12 * np.eye(DEPTH)
        shares = np.linalg.solve(systems, np.ones(DEPTH)).T
        sweeps.blend(history, np.ascontiguousarray(shares / shares.sum(axis=0)), self.terms, trial)
        images, (old, new) = self.gram.images(trial), np.empty((2, LANES))
        sweeps.objectives(self.gram.factors, self.terms, c, lambdas, window.b, window.images, old)
        sweeps.objectives(self.gram.factors, self.terms, c, lambdas, trial, images, new)
        for lane in (~(new <= old + 1e-14 * np.abs(old))).nonzero()[0]:
            trial[:, lane], images[:, lane] = window.b[:, lane], window.images[:, lane]
        window.b, window.images, window.products = trial, images, None
