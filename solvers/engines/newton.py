"""Proximal Newton steps for a window of lambdas at once: the one driver for every family.

A pass over the rows costs little more for eight points than for one, and a Hessian costs many
passes. So neighbouring lambdas share both. With Hessian `H`, a solution is a fixed point of
`goal -> minimum of the penalized quadratic with that linear term -> H point + pull`. Goals vary
smoothly along the path, so they are extrapolated to new lambdas and mixed by Anderson's method,
while every point tried has exact zeros and respects its bounds.
"""

from typing import Protocol

import numpy as np

from solvers.design.matrix import Design
from solvers.penalties.base import Penalty
from solvers.types.arrays import Floats, Ints, Mask

WINDOW = 8
MEMORY = 8  # secant pairs kept for Anderson's method
PATIENCE = 6  # passes that the leading lambda waits before it gets a Hessian of its own
MOST_PASSES = 200  # for one lambda
MOST_STALLS = 12


class Smooth(Protocol):
    """A loss over points that hold the penalized coefficients and then any intercepts."""

    @property
    def predictors(self) -> int: ...

    def evaluate(self, points: Floats) -> tuple[Floats, Floats]: ...

    def hessian(self, point: Floats) -> Floats: ...

    def noise(self, points: Floats) -> Floats: ...


def without_intercepts(hessian: Floats, m: int) -> tuple[Floats, Floats, Floats]:
    """The Schur complement for the first `m` entries, the intercepts' inverse, and their coupling."""
    corner = hessian[m:, m:]
    inverse = (
        np.linalg.pinv(corner, 1e-13, hermitian=True) if len(corner) > 1 else 1 / np.maximum(corner, 1e-300)
    )
    coupling = inverse @ hessian[m:, :m]
    complement = hessian[:m, m:] @ -coupling
    complement += hessian[:m, :m]
    return complement, inverse, coupling


class Quadratic:
    """The loss's second-order model around one point, plus the penalty."""

    def __init__(self, loss: Smooth, penalty: Penalty, point: Floats) -> None:
        self.m = len(penalty.lower)
        hessian = loss.hessian(point)
        complement, self.inverse, self.coupling = without_intercepts(hessian, self.m)
        self.hessian = Design.of(hessian)
        self.solver = penalty.solver(complement, point[: self.m])

    def goals(self, points: Floats, pulls: Floats) -> Floats:
        """The linear terms whose minima are the Newton steps from these points."""
        return self.hessian.times(points) + pulls

    def minimize(self, goals: Floats, lambdas: Floats, aims: Floats) -> Floats:
        ours, theirs = goals[:, : self.m], goals[:, self.m :]
        b = self.solver.solve(ours - theirs @ self.coupling, lambdas, aims)
        return np.concatenate([b, theirs @ self.inverse - b @ self.coupling.T], axis=1)


class Anderson:
    """Secant pairs of the fixed-point map. It hardly changes with lambda, so the window pools them."""

    def __init__(self, width: int) -> None:
        self.residuals = self.images = np.empty((0, width))

    def learn(self, residuals: Floats, images: Floats) -> None:
        norms = np.sqrt((residuals * residuals).sum(axis=1, keepdims=True)) + 1e-300
        self.residuals = np.concatenate([self.residuals, residuals / norms])[-MEMORY:]
        self.images = np.concatenate([self.images, images / norms])[-MEMORY:]

    def correction(self, residuals: Floats) -> Floats:
        gram = self.residuals @ self.residuals.T
        gram.flat[:: len(gram) + 1] += 1e-6
        return np.asarray(np.linalg.solve(gram, self.residuals @ residuals.T).T @ self.images)


