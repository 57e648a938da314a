"""Passes over every coefficient of a wide problem, fused so that each is made once."""

import numpy as np

from solvers.kernels.compile import kernel
from solvers.types.arrays import Floats


@kernel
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
