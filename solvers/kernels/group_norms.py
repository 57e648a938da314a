"""A sum of `q`-norms over groups that may overlap: its value, its slopes, and where it holds back a pull."""

from typing import NamedTuple

import numpy as np

from solvers.kernels.compile import borrowing_kernel, kernel
from solvers.types.arrays import Floats, Ints, Mask

TINY = 1e-280  # a coefficient that should be smaller than this share of its group is zero
SHEDDING = 0.7  # groups loaded above this share of the heaviest pass load on to those they overlap
MOST_SHARINGS = 1500
DUST = 1e-6  # a group that would enter at this share of those it overlaps waits for its own turn


class Norms(NamedTuple):
    """`sum(l1 |b|) + sum(weights ||b_g||_q)` within bounds. Group `g` is `members[starts[g]:starts[g+1]]`."""

    starts: Ints
    members: Ints
    weights: Floats
    l1: Floats
    lower: Floats
    upper: Floats
    q: float
    overlap: bool


class Survey(NamedTuple):
    """The objective around a point. It is smooth in the `free` coefficients; the others rest on a kink."""

    sizes: Floats  # each group's norm
    units: Floats  # that norm's gradient, for each member
    free: Mask
    slope: Floats  # how steeply the objective falls as each coefficient rises, with no regard to zero groups
    violation: Floats
    loads: Floats  # for a zero group, the lambda at which it just holds its share of the slopes
    resistance: Floats  # for each coefficient, the sum of its zero groups' claims on its slope

    @staticmethod
    def empty(norms: Norms) -> Survey:
        m, (sizes, loads) = len(norms.l1), np.zeros((2, len(norms.weights)))
        slope, violation, resistance = np.zeros((3, m))
        units = np.zeros(len(norms.members))
        return Survey(sizes, units, np.zeros(m, bool), slope, violation, loads, resistance)


@borrowing_kernel
def _norm(x: Floats, members: Ints, start: int, stop: int, q: float) -> float:
    total = top = 0.0
    for i in range(start, stop):
        total += x[members[i]] ** 2
        top = max(top, abs(x[members[i]]))
    if q == 2 or top == 0:
        return float(np.sqrt(total))
    total = 0.0
    for i in range(start, stop):
        total += (abs(x[members[i]]) / top) ** q
    return float(top * total ** (1 / q))


@borrowing_kernel
def value(norms: Norms, b: Floats) -> float:
    total = 0.0
    for j in range(len(b)):
        total += norms.l1[j] * abs(b[j])
    for g in range(len(norms.weights)):
        total += norms.weights[g] * _norm(b, norms.members, norms.starts[g], norms.starts[g + 1], norms.q)
    return total


@borrowing_kernel
def change(norms: Norms, sizes: Floats, old: Floats, new: Floats) -> float:
    """`value(new) - value(old)`, in full precision however small the move. `sizes` are the old norms."""
    q, total = norms.q, 0.0
    for j in range(len(old)):
        total += norms.l1[j] * (abs(new[j]) - abs(old[j]))
    for g in range(len(sizes)):
        start, stop, growth = norms.starts[g], norms.starts[g + 1], 0.0
        for i in range(start, stop if sizes[g] > 0 else start):
            before, after = abs(old[norms.members[i]]), abs(new[norms.members[i]])
            if q == 2:
                growth += (after - before) * (after + before) / sizes[g] ** 2
            elif q * abs(after - before) < before:
                growth += (before / sizes[g]) ** q * np.expm1(q * np.log1p((after - before) / before))
            else:
                growth += (after / sizes[g]) ** q - (before / sizes[g]) ** q
        if sizes[g] > 0 and abs(growth) < 0.5:
            total += norms.weights[g] * sizes[g] * np.expm1(np.log1p(growth) / q)
        else:
            total += norms.weights[g] * (_norm(new, norms.members, start, stop, q) - sizes[g])
    return total


