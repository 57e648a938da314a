"""The budget form: the lambda at which a convex penalty has a given size."""

import numpy as np

from solvers.engines.separation import refuse_separation
from solvers.path.method import Method
from solvers.path.problem import Problem
from solvers.penalties.elastic_net import ElasticNetPenalty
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
    known: dict[float, float] = {}  # so that the search sees each end of its bracket on the same side

    def solve(lambda_: float) -> float:
        nonlocal point
        point = method.path(problem, np.array([lambda_]), tolerance, point)
        return method.size(problem, point.on(everything)[0]) - budget

    def excess(lambda_: float) -> float:
        if lambda_ not in known:
            known[lambda_] = solve(lambda_)
        return known[lambda_]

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
    if over >= 0:
        return point
    low = high / STEP
    while excess(low) <= 0:
        if low == 0:
            refuse_separation(problem.loss, ElasticNetPenalty.none(*problem.bounds), point)
            return point
        high, low = low, low / STEP if low > DEPTH * bottom else 0.0
    root = brentq(excess, low, high, xtol=1e-9 * high * DEPTH, rtol=1e-12, disp=False)
    if abs(solve(root)) > 1e-5 * budget:
        raise Refusal(
            f"A budget of {budget:g} needs a lambda near {high:.3g}, too small to solve for. "
            "Give a smaller budget.",
            "budget",
        )
    return point
