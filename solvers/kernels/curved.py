"""The bridge, SCAD and MCP on a Gram matrix: `b'Gb / 2 - c'b + scale * sum(P(|b|))` within bounds.

Exact moves of single coefficients decide which are non-zero. Newton steps then move those together,
so correlation does not slow it as it does coordinate descent. The penalty's curvature changes at
every step and may be negative, so an updated Cholesky factor only preconditions conjugate gradients.
"""

from typing import NamedTuple

import numpy as np

from solvers.kernels.cholesky import delete, dot, forward, substitute
from solvers.kernels.compile import kernel
from solvers.kernels.curves import POWER, Terms, coordinate, penalty_at, steepness
from solvers.types.arrays import EPS, Floats, Ints

SIZE, WASTE = 0, 1
STILL, ENTERING, GLOBAL = 0, 1, 2  # leaps over a hill: none, only away from zero, or to any lower point


class Factor(NamedTuple):
    """The lower Cholesky factor of `G + diag(ridge)` for the `members`."""

    rows: Floats
    members: Ints
    ridge: Floats
    counters: Ints  # the number of members, and iterations spent since the factor was new

    @staticmethod
    def empty(m: int) -> Factor:
        return Factor(np.empty((m, m)), np.empty(m, np.int64), np.empty(m), np.zeros(2, np.int64))


@kernel
def solve(
    gram: Floats,
    linear: Floats,
    terms: Terms,
    lambdas: Floats,
    scale: float,
    leaps: int,
    aims: Floats,
    b: Floats,
    factor: Factor,
) -> Floats:
    """Solve at each lambda in turn, starting from `b`. `linear` holds `c` for each, or one row for all."""
    out = np.empty((len(lambdas), len(b)))
    for k in range(len(lambdas)):
        _descend(gram, linear[min(k, len(linear) - 1)], terms, lambdas[k], scale, leaps, aims[k], b, factor)
        for j in range(len(b)):
            out[k, j] = b[j]
    return out


