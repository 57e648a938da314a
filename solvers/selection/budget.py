"""The budget form: the lambda at which a convex penalty has a given size."""

import numpy as np

from solvers.path.method import Method
from solvers.path.problem import Problem
from solvers.types.errors import Refusal
from solvers.types.path import Path

STEP = 4.0
DEPTH = 1e-7  # of the grid's smallest lambda: a budget not yet spent there may be slack


def spend(problem: Problem, method: Method, budget: float, tolerance: float) -> Path:
    """The solution whose penalty equals the budget, or the one at lambda 0 if that stays within it."""
    if (own := method.spend(problem, budget, tolerance)) is not None:
        return own
    from scipy.optimize import brentq  # slow to import, and rarely needed

    everything = np.arange(problem.loss.size)
    high, bottom = method.span(problem)
    point = method.path(problem, np.array([high]), tolerance)

    def excess(lambda_: float) -> float:
        nonlocal point
        point = method.path(problem, np.array([lambda_]), tolerance, point)
        return method.size(problem, point.on(everything)[0]) - budget

    # The penalty only grows as lambda falls, so the root is bracketed by steps.
    for _ in range(60):
        if (over := excess(high)) <= 1e-14 * budget:
            break
        high *= STEP
    else:
        raise Refusal(
            f"No finite lambda brings the penalty down to {budget:g}: it stays at {over + budget:g} or more. "
            "Give a larger budget.",
            "budget",
        )
    if over >= 0 and budget == 0:
        return point
    low = high / STEP
    while excess(low) <= 1e-14 * budget:
        if low == 0:
            return point
        high, low = low, low / STEP if low > DEPTH * bottom else 0.0
    if excess(high) < 0:
        excess(brentq(excess, low, high, xtol=1e-300, rtol=1e-12, disp=False))
    return point
