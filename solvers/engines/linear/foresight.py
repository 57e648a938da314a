"""Whether a linear program will grow too large to solve, which the lasso tells in a fraction of the time."""

import numpy as np

from solvers.engines.continuation import resting_point, solve_path
from solvers.engines.linear.program import Program
from solvers.types.errors import TooLarge

MOST_COEFFICIENTS = 2000
STILL_QUICK = 300  # non-zero coefficients. A program that stays under this is never asked about.
PACE = 0.8
MOST_STEPS = 40


def require_small(program: Program, lambda_: float) -> None:
    """Refuse if the lasso that matches this lambda has too many coefficients. It keeps about as many."""
    loss, penalty = program.loss, program.penalty
    if min(loss.n, loss.size) <= MOST_COEFFICIENTS:
        return
    point = resting_point(loss, penalty)[0]
    for _ in range(MOST_STEPS):
        # The match may fall with the lasso's own lambda, so it is only ever approached from above.
        if (match := program.lasso_lambda(lambda_, point)) >= 0.98 * point.lambdas[0]:
            return
        point = solve_path(loss, penalty, np.maximum(PACE * point.lambdas, match), 1e-2, point).trimmed()
        if len(point.support) > MOST_COEFFICIENTS:
            raise TooLarge(
                f"At lambda {lambda_:.3g}, this linear program would pass its limit of about "
                f"{MOST_COEFFICIENTS} non-zero coefficients. Use larger lambdas, fewer features, or the "
                "lasso.",
                "method",
            )
