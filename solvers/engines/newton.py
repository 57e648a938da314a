"""Proximal Newton steps for a window of lambdas at once: the one driver for every family.

A pass over the rows costs little more for eight points than for one, and a Hessian costs many
passes. So neighbouring lambdas share both. With Hessian `H`, a solution is a fixed point of
`goal -> minimum of the penalized quadratic with that linear term -> H point + pull`. Goals vary
smoothly along the path, so they are extrapolated to new lambdas and mixed by Anderson's method,
while every point tried has exact zeros and respects its bounds.

As classes separate, the curvature falls with lambda. So each lambda takes `H` times a `stiffness` of its own.
"""

from typing import Protocol, cast

import numpy as np

from solvers.engines.quadratic import Quadratic
from solvers.kernels import window
from solvers.kernels.extrapolation import straight_on
from solvers.kernels.passes import Rows
from solvers.kernels.stride import stride
from solvers.kernels.window import PATIENCE, SLOTS, WINDOW
from solvers.penalties.base import LocalSolver, Penalty
from solvers.types.arrays import Floats
from solvers.types.watch import Tally, checkpoint

MOST_PASSES = 200  # for one lambda
ROUGH_AIM = 1e-6  # as a share of lambda
ROUGH_LAMBDA = 1e-5  # of the largest pull: lower ones cannot hold a step along a direction that rounding made


class Smooth(Protocol):
    """A loss over points that hold the penalized coefficients and then any intercepts."""

    @property
    def predictors(self) -> int: ...

    @property
    def pull_scale(self) -> float: ...

    @property
    def brief_pass(self) -> Rows | None: ...

    @property
    def hessian_cost(self) -> int: ...

    def null_point(self, values: Floats) -> Floats: ...

    def evaluate(self, points: Floats) -> tuple[Floats, Floats]: ...

    def quadratic(self, penalty: Penalty, centre: Floats, start: Floats, rough: bool) -> Quadratic: ...

    def noise(self, points: Floats) -> Floats: ...


