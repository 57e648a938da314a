"""Coordinate descent for the elastic net on a factored Gram matrix, for `LANES` lambdas at once.

Coefficients are `(m, LANES)`. Their `images` are the compressed columns times them or, if those are
`square`, the coefficients themselves; and then `Q'b`.
The factors and the images may be in single precision.
"""

from typing import Any, NamedTuple

import numpy as np

from solvers.kernels.compile import exact_kernel, inlined
from solvers.kernels.lanes import LANES, clamp, doubled, load, nonzero, splat, store, where_positive
from solvers.types.arrays import Floats, Ints

RUN = 4  # entries taken at once; fewer turns of a loop are fewer wrong guesses at its end
MOST_TRIALS = 10  # for one slide
FLATTEST = 0.02  # the least curvature to assume along a slide, as a share of one follower's
SETTLED = 0.01  # the share of its leader's violation that a slide may leave


class Factors(NamedTuple):
    """Each column is padded with zeros to whole runs. `places` are its rows' positions in the images."""

    starts: Ints
    places: Ints
    data: Floats
    q: Floats
    square: bool
    gross: Floats  # the Gram matrix's diagonal, before `Q` takes its part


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
def product(starts: Ints, places: Ints, data: Floats, q: Floats, j: int, images: Floats) -> Any:
    """Entry `j` of the Gram matrix times the coefficients."""
    even = odd = splat(data.dtype.type(0))
    entry, stop = np.uint64(starts[j]), np.uint64(starts[j + 1])
    while entry < stop:
        for _ in range(RUN):
            even, odd = odd, even + splat(data[entry]) * load(images, places[entry])
            entry += np.uint64(1)
    for k in range(q.shape[1]):
        odd = odd - splat(q[j, k]) * load(images, (len(images) - q.shape[1] + k) * LANES)
    return doubled(even + odd)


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
    starts, places, data, q, square, _ = factors
    for j in range(len(b)):
        value = load(b, j * LANES)
        if nonzero(value):
            _add(starts, places, data, q, square, j, value, images)


@exact_kernel
def collect(factors: Factors, images: Floats, out: Floats) -> None:
    starts, places, data, q, _, _ = factors
    for j in range(len(q)):
        store(out, j * LANES, product(starts, places, data, q, j, images))


@inlined
def penalty_at(terms: Any, j: int, scale: Any) -> Any:
    l1, l2, lower, upper = terms
    return scale * splat(l1[j]), scale * splat(l2[j]), splat(lower[j]), splat(upper[j])


@inlined
def _minimum(target: Any, curvature: Any, penalty: Any) -> Any:
    """Of `curvature x^2 / 2 - target x + penalty`."""
    kink, ridge, lower, upper = penalty
    shrunk = target - clamp(target, splat(0.0) - kink, kink)
    return clamp(shrunk * (splat(1.0) / (curvature + ridge)), lower, upper)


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
    order: Ints,
    targets: Floats,
) -> None:
    """Minimize along these coefficients in turn. `worst` rises to the largest violation that was met.

    Unless `targets` is empty, it gets what `slide` needs: the pull on each at zero, apart from `Q`."""
    starts, places, data, q, square, gross = factors
    scale, zero = load(lambdas, 0), splat(0.0)
    least, most = zero, load(worst, 0)
    for j in order:
        old, curvature = load(b, j * LANES), splat(curvatures[j])
        penalty = penalty_at(terms, j, scale)
        pull = load(c, j * LANES) - product(starts, places, data, q, j, images)
        if len(targets):
            drift = doubled(splat(q[j, 0]) * load(images, len(b) * LANES))
            store(targets, j * LANES, pull + splat(gross[j]) * old - drift)
        if not curvatures[j] > 0:
            continue
        new = _minimum(pull + curvature * old, curvature, penalty)
        change = new - old
        if nonzero(change):
            store(b, j * LANES, new)
            _add(starts, places, data, q, square, j, change, images)
            met = change * (curvature + penalty[1])
            least, most = clamp(least, splat(-np.inf), met), clamp(most, met, splat(np.inf))
    store(worst, 0, clamp(most, zero - least, splat(np.inf)))


@exact_kernel
def recentre(siblings: Ints, terms: Any, b: Floats) -> None:
    """Take from each set of siblings the number that leaves the least penalty: for the lasso, a median.

    Sweeps alone would creep there, by a lambda at a time."""
    l1, l2, lower, upper = terms
    zero, far = splat(0.0), splat(np.inf)
    for own in siblings:
        # The least and the most that are best, and that the bounds allow.
        low, high, least, most = far, zero - far, zero - far, far
        for j in own:
            x = load(b, j * LANES)
            under, over, level, ridge, stiffness = zero, zero, zero, zero, 1e-300
            for k in own:
                gap, kink = x - load(b, k * LANES), splat(l1[k])
                under, over = (
                    under + where_positive(gap, kink, zero),
                    over + where_positive(zero - gap, kink, zero),
                )
                level = level + where_positive(clamp(gap, zero - gap, far), zero, kink)
                ridge, stiffness = ridge + splat(l2[k]) * gap, stiffness + l2[k]
            # From each kink, the slopes on its two sides bound the best number.
            right, left = under + level - over + ridge, under - (over + level) + ridge
            low = clamp(low, zero - far, clamp(x - right / splat(stiffness), x, far))
            high = clamp(high, clamp(x - left / splat(stiffness), zero - far, x), far)
            least, most = clamp(least, x - splat(upper[j]), far), clamp(most, zero - far, x - splat(lower[j]))
        shift = clamp(clamp(zero, low, high), least, most)
        for j in own:
            store(b, j * LANES, clamp(load(b, j * LANES) - shift, splat(lower[j]), splat(upper[j])))


