"""An active-set method for the elastic net on a Gram matrix, with an updated Cholesky factor.

It minimizes `b'Gb / 2 - c'b + sum(l1 |b| + l2 b^2 / 2)` within bounds. Free coefficients move by
Newton steps, so correlation does not slow it as it does coordinate descent. The others rest on a
kink, which is zero or a bound, and are exactly there.
"""

from typing import NamedTuple

import numpy as np

from solvers.kernels.cholesky import delete, dot, forward_in_lanes, substitute
from solvers.kernels.compile import kernel
from solvers.kernels.conjugate import times
from solvers.kernels.lanes import LANES
from solvers.types.arrays import EPS, Floats, Ints

DEPENDENT = 1e-11  # a column with less than this share of its variance unexplained is in the span
PIVOT_FLOOR = 1e-14
LOOSE = 1e-14  # the least aim, as a share of the terms in a pull, that their rounding does not disturb
# The counters: the number of members; iterations spent on a ridge that is out of date; and windows solved.
SIZE, WASTE, WINDOWS = range(3)


class ActiveSet(NamedTuple):
    """The free coefficients, in the order of the lower Cholesky factor of their `G + diag(ridge)`."""

    factor: Floats
    members: Ints
    ridge: Floats
    signs: Floats
    counters: Ints
    known: Floats  # the last solution, and its product with `G`
    rounded: Floats  # one number: the size of all terms since that product was last computed in full


