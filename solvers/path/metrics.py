"""Scores of held-out predictions. Each takes `(L, K, n)` linear predictors and gives `L` values."""

from typing import Literal

import numpy as np

from solvers.families import Family
from solvers.path.own_loss import OwnLoss
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal

Metric = Literal["deviance", "mae", "auc", "error_rate"]
Scoring = Metric | OwnLoss

_FAMILIES = {"auc": ("binomial",), "error_rate": ("binomial", "multinomial")}


def require_metric(metric: Scoring, family: Family) -> None:
    if isinstance(metric, str) and family.name not in _FAMILIES.get(metric, (family.name,)):
        needed = " or ".join(_FAMILIES[metric])
        raise Refusal(f"The {metric} metric needs the {needed} family. Use deviance or mae.", "metric")


def score(metric: Scoring, family: Family, eta: Floats, y: Floats, weights: Floats) -> Floats:
    if metric == "auc":
        return np.array([_auc(predictor[0], y, weights) for predictor in eta])
    return np.asarray(row_errors(metric, family, eta, y) @ weights / weights.sum())


def row_errors(metric: Scoring, family: Family, eta: Floats, y: Floats) -> Floats:
    """Each row's error, as `(L, n)`, for the metrics that are a mean over rows."""
    if isinstance(metric, OwnLoss):
        return metric.row_errors(y - eta[:, 0])
    with np.errstate(all="ignore"):
        if metric == "deviance":
            return family.deviance(eta, y)
        mean, classes = family.mean(eta), eta.shape[1]
        if metric == "mae":
            return np.asarray(
                np.abs((y if classes == 1 else y == np.arange(classes)[:, None]) - mean).sum(axis=1)
            )
        return np.abs(y - (mean[:, 0] > 0.5)) if classes == 1 else 1.0 * (mean.argmax(axis=1) != y)


def _auc(eta: Floats, y: Floats, weights: Floats) -> float:
    """The chance that an event outranks a non-event; ties count half. NaN if a class is absent."""
    order = np.argsort(eta)
    ties = np.flatnonzero(np.diff(eta[order], prepend=-np.inf))
    events, others = (np.add.reduceat((weights * share)[order], ties) for share in (y, 1 - y))
    pairs = events.sum() * others.sum()
    return float(events @ (others.cumsum() - others / 2) / pairs) if pairs else np.nan
