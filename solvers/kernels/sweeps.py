"""Coordinate descent for the elastic net on a factored Gram matrix, for `LANES` lambdas at once.

Coefficients are `(m, LANES)`. Their `images` are the compressed columns times them or, if those are
`square`, the coefficients themselves; and then `Q'b`.
All but the penalty's terms are in one precision, single or double.
"""

from typing import Any, NamedTuple

import numpy as np

from solvers.kernels.compile import exact_kernel, inlined
from solvers.kernels.lanes import LANES, clamp, load, nonzero, splat, store
from solvers.types.arrays import Floats, Ints

RUN = 4  # entries taken at once; fewer turns of a loop are fewer wrong guesses at its end


class Factors(NamedTuple):
    """Each column is padded with zeros to whole runs. `places` are its rows' positions in the images."""

    starts: Ints
    places: Ints
    data: Floats
    q: Floats
    square: bool


@exact_kernel
def padded(starts: Ints, rows: Ints, data: Floats, square: bool) -> tuple[Ints, Ints, Floats, Floats]:
    """Compressed columns as `Factors` holds them, and the diagonal of their Gram matrix."""
    m = len(starts) - 1
    wider, diagonal = np.zeros(m + 1, np.int64), np.zeros(m)
    for j in range(m):
        wider[j + 1] = wider[j] + (starts[j + 1] - starts[j] + RUN - 1) // RUN * RUN
    places, values = np.empty(wider[m] + RUN, np.uint32), np.empty(wider[m] + RUN)
    for j in range(m):
        at, own = np.uint64(wider[j]), 0.0
        for entry in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            places[at], values[at] = rows[entry] * LANES, data[entry]
            own += data[entry] * ((rows[entry] == j) if square else data[entry])
            at += np.uint64(1)
        diagonal[j] = own
        last = places[
            at - np.uint64(at > 0)
        ]  # A row that all columns shared would make each wait for the last.
        for u in range(RUN - 1):
            places[at + np.uint64(u)], values[at + np.uint64(u)] = last, 0.0
    return wider, places[: wider[m]], values[: wider[m]], diagonal


@inlined
def _product(starts: Ints, places: Ints, data: Floats, q: Floats, j: int, images: Floats) -> Any:
    """Entry `j` of the Gram matrix times the coefficients."""
    even = odd = splat(data.dtype.type(0))
    entry, stop = np.uint64(starts[j]), np.uint64(starts[j + 1])
    while entry < stop:
        for _ in range(RUN):
            even, odd = odd, even + splat(data[entry]) * load(images, places[entry])
            entry += np.uint64(1)
    for k in range(q.shape[1]):
        odd = odd - splat(q[j, k]) * load(images, (len(images) - q.shape[1] + k) * LANES)
    return even + odd


@inlined
def _add(
    starts: Ints, places: Ints, data: Floats, q: Floats, square: bool, j: int, change: Any, images: Floats
) -> None:
    for k in range(q.shape[1]):
        at = (len(images) - q.shape[1] + k) * LANES
        store(images, at, load(images, at) + splat(q[j, k]) * change)
    if square:
        store(images, j * LANES, load(images, j * LANES) + change)
    entry, stop = np.uint64(starts[j]), np.uint64(starts[j + (not square)])
    while entry < stop:
        for _ in range(RUN):
            place = places[entry]
            store(images, place, load(images, place) + splat(data[entry]) * change)
            entry += np.uint64(1)


@exact_kernel
def scatter(factors: Factors, b: Floats, images: Floats) -> None:
    starts, places, data, q, square = factors
    for j in range(len(b)):
        value = load(b, j * LANES)
        if nonzero(value):
            _add(starts, places, data, q, square, j, value, images)


@exact_kernel
def collect(factors: Factors, images: Floats, out: Floats) -> None:
    starts, places, data, q, _ = factors
    for j in range(len(q)):
        store(out, j * LANES, _product(starts, places, data, q, j, images))


