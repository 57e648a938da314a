"""The bridge, SCAD and MCP on a Gram matrix: `b'Gb / 2 - c'b + scale * sum(P(|b|))` within bounds.

Exact moves of single coefficients decide which are non-zero. Newton steps then move those together,
so correlation does not slow it as it does coordinate descent. The penalty's curvature changes at
every step and may be negative, so an updated Cholesky factor only preconditions conjugate gradients.
"""

from typing import NamedTuple

import numpy as np

from solvers.kernels.compile import kernel
from solvers.types.arrays import EPS, Floats, Ints

POWER, SCAD, MCP = 0, 1, 2
TINY = 1e-290  # a power just over 1 shrinks coefficients past what floats hold: zero stands for this
SIZE, WASTE = 0, 1
STILL, ENTERING, GLOBAL = 0, 1, 2  # leaps over a hill: none, only away from zero, or to any lower point


class Terms(NamedTuple):
    """The penalty. At lambda, a coefficient's level is `lambda * weights`, and it leaves zero once its
    pull exceeds `lambda^exponent * gates`. `bend` is the power, or SCAD's and MCP's gamma."""

    shape: int
    bend: float
    exponent: float
    weights: Floats
    gates: Floats
    lower: Floats
    upper: Floats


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
def _power(t: float, exponent: float) -> float:
    """The common ones take a fraction of the time."""
    if abs(exponent) == 0.5:
        return np.sqrt(t) if exponent > 0 else 1 / np.sqrt(t)
    return t if exponent == 1 else t**exponent


@kernel
def _at(shape: int, bend: float, level: float, t: float) -> tuple[float, float, float]:
    """The penalty at `t >= 0`, with its slope and curvature."""
    if level == 0:
        return 0.0, 0.0, 0.0
    if shape == POWER:
        if t == 0 and bend < 1:
            return 0.0, np.inf, 0.0
        floor = max(t, TINY)
        slope = level * bend * _power(floor, bend - 1)
        return slope * t / bend, slope, slope * (bend - 1) / floor
    knee = level if shape == SCAD else 0.0  # the slope falls from here, to nothing at `bend * level`
    if t < knee:
        return level * t, level, 0.0
    width = bend * level - knee
    past = min(t - knee, width)
    value = level * (knee + past - 0.5 * past * past / width)
    return value, level * (1 - past / width), -level / width if past < width else 0.0


@kernel
def _root(a: float, u: float, weight: float, q: float) -> float:
    """The largest root of `a t + weight t^(q - 1) = u`, or zero. It is convex in `log t`."""
    t = u / a if q < 1 else min(u / a, (u / weight) ** (1 / (q - 1)))
    for _ in range(100):
        if t < TINY:
            return 0.0
        part = weight * t ** (q - 1)
        slope = a * t + (q - 1) * part
        if not slope > 0:
            return 0.0
        step = (a * t + part - u) / slope
        t *= np.exp(-step)
        if step * max(q, 1.0) < 1e-8:
            break
    return t


@kernel
def _coordinate(
    shape: int, bend: float, level: float, scale: float, a: float, z: float, x: float, low: float, high: float
) -> tuple[float, float]:
    """Of `a x^2 / 2 - z x + scale P(|x|)`, the minimum downhill from `x`, and the global one."""
    u, sign = abs(z), 1.0 if z > 0 else -1.0
    t, near, far = max(sign * x, 0.0), u / a, u / a  # the minima that are reached from zero, and from afar
    if level > 0 and shape == POWER:
        far = _root(a, u, scale * level * bend, bend)
        near = far if bend > 1 else 0.0
    elif level > 0:
        knee = level if shape == SCAD else 0.0
        fall = scale * level / (bend * level - knee)
        if u <= scale * level + a * knee:
            near = max(u - scale * level, 0.0) / a
        elif u < a * bend * level and a > fall:
            near = (u - scale * level - fall * knee) / (a - fall)
        if u < a * bend * level:
            far = near
    inner, outer = min(max(sign * near, low), high), min(max(sign * far, low), high)
    if inner == outer:
        return inner, inner
    _, slope, curvature = _at(shape, bend, level, t)
    if t > 0 and a + scale * curvature > 0:
        outside = shape == POWER or t >= bend * level
    else:
        outside = t > 0 and a * t + scale * slope < u
    here, there = (outer, inner) if outside else (inner, outer)
    stay = (0.5 * a * here - z) * here + scale * _at(shape, bend, level, abs(here))[0]
    leave = (0.5 * a * there - z) * there + scale * _at(shape, bend, level, abs(there))[0]
    return here, there if leave < stay - 1e-12 * u * abs(outer) else here


