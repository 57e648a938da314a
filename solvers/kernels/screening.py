"""Passes over every coefficient of a wide problem, fused so that each is made once."""

import numpy as np

from solvers.kernels.compile import brief_kernel
from solvers.types.arrays import Floats


@brief_kernel
def discount(violations: Floats, noise: Floats, spread: Floats, yardstick: Floats) -> Floats:
    """Take rounding error off each row of violations, scale it in place, and return each row's worst."""
    worst = np.zeros(len(violations))
    for k in range(len(violations)):
        row, rounding, scale = violations[k], noise[k], 1 / yardstick[k]
        for j in range(len(row)):
            excess = (row[j] - rounding * spread[j]) * scale
            row[j] = excess if excess > 0 else (0.0 if excess <= 0 else np.inf)
        # Non-negative floats are ordered as their bits are, and a maximum of integers vectorizes.
        bits, top = row.view(np.int64), 0
        for j in range(len(bits)):
            top = max(top, bits[j])
        worst.view(np.int64)[k] = top
    return worst


@brief_kernel
def extremes(pull: Floats, norms: Floats, errors: Floats, lambdas: Floats) -> Floats:
    """The least and the most that each pull may be, as a multiple of its lambda, over all the lambdas.

    There is one of `norms` for each lambda and predictor, and one of `errors` for each column. A pull is
    off by at most their product.
    """
    p, out = len(errors), np.zeros((2, pull.shape[1]))
    predictors = len(norms) // len(lambdas)
    for side in range(len(norms)):
        k, own = side // predictors, slice(side % predictors * p, (side % predictors + 1) * p)
        row, low, high, norm = pull[k][own], out[0][own], out[1][own], norms[side]
        scale = 1 / (lambdas[k] + 1e-300)
        for j in range(p):
            least, most = (row[j] - norm * errors[j]) * scale, (row[j] + norm * errors[j]) * scale
            low[j], high[j] = least if least < low[j] else low[j], most if most > high[j] else high[j]
    return out
