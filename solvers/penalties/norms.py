"""Finite norms of groups, plus a lasso: the group lasso, its sparse form, and most composite penalties."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solvers.kernels import conjugate, group_norms
from solvers.kernels.group_norms import Norms, Survey
from solvers.penalties.descent import MOST_STALLS, Descent, cholesky, last_two
from solvers.penalties.group_sweeper import GroupSweeper
from solvers.penalties.groups import GroupedPenalty
from solvers.types.arrays import EPS, Floats, Ints, Mask
from solvers.types.watch import checkpoint

SETTLED = 1e-4  # how closely overlapping groups share out a pull that they cannot hold


@dataclass(frozen=True, eq=False)
class NormPenalty(GroupedPenalty):
    """`lambda * (sum(l1 |b|) + sum(weights ||b_g||_q))`. With any `l1`, `q` is 2 and no groups overlap."""

    q: float
    l1: Floats

    @cached_property
    def norms(self) -> Norms:
        groups = self.groups
        members = groups.starts, groups.members, groups.weights
        return Norms(*members, self.l1, self.lower, self.upper, float(self.q), groups.overlap)

    @property
    def free(self) -> Mask:
        return np.asarray(super().free & (self.l1 == 0))

    def value(self, b: Floats, lambdas: Floats) -> Floats:
        return np.asarray(lambdas * [group_norms.value(self.norms, row) for row in np.ascontiguousarray(b)])

    def violations(self, pull: Floats, b: Floats, lambdas: Floats) -> Floats:
        pull, b = np.ascontiguousarray(pull), np.ascontiguousarray(b)
        out, found = np.empty(pull.shape), Survey.empty(self.norms)
        for k, lambda_ in enumerate(lambdas.tolist()):
            group_norms.survey(self.norms, pull[k], b[k], lambda_, SETTLED, found)
            out[k] = found.violation
        return out

    def entry(self, pull: Floats) -> Floats:
        if self._separate:
            outward = pull * np.where(pull > 0, self.upper > 0, self.lower < 0) if self._bounded else pull
            return group_norms.entries(self.norms, np.ascontiguousarray(outward))
        found = Survey.empty(self.norms)
        group_norms.survey(self.norms, np.ascontiguousarray(pull), np.zeros(len(pull)), 0.0, 1e-14, found)
        return self.groups.least(found.loads)

    def holds(self, low: Floats, high: Floats) -> Mask | None:
        return group_norms.entries(self.norms, np.maximum(high, -low)) <= 1 if self._separate else None

    def select(self, indices: Ints) -> NormPenalty:
        bounds = self.lower[indices], self.upper[indices]
        return NormPenalty(self.unit, *bounds, self.groups.select(indices), self.q, self.l1[indices])

    def solver(self, gram: Floats, start: Floats) -> NormSolver:
        return NormSolver(self.norms, gram, np.clip(start, self.lower, self.upper))

    def gram_sweeper(self, gram: Floats) -> GroupSweeper | None:
        if not (self._sweepable and len(gram)):
            return None
        return GroupSweeper(self.norms, cholesky(gram.copy()), self.solver, gram)

    def prefers_root(self, n: int) -> bool:
        return len(self.l1) > max(n / 3, 100) and self._sweepable

    def root_solver(self, root: Floats) -> GroupSweeper:
        return GroupSweeper(self.norms, root, self.solver)

    @cached_property
    def _sweepable(self) -> bool:
        return self._separate and not self._bounded and np.diff(self.groups.starts).max(initial=0) <= 100

    @property
    def _separate(self) -> bool:
        """Whether it is a group lasso, plain or sparse."""
        return self.q == 2 and not self.groups.overlap

    @cached_property
    def _bounded(self) -> bool:
        return not (np.isinf(self.lower).all() and np.isinf(self.upper).all())


class NormSolver(Descent):
    """Projected Newton steps on the groups that are not zero. The norms' curvature moves with every step, so
    steps come from conjugate gradients, and a Cholesky factor is renewed only once that is cheaper."""

    def __init__(self, norms: Norms, gram: Floats, start: Floats) -> None:
        super().__init__(gram, start)
        self.norms, self.at = norms, Survey.empty(norms)
        room = np.empty(len(norms.weights)), np.empty(len(start))
        self.bends = conjugate.Bends(norms.starts, norms.members, self.at.units, *room)
        self.factor, self.factored, self.waste = np.empty((0, 0)), np.arange(0), 0

    def guess(self, lambda_: float) -> Floats:
        """Carry on in a straight line from the last two solutions."""
        if (trend := last_two(self.solved, lambda_)) is None:
            return self.b
        earlier, last, ahead = trend
        b, out = self.solved[last], np.empty(len(self.b))
        group_norms.survey(self.norms, np.zeros(len(b)), b, last, SETTLED, self.at)
        step = (b - self.solved[earlier]) * self.at.free
        group_norms.project(self.norms, self.at, b, step, ahead, out)
        return out

    def descend(self, lambda_: float, aim: float) -> None:
        at, best, stalls, may_enter = self.at, np.inf, 0, True
        for _ in range(500 + 4 * len(self.b)):
            checkpoint()
            group_norms.survey(self.norms, self.pull, self.b, lambda_, SETTLED, at)
            excess = at.violation - self.noise()
            worst, inside = excess.max(), excess.max(where=at.free, initial=0.0)
            if not worst > aim or stalls > 2 * MOST_STALLS:
                return
            if (
                may_enter and excess.max(where=~at.free, initial=0.0) > max(aim, 0.1 * inside)
            ) or inside <= aim:
                step = group_norms.departure(self.norms, at, self.b, self.diagonal, lambda_, aim)
                gained, may_enter = self._advance(step, lambda_)[0], False
            else:
                # While steps still run into kinks, newcomers would only be pushed out again.
                gained, may_enter = self._advance(self._newton(lambda_, inside, aim), lambda_)
            stalls, best = 0 if gained or worst < 0.9 * best else stalls + 1, min(best, worst)

    def _newton(self, lambda_: float, worst: float, aim: float) -> Floats:
        at, step = self.at, np.empty(len(self.b))
        conjugate.bend(self.bends, lambda_ * self.norms.weights, at.sizes, self.b, self.norms.q)
        system, aim = (self.gram, self.bends, at.free, at.slope), max(0.5 * aim, 0.02 * worst)
        most = max(int(np.count_nonzero(at.free)) // 8 - self.waste, 1)  # what a factor costs
        taken = conjugate.newton(*system, self.factor, self.factored, aim, most, step)
        self.waste += max(taken - 3, 0)
        if taken == most:
            self.factored = np.flatnonzero(at.free & (self.diagonal > 0))
            self.factor, self.waste = cholesky(conjugate.hessian(self.gram, self.bends, self.factored)), 0
            conjugate.newton(*system, self.factor, self.factored, aim, 10, step)
        return step

    def _advance(self, step: Floats, lambda_: float) -> tuple[bool, bool]:
        """Take as much of the step as gains. Says whether the gain was beyond rounding, and met no kink."""
        norms, trial, length = self.norms, np.empty(len(step)), 1.0
        for attempt in range(60):
            first = group_norms.project(norms, self.at, self.b, step, length, trial)
            move = trial - self.b
            image = conjugate.times(self.gram, move)
            gain = move @ (self.pull - 0.5 * image) - lambda_ * group_norms.change(
                norms, self.at.sizes, self.b, trial
            )
            if gain >= -(rounding := 16 * EPS * np.abs(move) @ np.abs(self.pull)):
                self.b, self.pull = trial, self.pull - image
                return bool(gain > rounding), length < first
            length = first if first < length and (attempt > 2 or first > length / 3) else length / 3
        return False, True
