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
from solvers.subsets.best import require_feasible, winner
from solvers.subsets.criteria import TESTS, Criterion, Judge
from solvers.subsets.fits import Fits, OutOfTime, Subset, Terms
from solvers.subsets.search import Search, Sizes, by_size, fits_of, run
from solvers.subsets.stepwise import Rules, Step
from solvers.types.arrays import Floats
from solvers.types.errors import Notice, Refusal, nearest, quoted

MOST_CELLS = 25_000_000  # in the one factorization
MOST_MULTIPLICATIONS = 2e10  # for each second of the time limit: beyond what any search reaches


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
    rules = _rules(problem, search)
    _require_feasible(problem, search, rules, 1 + (splits.partition.count if splits else 0))
    notices, fits = notices + problem.notices(), fits_of(problem, deadline)
    judge = Judge(fits, criterion)
    steps, validation = run(search.kind, judge, rules), None
    if splits is None:
        models = [step.model for step in steps]
        chosen = winner(judge, rules, models) if search.kind == "best_subset" else models[-1]
        models.append(chosen)
        scores = judge.scores(np.array([m.deviance for m in models]), np.array([m.df for m in models]))
        errors = np.full(len(models), np.nan)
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


def _rules(problem: Problem, search: Search) -> Rules:
    encoding, study = problem.layout.encoding, problem.sample.study
    positions = {name: at for at, name in enumerate(encoding.term_names)}
    for at, name in enumerate(search.force):
        if name not in positions:
            hint = nearest(name, positions) or " Terms are forced in whole, and must be among the features."
            raise Refusal(f"There is no term {quoted([name])}.{hint}", "force", at)
    # As in R, `step` keeps an interaction's margins with it, and `leaps` tries every subset.
    reads = {at: set(encoder.sources) for at, encoder in encoding.encoders.items()}
    crossed = [at for at, sources in reads.items() if len(sources) > 1 and search.kind != "best_subset"]
    if crossed:
        reads |= {at: {name} for at, name in enumerate(encoding.features) if isinstance(name, str)}
    margins = tuple((at, Terms(other for other in reads if reads[other] < reads[at])) for at in crossed)
    most = len(positions) if search.max_terms is None else min(search.max_terms, len(positions))
    rules = Rules(
        Terms(positions[name] for name in search.force), most, search.p_enter, search.p_remove, margins
    )
    rules = replace(rules, forced=rules.closed(rules.forced))
    if len(rules.forced) > most:
        raise Refusal(f"{len(rules.forced)} terms are forced in, which is more than max_terms.", "max_terms")
    categories = [at for at in encoding.encoders if encoding.span(at) in problem.layout.categories]
    if not study.intercept and len(categories) > 1 and categories[0] not in rules.forced:
        raise Refusal(
            f"With no intercept, the levels of {quoted([encoding.term_names[categories[0]]])} stand in for "
            "it, and the other categories are measured from them. Add it to force, or fit an intercept.",
            "intercept",
        )
    return rules


def _require_feasible(problem: Problem, search: Search, rules: Rules, runs: int) -> None:
    """Refuse, from its sizes alone, a search that cannot finish."""
    n, p, least_squares = problem.n, problem.p, problem.sample.family.is_least_squares
    free = len(problem.layout.encoding.features) - len(rules.forced)
    if search.kind == "best_subset":
        require_feasible(free, min(rules.most - len(rules.forced), n // 2), least_squares, p + 1 >= n)
    # A GLM that starts from all terms does the work of many Gram matrices, just for its first step.
    grams = runs * min(free, 20) if search.kind in ("backward", "stepwise") and not least_squares else 1
    entries = problem.layout.design.entries_per_row
    work = grams * n * entries * min(n, entries) / 2
    if min(n, p) * p > MOST_CELLS or work > MOST_MULTIPLICATIONS * search.time_limit:
        raise Refusal(
            f"A {search.kind} search over {p} columns and {n} rows is too large to finish. Use the lasso "
            "through /v1/cv, which selects at any size, or fewer features.",
            "search",
        )


def _fit(fits: Fits, terms: Terms, tolerance: float) -> Fit:
    fits.deadline = np.inf
    columns = fits.independent(terms)
    try:
        fit = plain_fit(fits.problem, columns, tolerance)
    except Refusal as refusal:
        message = f"The selected terms cannot be fitted. {refusal.message}"
        if len(terms) > 1:
            message += f" Or search among smaller models: set max_terms to {len(terms) - 1}."
        raise type(refusal)(message, *refusal.at) from None
    if aliased := [fits.problem.names[j] for j in np.setdiff1d(fits.columns(terms), columns).astype(int)]:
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
    elif not fits.full_rank and len(spanned := _spanned(fits)):
        message = f"Collinear with earlier columns, so other subsets may fit equally well: {quoted(spanned)}."
        notices.append(Notice("collinear_columns", message))
    if not fits.converged:
        message = (
            "Some of the models that were tried did not converge, so a better subset may have been missed."
        )
        notices.append(Notice("search_not_converged", message))
    return notices


def _spanned(fits: Fits) -> list[str]:
    columns = np.setdiff1d(fits.columns(fits.usable), fits.independent(fits.usable))
    return [fits.problem.names[j] for j in columns.astype(int)]
