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
    everything, found = np.arange(loss.size), []
    points = [np.append(start.on(everything)[-1], start.intercepts[-1])] * 2
    for k, (lambda_, aim) in enumerate(zip(steps.tolist(), aims.tolist(), strict=True)):
        wanted = lambda_ in lambdas
        # The grid is even in log lambda, so a straight line through the last two is a good start.
        guesses = [points[-1], 2 * points[-1] - points[-2]][: 1 + (k > 1)]
        point = _Step(loss, penalty, lambda_).minimize(guesses, aim * (tolerance if wanted else 1e-2))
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
    def minimize(self, guesses: list[Floats], aim: float) -> Floats:
        loss, penalty, m, q = self.loss, self.penalty, self.loss.size, self.penalty.bend
        objective, point, pull = min(map(self.attempt, guesses), key=lambda tried: tried[0])
        stiffness = self.lambda_ * q * penalty.weights
        for _ in range(MOST_STEPS):
            b = point[:m]
            missed = penalty.violations(pull[None, :m], b[None], np.array([self.lambda_]))[0]
            noise = float(loss.noise(np.arange(m), point[None, m:], b[None])[0])
            worst = max((missed - noise * loss.spread).max(), np.abs(pull[m:]).max() - noise)
            if worst <= aim:
                break
            slope = stiffness * np.sign(b) * np.abs(b) ** (q - 1)
            gap = pull[:m] - slope
            # The secant to where the penalty alone would balance the pull: finite at zero, unlike the
            # tangent, and the same at the solution.
            goal = np.sign(pull[:m]) * (np.abs(pull[:m]) / stiffness) ** (1 / (q - 1))
            reach = np.sqrt(np.maximum(np.abs(gap) / penalty.curvatures, TINY) * np.abs(b).mean())
            goal = b + np.clip(np.nan_to_num(goal - b), -reach - missed, reach + missed)
            secant = (stiffness * np.sign(goal) * np.abs(goal) ** (q - 1) - slope) / (goal - b)
            tangent = stiffness * (q - 1) * np.maximum(np.abs(b), TINY) ** (q - 2)
            ridge = np.nan_to_num(np.where(np.abs(goal - b) > 1e-3 * np.abs(b), secant, tangent))
            blocked = np.where(gap > 0, b >= penalty.upper, b <= penalty.lower) | (loss.spread == 0)
            softness = np.where(blocked, 0.0, 1 / (ridge + SOFT * penalty.curvatures))
            extra = np.full(len(point) - m, 1 / (SOFT * loss.curvature))
            step = self.newton(
                point,
                pull,
                np.append(gap, pull[m:]),
                np.append(ridge, 0 * extra),
                np.append(softness, extra),
                max(0.3 * aim, 0.03 * worst),
            )
            for _ in range(30):
                tried = self.attempt(point + step)
                if tried[0] <= objective * (1 + 1e-13):
                    objective, point, pull = tried
                    break
                step /= 2
            else:
                break
        return point

    def newton(
        self, point: Floats, pull: Floats, gap: Floats, ridge: Floats, softness: Floats, enough: float
    ) -> Floats:
        """Solve `(H + diag(ridge)) step = gap` where `softness`, the preconditioner, is not zero."""
        spread = np.append(self.loss.spread, np.ones(len(point) - self.loss.size))
        size = 1e-6 * (np.linalg.norm(point * spread) + self.loss.pull_scale / self.loss.curvature)
        step, direction, previous, residual = np.zeros(len(gap)), np.zeros(len(gap)), np.inf, gap.copy()
        for _ in range(MOST_PRODUCTS):
            current = residual @ (softness * residual)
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
