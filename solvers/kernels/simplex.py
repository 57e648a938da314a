"""The long-step simplex method, for a sum of convex piecewise linear functions of linearly tied variables.

Each variable's function has three knots and four slopes. An infinite slope is a wall, and an infinite
knot is absent. Lambda times the variable's rate is added to the slopes right of the middle knot, and
taken from those left of it. A `place` is `2 s` within segment `s`, and `2 k + 1` on knot `k`.

`tableau[j, i]` is how far the basic variable `inside[i]` moves with the non-basic `outside[j]`, and
`gradient[j]` is what the moves of all basic variables cost. The knots are nudged apart so that no step
has zero length, which rules out cycling; `exact` follows the same basis on the true knots. The
program's columns are numbered before its rows.
"""

from typing import NamedTuple

import numpy as np

from solvers.kernels.compile import inlined, kernel
from solvers.types.arrays import Floats, Ints

SOLVED, PAUSED, UNBOUNDED = range(3)
NEGLIGIBLE = 1e-11  # of an edge's largest entry: less is rounding error
WEAK = 1e-7  # a variable that moves less may overshoot its knot by a few nudges, to spare a small pivot


class Pieces(NamedTuple):
    knots: Floats
    true_knots: Floats
    slopes: Floats
    rates: Floats


class Tableau(NamedTuple):
    tableau: Floats
    gradient: Floats
    outside: Ints
    inside: Ints
    place: Ints
    value: Floats
    exact: Floats


class Record(NamedTuple):
    """Each variable's state, in a row for each lambda. A dual is a slope of its function.

    If the last lambda has no minimum, `ray` is how each variable moves on an edge that falls for ever.
    """

    place: Ints
    value: Floats
    exact: Floats
    dual: Floats
    ray: Floats


