"""The elastic net's solver for thousands of coefficients, where a Cholesky factor would cost too much."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from solvers.design.blocks import in_lanes
from solvers.design.factored import FactoredGram
from solvers.kernels import net, sweeps
from solvers.kernels.lanes import LANES, aligned
from solvers.kernels.parallel import chunks
from solvers.penalties.base import Penalty, QuadraticSolver
from solvers.types.arrays import Floats, Ints
from solvers.types.watch import checkpoint

PLAIN = 3  # sweeps before any extrapolation, which costs as much as two
DEPTH = 6  # sweeps between extrapolations
OVERSHOOT = 1.2  # of each step
# If columns have a common factor, overshooting slows sweeps; with a strong one, so does any fixed order.
CORRELATED, SHUFFLED = 1.5, 8.0
PATIENCE = 400, 3000  # the least and most sweeps to try; between them, about half the cost of a factor
MOST_SINGLE = 100  # sweeps in single precision, after which rounding may be what holds them up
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
    b: Floats
    base: Floats
    known: Floats
    images: Floats
    products: Floats | None = None  # in lanes, once they are asked for
    reach: float | Floats = np.inf  # how many steps further each lane may extrapolate

    @classmethod
    def of(cls, gram: FactoredGram, rows: Floats, earlier: _Window | None = None) -> _Window:
        b = in_lanes(rows[::-1])
        if earlier is None:
            return cls(gram, rows, b, zeros := np.zeros(b.shape), zeros, gram.images(b))
        base, known = (in_lanes(lanes[None, :, 0]) for lanes in (earlier.b, earlier.times()))
        return cls(gram, rows, b, base, known, gram.images(b - base))

    def times(self) -> Floats:
        """The Gram matrix times the solutions, in lanes."""
        if self.products is None:
            self.products = self.gram.products(self.images)
            self.products += self.known
        return self.products

    def rebase(self, exact: FactoredGram) -> None:
        self.products = exact.products(exact.images(self.b))
        if exact is not self.gram:
            self.base, self.known, self.images[:] = self.b.copy(), self.products, 0

    def ends_with(self, rows: Floats) -> bool:
        return np.array_equal(rows, self.rows[-len(rows) :])


def _rows(lanes: Floats, count: int) -> Floats:
    return lanes.T[count - 1 :: -1].copy()


class Sweeper:
    """Coordinate descent with Anderson's extrapolation, mostly in single precision.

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
        self.order = np.arange(len(self.curvatures), dtype=np.uint32)
        self.random = np.random.default_rng(0) if gram.common_factor > SHUFFLED else None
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
            converged = self.last.gram is not self.gram and self._descend(self.last, MOST_SINGLE, *task)
            if not converged:
                if self.last.gram is not self.gram:
                    self.last = _Window.of(self.gram, self.last.rows)
                converged = self._descend(self.last, self.most, *task)
            out[part] = self.last.rows
            if not converged:
                self.most = PLAIN + DEPTH
                if self.hands_over:
                    self.successor = self.select(np.arange(len(self.curvatures))).solver(
                        self.gram.formed(), out[0]
                    )
                    return self.solve(linear, lambdas, aims, starts)
        return out

    def _fits_single(self, aims: Floats) -> bool:
        sizes = np.append(aims, self.gram.diagonal[self.gram.diagonal > 0])
        return bool(self.rough and sizes.min() > 1e-20 and sizes.max() < 1e12)

    def _is_blurred(self, window: _Window, violations: Floats) -> bool:
        """Whether the rounding of the change since its base may be as large as these violations."""
        if window.gram is self.gram:
            return False
        changes = sweeps.changes(window.b, window.base, self.gram.factors.gross)
        return bool((SINGLE * changes[: len(violations)] > violations).any())

    def _descend(
        self, window: _Window, most: int, linear: Floats, lambdas: Floats, asked: Floats, reduction: float
    ) -> bool:
        count, aims, converged = len(lambdas), asked, False
        goals, scales = in_lanes(linear), in_lanes(lambdas[:, None])[0]
        history = aligned((DEPTH + 1) * len(goals), LANES).reshape(DEPTH + 1, -1, LANES)
        if self._is_blurred(window, asked):
            window.rebase(self.gram)
        c = goals - window.known
        for turn in range(most):
            checkpoint()
            steepest = self._sweep(window, c, scales)[:count]
            if turn == 0:
                aims = np.maximum(aims, reduction * steepest)
            if converged := not (steepest > aims).any():
                if (aims > asked).all():
                    break
                # Later steps of a sweep disturb earlier ones, so a final answer is checked: exactly, unless
                # the caller will.
                if not reduction:
                    window.rebase(self.gram)
                pull, b = (lanes.T[:count].copy() for lanes in (goals - window.times(), window.b))
                worst = net.violations(pull, b, *self.terms, lambdas).max(axis=1)
                if converged := not (missed := (aims <= asked) & (worst > asked)).any():
                    break
                aims = np.where(missed, 0.5 * aims * asked / np.maximum(worst, asked), aims)
                c = goals - window.known
            elif turn % 3 == 2 and self._is_blurred(window, np.maximum(steepest, aims)):
                window.rebase(self.gram)
                c = goals - window.known
            if turn >= PLAIN - 1:
                history[step := (turn - PLAIN) % DEPTH + 1 if turn >= PLAIN else 0] = window.b
                if step == DEPTH:
                    self._extrapolate(history, c, scales, window)
                    if turn // DEPTH % 2 == 0:
                        self._settle(history[-1] - history[-2], linear, lambdas, aims, window)
                    history[0] = window.b
        window.rows = _rows(window.b, count)
        return converged

    def _sweep(self, window: _Window, c: Floats, lambdas: Floats) -> Floats:
        """Once over all coefficients, with slides after each category. Returns the worst violations met."""
        factors, worst, done = window.gram.factors, np.zeros(LANES), 0
        state, targets = (self.terms, c, lambdas, window.b, window.images), c[:0]
        if self.random:
            self.random.shuffle(self.order)
        for first, last, leaders in self.gram.categories:
            targets = targets if done else aligned(len(c), LANES)
            sweeps.sweep(factors, self.curvatures, *state, worst, self.order[done : (done := last)], targets)
            sweeps.slide(factors, *state, first, last, targets, leaders)
        sweeps.sweep(factors, self.curvatures, *state, worst, self.order[done:], c[:0])
        if self.gram.siblings is not None:
            sweeps.recentre(self.gram.siblings, self.terms, window.b)
        window.products = None
        return worst

    def _extrapolate(self, history: Floats, c: Floats, lambdas: Floats, window: _Window) -> None:
        """Move each lane to the mix of its iterates whose steps best cancel, if that lowers its objective."""
        products, moves = np.zeros((DEPTH, DEPTH, LANES)), aligned(len(c), LANES)
        sweeps.step_products(history, products)
        systems = products.T / (products.trace()[:, None, None] + 1e-300) + 1e-12 * np.eye(DEPTH)
        shares = np.linalg.solve(systems, np.ones(DEPTH)).T
        undone = (shares - shares.cumsum(axis=0)) / shares.sum(axis=0)  # of each step, by that mix
        # Along a flat direction the steps hardly shrink, and the mix may point back or far past a kink.
        length = undone.sum(axis=0)
        undone[:, length < 0] = np.maximum(-length[length < 0] / DEPTH, 1)
        length = undone.sum(axis=0) + 1e-300
        undone *= np.minimum(window.reach / length, 1)
        sweeps.blend(history, np.ascontiguousarray(undone), self.terms, moves)
        shifts, rises = window.gram.images(moves), np.empty(LANES)
        midway = window.images + shifts / 2
        sweeps.rises(window.gram.factors, self.terms, c, lambdas, window.b, moves, midway, rises)
        shorter = np.maximum(np.minimum(window.reach, length) / 4, DEPTH)
        window.reach = np.where(rises <= 0, 2 * window.reach, shorter)
        for lanes, change in ((window.b, moves), (window.images, shifts)):
            change[:, ~(rises <= 0)] = 0
            lanes += change
        window.products = None

    def _settle(self, steps: Floats, linear: Floats, lambdas: Floats, aims: Floats, window: _Window) -> None:
        """Nearly equal columns trade places slowly. If a few make up most of the `steps`, solve for those."""
        count = len(lambdas)
        energies = steps[:, :count] ** 2 @ (1 / (aims**2 + 1e-300)) * self.curvatures
        few = np.sort(np.argpartition(energies, -min(FEW, len(energies)))[-FEW:])
        if not energies[few].sum() > 0.95 * energies.sum():
            return
        gram, b = self.gram.select(few).formed(), window.b[few].T[:count].copy()
        own = linear[:, few] - window.times()[few].T[:count] + b @ gram
        moves = np.zeros_like(window.b)
        moves[few, :count] = (self.select(few).solver(gram, b[0]).solve(own, lambdas, 0.01 * aims) - b).T
        window.b += moves
        window.images += window.gram.images(moves)
        window.products = None
