"""The losses and scores that a family gives for each row."""

from typing import NamedTuple

import numpy as np

from solvers.kernels.compile import brief_kernel, kernel
from solvers.kernels.exponential import exp, log_one_plus
from solvers.types.arrays import Floats

LOGISTIC, SOFTMAX, POWER_VARIANCE, NEGATIVE_BINOMIAL = range(4)


class Form(NamedTuple):
    """One of the losses below. Those of a positive mean are functions of its logarithm."""

    kind: int
    parameter: float = 0.0


@kernel
def compute(form: Form, eta: Floats, y: Floats, losses: Floats, scores: Floats) -> None:
    """Fill in the `(L, 1, n)` losses and the scores of `(L, K, n)` predictors."""
    if form.kind == LOGISTIC:
        _logistic(eta, y, losses, scores)
    elif form.kind == SOFTMAX:
        _softmax(eta, y, losses, scores)
    elif form.kind == POWER_VARIANCE:
        _power_variance(eta, y, losses, scores, form.parameter)
    else:
        _negative_binomial(eta, y, losses, scores, form.parameter)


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
def _logistic(eta: Floats, y: Floats, losses: Floats, scores: Floats) -> None:
    for k in range(len(eta)):
        row, loss, score = eta[k, 0], losses[k, 0], scores[k, 0]
        for i in range(len(y)):
            likely = row[i] > 0
            loss[i] = odds = exp(-abs(row[i]))
            score[i] = y[i] - (1.0 if likely else odds) / (1 + odds)
        for i in range(len(y)):
            loss[i] = log_one_plus(loss[i]) + ((1 - y[i]) * row[i] if row[i] > 0 else -y[i] * row[i])


@kernel
def _softmax(eta: Floats, y: Floats, losses: Floats, scores: Floats) -> None:
    tops, totals = np.empty(len(y)), np.empty(len(y))
    for k in range(len(eta)):
        loss = losses[k, 0]
        for i in range(len(y)):
            tops[i], totals[i], loss[i] = -np.inf, 0.0, 0.0
        for c in range(eta.shape[1]):
            row = eta[k, c]
            for i in range(len(y)):
                tops[i] = row[i] if row[i] > tops[i] else tops[i]
        for c in range(eta.shape[1]):
            row, odds = eta[k, c], scores[k, c]
            for i in range(len(y)):
                below = row[i] - tops[i]
                odds[i] = own = exp(below)
                totals[i] += own
                loss[i] -= below if y[i] == c else 0.0
        for i in range(len(y)):
            loss[i] += log_one_plus(totals[i] - 1)
            totals[i] = 1 / totals[i]
        for c in range(eta.shape[1]):
            score = scores[k, c]
            for i in range(len(y)):
                score[i] = (y[i] == c) - score[i] * totals[i]


@kernel
def _power_variance(t: Floats, y: Floats, losses: Floats, scores: Floats, power: float) -> None:
    """For the variance `mean ** power`."""
    for k in range(len(t)):
        row, loss, score = t[k, 0], losses[k, 0], scores[k, 0]
        if power == 1:
            for i in range(len(y)):
                mean = exp(row[i])
                loss[i], score[i] = mean - y[i] * row[i], y[i] - mean
        elif power == 2:
            for i in range(len(y)):
                observed = y[i] * exp(-row[i])
                loss[i], score[i] = row[i] + observed, observed - 1
        else:
            first, second = 1 / (power - 1), 1 / (2 - power)
            for i in range(len(y)):
                observed, expected = y[i] * exp((1 - power) * row[i]), exp((2 - power) * row[i])
                loss[i], score[i] = first * observed + second * expected, observed - expected


@kernel
def _negative_binomial(t: Floats, y: Floats, losses: Floats, scores: Floats, theta: float) -> None:
    for k in range(len(t)):
        row, loss, score = t[k, 0], losses[k, 0], scores[k, 0]
        for i in range(len(y)):
            mean = exp(row[i])
            loss[i] = ratio = mean / theta
            score[i] = (y[i] - mean) / (1 + ratio)
        for i in range(len(y)):
            loss[i] = (y[i] + theta) * log_one_plus(loss[i]) - y[i] * row[i]
