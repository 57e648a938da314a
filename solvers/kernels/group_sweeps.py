"""Block coordinate descent for the group lasso on the columns themselves, for `LANES` lambdas at once.

Two things that slow it are taken out. Correlation within a group: each block is solved in its own
eigenbasis. And a factor common to all groups: blocks feel only the share `softness` of its curvature,
and a multiplier that is updated after each sweep makes up for the rest (an augmented Lagrangian).
Anderson's method then mixes the sweeps.

Columns, and the change in the fit, are in single precision, two rows to a lane. Pulls are exact at the
start, so that costs no digits.
"""

from typing import Any, NamedTuple

import numpy as np

from solvers.kernels.compile import borrowing_kernel, exact_kernel, inlined, kernel
from solvers.kernels.lanes import (
    LANES,
    WIDE,
    add_pairs,
    clamp,
    load,
    paired,
    peek,
    prefetch,
    root,
    splat,
    store,
    total,
    unpaired,
)
from solvers.types.arrays import Floats, Ints

MEMORY = 6


class Blocks(NamedTuple):
    """Block `g` is `members[starts[g]:starts[g + 1]]`, and the blocks hold each coefficient once."""

    starts: Ints
    members: Ints
    weights: Floats
    l1: Floats
    columns: Floats  # pairs of singles, a row for each coefficient; their products are the Gram matrix
    loadings: Floats  # on the common factor
    softness: float
    corners: Ints  # where each block's eigenvectors start in `bases`, or -1 if it is not rotated
    bases: Floats
    curvatures: Floats  # for each entry of `members`


@kernel
def grams(singles: np.ndarray, common: Floats, members: Ints) -> Floats:
    """The curvature that the block in each row of `members` feels, less that of the `common` loadings."""
    count, size = members.shape
    out = np.empty((count, size, size))
    for k in range(count):
        for u in range(size):
            for v in range(u + 1):
                left, right, product = singles[members[k, u]], singles[members[k, v]], np.float32(0)
                for i in range(len(left)):
                    product += left[i] * right[i]
                out[k, u, v] = out[k, v, u] = product - common[members[k, u]] * common[members[k, v]]
    return out


@exact_kernel
def descend(
    blocks: Blocks, pull: Floats, lambdas: Floats, aims: Floats, most: int, b: Floats, space: Floats
) -> int:
    """Sweep until no block's slope exceeds its aim, bring `pull` up to date, and return the count.

    The rows of `b` are the coefficients, the multiplier, the change in the factor, and the change in the
    fit. `space` has room for `2 * MEMORY` such states.
    """
    m, size, start = len(pull), b.size, b[: len(pull)].copy()
    fit, products, work = b[m + 2 :], np.empty((MEMORY, MEMORY, LANES)), np.empty((3, m, LANES))
    strength = top = 0.0
    for j in range(m):
        strength += blocks.loadings[j] ** 2
        top = max(top, abs(blocks.loadings[j]) * (1 - blocks.softness))
    known, last, turn = 0, splat(np.inf), 0
    while turn < most:
        turn, slot = turn + 1, known % MEMORY
        state, move = slot * size, (MEMORY + slot) * size
        for i in range(0, m * LANES, LANES):
            store(space, move + i, load(b, i))
        worst = _sweep(blocks, pull, load(lambdas, 0), b, work)
        gap = load(b, (m + 1) * LANES) - load(b, m * LANES)
        unmet = _positive(_larger(worst, splat(top) * _size(gap)) - load(aims, 0))
        if not total(unmet) > 0 or turn == most:
            break
        gap = gap * splat(blocks.softness / (1 + blocks.softness))
        store(b, m * LANES, load(b, m * LANES) + gap)
        for i in range(0, m * LANES, LANES):
            store(space, move + i, load(b, i) - load(space, move + i))
        store(space, move + m * LANES, gap * splat(np.sqrt(strength)))
        for i in range(0, size, LANES):
            store(space, state + i, load(b, i))
        known += 1
        _mix(space, slot, min(known, MEMORY), m, products, b)
        length = load(products, (slot * MEMORY + slot) * LANES)
        if total(unmet * _positive(length - splat(4.0) * last)) > 0:
            known = 0
        last = length
    # Mixing can cancel digits of the fit, so it is made anew.
    for u in range(m):
        at = blocks.members[u] * LANES
        store(work, u * LANES, paired(load(b, at) - load(start, at)))
    fit[:] = 0
    _add_columns(blocks.columns, blocks.members, work[0], fit)
    _products(blocks.columns, blocks.members, fit, work[0])
    for u in range(m):
        at = blocks.members[u] * LANES
        store(pull, at, load(pull, at) - load(work, u * LANES))
    return turn


