"""Best subsets for least squares, by branch and bound.

A node is a model and its candidate terms, held as what the model leaves of their columns and of `y`.
Its child `i` adds candidate `i`, and keeps those before it as candidates. So one triangular
factorization gives every child a bound: the residual with all of those in. Its pivots are the terms
that gain least, which makes those bounds as high as can cheaply be had.
"""

from typing import NamedTuple

import numpy as np

from solvers.kernels.cholesky import dot
from solvers.kernels.compile import inlined, kernel
from solvers.types.arrays import Floats, Ints, Mask

SPANNED = 1e-14  # a unit column with a smaller square left over adds nothing


class Branch(NamedTuple):
    """The nodes from the root down to the current one, and the best models so far.

    A model's measure is its count of terms or its rank. `least[m]` is the least residual at a measure up
    to `m`, and `members[m]` marks that model's terms.
    """

    tables: Floats  # (depth, column, row); y is the last column
    terms: Ints  # each node's candidates
    reaches: Ints  # the rows that span the candidates up to each one
    outside: Floats  # the square of y beyond those rows
    bounds: Floats
    heights: Ints  # each node's rows
    cursors: Ints  # each node's current child
    measures: Ints
    least: Floats
    members: Mask


@inlined
def _subtract(a: Floats, share: float, b: Floats, height: int) -> None:
    for row in range(height):
        a[row] -= share * b[row]


@kernel
def _factor(branch: Branch, depth: int, starts: Ints, work: Floats, sums: Floats) -> None:
    """Order the node's candidates, make its table triangular, and bound its children."""
    table, terms, height, count = (
        branch.tables[depth],
        branch.terms[depth],
        branch.heights[depth],
        branch.cursors[depth],
    )
    y, rank, squares, products = starts[-1], 0, sums[0], sums[1]
    for row in range(height):
        work[y, row], table[y, row] = table[y, row], 0.0
    for i in range(count):
        for j in range(starts[terms[i]], starts[terms[i] + 1]):
            for row in range(height):
                work[j, row], table[j, row] = table[j, row], 0.0
            squares[j], products[j] = dot(work[j], work[j], height), dot(work[j], work[y], height)
    residual = dot(work[y], work[y], height)
    for i in range(count):
        pick, weakest = i, np.inf
        for other in range(i, count):
            gain = 0.0  # For a term of several columns, their sum is guess enough.
            for j in range(starts[terms[other]], starts[terms[other] + 1]):
                gain += products[j] * products[j] / max(squares[j], SPANNED)
            if gain < weakest:
                pick, weakest = other, gain
        terms[i], terms[pick] = terms[pick], terms[i]
        for pivot in range(starts[terms[i]], starts[terms[i] + 1]):
            square = dot(work[pivot], work[pivot], height)
            if square < SPANNED or rank == min(height, table.shape[1] - 2):
                continue
            length, along = np.sqrt(square), dot(work[pivot], work[y], height)
            inverse = 1 / length
            table[pivot, rank], table[y, rank] = length, along * inverse
            _subtract(work[y], along * inverse * inverse, work[pivot], height)
            for other in range(i, count):
                for j in range(pivot + 1 if other == i else starts[terms[other]], starts[terms[other] + 1]):
                    entry = dot(work[pivot], work[j], height) * inverse
                    _subtract(work[j], entry * inverse, work[pivot], height)
                    table[j, rank] = entry
                    squares[j] -= entry * entry
                    products[j] -= entry * table[y, rank]
            rank += 1
            residual = dot(work[y], work[y], height)
        branch.reaches[depth, i], branch.outside[depth, i], branch.bounds[depth, i] = rank, residual, residual


@kernel
def _enter(branch: Branch, depth: int, starts: Ints, descends: bool) -> tuple[int, float]:
    """Write the current child's table, or only its `y`. Gives the rank that it adds, and its residual."""
    table, child, terms, i = (
        branch.tables[depth],
        branch.tables[depth + 1],
        branch.terms[depth],
        branch.cursors[depth],
    )
    y, height, added, first = starts[-1], branch.reaches[depth, i], 0, 0 if descends else i
    for row in range(height):
        child[y, row] = table[y, row]
    child[y, height] = np.sqrt(branch.outside[depth, i])
    for other in range(first, i + 1):
        branch.terms[depth + 1, other] = terms[other]
        for j in range(starts[terms[other]], starts[terms[other] + 1]):
            for row in range(height):
                child[j, row] = table[j, row]
            child[j, height] = 0.0
    for pivot in range(starts[terms[i]], starts[terms[i] + 1]):
        square = dot(child[pivot], child[pivot], height)
        if square < SPANNED:
            continue
        added, inverse = added + 1, 1 / square
        _subtract(child[y], dot(child[pivot], child[y], height) * inverse, child[pivot], height)
        for other in range(first, i + 1):
            for j in range(pivot + 1 if other == i else starts[terms[other]], starts[terms[other] + 1]):
                _subtract(child[j], dot(child[pivot], child[j], height) * inverse, child[pivot], height)
    branch.heights[depth + 1], branch.cursors[depth + 1] = height + 1, i
    return added, dot(child[y], child[y], height + 1)


