"""The two conditions under which the lasso finds the right features, with the fitted support for the true."""

from dataclasses import dataclass

import numpy as np

from solvers.engines.least_squares import LeastSquares
from solvers.engines.loss import MOST_UNSCREENED
from solvers.inference.pilot import pearson_dispersion
from solvers.path.problem import Problem
from solvers.selection.fit import Fit
from solvers.types.arrays import Floats
from solvers.types.errors import quoted

NORMAL_MAD = 1.482602218505602  # standard deviations in a median absolute deviation of normal noise


@dataclass(frozen=True)
class Condition:
    """`feature` is the one that sets `value`. `holds` is None where that cannot be said."""

    value: float
    threshold: float
    holds: bool | None
    feature: str | None
    meaning: str


def recovery_conditions(problem: Problem, fit: Fit) -> tuple[Condition, Condition]:
    """The irrepresentable and beta-min conditions. Other families weigh rows by their information."""
    if problem.predictors > 1:
        unknown = _unknown("This condition is not defined for the multinomial family.")
        return unknown, unknown
    sample = problem.sample
    prediction = fit.model.predict(sample.table, sample.offset)
    with np.errstate(all="ignore"):
        weights = problem.weights * sample.family.information(prediction.link)(0, 0)
    dispersion = 1.0
    if fit.method.own_loss:
        residuals = np.sqrt(sample.weights) * (sample.y - prediction.mean[0])
        dispersion = (
            _robust_sigma(residuals[sample.weights > 0], len(fit.selected) + sample.study.intercept) ** 2
        )
    elif sample.family.estimates_dispersion:
        dispersion = pearson_dispersion(sample, prediction.mean[0], len(fit.selected))
    error = np.sqrt(dispersion / (problem.total_weight * weights.sum()))
    b = fit.standardized[0]
    return _irrepresentable(problem, b, weights), _beta_min(problem, b, float(error))


def _robust_sigma(residuals: Floats, fitted: int) -> float:
    """From the median absolute deviation, without the rows that a quantile fit passes through."""
    free = residuals[np.argsort(np.abs(residuals))[fitted:]]
    return NORMAL_MAD * float(np.median(np.abs(free - np.median(free)))) if len(free) > 1 else np.nan


def _irrepresentable(problem: Problem, b: Floats, weights: Floats) -> Condition:
    factors, varying, loss = problem.factors, problem.deviations > 0, problem.loss
    inside = ((b != 0) | (factors == 0)) & varying
    support, others = np.flatnonzero(inside), np.flatnonzero(~inside & varying)
    if not (b * factors).any() or not len(others):
        which = "Every" if not len(others) else "No"
        return Condition(0.0, 1.0, True, None, f"{which} feature is selected, so this holds trivially.")
    if len(support) > MOST_UNSCREENED:
        return _unknown(f"This is not computed for more than {MOST_UNSCREENED} selected features.")
    design, known = problem.design.select(support), isinstance(loss, LeastSquares)
    spread = np.append(loss.spread[support], [1.0] * (loss.intercept and not known))
    gram = loss.gram_of(support) if known else design.gram(np.arange(problem.n), weights, ones=loss.intercept)
    values, vectors = np.linalg.eigh(gram / np.outer(spread, spread))
    if values[0] <= 1e-13 * values[-1]:
        meaning = "The selected features are collinear, so the data cannot say which of them belong."
        return Condition(np.nan, 1.0, False, None, meaning)
    signs = np.zeros(len(spread))
    signs[: len(support)] = (np.sign(b) * factors)[support]
    direction = vectors @ (signs / spread @ vectors / values) / spread
    image = design.times(direction[None, : len(support)]) + direction[len(support) :].sum()
    pulls = np.abs(problem.design.dots(image * weights)[0, others]) / factors[others]
    value, name = float(pulls.max()), problem.names[others[pulls.argmax()]]
    holds = value < 1 - 1e-9  # An exact copy of a selected column gives 1, up to rounding.
    meaning = (
        "No feature that was left out is too like the selected ones, so with enough rows the lasso can find "
        "exactly this set, if it is the true one."
        if holds
        else f"{quoted([name])} is so like the selected features that, even if they are the true ones, more "
        "rows would not make the lasso reliably find exactly this set."
    )
    return Condition(value, 1.0, holds, name, meaning)


def _beta_min(problem: Problem, b: Floats, error: float) -> Condition:
    """`error` is the standard error of the coefficient of a lone column of unit spread."""
    support = np.flatnonzero(b * problem.factors)
    if not len(support):
        return _unknown("No feature is selected, so there is no smallest coefficient to judge.")
    sizes = np.abs(b if problem.sample.study.standardize else b * problem.deviations)[support]
    value, name = float(sizes.min()), problem.names[support[sizes.argmin()]]
    threshold = error * float(np.sqrt(2 * np.log(np.count_nonzero(problem.deviations))))
    if np.isnan(threshold):
        return Condition(value, threshold, None, name, "The fit leaves no rows to measure the noise by.")
    holds = value > threshold
    verdict = "stands above what noise could give" if holds else "is small enough to have come from noise"
    meaning = f"The weakest selected effect, that of {quoted([name])}, {verdict}"
    return Condition(value, threshold, holds, name, f"{meaning} ({value:.3g} against {threshold:.3g}).")


def _unknown(meaning: str) -> Condition:
    return Condition(np.nan, np.nan, None, None, meaning)
