"""Subset selection from end to end: the search, the choice, and the fit on the chosen terms."""

import time
from dataclasses import dataclass, replace

import numpy as np

from solvers.path.method import FIT_TOLERANCE, PATH_TOLERANCE, Grid
from solvers.path.metrics import Metric, require_metric
from solvers.path.problem import Problem
from solvers.path.sample import Sample
from solvers.path.splits import Splits
from solvers.path.study import Study
from solvers.path.validation import Rule, Validation, validate
from solvers.selection.fit import SELECTION_IGNORED, Fit, plain_fit
from solvers.subsets.best import winner
from solvers.subsets.criteria import TESTS, Criterion, Judge
from solvers.subsets.feasibility import require_feasible
from solvers.subsets.fits import Fits, OutOfTime, Subset, Terms, tabulated
from solvers.subsets.rules import Search, rules_of
from solvers.subsets.search import Sizes, by_size, fits_of, run
from solvers.subsets.stepwise import Step
from solvers.types.arrays import Floats
from solvers.types.errors import Notice, Refusal, quoted


@dataclass(frozen=True, eq=False)
class Selection:
    """`scores` and their standard `errors` have a value for each step and, last, for the `chosen` model."""

    criterion: Criterion
    term_names: list[str]
    steps: list[Step]
    chosen: Subset
    scores: Floats
    errors: Floats
    splits: Splits | None
    validation: Validation | None
    fit: Fit
    notices: list[Notice]


def select(
    study: Study,
    search: Search,
    *,
    metric: Metric = "deviance",
    rule: Rule = "1se",
    tolerance: float | None = None,
) -> Selection:
    """`metric` and `rule` serve the criterion `cv`."""
    try:
        return _select(study, search, metric, rule, tolerance or FIT_TOLERANCE)
    except OutOfTime:
        cheaper = "a forward or stepwise search" if search.kind == "best_subset" else "the lasso"
        raise Refusal(
            f"The {search.kind} search did not finish in {search.time_limit:g} seconds. Use {cheaper}, fewer "
            "features or a lower max_terms, or raise time_limit.",
            "time_limit",
        ) from None


def _select(study: Study, search: Search, metric: Metric, rule: Rule, tolerance: float) -> Selection:
    deadline, sample = time.time() + search.time_limit, Sample.of(study)
    require_metric(metric, sample.family)
    problem = Problem.of(sample, penalized=False)
    criterion, notices = _criterion(problem, search)
    splits = Splits.of(sample, penalized=False) if criterion == "cv" else None
    problem = splits.whole if splits else problem
    rules = rules_of(problem, search)
    require_feasible(problem, search, rules, 1 + (splits.partition.count if splits else 0))
    notices, fits = notices + problem.notices(), fits_of(problem, deadline)
    judge = Judge(fits, criterion)
    steps, validation = run(search.kind, judge, rules), None
    if splits is None:
        models = [step.model for step in steps]
        chosen = winner(judge, rules, models) if search.kind == "best_subset" else models[-1]
        scores = judge.scores(*tabulated([*models, chosen]))
        errors = np.full(len(scores), np.nan)
    else:
        best = dict(sorted(by_size(steps, rules.most).items()))
        grid = Grid(rules.most - np.array(list(best), np.float64))
        validation = validate(splits, [Sizes(search.kind, rules, fits, steps)], grid, metric, PATH_TOLERANCE)
        curve, notices = validation.best, notices + validation.notices
        chosen = list(best.values())[curve.chosen(rule)]
        held_out = dict(zip(best, zip(curve.mean, curve.se, strict=True), strict=True))
        sizes = [len(step.model.terms) for step in steps] + [len(chosen.terms)]
        scores, errors = np.array([held_out.get(size, (np.nan, np.nan)) for size in sizes]).T
    if search.kind == "best_subset" and not rules.forced:
        steps, scores, errors = steps[1:], scores[1:], errors[1:]
    fit = _fit(fits, chosen.terms, tolerance)
    fit = replace(fit, notices=notices + fit.notices + [SELECTION_IGNORED])
    names, told = problem.layout.encoding.term_names, fit.notices + _notices(judge)
    return Selection(criterion, names, steps, chosen, scores, errors, splits, validation, fit, told)


def _criterion(problem: Problem, search: Search) -> tuple[Criterion, list[Notice]]:
    """By default BIC, unless there is no likelihood, or so many columns that it would fit the noise."""
    asked, sample = search.criterion, problem.sample
    if search.kind == "purposeful" and asked not in TESTS:
        message = f"Purposeful selection is defined by tests, so it used f_test, not {asked}."
        return "f_test", [Notice("criterion_unused", message)] if asked else []
    if asked:
        return asked, []
    no_likelihood = np.isnan(sample.family.log_likelihood(sample.y, sample.weights, np.ones(1))).any()
    return "cv" if no_likelihood or problem.p + sample.study.intercept >= problem.n else "bic", []


def _fit(fits: Fits, terms: Terms, tolerance: float) -> Fit:
    fits.deadline = np.inf
    try:
        fit = plain_fit(fits.problem, fits.independent(terms), tolerance)
    except Refusal as refusal:
        message = f"The selected terms cannot be fitted. {refusal.message}"
        if len(terms) > 1:
            message += f" Or search among smaller models: set max_terms to {len(terms) - 1}."
        raise type(refusal)(message, *refusal.at) from None
    if aliased := fits.aliased(terms):
        message = f"Collinear with earlier columns of the model, so given coefficient 0: {quoted(aliased)}."
        return replace(fit, notices=[*fit.notices, Notice("aliased_column", message)])
    return fit


def _notices(judge: Judge) -> list[Notice]:
    fits, notices = judge.fits, []
    if judge.saturated:
        message = (
            f"All the features would fit the rows perfectly, so models stop at {judge.most_df} coefficients."
        )
        if judge.criterion != "cv":
            kind = "A test" if judge.criterion in TESTS else "This criterion"
            message += f" {kind} takes in noise when there is so much to choose from: prefer cv."
        notices.append(Notice("more_columns_than_rows", message))
    elif not fits.full_rank and (spanned := fits.aliased(fits.usable)):
        message = f"Collinear with earlier columns, so other subsets may fit equally well: {quoted(spanned)}."
        notices.append(Notice("collinear_columns", message))
    if not fits.converged:
        message = (
            "Some of the models that were tried did not converge, so a better subset may have been missed."
        )
        notices.append(Notice("search_not_converged", message))
    return notices
