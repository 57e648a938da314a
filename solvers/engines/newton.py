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
from solvers.kernels import secant
from solvers.kernels.extrapolation import extrapolated, straight_on
from solvers.penalties.base import LocalSolver, Penalty
from solvers.types.arrays import Floats
from solvers.types.watch import Tally, checkpoint

WINDOW = 8
SPAN = 0.3  # of the leading lambda: lower ones share little with it, and fill only half a window
MOST_WASTE = 48  # evaluations beyond two a lambda, after which a new Hessian is cheaper
PATIENCE = 6  # passes that the leading lambda waits before it gets a Hessian of its own
MOST_PASSES = 200  # for one lambda
MOST_STALLS = 8
ROUGH_AIM = 1e-6  # as a share of lambda


class Smooth(Protocol):
    """A loss over points that hold the penalized coefficients and then any intercepts."""

    @property
    def predictors(self) -> int: ...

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
        self.loss, self.penalty, self.lambdas, self.aims = loss, penalty, lambdas, aims
        count, self.m, self.started = len(lambdas), len(penalty.lower), len(known)
        self.state = state = secant.Window.empty(count, known.shape[1])
        state.points[: len(known)], state.finished[: len(known)] = known, True
        state.losses[: len(known)], state.pulls[: len(known)] = met or loss.evaluate(known)
        self.guesses = np.zeros_like(state.points)  # where an iterative solver starts
        # A short stretch is solved all at once.
        self.window = max(
            1, (secant.SLOTS if count - len(known) <= secant.SLOTS else WINDOW) * 2 // max(loss.predictors, 2)
        )
        if not penalty.convex:
            self.window = 1
        # A Hessian of four digits will do for a loose aim, until a lambda is slow to converge with it.
        self.rough = bool(lambdas[-1] > 0 and aims[-1] > ROUGH_AIM * penalty.unit * lambdas[-1])
        middle = lambdas[len(known) + min(self.window, count - len(known)) // 2 :][:1]
        self._refresh(straight_on(lambdas[: len(known)], known, middle)[0], known[-1], float(middle[0]))

    @np.errstate(all="ignore")  # A trial point may be out of range; it is then not kept.
    def run(self, pause: Floats | None = None) -> None:
        """Until all are finished, or the last lambdas' violations are within `pause`. It can then run on."""
        state, most_passes = self.state, MOST_PASSES
        tally = Tally(len(self.lambdas)) if len(self.lambdas) > 2 * secant.SLOTS else None  # a whole path
        while not state.finished[head := int(state.finished.argmin())]:
            checkpoint()
            if pause is not None and (state.worst[-len(pause) :] <= pause).all():
                return
            if tally:
                tally.reach(head)
            struggling = state.passes[head] > 3 * PATIENCE
            near = max(int((self.lambdas[head:] >= SPAN * self.lambdas[head]).sum()), WINDOW // 2)
            self._admit(min(head + (1 if struggling else min(self.window, near)), len(self.lambdas)))
            live = slice(head, head + 1 if struggling else self.started)
            self._step(live)
            state.stalls[head + 1 :] = 0  # Only the leading lambda can ask for a better Hessian.
            if state.passes[head] >= most_passes or state.stalls[head] >= MOST_STALLS:
                state.finished[head] = True  # Its certificate will say so. Do not wait as long for the next.
                most_passes = 5 * PATIENCE
            self.age += 1
            self.waste += int((state.passes[live] > 2).sum()) * max(1, 4 // (live.stop - head))
            stale = self.waste > min(12 + self.m / 4, MOST_WASTE) and self.started < len(self.lambdas)
            waited = state.passes[head] >= PATIENCE and (stale or self.age >= PATIENCE)
            if not state.finished[head] and (state.damping[head] < 1 or struggling or waited):
                if self.rough or not np.array_equal(self.centre, state.points[head]):
                    self.rough = False
                    self._refresh(state.points[head].copy(), state.points[head])
            elif stale:
                self._refresh(state.points[live.stop - 1].copy(), state.points[head])

    def _refresh(self, centre: Floats, start: Floats, ahead: float | None = None) -> None:
        """Build the Hessian at `centre`, and forget what was learned of the old one.

        `ahead` is the centre's lambda, if that lies beyond the solutions at hand."""
        state, recent = self.state, slice(max(self.started - 3 * WINDOW, 0), self.started)
        points, pulls = state.points[recent], state.pulls[recent]
        self.centre, self.noise = centre, self.loss.noise(start[None])[0] / 16
        self.model = self.loss.quadratic(self.penalty, centre, start, self.rough)
        products = self.model.times(points[:, : self.m])
        self.stiffness = self._stiffness(products, ahead) if ahead else np.ones(len(self.lambdas))
        state.goals[recent] = self.model.goals(points, pulls / self.stiffness[recent, None], products)
        state.remembered[:], state.plain[recent] = 0, True
        self.waste = self.age = 0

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
        """Start the lambdas up to `stop` from the last point, with goals extrapolated from earlier ones."""
        state, last, new = self.state, self.started - 1, slice(self.started, stop)
        if stop <= self.started:
            return
        state.points[new], state.losses[new], state.pulls[new] = (
            state.points[last],
            state.losses[last],
            state.pulls[last],
        )
        b = state.points[new, : self.m]
        state.objectives[new] = state.losses[last] + self.penalty.value(b, self.lambdas[new])
        if len(barred := new.start + np.flatnonzero(~np.isfinite(state.objectives[new]))):
            # A start that is forbidden or out of range is no measure for a trial. Start from no features.
            state.points[barred] = null = self.loss.null_point(self.penalty.rest)
            state.losses[barred], state.pulls[barred] = self.loss.evaluate(null)
            b = state.points[barred, : self.m]
            state.objectives[barred] = state.losses[barred] + self.penalty.value(b, self.lambdas[barred])
        nodes = slice(max(last - 2, 0), last + 1)
        state.goals[new] = extrapolated(self.lambdas[nodes], state.goals[nodes], self.lambdas[new])
        state.plain[new] = last == 0
        if self.model.iterative:
            self.guesses[new] = straight_on(self.lambdas[nodes], state.points[nodes], self.lambdas[new])
        self.started = stop

    def _trials(self, live: slice) -> Floats:
        state, stiffness = self.state, self.stiffness[live]
        # Sweeps stop early, so only those from the point itself are sure to lead downhill from it.
        damped = (state.damping[live] < 1).nonzero()[0]
        self.guesses[live][damped] = state.points[live][damped]
        points = self.model.minimize(
            state.goals[live], self.lambdas[live] / stiffness, self.aims[live] / stiffness, self.guesses[live]
        )
        if self.model.iterative:
            self.guesses[live] = points
        for k in damped:
            old = state.points[live][k]
            points[k] = old + state.damping[live][k] * (points[k] - old)
        return points

    def _local_trial(self, live: slice) -> Floats:
        """Without convexity, part of a step may cross a hill. A stiffer quadratic shortens it instead."""
        state, share = self.state, float(self.state.damping[live.start])
        bold = share == 1 and state.passes[live.start] < PATIENCE
        cast(LocalSolver, self.model.solver).restart(state.points[live.start, : self.m], share, bool(bold))
        goals = state.goals[live]
        if share < 1:
            goals = self.model.goals(state.points[live], share * state.pulls[live])
        return self.model.minimize(goals, self.lambdas[live], share * self.aims[live], state.points[live])

    def _step(self, live: slice) -> None:
        """Try each live lambda's goal, keep the points that gain, and set the next goals."""
        state, m, lambdas, aims = self.state, self.m, self.lambdas[live], self.aims[live]
        points = self._trials(live) if self.penalty.convex else self._local_trial(live)
        losses, pulls = self.loss.evaluate(points)
        b = np.ascontiguousarray(points[:, :m])
        objectives, violations = (
            losses + self.penalty.value(b, lambdas),
            self.penalty.violations(pulls[:, :m], b, lambdas),
        )
        share = state.damping[live.start]
        secant.judge(state, live.start, points, losses, pulls, objectives, violations, self.noise, aims)
        if not self.penalty.convex and share < 1 and state.passes[live.start] > PATIENCE:
            # Along a concave valley a whole step overshoots and a quarter crawls: seek a share between.
            gained = state.damping[live.start] > share
            state.damping[live.start] = 1 / (1 + (1 / share - 1) * (0.25 if gained else 5.0))
        if not state.finished.all():
            pulls = state.pulls[live] / self.stiffness[live, None]
            secant.mix(state, live.start, self.model.goals(state.points[live], pulls))
