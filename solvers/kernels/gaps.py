"""Columns in which NaN marks a missing value."""

import numpy as np

from solvers.kernels.compile import kernel
from solvers.types.arrays import Floats


@kernel
def known_mean(values: Floats, weights: Floats) -> tuple[float, float]:
    """The weighted mean of the values that are there, exact if they are all the same; and their weight."""
    first = 0
    while first < len(values) and not (weights[first] > 0 and values[first] == values[first]):
        first += 1
    if first == len(values):
        return np.nan, 0.0
    anchor, moved, total = values[first], 0.0, 0.0
    for i in range(len(values)):
        value, weight = values[i], weights[i]
        moved += weight * (value - anchor if value == value else 0.0)
        total += weight if value == value else 0.0
    return anchor + moved / total, total


@kernel
def fill(stand_ins: Floats, roots: Floats, out: Floats) -> None:
    """In each row of `out`, a gap takes that row's stand-in, times the gap's own entry of `roots`."""
    for j in range(len(stand_ins)):
        column, stand_in = out[j], stand_ins[j]
        for i in range(len(roots)):
            value, other = column[i], stand_in * roots[i]
            column[i] = value if value == value else other
