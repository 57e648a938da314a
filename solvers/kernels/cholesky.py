"""A lower Cholesky factor `L` in the top left corner of an array, so that it can grow and shrink."""

import numpy as np

from solvers.kernels.compile import inlined, kernel
from solvers.kernels.lanes import LANES, load, splat, store
from solvers.types.arrays import Floats


@inlined
def dot(a: Floats, b: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@kernel
def forward(factor: Floats, x: Floats) -> None:
    """Solve `L x = x` in place, four rows of `L` at a time."""
    size = len(x)
    whole = size - size % 4
    for i in range(0, whole, 4):
        r0, r1, r2, r3 = factor[i], factor[i + 1], factor[i + 2], factor[i + 3]
        s0 = s1 = s2 = s3 = 0.0
        for t in range(i):
            s0, s1, s2, s3 = s0 + r0[t] * x[t], s1 + r1[t] * x[t], s2 + r2[t] * x[t], s3 + r3[t] * x[t]
        x[i] = (x[i] - s0) / r0[i]
        x[i + 1] = (x[i + 1] - s1 - r1[i] * x[i]) / r1[i + 1]
        x[i + 2] = (x[i + 2] - s2 - r2[i] * x[i] - r2[i + 1] * x[i + 1]) / r2[i + 2]
        x[i + 3] = (x[i + 3] - s3 - r3[i] * x[i] - r3[i + 1] * x[i + 1] - r3[i + 2] * x[i + 2]) / r3[i + 3]
    for i in range(whole, size):
        x[i] = (x[i] - dot(factor[i], x, i)) / factor[i, i]


@kernel
def substitute(factor: Floats, x: Floats) -> None:
    """Solve `L L' x = x` in place."""
    forward(factor, x)
    size = len(x)
    whole = size - size % 4
    for i in range(size - 1, whole - 1, -1):
        r0 = factor[i]
        x[i] = x0 = x[i] / r0[i]
        for t in range(i):
            x[t] -= x0 * r0[t]
    for i in range(whole - 4, -1, -4):
        r0, r1, r2, r3 = factor[i], factor[i + 1], factor[i + 2], factor[i + 3]
        x[i + 3] = x3 = x[i + 3] / r3[i + 3]
        x[i + 2] = x2 = (x[i + 2] - x3 * r3[i + 2]) / r2[i + 2]
        x[i + 1] = x1 = (x[i + 1] - x3 * r3[i + 1] - x2 * r2[i + 1]) / r1[i + 1]
        x[i] = x0 = (x[i] - x3 * r3[i] - x2 * r2[i] - x1 * r1[i]) / r0[i]
        for t in range(i):
            x[t] -= x0 * r0[t] + x1 * r1[t] + x2 * r2[t] + x3 * r3[t]


@kernel
def forward_in_lanes(factor: Floats, x: Floats) -> None:
    """Solve `L x = x` in place for right-hand sides in lanes, four rows of `L` at a time."""
    last, zero = len(x) - 1, splat(0.0)
    for i in range(0, len(x), 4):
        r0, r1, r2, r3 = (
            factor[i],
            factor[min(i + 1, last)],
            factor[min(i + 2, last)],
            factor[min(i + 3, last)],
        )
        s0 = s1 = s2 = s3 = zero
        for t in range(i):
            known = load(x, t * LANES)
            s0, s1 = s0 + splat(r0[t]) * known, s1 + splat(r1[t]) * known
            s2, s3 = s2 + splat(r2[t]) * known, s3 + splat(r3[t]) * known
        sums = (s0, s1, s2, s3)
        for k in range(i, min(i + 4, len(x))):
            left = load(x, k * LANES) - sums[k - i]
            for t in range(i, k):
                left = left - splat(factor[k, t]) * load(x, t * LANES)
            store(x, k * LANES, left * splat(1 / factor[k, k]))


@kernel
def delete(factor: Floats, position: int, left: int) -> None:
    """Take out a row and column. Later rows move up, and Givens rotations restore the triangle."""
    cosines, sines = np.empty(left), np.empty(left)
    for i in range(position, left):
        old, new = factor[i + 1], factor[i]
        for t in range(position):
            new[t] = old[t]
        carried = old[position]
        for t in range(np.uint64(position), np.uint64(i)):
            entry = old[t + np.uint64(1)]
            new[t] = cosines[t] * carried + sines[t] * entry
            carried = cosines[t] * entry - sines[t] * carried
        new[i] = np.sqrt(carried * carried + old[i + 1] * old[i + 1])
        cosines[i], sines[i] = carried / new[i], old[i + 1] / new[i]