@kernel
def search(branch: Branch, depth: int, starts: Ints, stride: int, floor: float, effort: int) -> int:
    """Go on from this depth for about `effort` multiplications. Gives the depth reached, or -1 at the end.

    Term `t` has the columns from `starts[t]` to `starts[t + 1]`. With a `stride`, the least rank that a
    term adds, the measure is the rank. Residuals under `floor` tie.
    """
    least, last, step = branch.least, len(branch.least) - 1, max(stride, 1)
    work, sums = np.empty(branch.tables.shape[1:]), np.empty((2, branch.tables.shape[1]))
    if branch.bounds[0, 0] < 0:
        _factor(branch, 0, starts, work, sums)
    while depth >= 0 and effort > 0:
        branch.cursors[depth] -= 1
        i, measure = branch.cursors[depth], branch.measures[depth]
        bound = max(branch.bounds[depth, i], floor) if i >= 0 else np.inf
        if measure + step > last or bound >= least[measure + step]:  # The later children's bounds are higher.
            depth -= 1
            continue
        deeper = i > 0 and depth + 2 < len(branch.tables) and measure + 2 * step <= last
        descends = deeper and bound < least[measure + 2 * step]
        added, residual = _enter(branch, depth, starts, descends)
        measure, residual = measure + (added if stride else 1), max(residual, floor)
        effort -= 100 + branch.reaches[depth, i]
        if not added or measure > last:
            continue
        for m in range(measure, last + 1):
            if residual >= least[m]:
                break
            least[m] = residual
            branch.members[m, :] = False
            for level in range(depth + 1):
                branch.members[m, branch.terms[level, branch.cursors[level]]] = True
        if not descends:
            continue
        depth += 1
        branch.measures[depth], height = measure, branch.heights[depth]
        effort -= i * height
        if (
            depth + 2 < len(branch.tables)
            and measure + 2 * step <= last
            and bound < least[measure + 2 * step]
        ):
            _factor(branch, depth, starts, work, sums)
            effort -= i * height * height
        else:  # Its children are leaves, which cost less to try than to bound.
            for child in range(i):
                branch.reaches[depth, child], branch.outside[depth, child] = height, 0.0
                branch.bounds[depth, child] = bound
    return depth


@kernel
def partial_inverses(matrix: Floats, used: Mask, ridge: float) -> Floats:
    """For each row of `used`, the inverse of that part of the matrix plus a ridge, padded with zeros."""
    out, space = np.zeros((len(used), len(matrix), len(matrix))), np.empty(matrix.size)
    at, pivots = np.empty(len(matrix), np.int64), np.empty(len(matrix))
    for each in range(len(used)):
        m = 0
        for j in range(len(matrix)):
            at[m] = j
            m += used[each, j]
        part = space[: m * m].reshape(m, m)
        for i in range(m):
            for j in range(m):
                part[i, j] = matrix[at[i], at[j]] + ridge * (i == j)
        for k in range(m):  # Gauss and Jordan's elimination, in place
            scale, part[k, k] = 1 / max(part[k, k], ridge), 1.0
            for j in range(m):
                pivots[j], part[k, j] = part[k, j] * scale, 0.0
            part[k, k] = -1.0
            for i in range(m):
                share, part[i, k] = part[i, k], 0.0
                _subtract(part[i], share, pivots, m)
        for i in range(m):
            for j in range(m):
                out[each, at[i], at[j]] = part[i, j]
    return out


@kernel
def unspanned(columns: Floats, used: Mask) -> Mask:
    """Each row of `used`, without the unit `columns` that its earlier ones span."""
    out, basis, height = used.copy(), np.empty(columns.shape), columns.shape[1]
    for each in range(len(used)):
        rank = 0
        for j in range(len(columns)):
            if not used[each, j]:
                continue
            left = basis[rank]
            for row in range(height):
                left[row] = columns[j, row]
            for k in range(rank):
                _subtract(left, dot(left, basis[k], height), basis[k], height)
            square = dot(left, left, height)
            out[each, j] = square > SPANNED
            rank += out[each, j]
            for row in range(height):
                left[row] /= np.sqrt(square)
    return out