@borrowing_kernel
def _sweep(blocks: Blocks, pull: Floats, lambdas: Any, b: Floats, work: Floats) -> Any:
    """Solve for each block in turn. Returns about the steepest slope that it met."""
    m, loadings, slopes, goal, new = len(pull), blocks.loadings, work[0], work[1], work[2]
    multiplier, factor, fit, worst = load(b, m * LANES), load(b, (m + 1) * LANES), b[m + 2 :], splat(0.0)
    for g in range(len(blocks.weights)):
        own, corner = slice(blocks.starts[g], blocks.starts[g + 1]), blocks.corners[g]
        members, curvatures = blocks.members[own], blocks.curvatures[own]
        relief, norm = splat(1 - blocks.softness) * (factor - multiplier), splat(0.0)
        _products(blocks.columns, members, fit, goal)
        for u, j in enumerate(members):
            old = load(b, j * LANES)
            store(
                goal, u * LANES, load(pull, j * LANES) - load(goal, u * LANES) + relief * splat(loadings[j])
            )
            store(new, u * LANES, old)
            norm = norm + old * old
        if corner >= 0:
            _rotate(blocks.bases[corner:], len(members), 1, len(members), goal, slopes)
            _rotate(blocks.bases[corner:], len(members), 1, len(members), new, slopes)
        for u, j in enumerate(members):
            target = load(goal, u * LANES) + splat(curvatures[u]) * load(new, u * LANES)
            kink = lambdas * splat(blocks.l1[j])
            store(goal, u * LANES, target - clamp(target, splat(0.0) - kink, kink))
        _shrink(goal, curvatures, lambdas * splat(blocks.weights[g]), root(norm), new)
        if corner >= 0:
            _rotate(blocks.bases[corner:], 1, len(members), len(members), new, slopes)
        moved, stiffest = splat(0.0), 0.0
        for u, j in enumerate(members):
            change = load(new, u * LANES) - load(b, j * LANES)
            store(b, j * LANES, load(new, u * LANES))
            store(new, u * LANES, paired(change))
            factor, moved = factor + splat(loadings[j]) * change, _larger(moved, _size(change))
            stiffest = max(stiffest, curvatures[u])
        if total(moved) != 0:
            _add_columns(blocks.columns, members, new, fit)
            worst = _larger(worst, moved * splat(stiffest))
    store(b, (m + 1) * LANES, factor)
    return worst


@borrowing_kernel
def _shrink(goal: Floats, curvatures: Floats, limit: Any, norm: Any, out: Floats) -> None:
    """The minimum of `sum(curvatures x^2 / 2 - goal x) + limit |x|`, by Newton's method on its `norm`."""
    length = splat(0.0)
    for u in range(len(curvatures)):
        length = length + load(goal, u * LANES) * load(goal, u * LANES)
    limit = _larger(limit, splat(1e-30) * root(length) + splat(1e-150))
    for _ in range(50):
        share, slope = splat(0.0), splat(1e-300)
        for u in range(len(curvatures)):
            inverse = splat(1.0) / (splat(curvatures[u]) * norm + limit)
            part = load(goal, u * LANES) * inverse
            share, slope = share + part * part, slope + part * part * inverse * splat(curvatures[u])
        before, norm = norm, _positive(norm + share * (root(share) - splat(1.0)) / slope)
        if not total(_positive(_size(norm - before) - splat(1e-2) * norm)) > 0:
            break
    for u in range(len(curvatures)):
        store(out, u * LANES, load(goal, u * LANES) * norm / (splat(curvatures[u]) * norm + limit))


@borrowing_kernel
def _rotate(basis: Floats, down: int, across: int, size: int, x: Floats, spare: Floats) -> None:
    """Multiply `x` by the square matrix with these strides."""
    for k in range(size):
        along = splat(0.0)
        for u in range(size):
            along = along + splat(peek(basis, k * down + u * across)) * load(x, u * LANES)
        store(spare, k * LANES, along)
    for k in range(size):
        store(x, k * LANES, load(spare, k * LANES))


