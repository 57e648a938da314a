"""Confidence intervals and p-values that stay valid when the features were chosen from the data."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from solvers.inference.debiased import debias
from solvers.inference.pilot import pilot_fit
from solvers.inference.table import Table, plain_table
from solvers.methods import Lasso
from solvers.path.folds import Random
from solvers.path.method import FIT_TOLERANCE, Method
from solvers.path.problem import Problem
from solvers.path.sample import Sample
from solvers.path.study import Study
from solvers.selection.fit import Fit
from solvers.types.arrays import Ints
from solvers.types.errors import Notice, Refusal, TooLarge, quoted

Technique = Literal["debiased", "splitting", "classical"]

MOST_WORK = 1e11  # of debiasing with under two rows to a column: rows times columns squared

_FULL = "the feature's coefficient in the model with every feature"
_ROWS = " Rows are taken to be independent, with variances as the family and the weights say."
_ESTIMANDS = {
    "classical": f"Each interval covers {_FULL}. Nothing was selected, so no correction is needed.",
    "tall": f"Each interval covers {_FULL}. With two or more rows to a column the lasso's bias is removed in "
    "full, which gives least squares, whatever lambda is.",
    "wide": f"Each interval covers {_FULL}, approximately, if only a few true coefficients are not zero.",
    "splitting": "Each interval covers the feature's coefficient in the unpenalized model of the selected "
    "features alone, which is its true one only if none that matters was left out. Another seed may select "
    "others. Levels of a category are set against those that are not listed.",
}


@dataclass(frozen=True, eq=False)
class Inference:
    """`selection` is the method's own fit. `held_out` are the caller's rows that it did not see."""

    technique: Technique
    estimand: str
    selection: Fit
    table: Table
    held_out: Ints | None
    sample: Sample
    notices: list[Notice]


def infer(
    study: Study,
    method: Method,
    lambda_: float | None = None,
    technique: Technique | None = None,
    tolerance: float | None = None,
) -> Inference:
    """With no lambda, cross-validation chooses it."""
    _require_coefficients(method)
    sample = Sample.of(study)
    problem = Problem.of(Sample.of(replace(study, bounds={}, penalty_factors={})), penalized=False)
    tall = 2 * problem.p <= problem.n
    technique = _technique(study, method, technique, tall or problem.n * problem.p**2 <= MOST_WORK)
    if technique == "splitting":
        return _split(sample, method, lambda_, tolerance)
    selection = pilot_fit(sample, method, lambda_, "min", tolerance)
    notices = list(selection.notices)
    if technique == "classical" or tall:
        table, kind = plain_table(problem, np.arange(problem.p)), "tall" if method.penalized else "classical"
    else:
        coded = Problem.of(sample, penalized=False) if study.penalty_factors else problem
        point = method.path(coded, np.array([selection.lambda_]), tolerance or FIT_TOLERANCE)
        estimates, errors, df, dispersion = debias(coded, point)
        table, kind = Table(coded.names, estimates[None], errors[None], df, dispersion), "wide"
        if len(lost := np.flatnonzero(np.isnan(estimates) & (coded.deviations > 0))):
            names = quoted([coded.names[j] for j in lost])
            notices.append(
                Notice("collinear", f"Other columns reproduce {names}, which so have no interval.")
            )
    return Inference(technique, _ESTIMANDS[kind] + _ROWS, selection, table, None, sample, notices)


def _require_coefficients(method: Method) -> None:
    if not method.linear:
        raise Refusal(f"The {method.name} method has no coefficients to infer. Use lasso or ols.", "method")
    if method.own_loss:
        raise Refusal(
            f"These intervals are for the mean, which the {method.name} method does not estimate. "
            "Use lasso here, or /v1/stability to see how sure its selection is.",
            "method",
        )
    if method.penalized and not method.settled().selects:
        raise Refusal(
            f"This {method.name} method keeps every feature, so there is no selection to allow for. "
            "Use lasso or ols here, or /v1/posterior for ridge's credible intervals.",
            "method",
        )


def _technique(study: Study, method: Method, technique: Technique | None, affordable: bool) -> Technique:
    """The one asked for if it serves, or else the best. Debiasing may not be `affordable`."""
    lasso = isinstance(method, Lasso) and study.family.is_least_squares and not study.bounds
    if technique is None:
        technique = (
            "classical" if not method.penalized else "debiased" if lasso and affordable else "splitting"
        )
    if (technique == "classical") == method.penalized:
        raise Refusal("The classical technique goes with the ols method, and no other does.", "technique")
    if technique == "debiased" and not lasso:
        raise Refusal(
            "Debiasing needs the lasso on least squares with no bounds. Use splitting.", "technique"
        )
    if technique == "debiased" and not affordable:
        message = f"Debiasing takes up to {MOST_WORK:g} rows times columns squared. Use splitting."
        raise TooLarge(message, "technique")
    return technique


def _split(sample: Sample, method: Method, lambda_: float | None, tolerance: float | None) -> Inference:
    """One half of the rows selects, and learns the terms; the other half is fitted with no penalty."""
    study = sample.study
    if sample.n < 8:
        raise Refusal(f"Splitting needs at least 8 rows, and there are {sample.n}.", "data")
    halves = Random(2).split(
        sample.n, None, sample.family.strata(sample.y), np.random.default_rng(study.seed)
    )
    rows, second = np.arange(sample.n) if sample.rows is None else sample.rows, halves.held_out(1)
    weights = np.zeros(study.table.n_rows)
    weights[rows] = sample.weights * (halves.ids == 0)
    try:
        first = Sample.of(replace(study, weights=weights))
        selection = pilot_fit(first, method, lambda_, "1se", tolerance)
        if first.classes != sample.classes:
            raise Refusal("A class has too few rows to be in both halves. Merge it with another.", "target")
    except Refusal as refusal:
        raise type(refusal)(f"On the half that selects: {refusal.message}", *refusal.at) from None
    rest = replace(sample.take(second), study=replace(study, bounds={}, penalty_factors={}))
    try:
        table = plain_table(Problem.encoded(rest, selection.model.encoding), selection.selected)
    except Refusal as refusal:
        message = f"The selected features cannot be fitted on the other half. {refusal.message}"
        raise type(refusal)(f"{message} A larger lambda selects fewer.", "lambda") from None
    halved = ("rows_dropped", "values_imputed")
    notices = sample.notices() + [notice for notice in selection.notices if notice.code not in halved]
    return Inference(
        "splitting", _ESTIMANDS["splitting"] + _ROWS, selection, table, rows[second], sample, notices
    )
