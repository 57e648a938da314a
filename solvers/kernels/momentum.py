"""Sweeps with momentum: after one or a few, each lane goes on along its last step as far as that gains.

This is to sweeps what conjugate gradients are to steepest descent. It ignores the kinks and bounds on the
way, since the next sweep puts back what has crossed one.
"""

from typing import Any, NamedTuple

import numpy as np

from solvers.kernels.compile import exact_kernel, inlined
from solvers.kernels.lanes import LANES, clamp, load, splat, store, where_positive
from solvers.kernels.sweeps import Factors, penalty_at, product, recentre, slide, sweep
from solvers.types.arrays import Floats, Ints

STEADY = 0.75  # momentum, above which a new order would lose more of it than it gains
BRISK = 0.6  # momentum that is worth a measure after every sweep
FAR = 2.5  # times its aim: a sweep that meets such a violation will leave one over the aim


class Route(NamedTuple):
    """How sweeps go over the coefficients. Unless the `seed` is empty, their `order` is shuffled."""

    curvatures: Floats
    order: Ints
    seed: Ints
    siblings: Ints


class Motion(NamedTuple):
    """Coefficients, with their images and their products with the Gram matrix; and how they came there."""

    b: Floats
    images: Floats
    products: Floats
    last_b: Floats
    last_images: Floats
    momentum: Floats  # the share of the last step to take again
    worst: Floats  # the largest violation in each lane


@exact_kernel
def descend(
    factors: Factors,
    route: Route,
    categories: Any,
    terms: Any,
    c: Floats,
    lambdas: Floats,
    motion: Motion,
    aims: Floats,
    reduction: float,
    most: int,
) -> int:
    """Up to `most` sweeps, until the violations are within their aims; returns how many.

    The `aims` rise to the `reduction` of what the first sweep meets. `categories` is None, or their ends and
    whether each column leads them."""
    b, images, _, last_b, last_images, momentum, worst = motion
    plain, earlier = False, np.inf
    for turn in range(most):
        if len(route.seed) and momentum[0] < STEADY:
            _shuffle(route.order, route.seed)
        if not plain:
            _push(b, last_b, momentum)
            _push(images, last_images, momentum)
        _sweep_all(factors, route, categories, terms, c, lambdas, b, images, worst)
        if turn == 0:
            store(aims, 0, clamp(load(aims, 0), splat(reduction) * load(worst, 0), splat(np.inf)))
        # A measure can cost as much as a sweep. With little momentum and far to go, it waits for a second
        # sweep, and then for as long as they gain quickly.
        distance = (worst / (aims + 1e-300)).max()
        worthwhile = distance < earlier / 2 if plain else momentum[0] < BRISK
        plain, earlier = bool(worthwhile and distance > FAR and turn + 1 < most), distance
        if not plain:
            measure(factors, route.curvatures, terms, c, lambdas, motion)
            if not (worst > aims).any():
                return turn + 1
    return most


@exact_kernel
def _sweep_all(
    factors: Factors,
    route: Route,
    categories: Any,
    terms: Any,
    c: Floats,
    lambdas: Floats,
    b: Floats,
    images: Floats,
    worst: Floats,
) -> None:
    """Once over all coefficients, with slides after each category."""
    curvatures, order, _, siblings = route
    worst[:], done = 0.0, 0
    if categories is not None:
        targets = np.empty(c.shape)
        for k in range(len(categories[0])):
            (first, last), leaders = categories[0][k], categories[1][k].nonzero()[0]
            sweep(factors, curvatures, terms, c, lambdas, b, images, worst, order[done:last], targets)
            slide(factors, terms, c, lambdas, b, images, first, last, targets, leaders)
            done = last
    sweep(factors, curvatures, terms, c, lambdas, b, images, worst, order[done:], c[:0])
    recentre(siblings, terms, b)


@exact_kernel
def measure(
    factors: Factors, curvatures: Floats, terms: Any, c: Floats, lambdas: Floats, motion: Motion
) -> None:
    """Bring the products up to date, and with them the worst violations and the momentum.

    That is the `slope` along the last step over its `bend`; or none, if that step made no `gain`."""
    starts, places, data, q, _, _ = factors
    b, images, products, last_b, _, momentum, worst = motion
    scale, zero, half, far = load(lambdas, 0), splat(0.0), splat(0.5), splat(np.inf)
    steepest = gain = slope = bend = zero
    for j in range(len(b)):
        at, new = j * LANES, product(starts, places, data, q, j, images)
        x, old, fall = load(b, at), load(last_b, at), new - load(products, at)
        store(products, at, new)
        if curvatures[j] > 0:
            kink, ridge, lower, upper = penalty_at(terms, j, scale)
            step, pull = x - old, load(c, at) - new - ridge * x
            up = pull - where_positive(zero - x, zero - kink, kink)
            down = where_positive(x, kink, zero - kink) - pull
            steepest = clamp(steepest, where_positive(upper - x, up, zero), far)
            steepest = clamp(steepest, where_positive(x - lower, down, zero), far)
            own = step * (fall + ridge * step)
            longer = clamp(x, zero - x, far) - clamp(old, zero - old, far)
            gain, bend = gain + step * pull + half * own - kink * longer, bend + own
            inside = clamp(x - lower, zero, upper - x)
            slope = slope + step * where_positive(inside, clamp(zero, up, zero - down), zero)
    store(worst, 0, steepest)
    share = clamp(slope / bend, zero, splat(1.0))
    store(momentum, 0, where_positive(gain, where_positive(share, share, zero), zero))


@inlined
def _push(now: Floats, last: Floats, momentum: Floats) -> None:
    share = load(momentum, 0)
    for at in range(0, now.size, LANES):
        x = load(now, at)
        store(now, at, x + share * (x - load(last, at)))
        store(last, at, x)


@inlined
def _shuffle(order: Ints, seed: Ints) -> None:
    """By a linear congruential generator, so that an answer never depends on its thread."""
    for i in range(len(order) - 1, 0, -1):
        seed[0] = (seed[0] * 1664525 + 1013904223) & 0xFFFFFFFF
        other = seed[0] * (i + 1) >> 32
        order[i], order[other] = order[other], order[i]
