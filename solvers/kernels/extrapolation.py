"""Guesses at what lies further along a path."""

import numpy as np

from solvers.kernels.compile import brief_kernel
from solvers.types.arrays import Floats


@brief_kernel
def extrapolated(known: Floats, points: Floats, new: Floats) -> Floats:
    """The polynomial through the points at the `known` lambdas, or the last point if that is a wild guess."""
    out, weights = np.zeros((len(new), points.shape[1])), np.empty(len(known))
    for k in range(len(new)):
        reach = 0.0
        for i in range(len(known)):
            weights[i] = 1.0
            for other in range(len(known)):
                if other != i:
                    weights[i] *= (new[k] - known[other]) / (known[i] - known[other])
            reach += abs(weights[i])
        for i in range(len(known)):
            row, point, weight = out[k], points[i], weights[i] if reach < 200 else 1.0 * (i == len(known) - 1)
            for j in range(len(row) if weight != 0 else 0):
                row[j] += weight * point[j]
    return out


def straight_on(known: Floats, points: Floats, new: Floats) -> Floats:
    """The line through the last two points, at the `new` lambdas. Entries that reach zero stay there."""
    guesses = extrapolated(known[-2:].copy(), np.ascontiguousarray(points[-2:]), new.copy())
    return np.where(guesses * points[-1] > 0, guesses, 0.0)
