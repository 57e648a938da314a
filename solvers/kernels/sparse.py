"""Products with a matrix in compressed rows.

Right-hand sides come `LANES` at a time, side by side in memory, so that each stored entry costs
one vector instruction.
"""

import numpy as np

from solvers.kernels.compile import kernel
from solvers.kernels.lanes import LANES, load, splat, store
from solvers.types.arrays import Floats, Ints


@kernel
def collect(starts: Ints, columns: Ints, data: Floats, b: Floats, first: int, out: Floats) -> None:
    """`X @ b`, for the rows from `first` on."""
    for i in range(len(out)):
        entry, stop = np.uint64(starts[first + i]), np.uint64(starts[first + i + 1])
        even = odd = splat(0.0)
        while entry + np.uint64(4) <= stop:
            for _ in range(4):
                even, odd = odd, even + splat(data[entry]) * load(b, columns[entry] * LANES)
                entry += np.uint64(1)
        if entry < stop:  # The rest is padded to three, since a loop's end would be guessed wrong.
            for _ in range(3):
                at = min(entry, stop - np.uint64(1))
                even, odd = odd, even + splat(data[at] * (entry < stop)) * load(b, columns[at] * LANES)
                entry += np.uint64(1)
        store(out, i * LANES, even + odd)


@kernel
def scatter(starts: Ints, columns: Ints, data: Floats, r: Floats, rows: Ints, out: Floats) -> None:
    """Add `X[rows].T @ r` to `out`."""
    for i in range(len(rows)):
        scale = load(r, i * LANES)
        for entry in range(np.uint64(starts[rows[i]]), np.uint64(starts[rows[i] + 1])):
            at = columns[entry] * LANES
            store(out, at, load(out, at) + splat(data[entry]) * scale)


@kernel
def transpose(vectors: Floats, lanes: Floats) -> None:
    for i in range(len(lanes)):
        for k in range(LANES):
            lanes[i, k] = vectors[np.uint64(min(k, len(vectors) - 1)), i]


@kernel
def rescale(centre: Floats, factor: Floats, b: Floats) -> Floats:
    """Put coefficients on the stored columns' scale, and return their products with the centre."""
    sums, out = splat(0.0), np.empty(LANES)
    for j in range(len(b)):
        scaled = load(b, j * LANES) * splat(factor[j])
        store(b, j * LANES, scaled)
        sums = sums + scaled * splat(centre[j])
    store(out, 0, sums)
    return out


@kernel
def add_shifted(lanes: Floats, shifts: Floats, out: Floats) -> None:
    """Add `(lanes - shifts).T` to `out`."""
    for low in range(0, len(lanes), 256):
        for k in range(len(out)):
            target, source, shift = out[k, low : low + 256], lanes[low:], shifts[k]
            for i in range(len(target)):
                target[i] += source[i, k] - shift


@kernel
def standardize(lanes: Floats, sums: Floats, centre: Floats, factor: Floats, out: Floats) -> None:
    """Vectors' products with the design's columns, from those with the stored ones and their `sums`."""
    for low in range(0, len(lanes), 256):
        for k in range(len(out)):
            target, source, total = out[k, low : low + 256], lanes[low:], sums[k]
            centres, factors = centre[low:], factor[low:]
            for j in range(len(target)):
                target[j] = (source[j, k] - total * centres[j]) * factors[j]


@kernel
def scaled(indices: Ints, data: Floats, factors: Floats) -> Floats:
    """`data * factors[indices]`, in a third of the time."""
    out = np.empty(len(data))
    for entry in range(len(data)):
        out[entry] = data[entry] * factors[np.uint64(indices[entry])]
    return out


@kernel
def add_pairs(
    starts: Ints, columns: Ints, data: Floats, rows: Ints, weights: Floats, out: Floats, sums: Floats
) -> None:
    """Add half of `X[rows].T @ W @ X[rows]`, so that `out + out.T` is the whole: for levels, counts.

    `sums` gets the weighted sums of the columns.
    """
    for i in range(len(rows)):
        stop = np.uint64(starts[rows[i] + 1])
        for entry in range(np.uint64(starts[rows[i]]), stop):
            x, target = weights[i] * data[entry], out[np.uint64(columns[entry])]
            sums[np.uint64(columns[entry])] += x
            target[np.uint64(columns[entry])] += 0.5 * x * data[entry]
            for other in range(entry + np.uint64(1), stop):
                target[np.uint64(columns[other])] += x * data[other]


@kernel
def moments(
    starts: Ints,
    indices: Ints,
    data: Floats,
    by_rows: bool,
    weights: Floats,
    means: Floats,
    variances: Floats,
) -> None:
    """Weighted means and variances, from compressed rows or columns. A constant column gets exactly its
    value, and zero."""
    p, n = len(means), np.count_nonzero(weights)
    covered, low, high = np.zeros(p), np.full(p, np.inf), np.full(p, -np.inf)
    counts = np.zeros(p, np.int64)
    means[:] = 0
    variances[:] = 0
    for line in range(len(starts) - 1):
        for entry in range(np.uint64(starts[line]), np.uint64(starts[line + 1])):
            i, j = (line, np.int64(indices[entry])) if by_rows else (np.int64(indices[entry]), line)
            x, weight, at = data[entry], weights[np.uint64(i)], np.uint64(j)
            if weight > 0:
                means[at] += weight * x
                covered[at] += weight
                counts[at] += 1
                low[at], high[at] = min(low[at], x), max(high[at], x)
    for line in range(len(starts) - 1):
        for entry in range(np.uint64(starts[line]), np.uint64(starts[line + 1])):
            i, j = (line, np.int64(indices[entry])) if by_rows else (np.int64(indices[entry]), line)
            variances[np.uint64(j)] += weights[np.uint64(i)] * (data[entry] - means[np.uint64(j)]) ** 2
    for c in range(p):
        if counts[c] < n:
            variances[c] += max(1 - covered[c], 0.0) * means[c] ** 2
        elif low[c] == high[c]:
            means[c], variances[c] = low[c], 0.0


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
