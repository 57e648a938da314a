"""Coordinate descent for the elastic net on a factored Gram matrix, for `LANES` lambdas at once.

Coefficients are `(m, LANES)`. Their `images` are the compressed columns times them, above `Q'b`.
"""

from typing import Any, NamedTuple

import numpy as np

from solvers.kernels.compile import exact_kernel, inlined
from solvers.kernels.lanes import LANES, clamp, load, splat, store, total
from solvers.types.arrays import Floats, Ints


class Factors(NamedTuple):
    starts: Ints
    rows: Ints
    data: Floats
    q: Floats
    square: bool


@inlined
def _product(starts: Ints, rows: Ints, data: Floats, q: Floats, square: bool, j: int, images: Floats) -> Any:
    """Entry `j` of the Gram matrix times the coefficients."""
    even, odd = load(images, j * LANES) if square else splat(0.0), splat(0.0)
    first, stop = np.uint64(starts[j]), np.uint64(starts[j + (not square)])
    for entry in range(first, stop):
        even, odd = odd, even + splat(data[entry]) * load(images, rows[entry] * LANES)
    for k in range(q.shape[1]):
        odd = odd - splat(q[j, k]) * load(images, (len(images) - q.shape[1] + k) * LANES)
    return even + odd


@inlined
def _add(starts: Ints, rows: Ints, data: Floats, q: Floats, j: int, change: Any, images: Floats) -> None:
    for entry in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
        at = rows[entry] * LANES
        store(images, at, load(images, at) + splat(data[entry]) * change)
    for k in range(q.shape[1]):
        at = (len(images) - q.shape[1] + k) * LANES
        store(images, at, load(images, at) + splat(q[j, k]) * change)


@exact_kernel
def scatter(factors: Factors, b: Floats, images: Floats) -> None:
    starts, rows, data, q, _ = factors
    for j in range(len(b)):
        value = load(b, j * LANES)
        if total(value * value) != 0:
            _add(starts, rows, data, q, j, value, images)


@exact_kernel
def collect(factors: Factors, images: Floats, out: Floats) -> None:
    starts, rows, data, q, square = factors
    lanes = np.empty(LANES)
    for j in range(len(q)):
        store(lanes, 0, _product(starts, rows, data, q, square, j, images))
        for k in range(LANES):
            out[k, j] = lanes[k]


@exact_kernel
def diagonal(factors: Factors) -> Floats:
    starts, rows, data, q, square = factors
    out = np.zeros(len(q))
    for j in range(len(q)):
        for entry in range(starts[j], starts[j + 1]):
            out[j] += data[entry] * ((rows[entry] == j) if square else data[entry])
        for k in range(q.shape[1]):
            out[j] -= q[j, k] * q[j, k]
    return out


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
    """Minimize along each coefficient in turn. `worst` gets the largest squared violation that was met."""
    starts, rows, data, q, square = factors
    l1, l2, lower, upper = terms
    scale, largest = load(lambdas, 0), splat(0.0)
    for j in range(len(b)):
        if not curvatures[j] > 0:
            continue
        old, curvature, kink = load(b, j * LANES), splat(curvatures[j]), scale * splat(l1[j])
        target = load(c, j * LANES) - _product(starts, rows, data, q, square, j, images) + curvature * old
        curvature = curvature + scale * splat(l2[j])
        new = (target - clamp(target, splat(0.0) - kink, kink)) * (splat(1.0) / curvature)
        new = clamp(new, splat(lower[j]), splat(upper[j]))
        change = new - old
        if total(change * change) != 0:
            store(b, j * LANES, new)
            _add(starts, rows, data, q, j, change, images)
            largest = clamp(change * curvature * change * curvature, largest, splat(np.inf))
    store(worst, 0, largest)


@exact_kernel
def objectives(
    factors: Factors, terms: Any, c: Floats, lambdas: Floats, b: Floats, images: Floats, out: Floats
) -> None:
    l1, l2, _, _ = terms
    sums, half = splat(0.0), splat(0.5)
    height = len(images) - factors.q.shape[1]
    for i in range(len(images)):
        image = load(images, i * LANES)
        other = load(b, i * LANES) if factors.square and i < height else image
        sums = sums + splat(0.5 if i < height else -0.5) * image * other
    for j in range(len(b)):
        x = load(b, j * LANES)
        penalty = splat(l1[j]) * clamp(x, splat(0.0) - x, splat(np.inf)) + half * splat(l2[j]) * x * x
        sums = sums + load(lambdas, 0) * penalty - load(c, j * LANES) * x
    store(out, 0, sums)


@exact_kernel
def step_products(history: Floats, out: Floats) -> None:
    """The products of the steps between consecutive iterates, as `(steps, steps, LANES)`."""
    steps, size = len(history) - 1, history[0].size
    for low in range(0, size, 512):
        for u in range(steps):
            for v in range(u + 1):
                sums = load(out, (u * steps + v) * LANES)
                for i in range(low, min(low + 512, size), LANES):
                    left = load(history, (u + 1) * size + i) - load(history, u * size + i)
                    sums = sums + left * (load(history, (v + 1) * size + i) - load(history, v * size + i))
                store(out, (u * steps + v) * LANES, sums)
                store(out, (v * steps + u) * LANES, sums)


@exact_kernel
def blend(history: Floats, shares: Floats, terms: Any, out: Floats) -> None:
    """Mix the iterates after the first. What rests on a kink stays there, and nothing crosses one."""
    l1, _, lower, upper = terms
    size = history[0].size
    for j in range(len(out)):
        mixed, last = splat(0.0), load(history, (len(history) - 1) * size + j * LANES)
        for u in range(len(shares)):
            mixed = mixed + load(shares, u * LANES) * load(history, (u + 1) * size + j * LANES)
        if l1[j] > 0:
            reach, zero = last * splat(1e100), splat(0.0)
            mixed = clamp(mixed, clamp(reach, splat(-np.inf), zero), clamp(reach, zero, splat(np.inf)))
        store(out, j * LANES, clamp(mixed, splat(lower[j]), splat(upper[j])))
