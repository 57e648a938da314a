"""The elastic net's solver for thousands of coefficients, where a Cholesky factor would cost too much."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from solvers.design.blocks import in_lanes
from solvers.design.factored import FactoredGram
from solvers.kernels import momentum, net, sweeps
from solvers.kernels.lanes import LANES, aligned_zeros
from solvers.kernels.parallel import chunks
from solvers.penalties.base import Penalty, QuadraticSolver
from solvers.types.arrays import Floats, Ints
from solvers.types.watch import checkpoint

BATCH = 8  # sweeps, between which rounding error and nearly equal columns are looked for
OVERSHOOT = 1.2  # of each step
# If columns have a common factor, overshooting slows sweeps; with a strong one, so does any fixed order.
CORRELATED, SHUFFLED = 1.5, 8.0
CIRCLING = 0.5  # Slow sweeps with less momentum go round a factor that the columns' sum does not show.
PATIENCE = 400, 3000  # the least and most sweeps to try; between them, about half the cost of a factor
MOST_SINGLE = 800  # sweeps in single precision, after which rounding may be what holds them up
SINGLE = 1e-6  # the least violation that they can reach, as a share of the change that they follow
FEW = 200  # coefficients that are solved for exactly, where they hold up the rest
MOST_FORMED = 8000  # coefficients whose Gram matrix may be formed after all


@dataclass
class _Window:
    """Solutions as `rows` and, last first, in lanes. So they keep their lanes as the first ones finish.

    The `images` are those of the change since a `base`, whose products with the Gram matrix are `known`.
    Only that change is rounded, so single precision costs no digits."""

    gram: FactoredGram  # in the images' precision
    rows: Floats
    base: Floats
    known: Floats
    motion: momentum.Motion

    @classmethod
    def of(cls, gram: FactoredGram, rows: Floats, earlier: _Window | None = None) -> _Window:
        b = in_lanes(rows[::-1])
        if earlier is None:
            base = known = np.zeros(b.shape)
        else:
            base, known = (in_lanes(lanes[None, :, 0]) for lanes in (earlier.motion.b, earlier.times()))
        images = gram.images(b - base)
        lasts = (aligned_zeros(len(each), LANES, each.dtype) for each in (b, images))
        motion = momentum.Motion._make((b, images, gram.products(images), *lasts, *np.zeros((2, LANES))))
        return cls(gram, rows, base, known, motion)

    def times(self) -> Floats:
        """The Gram matrix times the solutions, in lanes."""
        return self.known + self.motion.products

    def rebase(self, exact: FactoredGram) -> None:
        """Forget the rounding error so far."""
        b, images, products, last_b, last_images, *_ = self.motion
        if exact is self.gram:
            images[:] = exact.images(b)
            products[:] = exact.products(images)
        else:
            self.base, self.known, images[:], products[:] = b.copy(), exact.products(exact.images(b)), 0, 0
        if self.motion.momentum.any():
            last_images[:] = self.gram.images(last_b - self.base)

    def ends_with(self, rows: Floats) -> bool:
        return np.array_equal(rows, self.rows[-len(rows) :])


def _rows(lanes: Floats, count: int) -> Floats:
    return lanes.T[count - 1 :: -1].copy()


class Sweeper:
    """Coordinate descent with momentum, mostly in single precision.

    Strong correlation among many columns can stall it. It then hands over to the penalty's solver for a
    formed Gram matrix or, if that is too large, returns what it has and spends little more.
    """

    def __init__(
        self,
        gram: FactoredGram,
        terms: tuple[Floats, Floats, Floats, Floats],
        select: Callable[[Ints], Penalty],
        rough: bool,
    ) -> None:
        self.gram, self.terms, self.select = gram, terms, select
        self.rough = rough and not gram.factors.square  # A square one has short images, so gains little.
        self.curvatures = gram.diagonal / (OVERSHOOT if gram.common_factor < CORRELATED else 1.0)
        order = np.arange(len(self.curvatures), dtype=np.uint32)
        self.route = momentum.Route(self.curvatures, order, np.zeros(0, np.int64), gram.siblings)
        if gram.common_factor > SHUFFLED:
            self._shuffle_from_now()
        work = 80 * gram.matrix.nnz * (5 if gram.categories else 1)  # Slides make a sweep dearer.
        self.most = int(np.clip(len(self.curvatures) ** 3 / (work + 1), *PATIENCE))
        self.hands_over = len(self.curvatures) <= MOST_FORMED
        self.successor: QuadraticSolver | None = None
        self.last: _Window | None = None  # A GLM comes back with these solutions.

    def times(self, b: Floats) -> Floats:
        if self.last and self.last.ends_with(b):
            return _rows(self.last.times(), len(b))
        return self.gram.times(b)

    def solve(
        self, linear: Floats, lambdas: Floats, aims: Floats, starts: Floats, reduction: float = 0.0
    ) -> Floats:
        if self.successor:
            return self.successor.solve(linear, lambdas, 0.2 * aims)
        out, linear = np.empty(starts.shape), np.broadcast_to(linear, starts.shape)
        for part in chunks(slice(0, len(lambdas)), LANES):
            task = linear[part][::-1].copy(), lambdas[part][::-1].copy(), aims[part][::-1], reduction
            if not (self.last and self.last.ends_with(starts[part])):
                rows = np.clip(starts[part], *self.terms[2:])
                if self._fits_single(aims[part]):
                    self.last = _Window.of(self.gram.in_single, rows, self.last)
                else:
                    self.last = _Window.of(self.gram, rows)
            most = min(MOST_SINGLE, self.most // 2)
            converged = self.last.gram is not self.gram and self._descend(self.last, most, *task)
            if not converged:
                if self.last.gram is not self.gram:
                    self.last = _Window.of(self.gram, self.last.rows)
                converged = self._descend(self.last, self.most, *task)
            out[part] = self.last.rows
            if not converged:
                self.most = BATCH
                if self.hands_over:
                    self.successor = self.select(np.arange(len(self.curvatures))).solver(
                        self.gram.formed(), out[0]
                    )
                    return self.solve(linear, lambdas, aims, starts)
        return out

    def _shuffle_from_now(self) -> None:
        if not (len(self.route.seed) or self.gram.factors.square):  # Slides need the levels side by side.
            self.route = self.route._replace(seed=np.zeros(1, np.int64))

    def _fits_single(self, aims: Floats) -> bool:
        sizes = np.append(aims, self.gram.diagonal[self.gram.diagonal > 0])
        return bool(self.rough and sizes.min() > 1e-20 and sizes.max() < 1e12)

    def _is_blurred(self, window: _Window, violations: Floats) -> bool:
        """Whether the rounding of the change since its base may be as large as these violations."""
        if window.gram is self.gram:
            return False
        changes = sweeps.changes(window.motion.b, window.base, self.gram.factors.gross)
        return bool((SINGLE * changes[: len(violations)] > violations).any())

    def _descend(
        self, window: _Window, most: int, linear: Floats, lambdas: Floats, asked: Floats, reduction: float
    ) -> bool:
        count, motion, converged = len(lambdas), window.motion, False
        goals, scales, aims = in_lanes(linear), *in_lanes(np.stack([lambdas, asked], axis=1))
        motion.momentum[:] = 0
        if self._is_blurred(window, asked):
            window.rebase(self.gram)
        for batch in range(1, most // BATCH + 1):
            checkpoint()
            own = self.route, self.gram.slides, self.terms, goals - window.known, scales, motion, aims
            momentum.descend(window.gram.factors, *own, reduction * (batch == 1), BATCH)
            if converged := not (motion.worst > aims).any():
                if reduction:  # The caller will check.
                    break
                motion.momentum[:] = 0
                window.rebase(self.gram)
                pull, b = (lanes.T[:count].copy() for lanes in (goals - window.times(), motion.b))
                worst = net.violations(pull, b, *self.terms, lambdas).max(axis=1)
                if converged := not (worst > asked).any():
                    break
            else:
                if batch.bit_count() == 1:  # Ever more seldom, since the change that is rounded shrinks.
                    window.rebase(self.gram)
                self._settle(linear, lambdas, aims[:count], window)
                if batch > 1 and motion.momentum[:count].max() < CIRCLING:
                    self._shuffle_from_now()
        window.rows = _rows(motion.b, count)
        return converged

    def _settle(self, linear: Floats, lambdas: Floats, aims: Floats, window: _Window) -> None:
        """Nearly equal columns trade places slowly. If a few make up most of a step, solve for those."""
        count, (lanes, images, products, last, last_images, *_) = len(lambdas), window.motion
        energies = (lanes - last)[:, :count] ** 2 @ (1 / (aims**2 + 1e-300)) * self.curvatures
        few = np.sort(np.argpartition(energies, -min(FEW, len(energies)))[-FEW:])
        if not energies[few].sum() > 0.9 * energies.sum():
            return
        gram, b = self.gram.select(few).formed(), lanes[few].T[:count].copy()
        own = linear[:, few] - window.times()[few].T[:count] + b @ gram
        solved = in_lanes(self.select(few).solver(gram, b[0]).solve(own, lambdas, 0.01 * aims))
        moves = np.zeros_like(lanes)
        moves[few] = solved - lanes[few]
        images += window.gram.images(moves)
        products[:] = window.gram.products(images)
        last[few] = lanes[few] = solved  # The others keep their momentum.
        last_images[:] = window.gram.images(last - window.base)
