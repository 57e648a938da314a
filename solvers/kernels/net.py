"""The elastic net, one coefficient at a time. `l1` and `l2` are per unit of lambda."""

import numpy as np

from solvers.kernels.compile import brief_kernel
from solvers.types.arrays import Floats


@brief_kernel
def values(b: Floats, l1: Floats, l2: Floats, lambdas: Floats) -> Floats:
    out = np.empty(len(b))
    for k in range(len(b)):
        row, total = b[k], 0.0
        for j in range(len(row)):
            total += l1[j] * abs(row[j]) + 0.5 * l2[j] * row[j] * row[j]
        out[k] = lambdas[k] * total
    return out


@brief_kernel
def violations(
    pull: Floats, b: Floats, l1: Floats, l2: Floats, lower: Floats, upper: Floats, lambdas: Floats
) -> Floats:
    """How steeply the objective falls along each coefficient, for each row of `b`."""
    out = np.empty(pull.shape)
    for k in range(len(lambdas)):
        for j in range(len(l1)):
            x, kink = b[k, j], lambdas[k] * l1[j]
            slope = pull[k, j] - lambdas[k] * l2[j] * x
            up = slope - (kink if x >= 0 else -kink) if x < upper[j] else 0.0
            down = -slope - (kink if x <= 0 else -kink) if x > lower[j] else 0.0
            out[k, j] = max(up, down, 0.0) if slope == slope else np.inf
    return out


@brief_kernel
def entries(pull: Floats, l1: Floats, l2: Floats, lower: Floats, upper: Floats) -> Floats:
    """The lambda below which each pull moves its coefficient from rest."""
    out = np.empty(len(pull))
    for j in range(len(pull)):
        rest = min(max(0.0, lower[j]), upper[j])
        outward = max(pull[j] if upper[j] > rest else 0.0, -pull[j] if lower[j] < rest else 0.0)
        out[j] = outward / (l1[j] + l2[j] * abs(rest)) if outward > 0 else 0.0
    return out