def empty_set(m: int) -> ActiveSet:
    factor = np.empty((m, (m + 11) // 16 * 16 + 8))  # The odd width keeps rows from sharing cache sets.
    rest = np.zeros(3, np.int64), np.zeros((2, m)), np.zeros(1)
    return ActiveSet(factor, np.empty(m, np.int64), np.empty(m), np.empty(m), *rest)


@kernel
def solve(
    gram: Floats,
    linear: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    lambdas: Floats,
    aims: Floats,
    b: Floats,
    active: ActiveSet,
    out: Floats,
) -> Floats:
    """Solve at each lambda in turn, starting from `b`, until no violation exceeds its aim.

    `linear` holds `c` for each lambda, or one row for all. `l1` and `l2` are per unit of lambda.
    Returns the products of `G` with the solutions.
    """
    m, products = len(b), np.empty(out.shape)
    roots, pull, before, guess = np.empty(m), np.empty(m), np.empty(m), np.empty(m)
    for j in range(m):
        roots[j] = np.sqrt(max(gram[j, j], 0.0))
    # Newton's method comes back with the same lambdas, so every other time they are taken last first.
    backward = len(linear) > 1 and active.counters[WINDOWS] % 2 == 1
    active.counters[WINDOWS] += len(linear) > 1
    row = len(linear) - 1 if backward else 0
    moved = False
    for j in range(m):
        pull[j] = linear[row, j] - active.known[1, j]
        moved |= b[j] != active.known[0, j]
    if moved:
        _pull(gram, linear[row], b, pull)
    for k in np.arange(len(lambdas))[:: -1 if backward else 1]:
        earlier, row = row, min(k, len(linear) - 1)
        # The pull is linear in lambda between kinks, which tells who is about to enter.
        ahead = 0.0
        if not backward and k > 1 and lambdas[k - 2] > lambdas[k - 1]:
            ahead = min((lambdas[k - 1] - lambdas[k]) / (lambdas[k - 2] - lambdas[k - 1]), 2.0)
        for j in range(m):
            guess[j] = pull[j] + ahead * (pull[j] - before[j]) if ahead > 0 else pull[j]
            before[j] = pull[j]
            if row != earlier:
                pull[j] += linear[row, j] - linear[earlier, j]
        lasso, ridge = lambdas[k] * l1, lambdas[k] * l2
        _descend(gram, linear[row], lasso, ridge, lower, upper, aims[k], roots, b, pull, guess, active)
        for j in range(m):
            out[k, j] = active.known[0, j] = b[j]
            products[k, j] = active.known[1, j] = linear[row, j] - pull[j]
    return products


@kernel
def _descend(
    gram: Floats,
    c: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    aim: float,
    roots: Floats,
    b: Floats,
    pull: Floats,
    guess: Floats,
    active: ActiveSet,
) -> None:
    m = len(b)
    free, keys, queue, signs = np.zeros(m, np.bool_), np.empty(m), np.empty(m, np.int64), np.empty(m)
    best, stalls, longest = np.inf, 0, 0.0
    for j in range(m):
        longest = max(longest, roots[j])
    for turn in range(100 + 4 * m):
        if active.counters[WASTE] * 30 > active.counters[SIZE]:
            active.counters[SIZE] = active.counters[WASTE] = 0
        size, magnitude, objective = active.counters[SIZE], 0.0, 0.0
        for j in range(m):
            free[j] = False
            magnitude += roots[j] * abs(b[j])
            objective += l1[j] * abs(b[j]) + 0.5 * b[j] * (l2[j] * b[j] - c[j] - pull[j])
        for i in range(size):
            free[active.members[i]] = True
        # Coefficients between kinks queue from the front, and those at a kink from the back.
        inside, resting, worst = 0, 0, 0.0
        for j in range(m):
            slope = (guess[j] if turn == 0 and not free[j] else pull[j]) - l2[j] * b[j]
            up = slope - (l1[j] if b[j] >= 0 else -l1[j]) if b[j] < upper[j] else -np.inf
            down = -slope - (l1[j] if b[j] <= 0 else -l1[j]) if b[j] > lower[j] else -np.inf
            excess = max(up, down) - 4 * EPS * (roots[j] * magnitude + abs(c[j]))
            worst = max(worst, excess)
            if free[j] or roots[j] == 0:
                continue
            signs[j] = np.sign(b[j]) if b[j] != 0 else (1.0 if up > down else -1.0)
            if lower[j] < b[j] < upper[j] and (b[j] != 0 or l1[j] == 0):
                if turn == 0 or size == 0 or excess > aim:
                    queue[inside], keys[inside] = j, roots[j] * abs(b[j])
                    inside += 1
            elif excess > aim:
                resting += 1
                queue[m - resting], keys[m - resting] = j, excess / roots[j]
        stalls = 0 if objective < best else stalls + 1
        best = min(best, objective)
        if (turn > 0 and worst <= aim) or stalls > 8:
            return
        entering = min(resting, max(10, (size + inside) // 8))
        if inside + entering:  # Most steps along a path have none, and are then a sixth quicker.
            _rank(queue[:inside], keys[:inside], inside)
            _rank(queue[m - resting :], keys[m - resting :], entering)
            for i in range(entering):
                queue[inside + i] = queue[m - resting + i]
            _append(gram, l2, signs, queue[: inside + entering], turn > 0, active)
        exact = _move(gram, l1, l2, lower, upper, aim, b, pull, active)
        active.rounded[0] += longest * magnitude
        for j in range(m):
            active.rounded[0] += longest * roots[j] * abs(b[j])
        if exact and 2 * active.counters[SIZE] > m and LOOSE * active.rounded[0] < aim:
            _pull_at_minimum(gram, c, l1, l2, b, pull, active)
        else:
            active.rounded[0] = 0.0
            _pull(gram, c, b, pull)


@kernel
def _rank(queue: Ints, keys: Floats, count: int) -> None:
    """Bring the `count` largest keys to the front; of equal ones, the earlier column comes first."""
    for i in range(count):
        top = i
        for other in range(i + 1, len(keys)):
            if keys[other] > keys[top] or (keys[other] == keys[top] and queue[other] < queue[top]):
                top = other
        keys[i], keys[top] = keys[top], keys[i]
        queue[i], queue[top] = queue[top], queue[i]


@kernel
def _move(
    gram: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    aim: float,
    b: Floats,
    pull: Floats,
    active: ActiveSet,
) -> bool:
    """Take the free coefficients to their minimum, releasing those that reach a kink on the way. Returns
    whether they are there but for rounding."""
    members, size = active.members, active.counters[SIZE]
    slope, step, stops = np.empty(size), np.empty(size), np.empty(size)
    blocked = np.empty(size, np.int64)
    for i in range(size):
        j = members[i]
        slope[i] = pull[j] - l1[j] * active.signs[i] - l2[j] * b[j]
    while size > 0:
        exact = _newton(l2, slope[:size], aim, active, step[:size])
        count, reach, gain = 0, 1.0, 0.0
        for i in range(size):
            j = members[i]
            low = max(lower[j], 0.0) if l1[j] > 0 and active.signs[i] > 0 else lower[j]
            high = min(upper[j], 0.0) if l1[j] > 0 and active.signs[i] < 0 else upper[j]
            gain += slope[i] * step[i]
            if not low <= b[j] + step[i] <= high:
                blocked[count], stops[count] = i, (high if step[i] > 0 else low)
                reach = min(reach, (stops[count] - b[j]) / step[i])
                count += 1
        if not np.isfinite(gain):
            break
        # Clipping the whole step releases many at once. It costs `overshoot`, against `gain`.
        overshoot = 0.0
        for u in range(count):
            j = members[blocked[u]]
            past = b[j] + step[blocked[u]] - stops[u]
            # A slide along a dependence only seems to gain, so it must stop at its first kink.
            overshoot += (l2[j] + DEPENDENT * gram[j, j]) * past * past
            for v in range(count):
                other = members[blocked[v]]
                overshoot += past * gram[j, other] * (b[other] + step[blocked[v]] - stops[v])
        clip = overshoot < 0.9 * gain or count == 0
        length = 1.0 if clip else reach
        for u in range(count):
            j = members[blocked[u]]
            if not clip and (stops[u] - b[j]) / step[blocked[u]] > reach:
                blocked[u] = -1
        for i in range(size):
            b[members[i]] += length * step[i]
            slope[i] *= 1 - length
        if count == 0:
            return exact
        for u in range(count - 1, -1, -1):
            if blocked[u] >= 0:
                j = members[blocked[u]]
                past, b[j] = b[j] - stops[u], stops[u]
                size -= 1
                for i in range(blocked[u], size):
                    slope[i] = slope[i + 1]
                _remove(blocked[u], active)
                for i in range(size):
                    slope[i] += past * gram[j, members[i]]
    return False


@kernel
def _newton(l2: Floats, slope: Floats, aim: float, active: ActiveSet, step: Floats) -> bool:
    """Solve `(G + diag(l2)) step = slope`. The ridge moves with lambda, so the factor may be of an
    earlier one: it then preconditions conjugate gradients, which need no product with `G`. Returns
    whether the factor was up to date, so that the step is exact."""
    size = len(slope)
    drift, stale = np.empty(size), False
    for i in range(size):
        drift[i] = l2[active.members[i]] - active.ridge[i]
        stale |= drift[i] != 0
        step[i] = slope[i]
    if not stale:
        substitute(active.factor, step)
        return True
    residual, z, direction, image = slope.copy(), np.empty(size), np.zeros(size), np.zeros(size)
    previous = np.inf
    step[:] = 0.0
    for iteration in range(50):
        for i in range(size):
            z[i] = residual[i]
        substitute(active.factor, z)
        current, curvature, worst = dot(residual, z, size), 0.0, 0.0
        for i in range(size):
            direction[i] = z[i] + current / previous * direction[i]
            image[i] = residual[i] + current / previous * image[i]
            curvature += direction[i] * (image[i] + drift[i] * direction[i])
        if not curvature > 0:
            break
        for i in range(size):
            step[i] += current / curvature * direction[i]
            residual[i] -= current / curvature * (image[i] + drift[i] * direction[i])
            worst = max(worst, abs(residual[i]))
        previous = current
        active.counters[WASTE] += iteration > 2
        if worst <= 0.5 * aim:
            break
    return False


@kernel
def _pull(gram: Floats, c: Floats, b: Floats, pull: Floats) -> None:
    product = times(gram, b)
    for j in range(len(b)):
        pull[j] = c[j] - product[j]


@kernel
def _pull_at_minimum(
    gram: Floats, c: Floats, l1: Floats, l2: Floats, b: Floats, pull: Floats, active: ActiveSet
) -> None:
    """There the penalty balances each member's pull, so only the others' rows of `G` are read."""
    resting = np.ones(len(b), np.bool_)
    for i in range(active.counters[SIZE]):
        j = active.members[i]
        pull[j], resting[j] = l1[j] * active.signs[i] + l2[j] * b[j], False
    for j in range(len(b)):
        if resting[j]:
            pull[j] = c[j] - dot(gram[j], b, len(b))


@kernel
def _append(gram: Floats, l2: Floats, signs: Floats, queue: Ints, insist: bool, active: ActiveSet) -> None:
    """Add a row to the factor for each queued column, `LANES` at a time.

    A column in the span of the members is left out, unless it is first and we `insist`. Its tiny
    pivot then makes the next step slide along the dependence until some member leaves.
    """
    factor, members = active.factor, active.members
    sides = np.empty((len(factor), LANES))
    for first in range(0, len(queue), LANES):
        base = size = active.counters[SIZE]
        for u in range(LANES):
            source = gram[queue[min(first + u, len(queue) - 1)]]
            for i in range(base):
                sides[i, u] = source[np.uint64(members[i])]
        forward_in_lanes(factor, sides[:base])
        for u in range(min(LANES, len(queue) - first)):
            j, row = queue[first + u], factor[size]
            for i in range(base):
                row[i] = sides[i, u]
            for i in range(base, size):
                row[i] = (gram[j, members[i]] - dot(factor[i], row, i)) / factor[i, i]
            diagonal = gram[j, j] + l2[j]
            pivot = diagonal - dot(row, row, size)
            if pivot > DEPENDENT * diagonal or (insist and first + u == 0):
                row[size] = np.sqrt(max(abs(pivot), PIVOT_FLOOR * diagonal))
                members[size], active.ridge[size], active.signs[size] = j, l2[j], signs[j]
                active.counters[SIZE] = size = size + 1
                if not pivot > DEPENDENT * diagonal:
                    return


@kernel
def _remove(position: int, active: ActiveSet) -> None:
    active.counters[SIZE] = size = active.counters[SIZE] - 1
    delete(active.factor, position, size)
    for i in range(position, size):
        active.members[i], active.ridge[i] = active.members[i + 1], active.ridge[i + 1]
        active.signs[i] = active.signs[i + 1]


@kernel
def confine(lower: Floats, upper: Floats, b: Floats, active: ActiveSet) -> None:
    """Ready a solution and its factor for new bounds, and for weights that may have new kinks."""
    for j in range(len(b)):
        b[j] = min(max(b[j], lower[j]), upper[j])
    for i in range(active.counters[SIZE] - 1, -1, -1):
        active.signs[i] = np.sign(b[active.members[i]])
        if active.signs[i] == 0:
            _remove(i, active)
