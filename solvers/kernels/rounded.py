"""Products of vectors rounded to 16-bit integers: a quarter of the memory and of the instructions.

Each vector is scaled to a length of `LENGTH`, so no product of two can overflow 32 bits.
"""

from typing import Any

import numpy as np

from solvers.kernels.compile import exact_kernel, inlined, kernel
from solvers.kernels.lanes import LANES, WIDE, add_products, load, prefetch, splat, total_of_products
from solvers.types.arrays import Floats, Ints, Shorts

LENGTH = 32000.0
RUN = 4 * LANES  # integers that one instruction takes


@kernel
def round_off(
    values: Floats, picks: Ints, start: int, weights: Floats, out: Shorts, means: Floats, units: Floats
) -> None:
    """Write each picked row, from `start` on, as `mean + unit * out / sqrt(weights)`. Weights sum to 1."""
    n, roots, anchor = len(weights), np.sqrt(weights), weights.argmax()
    centred = np.empty(n)
    for j in range(len(picks)):
        row, target, gap, square = values[picks[j]][start:], out[j], 0.0, 0.0
        following, first = picks[min(j + 1, len(picks) - 1)] * values.shape[1] + start, row[anchor]
        for i in range(0, n, LANES):
            prefetch(values, following + i)
        for i in range(n):
            centred[i] = row[i] - first
        for i in range(n):
            gap += weights[i] * centred[i]
        for i in range(n):
            centred[i] = (centred[i] - gap) * roots[i]
            square += centred[i] * centred[i]
        means[j], units[j] = first + gap, np.sqrt(square) / LENGTH
        scale = 1 / units[j] if 0 < square < np.inf else 0.0
        for i in range(n):
            target[i] = np.int32(np.rint(centred[i] * scale))
        target[n:] = 0


@exact_kernel
def products(
    left: Shorts, left_units: Floats, right: Shorts, right_units: Floats, span: tuple[int, int], out: Floats
) -> None:
    """This span of the columns of `left @ right.T`, in their units. Of a square, half is mirrored."""
    count, m, width = len(left), span[1], left.shape[1]
    lower = left.ctypes.data == right.ctypes.data
    for j in range(span[0], m, 4):
        columns = _origins(j, m, width)
        for k in range(j if lower else 0, count, 4):
            rows = _origins(k, count, width)
            sums = _tile(left, rows, right, columns, columns[k // 2 % 4] + 4 * width)
            if not WIDE:  # The registers hold half a tile, and the compiler drops the rest of each pass.
                sums = sums[:2] + _tile(left, rows, right, columns, columns[0])[2:]
            for u in range(4):
                for v in range(4):
                    if k + u >= count or j + v >= m:
                        continue
                    product = sums[u][v] * (left_units[np.uint64(k + u)] * right_units[np.uint64(j + v)])
                    out[np.uint64(k + u), np.uint64(j + v)] = product
                    if lower:
                        out[np.uint64(j + v), np.uint64(k + u)] = product


@kernel
def add_outer(left: Floats, right: Floats, out: Floats) -> None:
    for k in range(len(left)):
        row, scale = out[k], left[k]
        for j in range(len(right)):
            row[j] += scale * right[j]


@inlined
def _tile(left: Shorts, rows: Any, right: Shorts, columns: Any, ahead: int) -> Any:
    """The sixteen products of these rows and columns. Two more, from `ahead` on, are fetched."""
    width = left.shape[1]
    s0 = s1 = s2 = s3 = (splat(0.0), splat(0.0), splat(0.0), splat(0.0))
    for i in range(0, width, RUN):
        prefetch(right, ahead + i)
        prefetch(right, ahead + width + i)
        z = (
            load(right, columns[0] + i),
            load(right, columns[1] + i),
            load(right, columns[2] + i),
            load(right, columns[3] + i),
        )
        s0, s1 = _add(s0, load(left, rows[0] + i), z), _add(s1, load(left, rows[1] + i), z)
        s2, s3 = _add(s2, load(left, rows[2] + i), z), _add(s3, load(left, rows[3] + i), z)
    return _totals(s0), _totals(s1), _totals(s2), _totals(s3)


@inlined
def _origins(first: int, count: int, width: int) -> Any:
    last = count - 1
    return (
        first * width,
        min(first + 1, last) * width,
        min(first + 2, last) * width,
        min(first + 3, last) * width,
    )


@exact_kernel
def _add(sums: Any, side: Any, runs: Any) -> Any:
    return (
        add_products(sums[0], side, runs[0]),
        add_products(sums[1], side, runs[1]),
        add_products(sums[2], side, runs[2]),
        add_products(sums[3], side, runs[3]),
    )


@exact_kernel
def _totals(sums: Any) -> Any:
    return (
        total_of_products(sums[0]),
        total_of_products(sums[1]),
        total_of_products(sums[2]),
        total_of_products(sums[3]),
    )
