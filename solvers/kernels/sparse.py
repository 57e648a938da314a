"""Products with a matrix in compressed rows.

Right-hand sides come `LANES` at a time, side by side in memory, so that each stored entry costs
one vector instruction.
"""

import numpy as np

from solvers.kernels.compile import kernel
from solvers.types.arrays import Floats, Ints

LANES = 8


@kernel
def add_times(starts: Ints, columns: Ints, data: Floats, b: Floats, first: int, out: Floats) -> None:
    """Add `(X @ b).T` to `out`, for the rows from `first` on. `b` has `LANES` columns."""
    flat = b.reshape(-1)
    for i in range(out.shape[1]):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = 0.0
        for entry in range(np.uint64(starts[first + i]), np.uint64(starts[first + i + 1])):
            x, lane = data[entry], flat[np.uint64(columns[entry] * LANES) :]
            s0, s1, s2, s3 = s0 + x * lane[0], s1 + x * lane[1], s2 + x * lane[2], s3 + x * lane[3]
            s4, s5, s6, s7 = s4 + x * lane[4], s5 + x * lane[5], s6 + x * lane[6], s7 + x * lane[7]
        sums = (s0, s1, s2, s3, s4, s5, s6, s7)
        for k in range(len(out)):
            out[k, i] += sums[k]


@kernel
def add_dots(starts: Ints, columns: Ints, data: Floats, r: Floats, rows: Ints, out: Floats) -> None:
    """Add `(r @ X[rows]).T` to `out`, which has `LANES` columns."""
    flat = out.reshape(-1)
    lane = np.zeros(LANES)
    for i in range(len(rows)):
        for k in range(len(r)):
            lane[k] = r[k, i]
        r0, r1, r2, r3, r4, r5, r6, r7 = (
            lane[0],
            lane[1],
            lane[2],
            lane[3],
            lane[4],
            lane[5],
            lane[6],
            lane[7],
        )
        for entry in range(np.uint64(starts[rows[i]]), np.uint64(starts[rows[i] + 1])):
            x, s = data[entry], flat[np.uint64(columns[entry] * LANES) :]
            s[0], s[1], s[2], s[3] = s[0] + x * r0, s[1] + x * r1, s[2] + x * r2, s[3] + x * r3
            s[4], s[5], s[6], s[7] = s[4] + x * r4, s[5] + x * r5, s[6] + x * r6, s[7] + x * r7


@kernel
def add_pairs(starts: Ints, columns: Ints, data: Floats, rows: Ints, weights: Floats, out: Floats) -> None:
    """Add half of `X[rows].T @ W @ X[rows]`, so that `out + out.T` is the whole: for levels, counts."""
    for i in range(len(rows)):
        stop = np.uint64(starts[rows[i] + 1])
        for entry in range(np.uint64(starts[rows[i]]), stop):
            x, target = weights[i] * data[entry], out[np.uint64(columns[entry])]
            target[np.uint64(columns[entry])] += 0.5 * x * data[entry]
            for other in range(entry + np.uint64(1), stop):
                target[np.uint64(columns[other])] += x * data[other]


@kernel
def moments(
    starts: Ints, columns: Ints, data: Floats, weights: Floats, means: Floats, variances: Floats
) -> None:
    """Weighted means and variances. A constant column gets exactly its value, and zero."""
    p = len(means)
    covered, low, high = np.zeros(p), np.full(p, np.inf), np.full(p, -np.inf)
    counts, n = np.zeros(p, np.int64), 0
    means[:] = 0
    variances[:] = 0
    for i in range(len(weights)):
        if weights[i] > 0:
            n += 1
            for entry in range(starts[i], starts[i + 1]):
                j, x = np.uint64(columns[entry]), data[entry]
                means[j] += weights[i] * x
                covered[j] += weights[i]
                counts[j] += 1
                low[j], high[j] = min(low[j], x), max(high[j], x)
    for i in range(len(weights)):
        for entry in range(starts[i], starts[i + 1]):
            j = np.uint64(columns[entry])
            variances[j] += weights[i] * (data[entry] - means[j]) ** 2
    for j in range(p):
        if counts[j] < n:
            variances[j] += max(1 - covered[j], 0.0) * means[j] ** 2
        elif low[j] == high[j]:
            means[j], variances[j] = low[j], 0.0


@kernel
def complete_gram(half: Floats, centre: Floats, sums: Floats, factor: Floats) -> None:
    """Turn `half` into `half + half.T - centre sums' - sums centre'`, scaled by `factor` on both sides."""
    p = len(centre)
    for top in range(0, p, 32):
        for left in range(top, p, 32):
            for i in range(top, min(top + 32, p)):
                for j in range(max(i, left), min(left + 32, p)):
                    whole = half[i, j] + half[j, i] - centre[i] * sums[j] - sums[i] * centre[j]
                    half[i, j] = half[j, i] = whole * factor[i] * factor[j]
