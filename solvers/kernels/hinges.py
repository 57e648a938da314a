"""A sum of hinges, each between two nodes: the fused lasso's differences, a group's maximum, a bound.

Nodes that tight hinges join move as one cluster. Whether a cluster should split is a question of flow:
each tight hinge can carry force up to its cost, and what cannot be carried away moves the nodes it is on.
"""

from typing import NamedTuple

import numpy as np

from solvers.kernels.compile import exact_kernel, kernel
from solvers.types.arrays import Floats, Ints

FIXED = -1


class Hinges(NamedTuple):
    """With `z = x[left] - ratio x[right]`, each costs `above z` or `-below z`, which may be infinite.

    The nodes are the coefficients, then any helpers, and last the ground, which is always 1.
    """

    left: Ints
    right: Ints
    ratio: Floats
    above: Floats
    below: Floats


class Face(NamedTuple):
    """A point, and the piece of the objective that is quadratic around it."""

    x: Floats
    sides: Floats  # the sign of each hinge's `z`
    force: Floats  # on each node, from the loss and from the hinges that are not tight
    owners: Ints  # each node's cluster, or FIXED
    signs: Floats  # how it moves with its cluster


@exact_kernel
def settle(hinges: Hinges, lambda_: float, face: Face) -> int:
    """Fill in the face around `x`, where `force` holds the loss's pull. Returns the number of clusters."""
    x, sides, force, owners, signs = face
    parents, count = np.arange(len(x)), 0
    for e in range(len(sides)):
        u, v = hinges.left[e], hinges.right[e]
        z = x[u] - hinges.ratio[e] * x[v]
        cost = hinges.above[e] if z > 0 else hinges.below[e]
        sides[e] = np.sign(z) if cost < np.inf else 0.0
        if sides[e] != 0:
            force[u] -= lambda_ * cost * sides[e]
            force[v] += lambda_ * cost * sides[e] * hinges.ratio[e]
            continue
        while parents[u] != u or parents[v] != v:
            parents[u], parents[v] = parents[parents[u]], parents[parents[v]]
            u, v = parents[u], parents[v]
        parents[min(u, v)] = max(u, v)
    owners[-1], signs[-1] = FIXED, 1.0
    for v in range(len(x) - 2, -1, -1):
        owners[v], signs[v] = count if parents[v] == v else owners[parents[v]], -1.0 if x[v] < 0 else 1.0
        count += parents[v] == v
    return count


@kernel
def reduced(gram: Floats, face: Face, count: int) -> Floats:
    """The Gram matrix of the clusters."""
    m, out = len(gram), np.zeros((count, count + 1))
    first, after, total = np.full(count + 1, -1), np.empty(m, np.int64), np.empty(m)
    for j in range(m):
        after[j], first[face.owners[j]] = first[face.owners[j]], j
    for cluster in range(count):
        total[:], i = 0.0, first[cluster]
        while i >= 0:
            row, sign, i = gram[i], face.signs[i], after[i]
            for j in range(m):
                total[j] += sign * row[j]
        for j in range(m):
            if face.owners[j] != FIXED:
                out[cluster, face.owners[j]] += face.signs[j] * total[j]
    return out[:, :count]


@exact_kernel
def first_contact(hinges: Hinges, face: Face, moves: Floats) -> tuple[int, float]:
    """The first hinge to tighten as the nodes make these moves, and at what share of them; or -1 and 1."""
    hit, length = -1, 1.0
    for e in range(len(face.sides)):
        u, v, ratio, side = hinges.left[e], hinges.right[e], hinges.ratio[e], face.sides[e]
        gap, closing = side * (face.x[u] - ratio * face.x[v]), side * (ratio * moves[v] - moves[u])
        if closing > 0 and max(gap, 0.0) < length * closing:
            hit, length = e, max(gap, 0.0) / closing
    return hit, length


@exact_kernel
def join(hinges: Hinges, face: Face, e: int, normal: Floats) -> None:
    """Make a hinge exactly tight, and its clusters one. Adds to `normal` how the clusters changed its `z`."""
    x, sides, _, owners, signs = face
    u, v, ratio = hinges.left[e], hinges.right[e], hinges.ratio[e]
    normal[owners[u]] += signs[u]
    normal[owners[v]] -= ratio * signs[v]
    if owners[u] == FIXED:
        u, v = v, u
    old, new, value, sign, turned = owners[u], owners[v], ratio * x[v], signs[u], ratio * signs[v]
    if old == new:  # A cluster meets its own mirror image at zero.
        new, value = FIXED, 0.0
    for node in range(len(x)):
        if owners[node] == old:
            x[node], owners[node] = signs[node] * sign * value, new
            signs[node] *= sign * turned
    sides[e] = 0.0


