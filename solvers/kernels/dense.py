"""Products with dense columns, read in place.

`values` has a row for each column of the table and `picks` names those in use. Each is centred as
it is read, so a column far from zero loses no digits. For the few right-hand sides that a path
needs at once, these loops also beat BLAS, which would first copy its operands.
"""

from typing import Any

import numpy as np

from solvers.kernels.compile import exact_kernel, inlined, kernel
from solvers.kernels.lanes import LANES, WIDE, accumulate, load, peek, prefetch, splat, store, total
from solvers.types.arrays import Floats, Ints

TILE = 512  # rows handled at a time, so that operands stay in the nearest cache
SECOND = LANES * WIDE  # how far on a second set of sums lies; at no distance, the compiler drops it
PANEL = 8  # columns added at a time
SQUARE = 128  # columns of a Gram matrix that stay in the second cache together


@exact_kernel
def moments(values: Floats, picks: Ints, weights: Floats, means: Floats, variances: Floats) -> None:
    """Weighted means and variances. A constant column gets exactly its value, and zero."""
    n, anchor = len(weights), 0
    whole = n - n % LANES
    while weights[anchor] == 0:
        anchor += 1
    for j in range(len(picks)):
        column = values[picks[j]]
        sums, first = splat(0.0), splat(column[anchor])
        for i in range(0, whole, LANES):
            sums = sums + load(weights, i) * (load(column, i) - first)
        gap = total(sums)
        for i in range(whole, n):
            gap += weights[i] * (column[i] - column[anchor])
        means[j] = column[anchor] + gap
        sums, mean, following = splat(0.0), splat(means[j]), picks[min(j + 1, len(picks) - 1)] * n
        for i in range(0, whole, LANES):
            prefetch(values, following + i)
            z = load(column, i) - mean
            sums = sums + load(weights, i) * z * z
        variances[j] = total(sums)
        for i in range(whole, n):
            variances[j] += weights[i] * (column[i] - means[j]) ** 2


@exact_kernel
def gather(
    values: Floats, picks: Ints, centre: Floats, factor: Floats, rows: Ints, roots: Floats, out: Floats
) -> None:
    """Copy standardized columns at the sorted `rows`, each row times its entry of `roots`."""
    count = len(rows)
    consecutive = count > 0 and rows[count - 1] - rows[0] == count - 1
    whole = count - count % LANES if consecutive else 0
    for j in range(len(picks)):
        column, target, c, f = values[picks[j]], out[j], centre[j], factor[j]
        following = picks[min(j + 2, len(picks) - 1)] * values.shape[1]
        for i in range(0, whole, LANES):
            prefetch(values, following + rows[0] + i)
            store(target, i, (load(column, rows[0] + i) - splat(c)) * splat(f) * load(roots, i))
        for i in range(whole, count):
            prefetch(values, following + rows[i])
            target[np.uint64(i)] = (column[np.uint64(rows[i])] - c) * f * roots[np.uint64(i)]