@exact_kernel
def changes(b: Floats, base: Floats, sizes: Floats) -> Floats:
    """Each lane's largest change from its `base`, times its column's size."""
    most, out, zero, far = splat(0.0), np.empty(LANES), splat(0.0), splat(np.inf)
    for j in range(len(b)):
        change = (load(b, j * LANES) - load(base, j * LANES)) * splat(sizes[j])
        most = clamp(clamp(most, change, far), zero - change, far)
    store(out, 0, most)
    return out


@exact_kernel
def run_starts(factors: Factors) -> Ints:
    """For each `square` column, the start of the longest run up to it in which no two share a row."""
    out, first = np.empty(len(factors.q), np.int64), 0
    for j in range(len(out)):
        own = factors.places[factors.starts[j] : factors.starts[j + 1]]
        earlier = np.searchsorted(own, j * LANES)
        out[j] = first = max(first, own[earlier - 1] // LANES + 1) if earlier else first
    return out


@exact_kernel
def spanned(factors: Factors, first: int, last: int) -> Floats:
    """How much of each column's sum of squares lies in the span of this orthogonal run."""
    out = np.zeros(len(factors.q))
    for j in range(first, last):
        share = 1 / (factors.gross[j] + 1e-300)
        for entry in range(np.uint64(factors.starts[j]), np.uint64(factors.starts[j + 1])):
            out[factors.places[entry] // LANES] += share * factors.data[entry] ** 2
    return out


@exact_kernel
def slide(
    factors: Factors,
    terms: Any,
    c: Floats,
    lambdas: Floats,
    b: Floats,
    images: Floats,
    first: int,
    last: int,
    targets: Floats,
    leaders: Ints,
) -> None:
    """Minimize over each leader, and then the intercept, together with an orthogonal run just swept.

    Where the run nearly spans a leader, as postcodes do their region, sweeps alone trade one for the other
    in tiny steps. But each of these *followers* is a function of the leader, so one number is left to find.
    """
    starts, places, data, q, square, gross = factors
    scale, zero = load(lambdas, 0), splat(0.0)
    for h in leaders:
        own = places[starts[h] : starts[h + 1]]
        low, high = starts[h] + np.searchsorted(own, np.array([first, last]) * LANES)
        old, pull = load(b, h * LANES), load(c, h * LANES) - product(starts, places, data, q, h, images)
        leader = old, pull, splat(gross[h]), penalty_at(terms, h, scale)
        new = _slide(factors, terms, scale, b, images, targets, places[low:high], data[low:high], leader)
        store(b, h * LANES, new)
        _add(starts, places, data, q, square, h, new - old, images)
    levels = (LANES * np.arange(first, last)).astype(np.uint32)
    intercept = zero, zero, splat(1.0), (zero, zero, splat(-np.inf), splat(np.inf))
    _slide(factors, terms, scale, b, images, targets, levels, q[first:last, 0].copy(), intercept)


@exact_kernel
def _slide(
    factors: Factors,
    terms: Any,
    scale: Any,
    b: Floats,
    images: Floats,
    targets: Floats,
    followers: Ints,
    couplings: Floats,
    leader: Any,
) -> Any:
    """The leader's best value, by Newton's method within a bracket. Its followers are moved to suit."""
    old, pull, own, penalty = leader
    q, gross, zero, far = factors.q, factors.gross, splat(0.0), splat(np.inf)
    drift, flattest = load(images, len(b) * LANES), own * splat(FLATTEST / (len(followers) + 1))
    x, low, high, allowed, unsettled = old, zero - far, far, zero, zero
    for trial in range(MOST_TRIALS):
        slope, curvature = own * (x - old) - pull, own
        for u in range(len(followers)):
            at, j, coupling = followers[u], followers[u] // LANES, splat(couplings[u])
            if gross[j] > 0:
                target = load(targets, at) + splat(q[j, 0]) * drift - coupling * (x - old)
                theirs = penalty_at(terms, j, scale)
                value = _minimum(target, splat(gross[j]), theirs)
                slope = slope + coupling * (value - load(b, at))
                free = (
                    (value - theirs[2]) * (theirs[3] - value) * where_positive(theirs[0], value * value, far)
                )
                curvature = curvature - where_positive(
                    free, coupling * coupling / (splat(gross[j]) + theirs[1]), zero
                )
        curvature = clamp(curvature, flattest, far)
        new = _minimum(curvature * x - slope, curvature, penalty)
        low, high = where_positive(new - x, x, low), where_positive(x - new, x, high)
        violation = clamp(new - x, x - new, far) * curvature
        if trial == 0:
            allowed = splat(SETTLED) * violation
        # The end of the bracket that is nearer to the start is never worse than the start.
        unsettled = where_positive(
            violation - allowed - splat(1e-15) * own * clamp(x, zero - x, far), far, zero
        )
        if not nonzero(unsettled):
            break
        within = where_positive((low - new) * (high - new), (low + high) * splat(0.5), new)
        x = where_positive(unsettled, within, x)
    x = where_positive(unsettled, clamp(old, low, high), x)
    moved = drift
    for u in range(len(followers)):
        at, j = followers[u], followers[u] // LANES
        if gross[j] > 0:
            store(targets, at, load(targets, at) - splat(couplings[u]) * (x - old))
            target = load(targets, at) + splat(q[j, 0]) * drift
            value = _minimum(target, splat(gross[j]), penalty_at(terms, j, scale))
            moved = moved + splat(q[j, 0]) * (value - load(b, at))
            store(b, at, value)
            store(images, at, value)
    store(images, len(b) * LANES, moved)
    return x
