"""The bridge, SCAD and MCP, one coefficient at a time."""

from typing import NamedTuple

import numpy as np

from solvers.kernels.compile import kernel
from solvers.types.arrays import Floats

POWER, SCAD, MCP = 0, 1, 2
TINY = 1e-290  # a power just over 1 shrinks coefficients past what floats hold: zero stands for this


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


@kernel
def _power(t: float, exponent: float) -> float:
    """The common ones take a fraction of the time."""
    if abs(exponent) == 0.5:
        return np.sqrt(t) if exponent > 0 else 1 / np.sqrt(t)
    return t if exponent == 1 else t**exponent


@kernel
def penalty_at(shape: int, bend: float, level: float, t: float) -> tuple[float, float, float]:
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
def coordinate(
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
    _, slope, curvature = penalty_at(shape, bend, level, t)
    if t > 0 and a + scale * curvature > 0:
        outside = shape == POWER or t >= bend * level
    else:
        outside = t > 0 and a * t + scale * slope < u
    here, there = (outer, inner) if outside else (inner, outer)
    stay = (0.5 * a * here - z) * here + scale * penalty_at(shape, bend, level, abs(here))[0]
    leave = (0.5 * a * there - z) * there + scale * penalty_at(shape, bend, level, abs(there))[0]
    return here, there if leave < stay - 1e-12 * u * abs(outer) else here


@kernel
def steepness(pull: float, x: float, slope: float, low: float, high: float) -> float:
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
                out[k] += penalty_at(terms.shape, terms.bend, lambdas[k] * terms.weights[j], abs(b[k, j]))[0]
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
            excess = steepness(z, x, penalty_at(shape, bend, level, abs(x))[1], lower[j], upper[j])
            if x == 0 and a > 0 and coordinate(shape, bend, level, 1.0, a, z, x, lower[j], upper[j])[1] != 0:
                excess = abs(z) - height * gates[j]
            out[k, j] = excess if z == z else np.inf
    return out
