"""Whether clusters should split, which is a question of flow.

Each tight hinge can carry force up to its cost, and what cannot be carried away moves the nodes that it is
on. Arcs come in pairs, `arc ^ 1` being the reverse; `first` and `after` list those that leave each node.
"""

import numpy as np

from solvers.kernels.compile import kernel
from solvers.kernels.hinges import Face, Hinges
from solvers.types.arrays import Floats, Ints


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
        if not flip:
            _comb(first, after, heads, room, excess)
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
def _comb(first: Ints, after: Ints, heads: Ints, room: Floats, excess: Floats) -> None:
    """A head start: carry excess of either sign into the ground, or else up a spanning tree, as far as there
    is room. This settles a chain in one pass, where pushes alone would cross it many times."""
    ground, count, done = len(excess) - 1, 0, 0
    order, upward = np.empty(ground, np.int64), np.full(ground + 1, -2)
    for seed in range(ground):
        if upward[seed] == -2:
            order[count], upward[seed], count = seed, -1, count + 1
        while done < count:
            arc, done = first[order[done]], done + 1
            while arc >= 0:
                if heads[arc] != ground and upward[heads[arc]] == -2:
                    order[count], upward[heads[arc]], count = heads[arc], arc ^ 1, count + 1
                arc = after[arc]
    for i in range(2 * ground - 1, -1, -1):
        v = order[i // 2]
        arc = first[v]
        while arc >= 0:
            if heads[arc] == ground if i % 2 else arc == upward[v]:
                amount = min(max(excess[v], -room[arc ^ 1]), room[arc])
                room[arc] -= amount
                room[arc ^ 1] += amount
                excess[v] -= amount
                excess[heads[arc]] += amount
            arc = after[arc]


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