@kernel
def _excess(pull: float, x: float, slope: float, low: float, high: float) -> float:
    """How steeply the objective falls along one coefficient, whose penalty has this slope."""
    up = pull - (slope if x >= 0 else -slope) if x < high else 0.0
    down = -pull - (slope if x <= 0 else -slope) if x > low else 0.0
    return max(up, down, 0.0)


@kernel
def values(terms: Terms, b: Floats, lambdas: Floats) -> Floats:
    out = np.zeros(len(lambdas))
    for k in range(len(lambdas)):
        for j in range(b.shape[1]):
            if b[k, j] != 0:
                out[k] += _at(terms.shape, terms.bend, lambdas[k] * terms.weights[j], abs(b[k, j]))[0]
    return out


@kernel
def violations(terms: Terms, curvatures: Floats, pull: Floats, b: Floats, lambdas: Floats) -> Floats:
    """For each row of `b`. Where a coefficient's curvature is given, its zero must be its global minimum."""
    shape, bend, _, weights, gates, lower, upper = terms
    out = np.zeros(pull.shape)
    for k in range(len(lambdas)):
        height = lambdas[k] ** terms.exponent
        for j in range(len(weights)):
            x, z = b[k, j], pull[k, j]
            if x == 0 and abs(z) <= height * gates[j]:
                continue
            level, a = lambdas[k] * weights[j], curvatures[j]
            excess = _excess(z, x, _at(shape, bend, level, abs(x))[1], lower[j], upper[j])
            if x == 0 and a > 0 and _coordinate(shape, bend, level, 1.0, a, z, x, lower[j], upper[j])[1] != 0:
                excess = abs(z) - height * gates[j]
            out[k, j] = excess if z == z else np.inf
    return out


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
                value, slope, _ = _at(shape, bend, levels[j], abs(x))
                objective += scale * value - 0.5 * x * (c[j] + pull[j])
                worst = max(worst, _excess(pull[j], x, scale * slope, lower[j], upper[j]) - rounding)
            elif abs(pull[j]) > height * gates[j] + rounding + aim:
                excess = abs(pull[j]) - height * gates[j]
                moves = _coordinate(shape, bend, levels[j], scale, a, pull[j], x, lower[j], upper[j])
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
                here, there = _coordinate(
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
    here, there = _coordinate(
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
            value, slope, curvature = _at(shape, bend, levels[j], abs(b[j]))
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
            change += scale * _at(shape, bend, levels[j], abs(x))[0]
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
        _forward(rows, z, size)
        for i in range(size - 1, -1, -1):
            z[i] /= rows[i, i]
            _shift(rows[i], z[i], z[:i])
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
def _forward(rows: Floats, x: Floats, size: int) -> None:
    for i in range(size):
        row, total = rows[i], 0.0
        for t in range(i):
            total += row[t] * x[t]
        x[i] = (x[i] - total) / row[i]


@kernel
def _update(gram: Floats, curvatures: Floats, wanted: np.ndarray, factor: Factor) -> None:
    """Make the `wanted` coefficients the members, and start afresh if the ridge is far out of date."""
    rows, members, ridge, counters = factor
    if counters[WASTE] * 10 > counters[SIZE]:
        counters[SIZE] = counters[WASTE] = 0
    size, cosines, sines = counters[SIZE], np.empty(len(wanted)), np.empty(len(wanted))
    for gone in range(size - 1, -1, -1):
        if wanted[members[gone]]:
            wanted[members[gone]] = False
            continue
        size -= 1
        for i in range(gone, size):  # Later rows move up, and Givens rotations restore the triangle.
            old, new = rows[i + 1], rows[i]
            for t in range(gone):
                new[t] = old[t]
            spill = old[gone]
            for t in range(gone, i):
                new[t] = cosines[t] * spill + sines[t] * old[t + 1]
                spill = cosines[t] * old[t + 1] - sines[t] * spill
            new[i] = np.sqrt(spill * spill + old[i + 1] * old[i + 1])
            cosines[i], sines[i] = spill / new[i], old[i + 1] / new[i]
            members[i], ridge[i] = members[i + 1], ridge[i + 1]
    for j in range(len(wanted)):
        if wanted[j]:
            row, members[size], ridge[size] = rows[size], j, max(curvatures[j], 0.0)
            for i in range(size):
                row[i] = gram[j, members[i]]
            _forward(rows, row, size)
            pivot = gram[j, j] + ridge[size]
            for i in range(size):
                pivot -= row[i] * row[i]
            row[size], size = np.sqrt(max(abs(pivot), 1e-12 * gram[j, j])), size + 1
    counters[SIZE] = size
