"""Whether a linear program will grow too large to solve, which the lasso tells in a fraction of the time."""

import numpy as np

from solvers.engines.continuation import resting_point, solve_path
from solvers.engines.linear.program import Program
from solvers.types.errors import TooLarge
from solvers.types.path import Path

MOST_COEFFICIENTS = 2000
STILL_QUICK = 300  # non-zero coefficients. A program that stays under this is never asked about.
PACE = 0.8
MOST_STEPS = 40


def require_small(program: Program, lambda_: float, reached: float, count: int) -> None:
    """Refuse if there would be too many coefficients at this lambda, where there are `count` at `reached`.

    The lasso keeps about as many. If it keeps more at `reached`, it is taken to stay that far ahead."""
    loss, penalty = program.loss, program.penalty
    if min(loss.n, loss.size) <= MOST_COEFFICIENTS:
        return
    point = _matching(program, reached, resting_point(loss, penalty)[0], np.inf)
    most = MOST_COEFFICIENTS * max(len(point.support) / count, 1.0)
    if len(_matching(program, lambda_, point, most).support) > most:
        raise TooLarge(
            f"At lambda {lambda_:.3g}, this linear program would pass its limit of about {MOST_COEFFICIENTS} "
            "non-zero coefficients. Use larger lambdas, fewer features, or the lasso.",
            "method",
        )


def _matching(program: Program, lambda_: float, point: Path, most: float) -> Path:
    """Follow the lasso from `point` to the match of this lambda, or until it has over `most` coefficients."""
    for _ in range(MOST_STEPS):
        # The match may fall with the lasso's own lambda, so it is approached from above.
        match = program.lasso_lambda(lambda_, point)
        if match >= 0.98 * point.lambdas[0] or len(point.support) > most:
            break
        lambdas = np.maximum(PACE * point.lambdas, match)
        point = solve_path(program.loss, program.penalty, lambdas, 1e-2, point).trimmed()
    return point
