"""A power over 1, ridge's among them, within bounds, on far more columns than rows.

With `G = R R'`, the fitted values `u = R'b` decide everything: each coefficient is where its penalty's
slope meets its pull, `c - R u`. So the search is for those few values. It minimizes the dual, whose
gradient is `u - R'b`, by conjugate gradients. The dual's Hessian sums over all the columns, so it changes
slowly, and one decomposition of it preconditions many lambdas.
"""

from dataclasses import dataclass

import numpy as np

from solvers.design.curvature import RowCurvature
from solvers.kernels.curves import TINY
from solvers.penalties.curved import CurvedPenalty
from solvers.penalties.power import KINKED, PowerPenalty
from solvers.types.arrays import Floats
from solvers.types.watch import checkpoint, need_square

MOST_STEPS = 60
MOST_TRIALS = 40  # along one direction


class Stalled(Exception):
    """The dual is too nearly kinked here, as when bounds hold most coefficients at a tiny lambda."""


@dataclass(frozen=True, eq=False)
class DualPenalty(PowerPenalty):
    """For positive lambdas, and no bounds on a coefficient that it leaves free."""

    def product_solver(self, curvature: RowCurvature) -> DualSolver:
        return DualSolver(self, curvature)


class DualSolver:
    """Free coefficients have no pull at the solution, which holds `u` to a plane."""

    def __init__(self, penalty: CurvedPenalty, curvature: RowCurvature) -> None:
        self.penalty, self.times, self.root = penalty, curvature.times, curvature.root
        self.free = np.flatnonzero(penalty.free)
        self.free_root = self.root.rows_of(self.free)
        self.free_inverse = np.linalg.pinv(self.free_root, 1e-13)
        self.softness = np.where(penalty.free, 0.0, 1 / (penalty.bend * penalty.weights + penalty.free))
        self.bounded = bool(np.isfinite([penalty.lower, penalty.upper]).any())
        # The decomposition of the Hessian less `I`, at a trace of 1; and the steps that its age has cost.
        self.values, self.vectors, self.waste = np.zeros(0), np.zeros((0, 0)), np.inf

    @np.errstate(all="ignore")
    def solve(
        self, linear: Floats, lambdas: Floats, aims: Floats, starts: Floats, reduction: float = 0.0
    ) -> Floats:
        out = np.clip(starts, self.penalty.lower, self.penalty.upper)
        u = self.root.times(out)
        pulls = linear - self.root.dots(u)
        missed = self.penalty.violations(pulls, out, lambdas).max(axis=1)
        # No violation exceeds the gradient's length times the longest column's.
        enough = np.maximum(aims, reduction * missed) / np.sqrt(self.penalty.curvatures.max())
        if len(self.free):
            u += (shift := pulls[:, self.free] @ self.free_inverse.T)
            pulls -= self.root.dots(shift)
        live = np.flatnonzero(~(missed <= aims))
        u, pulls, softness = u[live], pulls[live], self.softness / lambdas[live, None]
        b = self._balanced(pulls, softness)
        traces = self._give(pulls, b) @ self.penalty.curvatures
        direction = before = np.zeros(u.shape)
        previous = np.full(len(live), np.inf)
        for step in range(MOST_STEPS):
            checkpoint()
            gradient = u - (fitted := self.root.times(b))
            b[:, self.free] = gradient @ self.free_inverse
            gradient = self._in_plane(gradient)
            out[live] = b
            going = np.linalg.norm(gradient, axis=1) > enough[live] + 1e-14 * np.linalg.norm(fitted, axis=1)
            if not np.isfinite(gradient).all():
                break
            if not going.any():
                return out
            if not going.all():
                live, u, pulls, softness, b, traces, gradient, direction, before, previous = (
                    part[going]
                    for part in (live, u, pulls, softness, b, traces, gradient, direction, before, previous)
                )
            self.waste += step > 2
            if self.waste > 2 + self.root.n // 40:
                traces, previous = self._decompose(self._give(pulls, b)), previous + np.inf
            values, vectors = self.values, self.vectors
            scaled = self._in_plane((gradient @ vectors) / (1 + traces[:, None] * values) @ vectors.T)
            momentum = np.maximum(np.vecdot(scaled, gradient - before) / previous, 0.0)  # Polak and Ribière's
            direction = momentum[:, None] * direction - scaled
            direction = np.where(np.vecdot(direction, gradient)[:, None] < 0, direction, -scaled)
            before, previous = gradient, np.vecdot(scaled, gradient)
            lengths, pulls, b = self._search(direction, np.vecdot(direction, gradient), pulls, b, softness)
            u = u + lengths[:, None] * direction
        raise Stalled

    def _search(
        self, direction: Floats, slopes: Floats, pulls: Floats, b: Floats, softness: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """How far the dual falls along each direction, from these slopes; and the pulls and `b` there."""
        falls, squares = self.root.dots(direction), np.vecdot(direction, direction)
        falls[:, self.free] = 0
        lengths, low, high = np.ones(len(b)), np.zeros(len(b)), np.full(len(b), np.inf)
        for _ in range(MOST_TRIALS):
            moved = pulls - lengths[:, None] * falls
            there = self._balanced(moved, softness)
            lost = (lengths * squares - np.vecdot(falls, there - b)) / -slopes  # It is 1 at the minimum.
            if (near := np.abs(lost - 1) < 0.25).all():
                return lengths, moved, there
            low, high = np.where(lost < 1, lengths, low), np.where(lost < 1, high, lengths)
            secant, middle = lengths / np.clip(lost, 0.05, 1e3), np.minimum((low + high) / 2, 2 * lengths)
            inside = (1.05 * low < secant) & (secant < 0.95 * high)
            lengths = np.where(near, lengths, np.where(inside, secant, middle))
        raise Stalled

    def _balanced(self, pulls: Floats, softness: Floats) -> Floats:
        """The penalized coefficients at which the penalty resists these pulls."""
        b, penalty = pulls * softness, self.penalty
        if penalty.bend != 2:
            np.copysign(np.abs(b) ** (1 / (penalty.bend - 1)), b, out=b)
        if penalty.bend < KINKED:
            b[np.abs(b) < TINY] = 0
        return np.clip(b, penalty.lower, penalty.upper, out=b) if self.bounded else b

    def _give(self, pulls: Floats, b: Floats) -> Floats:
        """How fast each of those moves with its pull. Over a power of 2 that has no limit, so it gets one."""
        penalty, sizes = self.penalty, np.abs(pulls)
        if penalty.bend > 2:
            sizes = np.maximum(sizes, 0.01 * sizes.mean(axis=1, keepdims=True))
        moving = (penalty.lower < b) & (b < penalty.upper) & ~penalty.free
        return np.asarray(np.abs(b) * moving / ((penalty.bend - 1) * sizes + 1e-300))

    def _decompose(self, gives: Floats) -> Floats:
        """Decompose the Hessian for the middle lambda, and return each one's trace."""
        need_square(self.root.n)
        traces, middle = gives @ self.penalty.curvatures, len(gives) // 2
        products = self.root.products(np.nan_to_num(gives[middle] / traces[middle]))
        values, vectors = np.linalg.eigh(self._in_plane(self._in_plane(products).T))
        self.values, self.vectors, self.waste = np.maximum(values, 0.0), vectors, 0
        return np.asarray(traces)

    def _in_plane(self, moves: Floats) -> Floats:
        return moves - moves @ self.free_inverse @ self.free_root if len(self.free) else moves
