"""Walks over a binary tree in preorder: a node's left child follows it, and a leaf's `right` is 0."""

import numpy as np

from solvers.kernels.compile import exact_kernel
from solvers.types.arrays import Floats, Ints


@exact_kernel
def weakest_links(right: Ints, gains: Floats, strength: Floats, above: Floats) -> None:
    """Fill in the least price of a leaf at which each node is pruned to a leaf, and that of its parent.

    By itself, a node falls at the greatest mean gain of any branch from it. That branch holds just the
    splits that are stronger still, so each round of dropping weaker ones raises the mean until it is found.
    """
    waiting = np.empty(len(right) + 1, np.int64)
    for node in range(len(right) - 1, -1, -1):
        strength[node], mean = 0.0, gains[node] if right[node] else 0.0
        while mean > strength[node]:
            strength[node], total, count = mean, gains[node], 1
            waiting[0], waiting[1], top = node + 1, right[node], 2
            while top:
                top -= 1
                below = waiting[top]
                if strength[below] > strength[node]:
                    total, count = total + gains[below], count + 1
                    waiting[top], waiting[top + 1], top = below + 1, right[below], top + 2
            mean = total / count
    above[0] = np.inf
    for node in range(len(right)):
        strength[node] = min(strength[node], above[node])
        if right[node]:
            above[node + 1] = above[right[node]] = strength[node]


@exact_kernel
def descend(
    values: Floats,
    inputs: Ints,
    right: Ints,
    cuts: Floats,
    starts: Ints,
    members: Ints,
    strength: Floats,
    prices: Floats,
    out: Ints,
) -> None:
    """`out[i, k]` is the leaf of row `i` of `values.T` in the tree pruned at the falling `prices[k]`.

    A row goes left if it is below the node's cut or, where that is NaN, among its sorted members.
    """
    for i in range(values.shape[1]):
        node = 0
        for k in range(len(prices)):
            while strength[node] > prices[k]:
                value = values[inputs[node], i]
                left = value < cuts[node]
                if np.isnan(cuts[node]):
                    low, high = starts[node], starts[node + 1]
                    while high - low > 1:
                        middle = (low + high) // 2
                        low, high = (middle, high) if members[middle] <= value else (low, middle)
                    left = members[low] == value
                node = node + 1 if left else right[node]
            out[i, k] = node