class Newton:
    """After `run`, `points` holds the best point found for each lambda, with its `losses` and `pulls`."""

    def __init__(self, loss: Smooth, penalty: Penalty, lambdas: Floats, aims: Floats, start: Floats) -> None:
        self.loss, self.penalty, self.lambdas, self.aims = loss, penalty, lambdas, aims
        count, self.m = len(lambdas), len(penalty.lower)
        self.points = np.tile(start, (count, 1))
        value, pull = loss.evaluate(start[None])
        self.losses, self.pulls = np.repeat(value, count), np.repeat(pull, count, axis=0)
        self.goals, self.images, self.residuals = np.zeros((3, *self.points.shape))
        self.remembered, self.plain, self.finished = np.zeros((3, count), bool)
        self.passes, self.stalls = np.zeros((2, count), np.int64)
        self.damping, self.worst = np.ones(count), np.full(count, np.inf)
        self.window = max(1, 2 * WINDOW // max(loss.predictors, 2)) if penalty.convex else 1
        self.started = 1
        self._refresh(0, 0)

    def run(self) -> None:
        most_passes = MOST_PASSES
        while not self.finished.all():
            head = int(self.finished.argmin())
            struggling = self.passes[head] > 3 * PATIENCE
            self._admit(min(head + (1 if struggling else self.window), len(self.lambdas)))
            live = head + np.flatnonzero(~self.finished[head : head + 1 if struggling else self.started])
            overshot = self._step(live)
            self.waste += int((self.passes[live] > 2).sum()) * max(1, 4 // len(live))
            self.age += 1
            if self.passes[head] >= most_passes or self.stalls[head] >= MOST_STALLS:
                self.finished[head] = True  # Its certificate will say so. Do not wait as long for the next.
                most_passes = 5 * PATIENCE
            if self.finished.all():
                return
            waited = min(self.passes[head], self.age) >= PATIENCE
            if not self.finished[head] and (overshot[0] or struggling or waited):
                if not np.array_equal(self.centre, self.points[head]):
                    self._refresh(head, head)
            elif self.waste > min(4 + self.m / 6, 48):
                self._refresh(int(live[(len(live) - 1) * 3 // 4]), head)

    def _refresh(self, at: int, head: int) -> None:
        self.centre = self.points[at].copy()
        self.model = Quadratic(self.loss, self.penalty, self.centre)
        self.anderson = Anderson(self.points.shape[1])
        recent = slice(max(min(head, self.started - 3), 0), self.started)
        self.goals[recent] = self.model.goals(self.points[recent], self.pulls[recent])
        self.remembered[:], self.plain[recent] = False, True
        self.waste = self.age = 0

    def _admit(self, stop: int) -> None:
        """Start the lambdas up to `stop` from the last point, with goals extrapolated from the last few."""
        last, new = self.started - 1, slice(self.started, stop)
        if stop <= self.started:
            return
        self.points[new], self.losses[new], self.pulls[new] = (
            self.points[last],
            self.losses[last],
            self.pulls[last],
        )
        known = np.arange(max(last - 2, 0), last + 1)
        self.goals[new] = _lagrange(self.lambdas[known], self.lambdas[new]) @ self.goals[known]
        self.started = stop

    def _step(self, live: Ints) -> Mask:
        """Try each live lambda's goal. Returns where even a plain Newton step made things worse."""
        m, lambdas, aims = self.m, self.lambdas[live], self.aims[live]
        old, goals, damping = self.points[live], self.goals[live], self.damping[live]
        points = self.model.minimize(goals, lambdas, 0.1 * aims)
        whole = damping == 1
        if not whole.all():
            points[~whole] = (old + damping[:, None] * (points - old))[~whole]
        losses, pulls = self.loss.evaluate(points)

        with np.errstate(all="ignore"):
            before = self.losses[live] + self.penalty.value(old[:, :m], lambdas)
            gain = before - losses - self.penalty.value(points[:, :m], lambdas)
            rounding = 1e-13 * (np.abs(before) + np.abs(self.losses[live]))
            violations = np.abs(pulls)
            violations[:, :m] = self.penalty.violations(pulls[:, :m], points[:, :m], lambdas)
            worst = (violations - self.loss.noise(points)).max(axis=1, initial=0.0)
        converged = (worst <= aims) & np.isfinite(gain)
        better = converged | ((gain >= -rounding) & np.isfinite(worst))
        overshot = ~better & self.plain[live]

        kept = live[better]
        self.points[kept], self.losses[kept], self.pulls[kept] = points[better], losses[better], pulls[better]
        progress = better & ((gain > rounding) | (worst < 0.9 * self.worst[live]))
        self.worst[kept] = np.minimum(self.worst[kept], worst[better])
        self.stalls[live] = np.where(progress, 0, self.stalls[live] + (better | (damping < 1e-6)))
        self.damping[live] = np.where(overshot, damping / 4, np.minimum(damping * (1 + 3 * better), 1.0))
        self.passes[live] += 1
        self.finished[live] = converged
        self._next_goals(live, goals, better & whole)
        return np.asarray(overshot)

    def _next_goals(self, live: Ints, tried: Floats, sound: Mask) -> None:
        images = self.model.goals(self.points[live], self.pulls[live])
        residuals = images - tried
        if (paired := sound & self.remembered[live]).any():
            before = live[paired]
            self.anderson.learn(
                residuals[paired] - self.residuals[before], images[paired] - self.images[before]
            )
        self.images[live], self.residuals[live], self.remembered[live] = images, residuals, sound
        mixing = len(self.anderson.residuals) > 0
        self.goals[live] = images - self.anderson.correction(residuals * sound[:, None]) if mixing else images
        self.plain[live] = ~(sound & mixing)


def _lagrange(known: Floats, new: Floats) -> Floats:
    """Weights that extrapolate a polynomial through the `known` lambdas, where that is not a wild guess."""
    weights = np.ones((len(new), len(known)))
    for i, node in enumerate(known.tolist()):
        for other in known[:i].tolist() + known[i + 1 :].tolist():
            weights[:, i] *= (new - other) / (node - other or 1e-300)
    wild = ~(np.abs(weights).sum(axis=1) < 200)
    weights[wild] = np.arange(len(known)) == len(known) - 1
    return weights