@borrowing_kernel
def _products(columns: Floats, members: Ints, fit: Floats, out: Floats) -> None:
    """The products of these columns with the fit. Their length is a multiple of `LANES`."""
    width, whole = columns.shape[1], len(members) - len(members) % 4
    for u in range(0, whole, 4):
        at = members[u] * width, members[u + 1] * width, members[u + 2] * width, members[u + 3] * width
        even = odd = (splat(0.0), splat(0.0), splat(0.0), splat(0.0))
        for i in range(0, width, 2):
            prefetch(columns, at[3] + 2 * width + 4 * i)
            even = _add_four(even, columns, at, fit, i)
            if WIDE:
                odd = _add_four(odd, columns, at, fit, i + 1)
            else:
                even = _add_four(even, columns, at, fit, i + 1)
        for v in range(4):
            store(out, (u + v) * LANES, unpaired(even[v]) + unpaired(odd[v]))
    for u in range(whole, len(members)):
        s0 = s1 = s2 = s3 = splat(0.0)
        first = members[u] * width
        for i in range(0, width, 4):
            s0 = add_pairs(s0, splat(peek(columns, first + i)), load(fit, i * LANES))
            s1 = add_pairs(s1, splat(peek(columns, first + i + 1)), load(fit, (i + 1) * LANES))
            s2 = add_pairs(s2, splat(peek(columns, first + i + 2)), load(fit, (i + 2) * LANES))
            s3 = add_pairs(s3, splat(peek(columns, first + i + 3)), load(fit, (i + 3) * LANES))
        store(out, u * LANES, unpaired(s0) + unpaired(s1) + unpaired(s2) + unpaired(s3))


@inlined
def _add_four(sums: Any, columns: Floats, at: Any, fit: Floats, i: int) -> Any:
    rows = load(fit, i * LANES)
    return (
        add_pairs(sums[0], splat(peek(columns, at[0] + i)), rows),
        add_pairs(sums[1], splat(peek(columns, at[1] + i)), rows),
        add_pairs(sums[2], splat(peek(columns, at[2] + i)), rows),
        add_pairs(sums[3], splat(peek(columns, at[3] + i)), rows),
    )


@borrowing_kernel
def _add_columns(columns: Floats, members: Ints, scales: Floats, fit: Floats) -> None:
    width, whole = columns.shape[1], len(members) - len(members) % 4
    for u in range(0, whole, 4):
        at = members[u] * width, members[u + 1] * width, members[u + 2] * width, members[u + 3] * width
        s0, s1 = load(scales, u * LANES), load(scales, (u + 1) * LANES)
        s2, s3 = load(scales, (u + 2) * LANES), load(scales, (u + 3) * LANES)
        for i in range(width):
            rows = add_pairs(load(fit, i * LANES), splat(peek(columns, at[0] + i)), s0)
            rows = add_pairs(rows, splat(peek(columns, at[1] + i)), s1)
            rows = add_pairs(rows, splat(peek(columns, at[2] + i)), s2)
            store(fit, i * LANES, add_pairs(rows, splat(peek(columns, at[3] + i)), s3))
    for u in range(whole, len(members)):
        first, scale = members[u] * width, load(scales, u * LANES)
        for i in range(width):
            store(fit, i * LANES, add_pairs(load(fit, i * LANES), splat(peek(columns, first + i)), scale))


@exact_kernel
def _mix(space: Floats, slot: int, count: int, m: int, products: Floats, b: Floats) -> None:
    """Set `b` to the mix of the states whose moves best cancel. The one in `slot` is new."""
    size, system, width = b.size, np.ones((count, count + 1, LANES)), (count + 1) * LANES
    for other in range(count):
        product = splat(1e-300 * (other == slot))
        for i in range(0, (m + 1) * LANES, LANES):
            product = product + load(space, (MEMORY + slot) * size + i) * load(
                space, (MEMORY + other) * size + i
            )
        store(products, (slot * MEMORY + other) * LANES, product)
        store(products, (other * MEMORY + slot) * LANES, product)
    for u in range(count):
        for v in range(count):
            entry = load(products, (u * MEMORY + v) * LANES) * splat(1 + 1e-7 * (u == v))
            store(system, u * width + v * LANES, entry)
    for u in range(count):
        for v in range(count):
            ratio = load(system, v * width + u * LANES) / load(system, u * width + u * LANES)
            for i in range(0, width * (v != u), LANES):
                store(
                    system, v * width + i, load(system, v * width + i) - ratio * load(system, u * width + i)
                )
    whole = splat(0.0)
    for u in range(count):
        store(
            system, u * width, load(system, u * width + count * LANES) / load(system, u * width + u * LANES)
        )
        whole = whole + load(system, u * width)
    for u in range(count):
        store(system, u * width, load(system, u * width) / whole)
        store(system, u * width + LANES, paired(load(system, u * width)))
    for i in range(0, size, LANES):
        mixed = splat(0.0)
        for u in range(count):
            if i < (m + 2) * LANES:
                mixed = mixed + load(system, u * width) * load(space, u * size + i)
            else:
                mixed = add_pairs(mixed, load(system, u * width + LANES), load(space, u * size + i))
        store(b, i, mixed)


@inlined
def _larger(a: Any, b: Any) -> Any:
    return clamp(a, b, splat(np.inf))


@inlined
def _positive(a: Any) -> Any:
    return clamp(a, splat(0.0), splat(np.inf))


@inlined
def _size(a: Any) -> Any:
    return clamp(a, splat(0.0) - a, splat(np.inf))
