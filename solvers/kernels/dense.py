"""Products with dense columns, read in place.

`values` has a row for each column of the table and `picks` names those in use. Each is centred as
it is read, so a column far from zero loses no digits. For the few right-hand sides that a path
needs at once, these loops also beat BLAS, which would first copy its operands.
"""

import numpy as np

from solvers.kernels.compile import exact_kernel, kernel
from solvers.types.arrays import Floats, Ints

TILE = 1024  # rows handled at a time, so that operands stay in the nearest cache


@kernel
def moments(values: Floats, picks: Ints, weights: Floats, means: Floats, variances: Floats) -> None:
    """Weighted means and variances. A constant column gets exactly its value, and zero."""
    anchor = 0
    while weights[anchor] == 0:
        anchor += 1
    for j in range(len(picks)):
        column = values[picks[j]]
        means[j] = column[anchor] + _weighted_sum(column, column[anchor], weights)
        variances[j] = _weighted_squares(column, means[j], weights)


@kernel
def _weighted_sum(column: Floats, centre: float, weights: Floats) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * _minus(column[i], centre)
    return total


@kernel
def _weighted_squares(column: Floats, centre: float, weights: Floats) -> float:
    total = 0.0
    for i in range(len(weights)):
        gap = _minus(column[i], centre)
        total += weights[i] * gap * gap
    return total


@kernel
def gather(
    values: Floats, picks: Ints, centre: Floats, factor: Floats, rows: Ints, roots: Floats, out: Floats
) -> None:
    """Copy standardized columns at `rows`, each row times its entry of `roots`."""
    count = len(rows)
    consecutive = count > 0 and rows[count - 1] - rows[0] == count - 1
    for j in range(len(picks)):
        column, target, c, f = values[picks[j]], out[j], centre[j], factor[j]
        if consecutive:
            run = column[rows[0] : rows[0] + count]
            for i in range(count):
                target[i] = _minus(run[i], c) * f * roots[i]
        else:
            for i in range(count):
                target[i] = _minus(column[np.uint64(rows[i])], c) * f * roots[i]


@kernel
def add_times(
    values: Floats, picks: Ints, centre: Floats, factor: Floats, b: Floats, start: int, out: Floats
) -> None:
    """Add `b @ Z.T` to `out`, for the rows from `start` on. Columns with no coefficient are skipped."""
    count, n = out.shape
    used = np.empty(len(picks) + 8, np.int64)
    m = 0
    for j in range(len(picks)):
        for k in range(count):
            if b[k, j] != 0:
                used[m] = j
                m += 1
                break
    if m == 0:
        return
    used[m:] = used[m - 1]
    scaled = np.zeros((count + 1, m + 8))
    for k in range(count):
        for u in range(m):
            scaled[k, u] = b[k, used[u]] * factor[used[u]]
    tile = np.empty((8, TILE // 2))
    spare = np.zeros(TILE // 2)
    for low in range(0, n, TILE // 2):
        high = min(low + TILE // 2, n)
        for u in range(0, m, 8):
            for v in range(8):
                column, c = values[picks[used[u + v]], start + low : start + high], centre[used[u + v]]
                for i in range(high - low):
                    tile[v, i] = _minus(column[i], c)
            for k in range(0, count, 2):
                second = out[k + 1, low:high] if k + 1 < count else spare
                _add_eight(tile, scaled[k, u:], scaled[k + 1, u:], out[k, low:high], second)


@kernel
def _add_eight(tile: Floats, a: Floats, b: Floats, first: Floats, second: Floats) -> None:
    a0, a1, a2, a3, a4, a5, a6, a7 = a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]
    b0, b1, b2, b3, b4, b5, b6, b7 = b[0], b[1], b[2], b[3], b[4], b[5], b[6], b[7]
    flat = tile.reshape(-1)
    step = TILE // 2
    for i in range(len(first)):
        x0, x1, x2, x3 = flat[i], flat[i + step], flat[i + 2 * step], flat[i + 3 * step]
        x4, x5, x6, x7 = flat[i + 4 * step], flat[i + 5 * step], flat[i + 6 * step], flat[i + 7 * step]
        first[i] += a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3 + a4 * x4 + a5 * x5 + a6 * x6 + a7 * x7
        second[i] += b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3 + b4 * x4 + b5 * x5 + b6 * x6 + b7 * x7


@kernel
def add_dots(
    values: Floats, picks: Ints, centre: Floats, factor: Floats, r: Floats, start: int, out: Floats
) -> None:
    """Add `r @ Z` to `out`, for the rows from `start` on: four columns by four rows of `r` at a time."""
    count, n = r.shape
    m = len(picks)
    for low in range(0, n, 4 * TILE):
        high = min(low + 4 * TILE, n)
        for j in range(0, m, 4):
            j1, j2, j3 = min(j + 1, m - 1), min(j + 2, m - 1), min(j + 3, m - 1)
            x0, x1 = values[picks[j], start + low :], values[picks[j1], start + low :]
            x2, x3 = values[picks[j2], start + low :], values[picks[j3], start + low :]
            c0, c1, c2, c3 = centre[j], centre[j1], centre[j2], centre[j3]
            for k in range(0, count, 4):
                r0, r1 = r[k, low:], r[min(k + 1, count - 1), low:]
                r2, r3 = r[min(k + 2, count - 1), low:], r[min(k + 3, count - 1), low:]
                s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = 0.0
                s20 = s21 = s22 = s23 = s30 = s31 = s32 = s33 = 0.0
                for i in range(high - low):
                    z0, z1 = _minus(x0[i], c0), _minus(x1[i], c1)
                    z2, z3 = _minus(x2[i], c2), _minus(x3[i], c3)
                    s00, s01, s02, s03 = (
                        s00 + r0[i] * z0,
                        s01 + r0[i] * z1,
                        s02 + r0[i] * z2,
                        s03 + r0[i] * z3,
                    )
                    s10, s11, s12, s13 = (
                        s10 + r1[i] * z0,
                        s11 + r1[i] * z1,
                        s12 + r1[i] * z2,
                        s13 + r1[i] * z3,
                    )
                    s20, s21, s22, s23 = (
                        s20 + r2[i] * z0,
                        s21 + r2[i] * z1,
                        s22 + r2[i] * z2,
                        s23 + r2[i] * z3,
                    )
                    s30, s31, s32, s33 = (
                        s30 + r3[i] * z0,
                        s31 + r3[i] * z1,
                        s32 + r3[i] * z2,
                        s33 + r3[i] * z3,
                    )
                sums = (s00, s01, s02, s03, s10, s11, s12, s13, s20, s21, s22, s23, s30, s31, s32, s33)
                for u in range(min(4, count - k)):
                    for v in range(min(4, m - j)):
                        out[k + u, j + v] += sums[4 * u + v] * factor[j + v]


@exact_kernel
def _minus(value: float, centre: float) -> float:
    """A subtraction that the compiler may not move out of a sum."""
    return value - centre
