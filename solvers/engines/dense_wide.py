"""A power over 1 on wide data. No coefficient is zero, so neither screening nor a Gram matrix helps.

Newton's equations are solved by conjugate gradients on differences of the pull, which any family
gives. Scaled by the penalty's curvature, they have at most `n` distinct eigenvalues besides 1.
"""

from dataclasses import dataclass, replace

import numpy as np

from solvers.engines.continuation import certified, resting_point, with_waypoints
from solvers.engines.loss import Loss
from solvers.kernels.curved import TINY
from solvers.penalties.curved import CurvedPenalty
from solvers.types.arrays import Floats
from solvers.types.path import Path, join

MOST_STEPS = 100
MOST_PRODUCTS = 300  # in one step
SOFT = 1e-3  # of a coefficient's own curvature: the least that its penalty is taken to have


def solve_dense_wide(
    loss: Loss, penalty: CurvedPenalty, lambdas: Floats, tolerance: float, top: float, start: Path | None
) -> Path:
    """Solve at each of the decreasing `lambdas`. At `top`, the coefficients are all small."""
    start = start or replace(resting_point(loss, penalty)[0], lambdas=np.array([top]))
    steps = with_waypoints(start.lambdas[0], lambdas)
    aims = 0.9 * np.minimum(loss.yardstick(penalty, steps), loss.pull_scale)
    everything, found, met = np.arange(loss.size), [], True
    points = [np.append(start.on(everything)[-1], start.intercepts[-1])] * 2
    for k, (lambda_, aim) in enumerate(zip(steps.tolist(), aims.tolist(), strict=True)):
        wanted = lambda_ in lambdas
        # The grid is even in log lambda, so a straight line through the last two is a good start.
        guesses = [points[-1], 2 * points[-1] - points[-2]][: 1 + (k > 1)]
        aim *= tolerance if wanted else 1e-2
        # After a miss, which its certificate will show, do not wait as long for the next.
        point, met = _Step(loss, penalty, lambda_).minimize(guesses, aim, MOST_STEPS if met else 3)
        points = [points[-1], point]
        if wanted:
            b, intercepts = point[None, : loss.size], point[None, loss.size :]
            path = replace(start[[0]], lambdas=steps[k : k + 1], intercepts=intercepts)
            found.append(certified(loss, penalty, replace(path, support=everything, values=b)))
    return join(found)


@dataclass(frozen=True, eq=False)
class _Step:
    """One lambda. A point is the coefficients, then the intercepts."""

    loss: Loss
    penalty: CurvedPenalty
    lambda_: float

    def evaluate(self, point: Floats) -> tuple[float, Floats]:
        """The loss, and its pull on the point. Intercepts that are not solved for feel none."""
        m = self.loss.size
        found = self.loss.evaluate(np.arange(m), point[None, m:], point[None, :m])
        pull = np.zeros(len(point))
        pull[:m], pull[m : m + found.intercept_pull.shape[1]] = found.pull[0], found.intercept_pull[0]
        return float(found.deviance[0] / 2), pull

    def attempt(self, point: Floats) -> tuple[float, Floats, Floats]:
        """The objective at the nearest point within the bounds, that point, and the pull there."""
        m, penalty = self.loss.size, self.penalty
        point = np.append(np.clip(point[:m], penalty.lower, penalty.upper), point[m:])
        value, pull = self.evaluate(point)
        value += float(penalty.value(point[None, :m], np.array([self.lambda_]))[0])
        return value if np.isfinite(value) else np.inf, point, pull

    @np.errstate(all="ignore")
    def minimize(self, guesses: list[Floats], aim: float, most_steps: int) -> tuple[Floats, bool]:
        """The best point found, and whether no violation there exceeds the aim."""
        loss, penalty, m = self.loss, self.penalty, self.loss.size
        objective, point, pull = min(map(self.attempt, guesses), key=lambda tried: tried[0])
        for _ in range(most_steps):
            b = point[:m]
            missed = penalty.violations(pull[None, :m], b[None], np.array([self.lambda_]))[0]
            noise = float(loss.noise(np.arange(m), point[None, m:], b[None])[0])
            worst = max((missed - noise * loss.spread).max(), np.abs(pull[m:]).max() - noise)
            if worst <= aim:
                return point, True
            step = self.newton(point, pull, max(0.3 * aim, 0.03 * worst))
            tries = (self.attempt(point + step / 2**halvings) for halvings in range(30))
            if not (better := next((each for each in tries if each[0] <= objective * (1 + 1e-13)), None)):
                break
            objective, point, pull = better
        return point, False

    def bent(self, b: Floats, pull: Floats) -> tuple[Floats, Floats]:
        """The penalty's slope and curvature. At zero the latter is nil or infinite, so far from the
        solution it is taken along the secant to where the penalty alone would balance the pull."""
        q, stiffness = self.penalty.bend, self.lambda_ * self.penalty.bend * self.penalty.weights

        def slope_at(x: Floats) -> Floats:
            return np.asarray(stiffness * np.sign(x) * np.abs(x) ** (q - 1))

        slope, balance = slope_at(b), np.sign(pull) * (np.abs(pull) / stiffness) ** (1 / (q - 1))
        alone = np.abs(pull - slope) / self.penalty.curvatures  # the move that the loss alone would allow
        reach = alone + np.sqrt(alone * np.abs(b).mean())
        move = np.clip(np.nan_to_num(balance - b), -reach, reach)
        tangent = stiffness * (q - 1) * np.maximum(np.abs(b), TINY) ** (q - 2)
        secant = (slope_at(b + move) - slope) / move
        return slope, np.nan_to_num(np.where(np.abs(move) > 1e-3 * np.abs(b), secant, tangent))

    def newton(self, point: Floats, pull: Floats, enough: float) -> Floats:
        """Newton's step, with coefficients that press on a bound left there."""
        loss, penalty, m = self.loss, self.penalty, self.loss.size
        b, ones = point[:m], np.ones(len(point) - m)
        slope, ridge = (np.append(part, 0 * ones) for part in self.bent(b, pull[:m]))
        spread, residual = np.append(loss.spread, ones), pull - slope
        softness = 1 / (ridge + SOFT * loss.curvature * spread**2)  # the preconditioner
        softness[:m][
            np.where(residual[:m] > 0, b >= penalty.upper, b <= penalty.lower) | (loss.spread == 0)
        ] = 0
        size = 1e-6 * (np.linalg.norm(point * spread) + loss.pull_scale / loss.curvature)
        step, direction, previous = np.zeros(len(point)), np.zeros(len(point)), np.inf
        for _ in range(MOST_PRODUCTS):
            current = float(residual @ (softness * residual))
            direction = softness * residual + current / previous * direction
            nudge = size / np.linalg.norm(direction * spread)
            image = (pull - self.evaluate(point + nudge * direction)[1]) / nudge + ridge * direction
            if not 0 < (length := current / (direction @ image)) < np.inf:
                break
            step += length * direction
            residual, previous = residual - length * image, current
            if np.abs(residual[softness > 0]).max() <= enough:
                break
        return step