@kernel
def _descend(
    gram: Floats,
    c: Floats,
    terms: Terms,
    lambda_: float,
    scale: float,
    leaps: int,
    aim: float,
    b: Floats,
    factor: Factor,
) -> None:
    """Move `b` to a local minimum, where no violation exceeds `aim`."""
    shape, bend, _, weights, gates, lower, upper = terms
    m, height, convex = len(b), scale * lambda_**terms.exponent, shape == POWER and bend > 1
    levels, pull, keys = np.empty(m), np.empty(m), np.empty(m)
    for j in range(m):
        levels[j], pull[j] = lambda_ * weights[j], c[j]
    for j in range(m):
        _shift(gram[j], b[j], pull)
    best, least, stalls = np.inf, np.inf, 0
    for _ in range(500 + 10 * m):
        _newton(gram, terms, levels, scale, aim, b, pull, factor)
        magnitude = objective = worst = strongest = 0.0
        for j in range(m):
            magnitude += np.sqrt(abs(gram[j, j])) * abs(b[j])
        for j in range(m):
            a, x, keys[j] = gram[j, j], b[j], 0.0
            if not a > 0:
                continue
            rounding = 4 * EPS * (np.sqrt(a) * magnitude + abs(c[j]))
            if x != 0 or convex:
                value, slope, _ = penalty_at(shape, bend, levels[j], abs(x))
                objective += scale * value - 0.5 * x * (c[j] + pull[j])
                worst = max(worst, steepness(pull[j], x, scale * slope, lower[j], upper[j]) - rounding)
            elif abs(pull[j]) > height * gates[j] + rounding + aim:
                excess = abs(pull[j]) - height * gates[j]
                moves = coordinate(shape, bend, levels[j], scale, a, pull[j], x, lower[j], upper[j])
                if moves[0 if leaps == STILL else 1] != 0:
                    keys[j], strongest = excess / np.sqrt(a), max(strongest, excess)
        stalls = 0 if objective < best or worst < 0.9 * least else stalls + 1
        best, least = min(best, objective), min(least, worst)
        settled = worst <= aim or stalls > 20
        if stalls > 30 or (settled and strongest == 0 and leaps != GLOBAL):
            return
        if strongest > 0 and (settled or worst < 0.1 * strongest):
            # The strongest enter first, and few at a time, as they would on a continuous path.
            for _ in range(1 + factor.counters[SIZE] // 8):
                top = 0
                for j in range(m):
                    top = j if keys[j] > keys[top] else top
                if keys[top] > 0:
                    keys[top] = 0.0
                    _move(gram, terms, levels, scale, top, leaps != STILL, b, pull)
            continue
        leapt = False
        for j in range(m):
            if (b[j] != 0 or convex) and gram[j, j] > 0:
                x = b[j]
                here, there = coordinate(
                    shape, bend, levels[j], scale, gram[j, j], pull[j] + gram[j, j] * x, x, lower[j], upper[j]
                )
                if not settled or there != here:
                    b[j], leapt = there if settled else here, True
                    if abs(b[j] - x) * np.sqrt(gram[j, j]) * m > EPS * magnitude:
                        _shift(gram[j], b[j] - x, pull)
        if not leapt:
            return


@kernel
def _move(
    gram: Floats, terms: Terms, levels: Floats, scale: float, j: int, leap: bool, b: Floats, pull: Floats
) -> None:
    """Take a zero coefficient to its own minimum."""
    here, there = coordinate(
        terms.shape, terms.bend, levels[j], scale, gram[j, j], pull[j], 0.0, terms.lower[j], terms.upper[j]
    )
    b[j] = there if leap else here
    _shift(gram[j], b[j], pull)


@kernel
def _shift(column: Floats, change: float, pull: Floats) -> None:
    if change != 0:
        for j in range(len(pull)):
            pull[j] -= change * column[j]


@kernel
def _newton(
    gram: Floats,
    terms: Terms,
    levels: Floats,
    scale: float,
    aim: float,
    b: Floats,
    pull: Floats,
    factor: Factor,
) -> None:
    """Move the coefficients that are between kinks, as far along Newton's direction as gains."""
    shape, bend, _, _, _, lower, upper = terms
    m, members = len(b), factor.members
    slopes, curvatures, wanted, before = np.empty(m), np.empty(m), np.zeros(m, np.bool_), 0.0
    for j in range(m):
        if b[j] != 0 and lower[j] < b[j] < upper[j]:
            value, slope, curvature = penalty_at(shape, bend, levels[j], abs(b[j]))
            slopes[j], curvatures[j] = pull[j] - scale * (slope if b[j] > 0 else -slope), scale * curvature
            # One that its own penalty pins is better moved alone.
            wanted[j] = gram[j, j] > 0 and abs(curvatures[j]) < 1e3 * gram[j, j]
            before += scale * value if wanted[j] else 0.0
    _update(gram, curvatures, wanted, factor)
    size = factor.counters[SIZE]
    step, image = np.zeros(size), np.zeros(size)
    concave = _direction(slopes, curvatures, aim, factor, step, image)

    low, high, past, clipped = np.empty(size), np.empty(size), np.empty(size), np.empty(size, np.int64)
    reach, rise, bow, extent, stride = np.inf, 0.0, 0.0, 0.0, 0.0
    for i in range(size):
        j = members[i]
        kinked = levels[j] > 0 and not (shape == POWER and bend > 1)
        low[i] = max(lower[j], 0.0) if kinked and b[j] > 0 else lower[j]
        high[i] = min(upper[j], 0.0) if kinked and b[j] < 0 else upper[j]
        if step[i] != 0:
            reach = min(reach, ((high[i] if step[i] > 0 else low[i]) - b[j]) / step[i] * (1 + 1e-14))
        rise, bow = rise + pull[j] * step[i], bow + step[i] * image[i]
        root = np.sqrt(gram[j, j])
        extent, stride = extent + root * abs(b[j]) + abs(pull[j]) / root, max(stride, root * abs(step[i]))
    longest = 4 * extent / stride  # Along collinear columns, a longer step would be judged by rounding.
    length, chosen, least = min(1.0, longest), 0.0, 16 * EPS * before
    for _ in range(40 if bow > 0 else 0):
        change, count = length * (0.5 * length * bow - rise) - before, 0
        for i in range(size):
            j = members[i]
            x = min(max(b[j] + length * step[i], low[i]), high[i])
            change += scale * penalty_at(shape, bend, levels[j], abs(x))[0]
            if x == low[i] or x == high[i]:  # What clipping takes off the step, and what that costs.
                past[count], clipped[count] = x - b[j] - length * step[i], j
                cross = length * image[i] - pull[j] + 0.5 * gram[j, j] * past[count]
                for u in range(count):
                    cross += gram[j, clipped[u]] * past[u]
                change, count = change + past[count] * cross, count + 1
        if change < least:
            chosen, least = length, change
            if not concave or not 1 <= length < longest:
                break
            length *= 2
        elif chosen > 0:
            break
        else:
            length = reach if reach < length < 16 * reach or length * 1e-3 > reach else length / 3
    for i in range(size if chosen > 0 else 0):
        j = members[i]
        x = min(max(b[j] + chosen * step[i], low[i]), high[i])
        _shift(gram[j], x - b[j], pull)
        b[j] = x


@kernel
def _direction(
    slopes: Floats, curvatures: Floats, aim: float, factor: Factor, step: Floats, image: Floats
) -> bool:
    """Conjugate gradients for Newton's `step`, and `G` times it. Says if they met negative curvature."""
    size, rows = len(step), factor.rows
    residual, z, direction, product = np.empty(size), np.empty(size), np.zeros(size), np.zeros(size)
    worst, previous = 0.0, np.inf
    for i in range(size):
        residual[i] = slopes[factor.members[i]]
        worst = max(worst, abs(residual[i]))
    enough = max(0.5 * aim, 0.01 * worst)
    for iteration in range(50):
        if worst <= enough:
            break
        for i in range(size):
            z[i] = residual[i]
        substitute(rows, z)
        current = plain = curved = worst = 0.0
        for i in range(size):
            current += residual[i] * z[i]
        for i in range(size):
            direction[i] = z[i] + current / previous * direction[i]
            product[i] = residual[i] - factor.ridge[i] * z[i] + current / previous * product[i]
            plain += direction[i] * product[i]
            curved += direction[i] * direction[i] * curvatures[factor.members[i]]
        concave = not plain + curved > 1e-9 * abs(plain)
        length = current / (plain if concave else plain + curved)
        if not 0 < length < np.inf:
            break
        for i in range(size):
            step[i] += length * direction[i]
            image[i] += length * product[i]
            residual[i] -= length * (product[i] + curvatures[factor.members[i]] * direction[i])
            worst = max(worst, abs(residual[i]))
        if concave:
            return True
        previous = current
        factor.counters[WASTE] += iteration > 1 and curved > 0
    return False


@kernel
def _update(gram: Floats, curvatures: Floats, wanted: np.ndarray, factor: Factor) -> None:
    """Make the `wanted` coefficients the members, and start afresh if the ridge is far out of date."""
    rows, members, ridge, counters = factor
    if counters[WASTE] * 10 > counters[SIZE]:
        counters[SIZE] = counters[WASTE] = 0
    size = counters[SIZE]
    for gone in range(size - 1, -1, -1):
        if wanted[members[gone]]:
            wanted[members[gone]] = False
            continue
        size -= 1
        delete(rows, gone, size)
        for i in range(gone, size):
            members[i], ridge[i] = members[i + 1], ridge[i + 1]
    for j in range(len(wanted)):
        if wanted[j]:
            row, members[size], ridge[size] = rows[size], j, max(curvatures[j], 0.0)
            for i in range(size):
                row[i] = gram[j, members[i]]
            forward(rows, row[:size])
            pivot = gram[j, j] + ridge[size] - dot(row, row, size)
            row[size], size = np.sqrt(max(abs(pivot), 1e-12 * gram[j, j])), size + 1
    counters[SIZE] = size
