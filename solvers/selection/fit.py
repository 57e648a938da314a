"""One model, at a lambda or a budget."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from solvers.design.encoding import Encoding
from solvers.design.learning import learn_fills
from solvers.engines.plain import solve_plain
from solvers.methods import Ols
from solvers.model import Model
from solvers.path.identification import centred_over_classes, estimable
from solvers.path.method import FIT_TOLERANCE, Method
from solvers.path.problem import Problem
from solvers.path.sample import RowCounts, Sample
from solvers.path.study import Study
from solvers.selection.budget import spend
from solvers.selection.quality import Quality
from solvers.selection.shortfalls import convergence_notices, existing
from solvers.selection.summary import Summary, summarize
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Notice, Refusal
from solvers.types.path import Path

SELECTION_IGNORED = Notice(
    "selection_ignored",
    "These p-values ignore that the features were selected on the same data, so they are too small.",
)


@dataclass(frozen=True, eq=False)
class Fit:
    """`standardized` is `(K, p)`, like the model's coefficients; `quality` holds one value each.

    `selected` are the columns in use, among the design's `names`, which for a tree are not the model's.
    """

    method: Method
    lambda_: float
    objective: str
    model: Model
    standardized: Floats
    names: list[str]
    selected: Ints
    quality: Quality
    counts: RowCounts
    kkt: float
    converged: bool
    notices: list[Notice]
    summary: Summary | None = None
    refit: Fit | None = None
    report: Any = None  # an instance of the method's `report_type`


def fit(
    study: Study,
    method: Method,
    lambda_: float | None = None,
    budget: float | None = None,
    *,
    tolerance: float | None = None,
    refit: bool = False,
) -> Fit:
    return fit_problem(problem_for(study, method, lambda_), method, lambda_, budget, tolerance, refit)


def problem_for(study: Study, method: Method, lambda_: float | None) -> Problem:
    return Problem.of(Sample.of(study), method.penalized and lambda_ != 0)


def fit_problem(
    problem: Problem,
    method: Method,
    lambda_: float | None,
    budget: float | None,
    tolerance: float | None,
    refit: bool,
) -> Fit:
    if not method.penalized and (lambda_ or budget is not None):
        field = "lambda" if lambda_ else "budget"
        raise Refusal(
            f"The {method.name} method has no penalty. Leave out {field}, or choose another method.", field
        )
    if method.penalized and (lambda_ is None) == (budget is None):
        raise Refusal("Give either a lambda or a budget. To have lambda chosen, use /v1/cv.", "lambda")
    method, tolerance = method.settled(), tolerance or FIT_TOLERANCE
    notices = problem.notices()
    if budget is None:
        result = fit_at(problem, method, lambda_ or 0.0, tolerance, refit=refit)
    else:
        problem = method.posed(problem)
        result = describe(problem, method, spend(problem, method, budget, tolerance), tolerance, refit)
    return replace(result, notices=notices + result.notices)


def fit_at(
    problem: Problem,
    method: Method,
    lambda_: float,
    tolerance: float,
    start: Path | None = None,
    *,
    refit: bool = False,
) -> Fit:
    if method.linear and (lambda_ == 0 or not problem.factors.any()) and not method.least_lambda(problem):
        result = _unpenalized(problem, method, np.arange(problem.p), tolerance)
        result = replace(result, method=method, lambda_=lambda_)
        return replace(result, refit=result) if refit else result
    if (posed := method.posed(problem)) is not problem:
        problem, start = posed, None
    return describe(
        problem, method, method.path(problem, np.array([lambda_]), tolerance, start), tolerance, refit
    )


def describe(problem: Problem, method: Method, point: Path, tolerance: float, refit: bool = False) -> Fit:
    """A method's solution at one lambda, in the caller's terms."""
    point = existing(point)[0]
    result = _fit_of(problem, method, point, method.degrees_of_freedom(problem, point), tolerance)
    notices = result.notices + method.notices(problem, point)
    result = replace(result, report=method.report(problem, point), notices=notices)
    if not refit:
        return result
    try:
        again = _unpenalized(problem, method, result.selected, tolerance)
    except Refusal as refusal:
        raise type(refusal)(f"The selected features cannot be refitted. {refusal.message}", "refit") from None
    caveats = [] if method.own_loss else [SELECTION_IGNORED]
    return replace(result, refit=replace(again, notices=again.notices + caveats))


def _unpenalized(problem: Problem, method: Method, columns: Ints, tolerance: float) -> Fit:
    """The method's loss alone, on these columns."""
    if method.own_loss is None:
        return plain_fit(problem, columns, tolerance)
    columns = estimable(problem, columns)
    point = method.own_loss.plain(problem, columns)
    return _fit_of(problem, method, point, np.array([float(len(columns))]), tolerance)


def plain_fit(problem: Problem, columns: Ints, tolerance: float) -> Fit:
    """The fit with no penalty on these columns, with its table."""
    columns = estimable(problem, columns)
    # With no lambda to measure against, one huge row could make the tolerance loose for all the others.
    point, root = solve_plain(problem.loss, columns, *problem.bounds, 1e-5 * tolerance)
    df = np.array([len(columns) * problem.df_per_column], np.float64)
    point = centred_over_classes(problem, point)
    result = _fit_of(problem, Ols(), point, df, tolerance)
    if any((point.values[0] == bound[point.support]).any() for bound in problem.bounds):
        notice = Notice(
            "bound_active", "A coefficient is at its bound, where standard errors do not hold: no summary."
        )
        return replace(result, notices=[*result.notices, notice])
    return replace(result, summary=summarize(problem, point, columns, root, result.quality))


def _fit_of(problem: Problem, method: Method, point: Path, df: Floats, tolerance: float) -> Fit:
    sample = problem.sample
    encoding = _encoding_for_scoring(problem)
    if point.shape:
        features, coefficients = point.shape.linearized(point.lambdas[0])
        encoding, standardized = Encoding(features, encoding.fills), coefficients
        intercepts = np.zeros_like(point.intercepts)
    else:
        intercepts, values = problem.in_data_units(point)
        coefficients, standardized = np.zeros((2, problem.predictors, problem.p))
        coefficients.flat[point.support], standardized.flat[point.support] = values[0], point.values[0] + 0.0
    return Fit(
        method,
        float(point.lambdas[0]),
        method.objective(sample.study.convention, sample.family.is_least_squares),
        Model(sample.family, sample.classes, encoding, intercepts[0], coefficients),
        standardized,
        problem.names,
        problem.columns_of(point.trimmed()),
        Quality.of(problem, point, df, method.own_loss),
        sample.counts,
        float(point.kkt[0]),
        bool(point.kkt[0] <= tolerance),
        convergence_notices(point, tolerance),
    )


def _encoding_for_scoring(problem: Problem) -> Encoding:
    """A model that imputes must do so for every column, also those that had no gap in training."""
    sample, encoding = problem.sample, problem.layout.encoding
    if sample.study.missing != "impute":
        return encoding
    means = problem.means[encoding.starts[:-1]].tolist()
    fills = {name: mean for name, mean in zip(encoding.features, means, strict=True) if isinstance(name, str)}
    left = set(encoding.sources).difference(fills)
    others = learn_fills(sample.table, left, problem.weights, sample.study.features) if left else {}
    return Encoding(encoding.features, {**fills, **others, **encoding.fills})
