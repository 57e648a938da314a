"""The elastic net's solver for thousands of coefficients, where a Cholesky factor would cost too much."""

from collections.abc import Callable

import numpy as np

from solvers.design.blocks import in_lanes
from solvers.design.factored import FactoredGram
from solvers.kernels import net, sweeps
from solvers.kernels.lanes import LANES, aligned_zeros
from solvers.kernels.parallel import chunks
from solvers.penalties.base import QuadraticSolver
from solvers.types.arrays import Floats
from solvers.types.watch import checkpoint

DEPTH = 5  # sweeps between extrapolations
MOST_ROUNDS = 60
MOST_FORMED = 8000  # coefficients whose Gram matrix may be formed after all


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
        self.curvatures, self.rounds = sweeps.diagonal(gram.factors), MOST_ROUNDS
        self.successor: QuadraticSolver | None = None

    def times(self, b: Floats) -> Floats:
        return self.gram.times(b)

    def solve(
        self, linear: Floats, lambdas: Floats, aims: Floats, starts: Floats, reduction: float = 0.0
    ) -> Floats:
        if self.successor:
            return self.successor.solve(linear, lambdas, 0.2 * aims)
        out = np.clip(starts, *self.terms[2:])
        for part in chunks(slice(0, len(lambdas)), LANES):
            c, b = in_lanes(linear[part] if len(linear) > 1 else linear), in_lanes(out[part])
            scale, aim = in_lanes(np.column_stack([lambdas[part], aims[part]]))
            if not self._descend(c, scale, aim, b, reduction):
                self.rounds = 2
                if len(b) <= MOST_FORMED:
                    self.successor = self.direct(self.gram.formed(), out[0])
                    return self.solve(linear, lambdas, aims, starts)
            out[part] = b.T[: part.stop - part.start]
        return out

    def _descend(self, c: Floats, lambdas: Floats, aims: Floats, b: Floats, reduction: float) -> bool:
        gram, images, worst = self.gram, self.gram.images(b), np.empty(LANES)
        history = aligned_zeros((DEPTH + 1) * len(b), LANES).reshape(DEPTH + 1, -1, LANES)
        asked = aims
        for turn in range(self.rounds):
            checkpoint()
            history[0] = b
            for step in range(1, DEPTH + 1):
                sweeps.sweep(gram.factors, self.curvatures, self.terms, c, lambdas, b, images, worst)
                if turn == 0 and step == 1:
                    aims = np.maximum(aims, reduction * np.sqrt(worst))
                if not (worst > aims * aims).any():
                    # Later steps of a sweep disturb earlier ones, so a final answer is checked.
                    if (aims > asked).all():
                        return True
                    worst = self._violations(c, lambdas, b, images)
                    if not (missed := (aims <= asked) & (worst > asked)).any():
                        return True
                    aims = np.where(missed, 0.5 * aims * asked / np.maximum(worst, asked), aims)
                history[step] = b
            self._extrapolate(history, c, lambdas, b, images)
        return False

    def _violations(self, c: Floats, lambdas: Floats, b: Floats, images: Floats) -> Floats:
        products = np.empty_like(b)
        sweeps.collect(self.gram.factors, images, products)
        return np.asarray(
            net.violations((c - products).T.copy(), b.T.copy(), *self.terms, lambdas).max(axis=1)
        )

    def _extrapolate(self, history: Floats, c: Floats, lambdas: Floats, b: Floats, images: Floats) -> None:
        """Move each lane to the mix of its iterates whose steps best cancel, if that lowers its objective."""
        products, trial, values = (
            np.zeros((DEPTH, DEPTH, LANES)),
            aligned_zeros(len(b), LANES),
            np.empty((2, LANES)),
        )
        sweeps.step_products(history, products)
        systems = products.T / (products[0, 0, :, None, None] + 1e-300) + 1e-12 * np.eye(DEPTH)
        shares = np.linalg.solve(systems, np.ones(DEPTH)).T
        sweeps.blend(history, np.ascontiguousarray(shares / shares.sum(axis=0)), self.terms, trial)
        trial_images = self.gram.images(trial)
        sweeps.objectives(self.terms, c, lambdas, b, images, self.gram.height, values[0])
        sweeps.objectives(self.terms, c, lambdas, trial, trial_images, self.gram.height, values[1])
        better = values[1] <= values[0] + 1e-14 * np.abs(values[0])
        np.copyto(b, trial, where=True if better.all() else better)
        np.copyto(images, trial_images, where=True if better.all() else better)