class Newton:
    """The first `len(known)` lambdas come with their points, which need not be solutions, and perhaps the
    losses and pulls `met` there. After `run`, the state holds the same for the best point of each other."""

    def __init__(
        self,
        loss: Smooth,
        penalty: Penalty,
        lambdas: Floats,
        aims: Floats,
        known: Floats,
        met: tuple[Floats, Floats] | None = None,
    ) -> None:
        self.loss, self.penalty, self.lambdas, self.m = loss, penalty, lambdas, len(penalty.lower)
        self.state = state = window.Window.empty(lambdas, aims, known.shape[1])
        state.points[: len(known)], state.finished[: len(known)] = known, True
        state.losses[: len(known)], state.pulls[: len(known)] = met or loss.evaluate(known)
        self.guesses = np.zeros(state.points.shape)  # where an iterative solver starts
        left = len(lambdas) - len(known)
        usual = SLOTS if left <= SLOTS else WINDOW  # A short stretch is solved all at once.
        width = max(1, usual * 2 // max(loss.predictors, 2)) if penalty.convex else 1
        state.counters[window.WIDTH], state.counters[window.STARTED] = width, len(known)
        state.counters[window.WORTH], state.counters[window.ALLOWED] = loss.hessian_cost, MOST_PASSES
        # A Hessian of four digits will do for a loose aim, until a lambda is slow to converge with it.
        least = penalty.unit * lambdas[-1]
        self.rough = bool(
            least > 0 and aims[-1] > ROUGH_AIM * least and least > ROUGH_LAMBDA * loss.pull_scale
        )
        middle = lambdas[len(known) + min(width, left) // 2 :][:1]
        self._refresh(straight_on(lambdas[: len(known)], known, middle)[0], known[-1], float(middle[0]))
        if self.model.iterative and penalty.convex:  # Sweeps cost as much for one lambda as for eight.
            state.counters[window.WIDTH] = max(width, WINDOW)

    @np.errstate(all="ignore")  # A trial point may be out of range; it is then not kept.
    def run(self, pause: Floats | None = None) -> None:
        """Until all are finished, or the last lambdas' violations are within `pause`. It can then run on."""
        state = self.state
        tally = Tally(len(self.lambdas)) if len(self.lambdas) > 2 * SLOTS else None  # a whole path
        while not state.finished[head := int(state.finished.argmin())]:
            checkpoint()
            if pause is not None and (state.worst[-len(pause) :] <= pause).all():
                return
            if tally:
                tally.reach(head)
            rows, model = self.loss.brief_pass, self.model.compiled
            # Only `_admit` can find another start, where the last point is out of range.
            if rows and model and np.isfinite(state.losses[self.started - 1]):
                verdict, head, stop = stride(state, rows, model, self.noise)
            else:
                verdict, head, stop = self._step()
            if self.model.outdone:  # The certificates will show the caller where to go on from.
                window.admit(state, len(self.lambdas))
                state.finished[:] = True
            elif verdict == window.STALE:
                self._refresh(state.points[stop - 1].copy(), state.points[head])
            elif verdict == window.UNFIT and (
                self.rough or not np.array_equal(self.centre, state.points[head])
            ):
                self.rough &= bool(state.passes[head] < 2 * PATIENCE)
                self._refresh(state.points[head].copy(), state.points[head])

    @property
    def started(self) -> int:
        return int(self.state.counters[window.STARTED])

    def _refresh(self, centre: Floats, start: Floats, ahead: float | None = None) -> None:
        """Build the Hessian at `centre`, and forget what was learned of the old one.

        `ahead` is the centre's lambda, if that lies beyond the solutions at hand."""
        state, recent = self.state, slice(max(self.started - 3 * WINDOW, 0), self.started)
        points, pulls = state.points[recent], state.pulls[recent]
        # Half of what a certificate excuses, which leaves room for the rounding of its own check.
        self.centre, self.noise = centre, self.loss.noise(start[None])[0] / 2
        self.model = self.loss.quadratic(self.penalty, centre, start, self.rough)
        products = self.model.times(points[:, : self.m])
        state.stiffness[:] = self._stiffness(products, ahead) if ahead else 1.0
        state.goals[recent] = self.model.goals(points, pulls / state.stiffness[recent, None], products)
        state.remembered[:], state.plain[recent] = 0, True
        state.counters[window.WASTE] = state.counters[window.AGE] = 0

    @np.errstate(all="ignore")
    def _stiffness(self, products: Floats, ahead: float) -> Floats:
        """The power of lambda that is 1 `ahead`, and matches the curvature between the last two solutions."""
        last = slice(self.started - 2, self.started)
        if len(products) > 1 and self.penalty.convex and self.penalty.proportional and self.lambdas[-1] > 0:
            step, fall = (
                np.diff(rows[last, : self.m], axis=0)[0] for rows in (self.state.points, self.state.pulls)
            )
            distances = np.log(self.lambdas / ahead)
            power = np.log(step @ fall / (step @ (products[-2] - products[-1]))) / distances[last].mean()
            if 0 < power < 1.2:
                return np.exp(np.clip(power * distances, -1, 1))
        return np.ones(len(self.lambdas))

    def _admit(self, stop: int) -> None:
        state, last, new = self.state, self.started - 1, slice(self.started, stop)
        window.admit(state, stop)
        state.objectives[new] += self.penalty.value(state.points[new, : self.m], self.lambdas[new])
        if len(barred := new.start + (~np.isfinite(state.objectives[new])).nonzero()[0]):
            # A start that is forbidden or out of range is no measure for a trial. Start from no features.
            state.points[barred] = null = self.loss.null_point(self.penalty.rest)
            state.losses[barred], state.pulls[barred] = self.loss.evaluate(null)
            b = state.points[barred, : self.m]
            state.objectives[barred] = state.losses[barred] + self.penalty.value(b, self.lambdas[barred])
        if self.model.iterative:
            nodes = slice(max(last - 1, 0), last + 1)
            self.guesses[new] = straight_on(self.lambdas[nodes], state.points[nodes], self.lambdas[new])

    def _trials(self, live: slice) -> Floats:
        state, stiffness, guesses = self.state, self.state.stiffness[live], self.guesses[live]
        if self.model.iterative:
            # Sweeps stop early, so only those from the point itself are sure to lead downhill from it.
            np.copyto(guesses, state.points[live], where=state.damping[live, None] < 1)
        points = self.model.minimize(
            state.goals[live], self.lambdas[live] / stiffness, state.aims[live] / stiffness, guesses
        )
        if self.model.iterative:
            guesses[:] = points
        window.shorten(state, live.start, points)
        return points

    def _local_trial(self, live: slice) -> Floats:
        """Without convexity, part of a step may cross a hill. A stiffer quadratic shortens it instead."""
        state, share = self.state, float(self.state.damping[live.start])
        bold = share == 1 and state.passes[live.start] < PATIENCE
        cast(LocalSolver, self.model.solver).restart(state.points[live.start, : self.m], share, bool(bold))
        goals = state.goals[live]
        if share < 1:
            goals = self.model.goals(state.points[live], share * state.pulls[live])
        return self.model.minimize(goals, self.lambdas[live], share * state.aims[live], state.points[live])

    def _step(self) -> tuple[int, int, int]:
        """One of `stride`'s steps, for any penalty: try the goals, keep what gains, and set the next."""
        state, m = self.state, self.m
        head, stop, struggling = window.plan(state)
        if stop > self.started:
            self._admit(stop)
        live = slice(head, stop)
        points = self._trials(live) if self.penalty.convex else self._local_trial(live)
        losses, pulls = self.loss.evaluate(points)
        b, lambdas, share = np.ascontiguousarray(points[:, :m]), self.lambdas[live], state.damping[head]
        penalties, violations = (
            self.penalty.value(b, lambdas),
            self.penalty.violations(pulls[:, :m], b, lambdas),
        )
        window.judge(state, head, points, losses, pulls, penalties, violations, self.noise)
        if not self.penalty.convex and share < 1 and state.passes[head] > PATIENCE:
            # Along a concave valley a whole step overshoots and a quarter crawls: seek a share between.
            gained = state.damping[head] > share
            state.damping[head] = 1 / (1 + (1 / share - 1) * (0.25 if gained else 5.0))
        if not state.finished.all():
            pulls = state.pulls[live] / state.stiffness[live, None]
            window.mix(state, head, self.model.goals(state.points[live], pulls))
        return window.review(state, head, stop, struggling), head, stop
