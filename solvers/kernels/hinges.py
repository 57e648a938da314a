"""A sum of hinges, each between two nodes: the fused lasso's differences, a group's maximum, a bound.

Nodes that tight hinges join move as one cluster.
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
