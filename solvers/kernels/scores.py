"""Weighting the losses and scores that a family gives for each row."""

import numpy as np

from solvers.kernels.compile import brief_kernel
from solvers.types.arrays import Floats


@brief_kernel
def weigh(losses: Floats, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Weigh the `(L, K, n)` scores in place, and return the weighted sums of the losses and of the scores.

    A held-out row counts for nothing, even if it is out of range.
    """
    totals, sums = np.empty(len(scores)), np.empty(scores.shape[:2])
    for k in range(len(scores)):
        row, total = losses[k, 0], 0.0
        for i in range(len(weights)):
            total += row[i] * weights[i] if weights[i] > 0 else 0.0
        totals[k] = total
        for c in range(scores.shape[1]):
            row, total = scores[k, c], 0.0
            for i in range(len(weights)):
                row[i] = score = row[i] * weights[i] if weights[i] > 0 else 0.0
                total += score
            sums[k, c] = total
    return totals, sums