@kernel
def entries(norms: Norms, pull: Floats) -> Floats:
    """The lambda below which each coefficient leaves zero, for disjoint 2-norms and no bounds."""
    members, l1, out = norms.members, norms.l1, np.full(len(pull), np.inf)
    for g, weight in enumerate(norms.weights):
        own, entry = range(norms.starts[g], norms.starts[g + 1]), 0.0
        # What the lasso leaves of a group's pull is convex in lambda, so Newton's method climbs to the root.
        for _ in range(100):
            square = slope = 0.0
            for i in own:
                left = max(abs(pull[members[i]]) - entry * l1[members[i]], 0.0)
                square, slope = square + left * left, slope + left * l1[members[i]]
            step = (np.sqrt(square) - weight * entry) / (weight + (slope / np.sqrt(square) if slope else 0.0))
            entry += step
            if not (slope > 0 and step > 1e-14 * entry):
                break
        for i in own:
            out[members[i]] = entry
    for j in range(len(pull)):
        if l1[j] > 0 and abs(pull[j]) < out[j] * l1[j]:
            out[j] = abs(pull[j]) / l1[j]
    return out


@kernel
def survey(norms: Norms, pull: Floats, b: Floats, lambda_: float, precision: float, out: Survey) -> None:
    """Fill `out`. Overlapping zero groups share each slope, in proportions that are improved until none is
    overloaded or the loads settle to within `precision`. Any proportions give a true bound on violations."""
    starts, members, weights, l1, lower, upper, q, overlap = norms
    sizes, units, free, slope, violation, loads, resistance = out
    kink, claims, shares = np.empty(len(b)), np.zeros(len(weights)), np.empty(len(b))
    for j in range(len(b)):
        slope[j], kink[j] = pull[j], lambda_ * l1[j]
        free[j] = lower[j] < b[j] < upper[j] and (b[j] != 0 or (l1[j] == 0 and q >= 2))
    for g in range(len(weights)):
        sizes[g] = size = _norm(b, members, starts[g], starts[g + 1], q)
        claims[g], loads[g] = size == 0, 0.0
        for i in range(starts[g], starts[g + 1]):
            j = members[i]
            if size == 0:
                units[i], free[j] = 0.0, False
                continue
            units[i] = b[j] / size if q == 2 else np.sign(b[j]) * (abs(b[j]) / size) ** (q - 1)
            slope[j] -= lambda_ * weights[g] * units[i]
            if q < 2 and b[j] == 0:
                kink[j] += lambda_ * weights[g] * TINY ** (q - 1)
    for j in range(len(b)):
        up = slope[j] - (kink[j] if b[j] >= 0 else -kink[j]) if b[j] < upper[j] else 0.0
        down = -slope[j] - (kink[j] if b[j] <= 0 else -kink[j]) if b[j] > lower[j] else 0.0
        violation[j] = max(up, down, 0.0) if slope[j] == slope[j] else np.inf
        slope[j] = violation[j] if up > down else -violation[j]

    for turn in range(MOST_SHARINGS):
        resistance[:] = 0.0
        for g in range(len(weights)):
            for i in range(starts[g], starts[g + 1]):
                resistance[members[i]] += claims[g]
        for j in range(len(b)):
            shares[j] = violation[j] / resistance[j] if resistance[j] > 0 else 0.0
        top = drift = 0.0
        for g in range(len(weights)):
            if claims[g] > 0:
                for i in range(starts[g], starts[g + 1]):
                    kink[members[i]] = claims[g] * shares[members[i]]
                load = _norm(kink, members, starts[g], starts[g + 1], q / (q - 1)) / weights[g]
                top, drift, loads[g] = max(top, load), max(drift, abs(load - loads[g])), load
        if not (
            overlap and top > lambda_ and drift > precision * (top - lambda_) and turn < MOST_SHARINGS - 1
        ):
            break
        for g in range(len(weights)):
            claims[g] *= min(SHEDDING * top / loads[g], 1.0)
    for j in range(len(b)):
        if resistance[j] > 0 and violation[j] < np.inf:
            violation[j] = 0.0
    for g in range(len(weights)):
        if loads[g] > lambda_:
            for i in range(starts[g], starts[g + 1]):
                violation[members[i]] += (
                    claims[g] / resistance[members[i]] * weights[g] * (loads[g] - lambda_)
                )


