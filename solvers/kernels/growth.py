"""Growing a tree.

Each input's rows are sorted once, and a split only partitions them, keeping their order. Rows are
renumbered as they go, so that a node's responses and weights are contiguous and soon fit in the cache.

`power` is that of the family's variance, or `SHARE` for a proportion. With several classes, `y` is a
row's class, and each class's share of a node deviates as a Poisson mean does.
"""

import numpy as np

from solvers.kernels.compile import exact_kernel, inlined
from solvers.types.arrays import Floats, Ints, Mask

SHARE = -1.0
BETTER = 1 + 1e-10  # so that the first of two equal splits wins, whatever the order of their sums
NOISE = 1e-13  # of a node's deviance: a gain below this is rounding


@exact_kernel
def _deviance(y: float, mean: float, power: float) -> float:
    if power == 0:
        return (y - mean) ** 2
    if power == SHARE:
        event = y * np.log(y / mean) if y > 0 and mean > 0 else 0.0
        return 2 * (event + ((1 - y) * np.log((1 - y) / (1 - mean)) if y < 1 and mean < 1 else 0.0))
    if mean <= 0:
        return 0.0
    ratio = max(y / mean, 1e-300)
    if power == 1:
        return 2 * mean * (ratio * np.log(ratio) - ratio + 1)
    if power == 2:
        return 2 * (ratio - 1 - np.log(ratio))
    bend = (ratio ** (2 - power) - 1) / (2 - power) - (ratio - 1)
    return 2 * mean ** (2 - power) * bend / (1 - power)


@inlined
def _gain(excess: float, left: float, right: float, mean: float, power: float) -> float:
    """The fall in deviance, where the left rows' weighted responses exceed the mean's by `excess`."""
    if power == 0:
        return excess * excess * (1 / left + 1 / right)
    return left * _deviance(mean + excess / left, mean, power) + right * _deviance(
        mean - excess / right, mean, power
    )


@inlined
def _ceiling(mean: float, power: float) -> float:
    """No gain exceeds this times that of least squares, which spares most candidates their logarithms."""
    if power == 0:
        return 1.0
    if power == SHARE:
        return 2 / (mean * (1 - mean))
    return 2 / ((2 - power) * mean**power) if power < 2 else np.inf


@exact_kernel
def _gain_of_sums(sums: Floats, left: float, total: float, means: Floats, power: float, best: float) -> float:
    """From the left rows' sums, centred if there is only one; or zero, if it cannot beat `best`."""
    right = total - left
    if right <= 0:
        return 0.0
    if len(means) == 1:
        return _gain(sums[0], left, right, means[0], power)
    pearson, gain = 0.0, 0.0
    for k in range(len(means)):
        pearson += (sums[k] - left * means[k]) ** 2 / means[k] if means[k] > 0 else 0.0
    if 2 * pearson * total > best * left * right:
        for k in range(len(means)):
            gain += _gain(sums[k] - left * means[k], left, right, means[k], 1.0)
    return gain


@inlined
def _add(sums: Floats, y: float, weight: float, means: Floats) -> None:
    if len(means) == 1:
        sums[0] += weight * (y - means[0])
    else:
        sums[int(y)] += weight


@exact_kernel
def _best_cut(
    ranks: Ints, rows: Ints, data: Floats, total: float, means: Floats, power: float, least: int, best: float
) -> tuple[float, int]:
    """The gain and the count of left rows of a numeric input's best cut, or no rows if `best` stands."""
    count, left = 0, 0.0
    if len(means) > 1:
        sums = np.zeros(len(means))
        for i in range(len(rows) - least):
            _add(sums, data[rows[i], 0], data[rows[i], 1], means)
            left += data[rows[i], 1]
            if i + 1 >= least and ranks[i] != ranks[i + 1]:
                gain = _gain_of_sums(sums, left, total, means, power, best)
                if gain > best * BETTER:
                    best, count = gain, i + 1
        return best, count
    mean, excess = means[0], 0.0
    ceiling = _ceiling(mean, power)
    for i in range(len(rows) - least):
        row = np.uint32(rows[i])
        excess += data[row, 1] * (data[row, 0] - mean)
        left += data[row, 1]
        right = total - left
        hopeful = ceiling * excess * excess * total > best * left * right
        if hopeful and i + 1 >= least and ranks[i] != ranks[i + 1] and right > 0:
            gain = _gain(excess, left, right, mean, power)
            if gain > best * BETTER:
                best, count = gain, i + 1
    return best, count


@inlined
def _sort_by(keys: Floats, order: Ints) -> None:
    """Shell's sort, which compiles far faster than numba's own. Ties go by position."""
    gap = len(order)
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for i in range(gap, len(order)):
            moving, j = order[i], i
            while j >= gap and (keys[order[j - gap]], order[j - gap]) > (keys[moving], moving):
                order[j] = order[j - gap]
                j -= gap
            order[j] = moving