@exact_kernel
def sweep(
    factors: Factors,
    curvatures: Floats,
    terms: Any,
    c: Floats,
    lambdas: Floats,
    b: Floats,
    images: Floats,
    worst: Floats,
) -> None:
    """Minimize along each coefficient in turn. `worst` gets the largest violation that was met."""
    starts, places, data, q, square = factors
    l1, l2, lower, upper = terms
    scale, zero = load(lambdas, 0), splat(data.dtype.type(0))
    least = most = zero
    for j in range(len(b)):
        if not curvatures[j] > 0:
            continue
        old, curvature, kink = load(b, j * LANES), splat(curvatures[j]), scale * splat(l1[j])
        target = load(c, j * LANES) + curvature * old - _product(starts, places, data, q, j, images)
        curvature = curvature + scale * splat(l2[j])
        new = (target - clamp(target, zero - kink, kink)) * (splat(1.0) / curvature)
        new = clamp(new, splat(lower[j]), splat(upper[j]))
        change = new - old
        if nonzero(change):
            store(b, j * LANES, new)
            _add(starts, places, data, q, square, j, change, images)
            least, most = (
                clamp(least, splat(-np.inf), change * curvature),
                clamp(most, change * curvature, splat(np.inf)),
            )
    store(worst, 0, clamp(most, zero - least, splat(np.inf)))


@exact_kernel
def step_products(history: Floats, out: Floats) -> None:
    """The products of the steps between consecutive iterates, as `(steps, steps, LANES)`."""
    count, flat = len(history) - 1, history.reshape(len(history), -1)
    steps = np.empty((count, 512))
    for low in range(0, flat.shape[1], 512):
        for u in range(count):
            step, old, new = steps[u], flat[u, low : low + 512], flat[u + 1, low:]
            for i in range(len(old)):
                step[i] = new[i] - old[i]
            step[len(old) :] = 0
            for v in range(u + 1):
                even, odd = load(out, (u * count + v) * LANES), splat(0.0)
                for i in range(0, 512, LANES):
                    even, odd = odd, even + load(step, i) * load(steps, v * 512 + i)
                store(out, (u * count + v) * LANES, even + odd)
                store(out, (v * count + u) * LANES, even + odd)


@exact_kernel
def blend(history: Floats, shares: Floats, terms: Any, leap: Floats) -> None:
    """From the last iterate to these shares of the steps further. What rests on a kink stays there, and
    nothing crosses one."""
    l1, _, lower, upper = terms
    size, zero, far = history[0].size, splat(leap.dtype.type(0)), splat(np.inf)
    for j in range(len(leap)):
        move, last = zero, load(history, j * LANES)
        for u in range(len(shares)):
            following = load(history, (u + 1) * size + j * LANES)
            move, last = move + load(shares, u * LANES) * (following - last), following
        mixed = last + move
        if l1[j] > 0:
            reach = last * splat(1e30)
            mixed = clamp(mixed, clamp(reach, zero - far, zero), clamp(reach, zero, far))
        store(leap, j * LANES, clamp(mixed, splat(lower[j]), splat(upper[j])) - last)


@exact_kernel
def rises(
    factors: Factors,
    terms: Any,
    c: Floats,
    lambdas: Floats,
    b: Floats,
    moves: Floats,
    midway: Floats,
    out: Floats,
) -> None:
    """How much each lane's objective would rise with these `moves`. `midway` are the images halfway there."""
    l1, l2, _, _ = terms
    sums = zero = splat(out.dtype.type(0))
    half, far = splat(0.5), splat(np.inf)
    starts, places, data, q, _ = factors
    for j in range(len(b)):
        old, move = load(b, j * LANES), load(moves, j * LANES)
        new = old + move
        longer = clamp(new, zero - new, far) - clamp(old, zero - old, far)
        penalty = splat(l1[j]) * longer + splat(l2[j]) * move * (old + half * move)
        sums = (
            sums
            + load(lambdas, 0) * penalty
            + (_product(starts, places, data, q, j, midway) - load(c, j * LANES)) * move
        )
    store(out, 0, sums)