@kernel
def strain(hinges: Hinges, face: Face, lambda_: float, facing: Floats, m: int) -> tuple[Floats, Floats]:
    """A way downhill for the nodes, and a bound on the violation at each; the first `m` are coefficients.

    `facing` is each node's sign in a frame where the hinges that can bind are all differences.
    """
    n, arcs = len(face.x), 0
    first, after = np.full(n, -1), np.empty(2 * len(face.sides), np.int64)
    heads, room = np.empty(len(after), np.int64), np.empty(len(after))
    for e in range(len(face.sides)):
        u, v = hinges.left[e], hinges.right[e]
        if face.sides[e] == 0 and (v == n - 1 or hinges.ratio[e] * facing[u] * facing[v] > 0):
            for tail, head, way in ((u, v, facing[u]), (v, u, -facing[u])):
                cost = hinges.above[e] if way > 0 else hinges.below[e]
                after[arcs], heads[arcs], room[arcs] = (
                    first[tail],
                    head,
                    cost * lambda_ if cost < np.inf else cost,
                )
                first[tail], arcs = arcs, arcs + 1
    excess, downhill, violation = np.empty(n), np.zeros(n), np.zeros(n)
    for v in range(n):
        excess[v] = facing[v] * face.force[v]
    # What is stuck on a piece is spread evenly over its coefficients, as far as a second flow can carry it.
    for turn in range(4):
        flip = turn % 2
        excess[-1] = -np.inf
        _drain(first, after, heads, room, excess, flip)
        pieces = _pieces(first, after, heads, room, excess, flip)
        totals, sizes = np.zeros(n + 1), np.zeros(n + 1)
        for v in range(n):
            totals[pieces[v]] += excess[v]
            sizes[pieces[v]] += v < m
        for v in range(n):
            if pieces[v] < n and turn < 2:
                downhill[v] = (1 - 2 * flip) * totals[pieces[v]] / max(sizes[pieces[v]], 1.0)
            elif pieces[v] < n:
                violation[v] += totals[pieces[v]]
            excess[v] = -excess[v]
            if turn == 1 and v < m:
                excess[v] -= downhill[v]
    for v in range(n):
        violation[v] += abs(downhill[v]) if face.force[v] == face.force[v] else np.inf
        downhill[v] *= facing[v]
    return downhill, violation


@kernel
def _drain(first: Ints, after: Ints, heads: Ints, room: Floats, excess: Floats, flip: int) -> None:
    """Push all the excess that can go to the nodes that lack some, against the arcs if `flip` is 1.

    This is Goldberg and Tarjan's push and relabel, with exact heights restored after every `n` relabels.
    """
    n = len(excess)
    heights, order, ring = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    while True:
        count = done = waiting = front = 0
        for v in range(n):
            heights[v], order[count] = 0 if excess[v] < 0 else n, v
            count += excess[v] < 0
        while done < count:
            v, done = order[done], done + 1
            arc = first[v]
            while arc >= 0:
                if heights[heads[arc]] == n and room[arc ^ 1 ^ flip] > 0:
                    heights[heads[arc]], order[count], count = heights[v] + 1, heads[arc], count + 1
                arc = after[arc]
        for i in range(count - 1, -1, -1):
            if 0 < excess[order[i]] < np.inf:
                ring[waiting], waiting = order[i], waiting + 1
        relabels = n
        while waiting and relabels > 0:
            v, front, waiting = ring[front], (front + 1) % n, waiting - 1
            while excess[v] > 0 and heights[v] < n:
                arc, lowest = first[v], n
                while arc >= 0 and excess[v] > 0:
                    head, amount = heads[arc], min(excess[v], room[arc ^ flip])
                    if amount > 0 and heights[head] < heights[v]:
                        if excess[head] <= 0 < excess[head] + amount:
                            ring[(front + waiting) % n], waiting = head, waiting + 1
                        room[arc ^ flip] -= amount
                        room[arc ^ 1 ^ flip] += amount
                        excess[v] -= amount
                        excess[head] += amount
                    elif amount > 0:
                        lowest = min(lowest, heights[head] + 1)
                    arc = after[arc]
                if excess[v] > 0:
                    heights[v], relabels = lowest, relabels - 1
        if not waiting:
            return


@kernel
def _pieces(first: Ints, after: Ints, heads: Ints, room: Floats, excess: Floats, flip: int) -> Ints:
    """Number the connected pieces of what the stuck excess can reach. Other nodes get `n`."""
    n = len(excess)
    pieces, stack, reached = np.full(n, n), np.empty(n, np.int64), -1
    for numbering in (False, True):
        for seed in range(n):
            if not (pieces[seed] == reached if numbering else pieces[seed] == n and excess[seed] > 0):
                continue
            pieces[seed], stack[0], depth = seed if numbering else reached, seed, 1
            while depth:
                depth -= 1
                arc = first[stack[depth]]
                while arc >= 0:
                    head = heads[arc]
                    if pieces[head] == reached if numbering else pieces[head] == n and room[arc ^ flip] > 0:
                        pieces[head], stack[depth], depth = pieces[seed], head, depth + 1
                    arc = after[arc]
    return pieces
