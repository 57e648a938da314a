"""Block coordinate descent for the group lasso on the columns themselves, with Anderson's acceleration.

Two things that slow it are taken out. Correlation within a group: each block is solved exactly, in its
own eigenbasis. And a factor common to all groups: blocks feel only the share `softness` of its curvature,
and a multiplier that is updated after each sweep makes up for the rest (an augmented Lagrangian).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from solvers.kernels.compile import borrowing_kernel, kernel
from solvers.types.arrays import Floats, Ints

MEMORY = 8

Singles = NDArray[np.float32]


class Blocks(NamedTuple):
    """Block `g` is `members[starts[g]:starts[g + 1]]`, and the blocks hold each coefficient once."""

    starts: Ints
    members: Ints
    weights: Floats
    l1: Floats
    columns: Singles  # a row for each coefficient; their products are the Gram matrix
    loadings: Floats  # on the common factor
    softness: float
    corners: Ints  # where each block's eigenvectors start in `bases`; -1 until they are needed
    bases: Floats
    curvatures: Floats  # the eigenvalues, for each entry of `members`


@kernel
def grams(blocks: Blocks, chosen: Ints, size: int) -> Floats:
    """The curvature that each of these blocks of one size feels."""
    out = np.empty((len(chosen), size, size))
    for k in range(len(chosen)):
        members = blocks.members[blocks.starts[chosen[k]] :]
        for u in range(size):
            for v in range(u + 1):
                product = _dot(blocks.columns[members[u]], blocks.columns[members[v]])
                common = (1 - blocks.softness) * blocks.loadings[members[u]] * blocks.loadings[members[v]]
                out[k, u, v] = out[k, v, u] = product - common
    return out


@kernel
def descend(
    blocks: Blocks, live: Ints, pull: Floats, slope: Floats, lambda_: float, aim: float, most: int, b: Floats
) -> int:
    """Sweep the `live` blocks of `b` until no block's slope exceeds the aim, and return the count.

    `pull`, and the `slope` that the penalty leaves of it, are exact at the start. Only the change from
    there is in single precision, which so costs no digits.
    """
    n, count = blocks.columns.shape[1], 0
    moving = np.empty(len(b), np.int64)
    for g in live:
        for i in range(blocks.starts[g], blocks.starts[g + 1]):
            moving[count], count = blocks.members[i], count + 1
    # A state is the live coefficients, the multiplier, and the change in the factor and in the fit.
    fit, common, strength, top = np.zeros(n, np.float32), np.zeros(2), 1e-300, 0.0
    for j in moving[:count]:
        common[0] += slope[j] * blocks.loadings[j] * (b[j] != 0)
        strength += blocks.loadings[j] ** 2 * (b[j] != 0)
        top = max(top, abs(blocks.loadings[j]) * (1 - blocks.softness))
    common[0] /= max(strength, top * top)
    states, fits = np.empty((MEMORY, count + 2)), np.empty((MEMORY, n), np.float32)
    moves, products = np.empty((MEMORY, count + 1)), np.empty((MEMORY, MEMORY))
    work, known, last = np.empty((3, len(b))), 0, np.inf
    for turn in range(1, most):
        slot = known % MEMORY
        state, move = states[slot], moves[slot]
        for u in range(count):
            move[u] = b[moving[u]]
        worst = _sweep(blocks, live, pull, lambda_, b, fit, common, work)
        if max(worst, top * abs(common[1] - common[0])) <= aim:
            return turn
        move[count] = (common[1] - common[0]) * blocks.softness / (1 + blocks.softness)
        state[count], state[count + 1] = common[0] + move[count], common[1]
        move[count] *= np.sqrt(strength)
        for u in range(count):
            state[u], move[u] = b[moving[u]], b[moving[u]] - move[u]
        for i in range(n):
            fits[slot, i] = fit[i]
        known += 1
        for other in range(min(known, MEMORY)):
            products[slot, other] = products[other, slot] = _dot(move, moves[other])
        shares = _mix(products, min(known, MEMORY))
        mixed = np.zeros(count + 2)
        fit[:] = 0
        for other in range(len(shares)):
            _add(mixed, shares[other], states[other])
            _add(fit, np.float32(shares[other]), fits[other])
        for u in range(count):
            b[moving[u]] = mixed[u]
        common[0], common[1] = mixed[count], mixed[count + 1]
        if products[slot, slot] > 4 * last:
            known = 0
        last = products[slot, slot]
    return most


@borrowing_kernel
def _sweep(
    blocks: Blocks,
    live: Ints,
    pull: Floats,
    lambda_: float,
    b: Floats,
    fit: Singles,
    common: Floats,
    work: Floats,
) -> float:
    """Solve for each live block in turn. Returns about the steepest slope that it met."""
    members, columns, loadings, bases = blocks.members, blocks.columns, blocks.loadings, blocks.bases
    slopes, goal, new, worst = work[0], work[1], work[2], 0.0
    multiplier, factor = common[0], common[1]
    for g in live:
        start, size, corner = blocks.starts[g], blocks.starts[g + 1] - blocks.starts[g], blocks.corners[g]
        curvatures, limit = blocks.curvatures[start : start + size], lambda_ * blocks.weights[g]
        relief, length, old = (1 - blocks.softness) * (factor - multiplier), 0.0, 0.0
        for u in range(size):
            j = members[start + u]
            slopes[u] = pull[j] - _dot(columns[j], fit) + relief * loadings[j]
            old += b[j] * b[j]
        for k in range(size):
            total = 0.0
            for u in range(size):
                total += bases[corner + k * size + u] * (slopes[u] + curvatures[k] * b[members[start + u]])
            goal[k] = np.sign(total) * max(abs(total) - lambda_ * blocks.l1[members[start + k]], 0.0)
            length += goal[k] * goal[k]
            new[k] = 0.0
        if length > limit * limit:
            norm = _norm_of_minimum(goal[:size], curvatures, limit, np.sqrt(old))
            for k in range(size):
                along = goal[k] * norm / (curvatures[k] * norm + limit)
                for u in range(size):
                    new[u] += bases[corner + k * size + u] * along
        for u in range(size):
            j = members[start + u]
            if new[u] != b[j]:
                _add(fit, np.float32(new[u] - b[j]), columns[j])
                factor += loadings[j] * (new[u] - b[j])
                worst = max(worst, abs(new[u] - b[j]) * curvatures[size - 1])
                b[j] = new[u]
    common[1] = factor
    return worst


@borrowing_kernel
def _norm_of_minimum(goal: Floats, curvatures: Floats, limit: float, norm: float) -> float:
    """The root of `sum((goal / (curvatures norm + limit))^2) = 1`, by Newton's method from `norm`."""
    if limit == 0:
        return 1.0
    for _ in range(50):
        total = slope = 0.0
        for k in range(len(goal)):
            inverse = 1 / (curvatures[k] * norm + limit)
            total += (goal[k] * inverse) ** 2
            slope += (goal[k] * inverse) ** 2 * inverse * curvatures[k]
        step = total * (np.sqrt(total) - 1) / slope
        norm = max(norm + step, 0.0)
        if abs(step) <= 1e-4 * norm:
            break
    return norm


@kernel
def _mix(products: Floats, count: int) -> Floats:
    """The shares, summing to 1, in which moves with these products best cancel."""
    system = np.ones((count, count + 1))
    for u in range(count):
        for v in range(count):
            system[u, v] = products[u, v] * (1 + 1e-7 * (u == v))
    for u in range(count):
        for v in range(count):
            if v != u:
                _add(system[v], -system[v, u] / system[u, u], system[u])
    shares, total = np.empty(count), 0.0
    for u in range(count):
        shares[u] = system[u, count] / system[u, u]
        total += shares[u]
    for u in range(count):
        shares[u] /= total
    return shares


@borrowing_kernel
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = a[0] - a[0]
    for i in range(len(a)):
        total += a[i] * b[i]
    return float(total)


@borrowing_kernel
def _add(out: np.ndarray, scale: float | np.float32, x: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] += scale * x[i]
