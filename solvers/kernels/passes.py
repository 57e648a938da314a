"""A likelihood's pass over the rows: predictors, losses and pulls, a tile at a time, so all stay in cache."""

from typing import NamedTuple

import numpy as np

from solvers.kernels.compile import inlined, kernel
from solvers.kernels.dense import add_dots, add_times
from solvers.kernels.lanes import LANES
from solvers.kernels.scores import Form, compute, weigh
from solvers.kernels.sparse import add_shifted, collect, rescale, scatter, standardize, transpose
from solvers.types.arrays import Floats, Ints

TILE = 496  # rows; not a power of two, so that the points' rows do not share cache sets


class Columns(NamedTuple):
    """A dense block and a sparse one in compressed rows, either of which may be empty. `centre` and
    `factor` are for the dense columns and then the sparse, and `ranks` give the design's in that order."""

    values: Floats
    picks: Ints
    starts: Ints
    indices: Ints
    data: Floats
    centre: Floats
    factor: Floats
    ranks: Ints


class Rows(NamedTuple):
    """A likelihood. A point holds the coefficients at these `slots` of a `(classes, p)` array, and then any
    intercepts. `offset` may be empty."""

    columns: Columns
    form: Form
    y: Floats
    weights: Floats
    offset: Floats
    slots: Ints
    classes: int


@kernel
def evaluate(rows: Rows, points: Floats, first: int, last: int) -> tuple[Floats, Floats]:
    """These rows' share of the loss and the pull at each point."""
    classes, m, ranks = rows.classes, len(rows.slots), rows.columns.ranks
    d, count = len(rows.columns.picks), len(points) * classes
    b = np.zeros((count, d)), np.zeros((count, len(ranks) - d)), np.zeros((count, 1))
    # Each entry of a point lies in one of those three arrays, at a predictor and a column.
    homes = np.empty((points.shape[1], 3), np.int64)
    for j in range(len(homes)):
        predictor = j - m if j >= m else rows.slots[j] // len(ranks) if classes > 1 else 0
        rank = ranks[rows.slots[j] - predictor * len(ranks)] if j < m else 0
        homes[j] = (
            (2, predictor, 0) if j >= m else (0, predictor, rank) if rank < d else (1, predictor, rank - d)
        )
    for part in range(3):
        target = b[part]
        for j in range(len(homes)):
            for k in range(len(points) if homes[j, 0] == part else 0):
                target[k * classes + homes[j, 1], homes[j, 2]] = points[k, j]
    loss, pulls = _sums(rows, b[0], b[1], b[2], first, last)
    out = np.empty(points.shape)
    for part in range(3):
        source = pulls[part]
        for j in range(len(homes)):
            for k in range(len(points) if homes[j, 0] == part else 0):
                out[k, j] = source[k * classes + homes[j, 1], homes[j, 2]]
    return loss, out


@inlined
def _sums(
    rows: Rows, dense_b: Floats, sparse_b: Floats, intercepts: Floats, first: int, last: int
) -> tuple[Floats, tuple[Floats, Floats, Floats]]:
    """Coefficients and their pulls have a row for each point and predictor."""
    values, picks, starts, indices, data, centre, factor, _ = rows.columns
    (count, d), classes = dense_b.shape, rows.classes
    points, groups = count // classes, -(-count // LANES) if sparse_b.size else 0
    lanes, shifts = np.empty((groups, sparse_b.shape[1], LANES)), []
    for g in range(groups):
        transpose(sparse_b[g * LANES : (g + 1) * LANES], lanes[g])
        shifts.append(rescale(centre[d:], factor[d:], lanes[g]))
    loss, level_pull = np.zeros(points), np.zeros(count)
    dense_pull, lane_pull = np.zeros(dense_b.shape), np.zeros(lanes.shape)
    space, across = np.empty((3, count * TILE)), np.empty((TILE, LANES))
    for low in range(first, last, TILE):
        high = min(low + TILE, last)
        n, offset = high - low, rows.offset[low:high]
        eta, scores = space[0][: count * n].reshape(count, n), space[1][: count * n].reshape(count, n)
        for k in range(count):
            row, level = eta[k], intercepts[k, 0]
            for i in range(n):
                row[i] = level + offset[i] if len(offset) else level
        add_times(values, picks, centre[:d], factor[:d], dense_b, low, eta)
        for g in range(groups):
            collect(starts, indices, data, lanes[g], low, across[:n])
            add_shifted(across[:n], shifts[g], eta[g * LANES : (g + 1) * LANES])
        losses, by_point = space[2][: points * n].reshape(points, 1, n), scores.reshape(points, classes, n)
        compute(rows.form, eta.reshape(points, classes, n), rows.y[low:high], losses, by_point)
        totals, levels = weigh(losses, by_point, rows.weights[low:high])
        for k in range(points):
            loss[k] += totals[k]
            for c in range(classes):
                level_pull[k * classes + c] += levels[k, c]
        add_dots(values, picks, centre[:d], factor[:d], scores, low, dense_pull)
        for g in range(groups):
            transpose(scores[g * LANES : (g + 1) * LANES], across[:n])
            scatter(starts, indices, data, across[:n], np.arange(low, high), lane_pull[g])
    sparse_pull = np.empty(sparse_b.shape)
    for g in range(groups):
        part = slice(g * LANES, (g + 1) * LANES)
        standardize(lane_pull[g], level_pull[part], centre[d:], factor[d:], sparse_pull[part])
    return loss, (dense_pull, sparse_pull, level_pull.reshape(count, 1))