@exact_kernel
def add_times(
    values: Floats, picks: Ints, centre: Floats, factor: Floats, b: Floats, start: int, out: Floats
) -> None:
    """Add `b @ Z.T` to `out`, for the rows from `start` on. Columns with no coefficient are skipped."""
    count, n = out.shape
    origins, centres = np.empty(len(picks) + 2 * PANEL, np.int64), np.zeros(len(picks) + PANEL)
    scaled, m = np.zeros((count + 3, len(picks) + PANEL)), 0
    for j in range(len(picks)):
        used = False
        for k in range(count):
            scaled[k, m] = b[k, j] * factor[j]
            used |= b[k, j] != 0
        if used:
            origins[m], centres[m] = picks[j] * values.shape[1] + start, centre[j]
            m += 1
    origins[m:] = origins[max(m - 1, 0)]
    whole, groups, width = n - n % (2 * LANES), (count + 3) // 4, scaled.shape[1]
    spare = np.zeros(n)
    for low in range(0, whole, 4 * TILE):
        for panel in range(0, m, PANEL):
            for k in range(0, count, 4):
                o0, o1 = out[k], out[k + 1] if k + 1 < count else spare
                o2, o3 = out[k + 2] if k + 2 < count else spare, out[k + 3] if k + 3 < count else spare
                for i in range(low, min(low + 4 * TILE, whole), LANES + SECOND):
                    s0, s1, s2, s3 = load(o0, i), load(o1, i), load(o2, i), load(o3, i)
                    t0, t1, t2, t3 = (
                        load(o0, i + SECOND),
                        load(o1, i + SECOND),
                        load(o2, i + SECOND),
                        load(o3, i + SECOND),
                    )
                    for u in range(k // 4, PANEL, groups):
                        prefetch(values, origins[np.uint64(panel + PANEL + u)] + i)
                        prefetch(values, origins[np.uint64(panel + PANEL + u)] + i + SECOND)
                    for u in range(PANEL):
                        at, c = origins[np.uint64(panel + u)] + i, splat(peek(centres, panel + u))
                        x, y, j = load(values, at) - c, load(values, at + SECOND) - c, k * width + panel + u
                        b0, b1 = splat(peek(scaled, j)), splat(peek(scaled, j + width))
                        b2, b3 = splat(peek(scaled, j + 2 * width)), splat(peek(scaled, j + 3 * width))
                        s0, s1, s2, s3 = s0 + b0 * x, s1 + b1 * x, s2 + b2 * x, s3 + b3 * x
                        t0, t1, t2, t3 = t0 + b0 * y, t1 + b1 * y, t2 + b2 * y, t3 + b3 * y
                    _store_two(o0, i, s0, t0)
                    _store_two(o1, i, s1, t1)
                    _store_two(o2, i, s2, t2)
                    _store_two(o3, i, s3, t3)
    flat = values.reshape(-1)
    for j in range(m):
        for k in range(count):
            for i in range(whole, n):
                out[k, i] += scaled[k, j] * (flat[origins[j] + i] - centres[j])


@inlined
def _store_two(array: Floats, position: int, first: Any, second: Any) -> None:
    store(array, position, first)
    store(array, position + SECOND, second)


@exact_kernel
def add_dots(
    values: Floats, picks: Ints, centre: Floats, factor: Floats, r: Floats, start: int, out: Floats
) -> None:
    """Add `r @ Z` to `out`, for the rows from `start` on."""
    count, n = r.shape
    m, stride = len(picks), values.shape[1]
    for low in range(0, n, 2 * TILE):
        length = min(2 * TILE, n - low)
        for j in range(0, m, 4):
            j1, j2, j3 = min(j + 1, m - 1), min(j + 2, m - 1), min(j + 3, m - 1)
            columns = (picks[j], picks[j1], picks[j2], picks[j3])
            origins = _origins(columns, stride, start + low)
            for k in range(0, count, 4):
                sides = (k, min(k + 1, count - 1), min(k + 2, count - 1), min(k + 3, count - 1))
                # Each pass over these columns fetches two of the next ones.
                soon = j + 4 + k // 2 % 4
                ahead = _origins(
                    (picks[min(soon, m - 1)], picks[min(soon + 1, m - 1)], 0, 0), stride, start + low
                )
                centres = (centre[j], centre[j1], centre[j2], centre[j3])
                sums = _tile(values, origins, centres, r, _origins(sides, n, low), length, ahead)
                for u in range(4):
                    for v in range(4):
                        if k + u < count and j + v < m:
                            out[np.uint64(k + u), np.uint64(j + v)] += sums[u][v] * factor[np.uint64(j + v)]


@exact_kernel
def add_gram(chunk: Floats, length: int, out: Floats, bands: int, band: int) -> None:
    """Add the lower triangle of `chunk[:, :length] @ chunk[:, :length].T` to `out`, with a ragged edge.

    Its rows are dealt into `bands`, four at a time, and only one band is added.
    """
    m, stride = len(out), chunk.shape[1]
    for block in range(0, m, SQUARE):
        for i in range(block + 4 * band, m, 4 * bands):
            rows = _origins((i, min(i + 1, m - 1), min(i + 2, m - 1), min(i + 3, m - 1)), stride, 0)
            for j in range(block, min(block + SQUARE, i + 1), 4):
                columns = _origins((j, min(j + 1, m - 1), min(j + 2, m - 1), min(j + 3, m - 1)), stride, 0)
                sums = _tile(chunk, columns, (0.0, 0.0, 0.0, 0.0), chunk, rows, length, None)
                for u in range(4):  # Loops of a fixed length unroll, which keeps the sums in registers.
                    for v in range(4):
                        if i + u < m and j + v < m:
                            out[np.uint64(i + u), np.uint64(j + v)] += sums[u][v]


@kernel
def add_contrast(gram: Floats, within: Ints, first: int, at: Ints, out: Floats) -> None:
    """Add the entries of `gram` named by `within` to those of `out` named by `at`, but subtract the ones
    between the `first` so many and the rest."""
    for u in range(len(at)):
        source, target = gram[within[u]], out[at[u]]
        for v in range(len(at)):
            entry = source[np.uint64(within[v])]
            target[np.uint64(at[v])] += entry if (u < first) == (v < first) else -entry


@kernel
def mirror(lower: Floats) -> None:
    """Copy the lower triangle over the upper one."""
    for top in range(0, len(lower), 16):
        for j in range(min(top + 16, len(lower))):
            for i in range(max(top, j + 1), min(top + 16, len(lower))):
                lower[j, i] = lower[i, j]


@inlined
def _origins(rows: Any, stride: int, start: int) -> Any:
    return (
        rows[0] * stride + start,
        rows[1] * stride + start,
        rows[2] * stride + start,
        rows[3] * stride + start,
    )


@inlined
def _tile(x: Floats, at: Any, centres: Any, r: Floats, sides: Any, length: int, ahead: Any) -> Any:
    """The sixteen dot products of four runs of `r` with four centred runs of `x`.

    Unless the registers are `WIDE`, it takes two passes, from each of which the compiler drops half."""
    a = _pass(x, at, centres, r, sides, length, ahead)
    if WIDE:
        return a
    b = _pass(x, at, centres, r, sides, length, None)
    return a[0][:2] + b[0][2:], a[1][:2] + b[1][2:], a[2][:2] + b[2][2:], a[3][:2] + b[3][2:]


@inlined
def _pass(x: Floats, at: Any, centres: Any, r: Floats, sides: Any, length: int, ahead: Any) -> Any:
    c0, c1, c2, c3 = splat(centres[0]), splat(centres[1]), splat(centres[2]), splat(centres[3])
    s0 = s1 = s2 = s3 = (splat(0.0), splat(0.0), splat(0.0), splat(0.0))
    for i in range(0, length - LANES + 1, LANES):
        _prefetch_two(x, ahead, i)
        z = (
            load(x, at[0] + i) - c0,
            load(x, at[1] + i) - c1,
            load(x, at[2] + i) - c2,
            load(x, at[3] + i) - c3,
        )
        s0, s1 = _add_four(s0, load(r, sides[0] + i), z), _add_four(s1, load(r, sides[1] + i), z)
        s2, s3 = _add_four(s2, load(r, sides[2] + i), z), _add_four(s3, load(r, sides[3] + i), z)
    t0, t1, t2, t3 = _totals(s0), _totals(s1), _totals(s2), _totals(s3)
    for i in range(length - length % LANES, length):
        e = (
            peek(x, at[0] + i) - centres[0],
            peek(x, at[1] + i) - centres[1],
            peek(x, at[2] + i) - centres[2],
            peek(x, at[3] + i) - centres[3],
        )
        t0, t1 = _add_scaled(t0, peek(r, sides[0] + i), e), _add_scaled(t1, peek(r, sides[1] + i), e)
        t2, t3 = _add_scaled(t2, peek(r, sides[2] + i), e), _add_scaled(t3, peek(r, sides[3] + i), e)
    return t0, t1, t2, t3


@exact_kernel
def _prefetch_two(x: Floats, origins: Any, i: int) -> None:
    if origins is not None:
        prefetch(x, origins[0] + i)
        prefetch(x, origins[1] + i)


@exact_kernel
def _add_four(sums: Any, side: Any, terms: Any) -> Any:
    return (
        accumulate(sums[0], side, terms[0]),
        accumulate(sums[1], side, terms[1]),
        accumulate(sums[2], side, terms[2]),
        accumulate(sums[3], side, terms[3]),
    )


@exact_kernel
def _add_scaled(sums: Any, scale: Any, terms: Any) -> Any:
    return (
        sums[0] + scale * terms[0],
        sums[1] + scale * terms[1],
        sums[2] + scale * terms[2],
        sums[3] + scale * terms[3],
    )


@exact_kernel
def _totals(sums: Any) -> Any:
    return total(sums[0]), total(sums[1]), total(sums[2]), total(sums[3])