@exact_kernel
def _best_levels(
    ranks: Ints,
    rows: Ints,
    data: Floats,
    total: float,
    means: Floats,
    power: float,
    least: int,
    best: float,
    goes_left: Mask,
) -> float:
    """The gain of a category's best split, with its levels in the order of their means, or of each class's
    share. If it beats `best`, `goes_left` marks the rows of its lighter side, in the order of `rows`."""
    size, width = 1, len(means)
    for i in range(1, len(rows)):
        size += ranks[i] != ranks[i - 1]
    sums, weights, ends, level = np.zeros((size, width)), np.zeros(size), np.zeros(size + 1, np.int64), -1
    for i in range(len(rows)):
        level += i == 0 or ranks[i] != ranks[i - 1]
        _add(sums[level], data[rows[i], 0], data[rows[i], 1], means)
        weights[level] += data[rows[i], 1]
        ends[level + 1] = i + 1
    order, keys = np.arange(size), np.empty(size)
    for k in range(width):
        for level in range(size):
            keys[level] = sums[level, k] / weights[level]
        _sort_by(keys, order)
        taken, left, count, chosen, lighter = np.zeros(width), 0.0, 0, 0, True
        for i in range(size - 1):
            for other in range(width):
                taken[other] += sums[order[i], other]
            left += weights[order[i]]
            count += ends[order[i] + 1] - ends[order[i]]
            if least <= count <= len(rows) - least:
                gain = _gain_of_sums(taken, left, total, means, power, best)
                if gain > best * BETTER:
                    best, chosen, lighter = gain, i + 1, 2 * left <= total * BETTER
        for i in range(size if chosen else 0):
            goes_left[ends[order[i]] : ends[order[i] + 1]] = (i < chosen) == lighter
    return best


@exact_kernel
def _measure(data: Floats, power: float, means: Floats) -> tuple[float, float]:
    """Fill in a node's means, and return its weight and deviance."""
    anchor, total, deviance = data[0, 0] if power == 0 else 0.0, 0.0, 0.0
    means[:], pure = 0.0, True
    for i in range(len(data)):
        if len(means) == 1:
            means[0] += data[i, 1] * (data[i, 0] - anchor)
        else:
            means[int(data[i, 0])] += data[i, 1]
        total += data[i, 1]
        pure &= data[i, 0] == data[0, 0]
    for k in range(len(means)):
        means[k] = anchor + means[k] / total
        if len(means) > 1 and means[k] > 0:
            deviance -= 2 * total * means[k] * np.log(means[k])
    for i in range(len(data) if len(means) == 1 and not pure else 0):
        deviance += data[i, 1] * _deviance(data[i, 0], means[0], power)
    return total, deviance


@exact_kernel
def _partition(ranks: Ints, rows: Ints, renumbered: Ints, count: int, spare: Ints) -> None:
    """Move the `count` left rows to the front without a branch, and number each side from 0."""
    low, high, one = np.uint32(0), np.uint32(0), np.uint32(1)
    for i in range(len(rows)):
        rank, row = ranks[i], renumbered[np.uint32(rows[i])]
        ranks[low], rows[low], spare[high, 0], spare[high, 1] = rank, row, rank, row - count
        left = np.uint32(row < count)
        low, high = np.uint32(low + left), np.uint32(high + one - left)
    for i in range(len(rows) - count):
        ranks[count + i], rows[count + i] = spare[i, 0], spare[i, 1]


@exact_kernel
def grow(
    ranks: Ints,
    rows: Ints,
    categorical: Mask,
    data: Floats,
    power: float,
    least: int,
    depth: int,
    floor: float,
    links: Ints,
    sizes: Floats,
    means: Floats,
) -> tuple[int, list[int]]:
    """Split until a node's deviance is down to `floor`, and return the count of nodes and their `marks`.

    `data` holds each row's response and weight. Nodes come in preorder. A node's `links` are its input (-1
    for a leaf), its right child, its count of rows and the end of its marks: the ranks on both sides of a
    cut, or those of the levels that go left. Its `sizes` are its weight, deviance and gain.
    """
    n = len(data)
    goes_left, renumbered = np.zeros(n, np.bool_), np.zeros(n, np.int32)
    spare, moved = np.empty((n + 1, 2), np.int32), np.empty((n, 2))
    waiting, marks, node = [(0, n, 0, -1)], [0][:0], 0
    while waiting:
        start, end, level, sibling_of = waiting.pop()
        own, chosen, count = data[start:end], -1, 0
        total, deviance = _measure(own, power, means[node])
        best = NOISE * deviance
        for j in range(len(ranks) if level < depth and end - start >= 2 * least and deviance > floor else 0):
            ranked, order = ranks[j, start:end], rows[j, start:end]
            if ranked[0] == ranked[-1]:
                continue
            if categorical[j]:
                gain = _best_levels(ranked, order, own, total, means[node], power, least, best, goes_left)
                cut = 0
            else:
                gain, cut = _best_cut(ranked, order, own, total, means[node], power, least, best)
            if gain > best:
                best, chosen, count = gain, j, cut
        if chosen >= 0:
            ranked, order = ranks[chosen, start:end], rows[chosen, start:end]
            if not categorical[chosen]:
                goes_left[:count], goes_left[count : end - start] = True, False
                marks.append(ranked[count - 1])
                marks.append(ranked[count])
            for i in range(end - start if categorical[chosen] else 0):
                count += goes_left[i]
                if goes_left[i] and (i == 0 or ranked[i] != ranked[i - 1]):
                    marks.append(ranked[i])
            low, high = 0, count
            for i in range(end - start):
                place = low if goes_left[i] else high
                low, high = low + goes_left[i], high + 1 - goes_left[i]
                renumbered[order[i]], moved[place, 0], moved[place, 1] = (
                    place,
                    own[order[i], 0],
                    own[order[i], 1],
                )
            for i in range(end - start):
                own[i, 0], own[i, 1] = moved[i, 0], moved[i, 1]
            for j in range(len(ranks)):
                _partition(ranks[j, start:end], rows[j, start:end], renumbered, count, spare)
            waiting.append((start + count, end, level + 1, node))
            waiting.append((start, start + count, level + 1, -1))
        if sibling_of >= 0:
            links[sibling_of, 1] = node
        links[node, 0], links[node, 1], links[node, 2], links[node, 3] = chosen, 0, end - start, len(marks)
        sizes[node, 0], sizes[node, 1], sizes[node, 2] = total, deviance, best
        node += 1
    return node, marks
