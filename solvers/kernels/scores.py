"""The losses and scores that a family gives for each row."""

import numpy as np

from solvers.kernels.compile import brief_kernel, kernel
from solvers.types.arrays import Floats

FAR = 700.0  # Beyond this an exponential overflows.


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


@kernel
def log_odds_against(eta: Floats) -> Floats:
    out = np.empty(eta.shape)
    for k in range(len(eta)):
        for i in range(eta.shape[1]):
            out[k, i] = FAR if eta[k, i] < -FAR else -eta[k, i]
    return out


@kernel
def finish_logistic(eta: Floats, y: Floats, losses: Floats, scores: Floats) -> None:
    """`scores` come as the events' inverse probabilities, and `losses` as the logarithms of those."""
    for k in range(len(eta)):
        row, loss, score = eta[k], losses[k], scores[k]
        for i in range(len(y)):
            loss[i] += (1 - y[i]) * row[i] + (-FAR - row[i] if row[i] < -FAR else 0.0)
            score[i] = y[i] - 1 / score[i]


@kernel
def below_top(eta: Floats) -> Floats:
    """`(L, K, n)` predictors, less each row's largest."""
    out, tops = np.empty(eta.shape), np.empty(eta.shape[2])
    for k in range(len(eta)):
        tops[:] = -np.inf
        for c in range(eta.shape[1]):
            row = eta[k, c]
            for i in range(len(tops)):
                tops[i] = row[i] if row[i] > tops[i] else tops[i]
        for c in range(eta.shape[1]):
            row, shifted = eta[k, c], out[k, c]
            for i in range(len(tops)):
                shifted[i] = row[i] - tops[i]
    return out


@kernel
def finish_softmax(shifted: Floats, y: Floats, odds: Floats) -> tuple[Floats, Floats]:
    """Turn the `odds`, which are `exp(shifted)`, into scores. Returns their totals, and `shifted` at `y`."""
    totals, own = np.zeros((len(odds), len(y))), np.zeros((len(odds), len(y)))
    inverses = np.empty(len(y))
    for k in range(len(odds)):
        total, observed = totals[k], own[k]
        for c in range(odds.shape[1]):
            row, logs = odds[k, c], shifted[k, c]
            for i in range(len(y)):
                total[i] += row[i]
                observed[i] += logs[i] if y[i] == c else 0.0
        for i in range(len(y)):
            inverses[i] = 1 / total[i]
        for c in range(odds.shape[1]):
            row = odds[k, c]
            for i in range(len(y)):
                row[i] = (y[i] == c) - row[i] * inverses[i]
    return totals, own
