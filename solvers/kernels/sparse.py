"""Products with a matrix in compressed rows.

Right-hand sides come `LANES` at a time, side by side in memory, so that each stored entry costs
one vector instruction.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from solvers.kernels.compile import inlined, kernel
from solvers.kernels.lanes import LANES, load, prefetch, splat, store
from solvers.types.arrays import Floats, Ints, Mask

Compressed = tuple[Ints, Ints, Floats]  # the lines' starts, and the entries' places and values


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
def spread_rows(
    starts: Ints, rows: Ints, data: Floats, columns: Ints, predictors: Ints, roots: Floats, used: Mask
) -> Compressed:
    """These compressed `columns`, with an entry in row `i` for each term `t` that its predictor `k` has
    `used`: times `roots[k, t, i]`, in row `i * terms + t`."""
    terms, counts, ends = used.shape[1], used.sum(axis=1), np.zeros(len(columns) + 1, np.int32)
    for j, column in enumerate(columns):
        ends[j + 1] = ends[j] + (starts[column + 1] - starts[column]) * counts[predictors[j]]
    places, values = np.empty(ends[-1], np.int32), np.empty(ends[-1])
    for j, column in enumerate(columns):
        k, first = predictors[j], ends[j]
        for t in range(terms):
            if used[k, t]:
                at, root, first = np.uint64(first), roots[k, t], first + 1
                for entry in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
                    places[at], values[at] = (
                        rows[entry] * terms + t,
                        data[entry] * root[np.uint64(rows[entry])],
                    )
                    at += np.uint64(counts[k])
    return ends, places, values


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
def bordered_gram(
    by_columns: Compressed,
    by_rows: Compressed,
    weights: Floats,
    factor: Floats,
    at: Ints,
    others: Ints,
    border: Floats,
) -> Compressed:
    """`X'WX` for the columns times their `factor`, at the places `at` of a larger symmetric matrix, whose
    `others` lines are in `border`. A line's places are flagged as bits, from which they come in order."""
    (column_starts, rows, column_data), (row_starts, columns, row_data) = by_columns, by_rows
    p, room, one = border.shape[1], 2 * border.size, np.uint64(1)
    for j in range(len(at)):
        met = 0
        for i in rows[column_starts[j] : column_starts[j + 1]]:
            met += row_starts[i + 1] - row_starts[i]
        room += min(met, p)
    starts, places, data = np.zeros(p + 1, np.int32), np.empty(room, np.int32), np.empty(room)
    sums, flags, end, j = np.zeros(p), np.zeros(p // 64 + 1, np.uint64), np.uint64(0), 0
    for line in range(p):
        if j < len(at) and at[j] == line:
            for entry in range(column_starts[j], column_starts[j + 1]):
                soon = row_starts[np.uint64(rows[np.uint64(min(entry + 6, len(rows) - 1))])]
                prefetch(columns, soon)
                prefetch(row_data, soon)
                prefetch(row_data, soon + LANES)
                i = np.uint64(rows[np.uint64(entry)])
                x = weights[i] * column_data[np.uint64(entry)] * factor[j]
                for other in range(np.uint64(row_starts[i]), np.uint64(row_starts[i + one])):
                    k = np.uint64(columns[other])
                    _flag(flags, sums, np.uint64(at[k]), x * row_data[other] * factor[k])
            for u in range(len(others)):
                _flag(flags, sums, np.uint64(others[u]), border[u, line])
            j += 1
        else:
            for place in range(p):
                _flag(flags, sums, np.uint64(place), border[line - j, place])
        for word in range(len(flags)):
            bits, flags[word] = flags[word], 0
            while bits:
                k = np.uint64(64 * word) + trailing_zeros(bits)  # type: ignore[call-arg]
                places[end], data[end], sums[k] = k, sums[k], 0.0
                bits, end = bits & (bits - one), end + one
        starts[line + 1] = end
    return starts, places[:end], data[:end]


@inlined
def _flag(flags: Ints, sums: Floats, place: np.uint64, term: float) -> None:
    flags[place >> np.uint64(6)] |= np.uint64(1) << (place & np.uint64(63))
    sums[place] += term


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