@kernel
def solve(
    pieces: Pieces, state: Tableau, lambdas: Floats, flat: float, allowed: int, out: Record
) -> tuple[int, int, int, float]:
    """Minimize at each lambda in turn, from a `gradient` for the first. Slopes within `flat` count as zero.

    Returns how many lambdas were recorded, how the last one ended, the steps taken, and for an unbounded
    one the least lambda at which its ray stops falling.
    """
    tableau, gradient, _, inside, place = state[:5]
    m, n = tableau.shape
    lengths, keys, heap = np.empty(m), np.empty(n + 1), np.empty(n + 1, np.int64)
    for j in range(m):
        lengths[j] = 1.0
        for i in range(n):
            lengths[j] += tableau[j, i] ** 2
    steps, status, needed = 0, SOLVED, 0.0
    for at in range(len(lambdas)):
        lambda_ = lambdas[at]
        for i in range(n if at else 0):
            v = inside[i]
            if pieces.rates[v]:
                change = _slope(pieces, v, place[v] // 2, lambda_)
                _charge(tableau, gradient, i, change - _slope(pieces, v, place[v] // 2, lambdas[at - 1]))
        while status == SOLVED:
            j, sign = _steepest(pieces, state, lengths, lambda_, flat)
            if j < 0:
                break
            steps += 1
            needed = _step(pieces, state, j, sign, lambda_, flat, lengths, keys, heap)
            status = UNBOUNDED if needed else PAUSED if steps >= allowed else SOLVED
            if needed:
                out.ray[state.outside[j]] = sign
                for i in range(n):
                    out.ray[inside[i]] = sign * tableau[j, i]
        _record(pieces, state, lambda_, flat, out, at)
        if status != SOLVED:
            return at + 1, status, steps, needed
    return len(lambdas), status, steps, needed


@kernel
def _slope(pieces: Pieces, v: int, segment: int, lambda_: float) -> float:
    return float(pieces.slopes[v, segment] + pieces.rates[v] * lambda_ * (2 * (segment > 1) - 1))


@kernel
def _steepest(
    pieces: Pieces, state: Tableau, lengths: Floats, lambda_: float, flat: float
) -> tuple[int, float]:
    """The non-basic variable, and its direction, whose edge falls most for its length; -1 if none falls."""
    best, chosen, sign = 0.0, -1, 0.0
    for j, v in enumerate(state.outside):
        up = -state.gradient[j] - _slope(pieces, v, (state.place[v] + 1) // 2, lambda_)
        down = state.gradient[j] + _slope(pieces, v, state.place[v] // 2, lambda_)
        fall = max(up, down)
        if fall > flat and fall / np.sqrt(lengths[j]) > best:
            best, chosen, sign = fall / np.sqrt(lengths[j]), j, 1.0 if up > down else -1.0
    return chosen, sign


@kernel
def _step(
    pieces: Pieces,
    state: Tableau,
    j: int,
    sign: float,
    lambda_: float,
    flat: float,
    lengths: Floats,
    keys: Floats,
    heap: Ints,
) -> float:
    """Follow edge `j` past each knot after which it still falls. Returns 0, or the lambda a ray needs."""
    tableau, gradient, outside, inside, place, value, exact = state
    edge, entering, n = tableau[j], outside[j], len(inside)
    knots, true_knots, origin = pieces.knots, pieces.true_knots, place[entering]
    place[entering] = (origin + (sign > 0)) // 2 * 2
    slope = sign * (gradient[j] + _slope(pieces, entering, place[entering] // 2, lambda_))
    size, count = np.sqrt(lengths[j]), 0
    for i in range(n + 1):  # The entering variable comes last, and may meet a knot of its own.
        v, speed = (inside[i], sign * edge[i]) if i < n else (entering, sign)
        knot = (place[v] >> 1) - (speed < 0)
        ahead = min(max(knot, 0), 2)
        key = _reach(knots[v, ahead], true_knots[v, ahead], value[v], speed, size if i < n else 0.0)
        keys[count], heap[count] = key, i
        count += (key < np.inf) & (knot == ahead)
    for top in range(count // 2 - 1, -1, -1):
        _sift(keys, heap, top, count)

    while count and keys[0] < np.inf:
        i = heap[0]
        v, speed = (inside[i], sign * edge[i]) if i < n else (entering, sign)
        segment = place[v] // 2
        beyond = segment + (1 if speed > 0 else -1)
        jump = _slope(pieces, v, beyond, lambda_) - _slope(pieces, v, segment, lambda_)
        slope += jump * speed
        if slope >= -flat:
            knot = min(segment, beyond)
            step = sign * max((pieces.knots[v, knot] - value[v]) / speed, 0.0)
            exact_step = sign * (pieces.true_knots[v, knot] - exact[v]) / speed
            for k in range(n):
                value[inside[k]] += step * edge[k]
                exact[inside[k]] += exact_step * edge[k]
            value[entering] += step
            exact[entering] += exact_step
            if i < n:
                cost = gradient[j] + _slope(pieces, entering, place[entering] // 2, lambda_)
                _pivot(state, j, i, cost, lengths)
                gradient[j] -= _slope(pieces, v, segment, lambda_)
            place[v], exact[v] = 2 * knot + 1, pieces.true_knots[v, knot]
            return 0.0
        place[v] = 2 * beyond
        if i < n:
            _charge(tableau, gradient, i, jump)
        knot, keys[0] = beyond - (speed < 0), np.inf
        if 0 <= knot <= 2:
            keys[0] = _reach(knots[v, knot], true_knots[v, knot], value[v], speed, size if i < n else 0.0)
        _sift(keys, heap, 0, count)

    rate, moves_rows = pieces.rates[entering], entering >= len(outside)
    for i in range(n):
        rate += pieces.rates[inside[i]] * abs(edge[i]) * (abs(edge[i]) > NEGLIGIBLE * size)
        moves_rows |= inside[i] >= len(outside) and abs(edge[i]) > WEAK * size
    if not moves_rows and slope > -1e3 * flat * size:  # Only rounding makes collinear columns fall.
        lengths[j], place[entering] = np.inf, origin
        for i in range(n):
            _return(pieces, state, i, lambda_)
        return 0.0
    return float(lambda_ - slope / rate)


@inlined
def _reach(knot: float, true_knot: float, value: float, speed: float, size: float) -> float:
    """The step that takes a variable to a knot, on an edge of this length."""
    step = (knot - value) / speed
    if abs(speed) > WEAK * size:
        return step
    if abs(speed) > NEGLIGIBLE * size and step < np.inf:
        return step + 10 * abs((knot - true_knot) / speed)
    return np.inf


@inlined
def _sift(keys: Floats, heap: Ints, top: int, count: int) -> None:
    """Let an entry of a binary heap sink to its level."""
    key, entry = keys[top], heap[top]
    while 2 * top + 1 < count:
        child = 2 * top + 1
        child += child + 1 < count and keys[child + 1] < keys[child]
        if keys[child] >= key:
            break
        keys[top], heap[top], top = keys[child], heap[child], child
    keys[top], heap[top] = key, entry


@kernel
def _charge(tableau: Floats, gradient: Floats, i: int, change: float) -> None:
    """Account for a change in the slope of a basic variable."""
    for j in range(len(gradient)):
        gradient[j] += change * tableau[j, i]


@kernel
def _return(pieces: Pieces, state: Tableau, i: int, lambda_: float) -> None:
    """Put a basic variable back in the segment that holds its value."""
    v, segment = state.inside[i], 0
    for knot in range(3):
        segment += pieces.knots[v, knot] < state.value[v]
    change = _slope(pieces, v, segment, lambda_) - _slope(pieces, v, state.place[v] // 2, lambda_)
    if np.isfinite(change) and 2 * segment != state.place[v]:
        state.place[v] = 2 * segment
        _charge(state.tableau, state.gradient, i, change)


@kernel
def _pivot(state: Tableau, j: int, i: int, cost: float, lengths: Floats) -> None:
    """Exchange the non-basic variable `j`, whose edge has this slope, with the basic variable `i`."""
    tableau, gradient, outside, inside = state[:4]
    pivot, edge = tableau[j, i], np.empty(len(inside))
    for k in range(len(edge)):
        edge[k], tableau[j, k] = (1.0 if k == i else tableau[j, k]) / pivot, 0.0
    tableau[j, i], gradient[j] = -1.0, 0.0
    for other in range(len(outside)):
        share, total = tableau[other, i], 1.0
        tableau[other, i] = 0.0
        for k in range(len(edge)):
            entry = tableau[other, k] - share * edge[k]
            tableau[other, k] = entry
            total += entry * entry
        lengths[other] = total
        gradient[other] -= cost * share / pivot
    outside[j], inside[i] = inside[i], outside[j]


@kernel
def _record(pieces: Pieces, state: Tableau, lambda_: float, flat: float, out: Record, at: int) -> None:
    """Basic variables get a negative place. What only the nudges keep off a knot is put on it."""
    for v in state.inside:
        exact = state.exact[v]
        for knot in pieces.true_knots[v]:
            if abs(exact - knot) < 0.01 * abs(state.value[v] - exact):
                exact = knot
        out.place[at, v], out.value[at, v], out.exact[at, v] = -1, state.value[v], exact
        out.dual[at, v] = _slope(pieces, v, state.place[v] // 2, lambda_)
    for j, v in enumerate(state.outside):
        place, dual = state.place[v], -state.gradient[j]
        low, high = _slope(pieces, v, place // 2, lambda_), _slope(pieces, v, (place + 1) // 2, lambda_)
        out.place[at, v], out.exact[at, v] = place, state.exact[v]
        out.value[at, v] = pieces.knots[v, place // 2] if place % 2 else state.value[v]
        out.dual[at, v] = low if dual < low + flat else high if dual > high - flat else dual