@kernel
def departure(norms: Norms, at: Survey, b: Floats, diagonal: Floats, lambda_: float, aim: float) -> Floats:
    """A step downhill for the resting coefficients whose violations exceed the aim."""
    starts, members, weights, q = norms.starts, norms.members, norms.weights, norms.q
    m, count = len(b), len(weights)
    step, going, least = np.zeros(m), np.empty(m, np.bool_), lambda_
    for j in range(m):
        going[j] = not at.free[j] and at.violation[j] > aim and at.slope[j] != 0 and diagonal[j] > 0
    for g in range(count * norms.overlap):
        least = max(least, 1.1 * SHEDDING * at.loads[g])  # Lighter loads are not shared out well yet.
    stiffness = np.zeros(m)
    for g in range(count):
        for i in range(starts[g], starts[g + 1]):
            if at.sizes[g] == 0:
                going[members[i]] &= at.loads[g] > least
            elif q < 2 and b[members[i]] == 0:
                stiffness[members[i]] += lambda_ * weights[g] / at.sizes[g] ** (q - 1)

    # Zero groups that overlap leave as one piece, in the proportions of their claims.
    piece = np.arange(m)
    for g in range(count):
        leader = -1
        for i in range(starts[g], starts[g + 1]):
            if at.sizes[g] == 0 and going[members[i]]:
                root = _root(piece, members[i])
                piece[root] = leader = root if leader < 0 else leader
    peaks, gains, curvatures = np.zeros(m), np.zeros(m), np.zeros(m)
    for j in range(m):
        piece[j] = _root(piece, j)
        if going[j] and at.resistance[j] > 0:
            step[j] = abs(at.slope[j]) / at.resistance[j]
            peaks[piece[j]] = max(peaks[piece[j]], step[j])
    for j in range(m):
        if step[j] > 0:
            step[j] = (step[j] / peaks[piece[j]]) ** (1 / (q - 1))
    for g in range(count):
        if at.sizes[g] == 0 and _norm(step, members, starts[g], starts[g + 1], 2.0) < DUST:
            for i in range(starts[g], starts[g + 1]):
                step[members[i]] = 0.0
    for g in range(count):
        for i in range(starts[g], starts[g + 1]):
            if at.sizes[g] == 0 and step[members[i]] > 0:
                size = _norm(step, members, starts[g], starts[g + 1], q)
                gains[piece[members[i]]] -= lambda_ * weights[g] * size
                break
    for j in range(m):
        gains[piece[j]] += abs(at.slope[j]) * step[j]
        curvatures[piece[j]] += diagonal[j] * step[j] ** 2
    for j in range(m):
        if step[j] > 0:
            step[j] *= np.sign(at.slope[j]) * max(gains[piece[j]], 0.0) / curvatures[piece[j]]
        elif going[j] and at.resistance[j] == 0:
            steep = abs(at.slope[j])
            bent = (steep / stiffness[j] + TINY ** (q - 1)) ** (1 / (q - 1)) if stiffness[j] > 0 else np.inf
            step[j] = np.sign(at.slope[j]) * min(steep / diagonal[j], bent)
    return step


@kernel
def _root(parents: Ints, j: int) -> int:
    while parents[j] != j:
        parents[j] = parents[parents[j]]
        j = parents[j]
    return j


@borrowing_kernel
def project(norms: Norms, at: Survey, b: Floats, step: Floats, length: float, out: Floats) -> float:
    """Take `length` of the step, stopping at zero each group and coefficient that would pass through a kink.

    Returns the length at which the first stops."""
    first = np.inf
    for j in range(len(b)):
        kinked = norms.l1[j] > 0 or norms.q < 2
        low = 0.0 if kinked and b[j] > 0 else norms.lower[j]
        high = 0.0 if kinked and b[j] < 0 else norms.upper[j]
        end = high if step[j] > 0 else low
        reach = (end - b[j]) / step[j] if step[j] != 0 else np.inf
        out[j] = end if length >= reach else min(max(b[j] + length * step[j], low), high)
        first = min(first, reach)
    for g in range(len(norms.weights)):
        shrinking = 0.0
        for i in range(norms.starts[g], norms.starts[g + 1]):
            shrinking -= at.units[i] * step[norms.members[i]]
        if shrinking > 0:
            reach = at.sizes[g] / shrinking
            first = min(first, reach)
            left = _norm(out, norms.members, norms.starts[g], norms.starts[g + 1], 2.0)
            if length >= reach or left < 1e-3 * at.sizes[g]:
                for i in range(norms.starts[g], norms.starts[g + 1]):
                    out[norms.members[i]] = 0.0
    return first
