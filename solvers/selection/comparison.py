"""Several methods on the same folds, each tuned inside every fold."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from solvers.path.identification import identified
from solvers.path.method import FIT_TOLERANCE, PATH_TOLERANCE, Grid, Method
from solvers.path.metrics import Metric, require_metric
from solvers.path.nesting import inner_validations
from solvers.path.sample import Sample
from solvers.path.splits import Splits
from solvers.path.study import Study
from solvers.path.validation import Rule, over_folds
from solvers.selection.cv import CrossValidation, tune
from solvers.selection.fit import fit_at
from solvers.types.arrays import Floats, Mask
from solvers.types.errors import Notice, Refusal
from solvers.types.watch import Tally

MOST_FOLDS = 100  # The work grows with the square of their number.


@dataclass(frozen=True, eq=False)
class Entry:
    """One method. `tuned` is its choice on all rows; `scores` are those of each fold's own choice.

    `failures` says why folds have no score, and `error` why the method is left out of the comparison.
    """

    label: str
    method: Method
    scores: Floats
    unconverged: Mask
    tuned: CrossValidation | None = None
    failures: dict[int, str] = field(default_factory=dict)
    error: Refusal | None = None


@dataclass(frozen=True)
class Estimate:
    mean: float
    se: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """`estimates` and paired `differences` go by label, for the methods that have a score in every fold."""

    entries: list[Entry]
    estimates: dict[str, Estimate]
    differences: dict[tuple[str, str], Estimate]
    null: Estimate
    over_null: dict[str, Estimate]
    best: str
    splits: Splits
    failures: dict[int, str]
    unconverged: Mask
    notices: list[Notice]


def compare(
    study: Study,
    methods: Sequence[Sequence[Method]],
    grid: Grid,
    *,
    metric: Metric = "deviance",
    rule: Rule = "min",
    tolerance: float | None = None,
    refit: bool = False,
) -> Comparison:
    """Each of `methods` is one method's candidates: itself with different options."""
    sample = Sample.of(study)
    require_metric(metric, sample.family)
    if (count := sample.partition().count) > MOST_FOLDS:
        raise Refusal(
            f"Tuning is redone in every fold, so up to {MOST_FOLDS} folds are taken, not {count}. Use 10.",
            "folds",
        )
    splits = Splits.of(sample)
    notices = splits.whole.notices()

    def enter(labelled: tuple[str, Sequence[Method]]) -> Entry:
        label, candidates = labelled
        method = candidates[0]
        try:
            own, lambdas = (splits, grid) if method.penalized else (_unpenalized(splits, method), Grid())
            tuned = tune(own, candidates, lambdas, metric, rule, tolerance, refit)
            return _nested(label, own, tuned, metric, rule, tolerance or PATH_TOLERANCE)
        except Refusal as refusal:
            return Entry(label, method, np.full(count, np.nan), np.zeros(count, bool), error=refusal)

    entries = list(map(Tally(len(methods)).counting(enter), zip(_labels(methods), methods, strict=True)))
    entries, failures = _on_common_folds(entries)
    scored = [entry for entry in entries if entry.error is None]
    weights = splits.fold_weights * ~np.isin(np.arange(count), list(failures))

    def estimate(scores: Floats) -> Estimate:
        return Estimate(*map(float, over_folds(scores, weights)))

    null = next(entry.tuned.validation.null_scores for entry in scored if entry.tuned)
    estimates = {entry.label: estimate(entry.scores) for entry in scored}
    over_null = {entry.label: estimate(entry.scores - null) for entry in scored}
    sign = -1 if metric == "auc" else 1
    best = min(estimates, key=lambda label: sign * estimates[label].mean)
    notices += _notices(entries, failures, count, notices)
    if not sign * over_null[best].mean + over_null[best].se < 0:
        message = "No method beats the model with no features by more than one standard error."
        notices.append(Notice("no_better_than_null", message))
    return Comparison(
        entries,
        estimates,
        {(a.label, b.label): estimate(a.scores - b.scores) for a, b in combinations(scored, 2)},
        estimate(null),
        over_null,
        best,
        splits,
        failures,
        np.any([entry.unconverged for entry in scored], axis=0),
        notices,
    )


def _labels(methods: Sequence[Sequence[Method]]) -> list[str]:
    """Each method's name; one that is there several times is numbered."""
    names = [candidates[0].name for candidates in methods]
    return [
        name if names.count(name) == 1 else f"{name}_{names[: at + 1].count(name)}"
        for at, name in enumerate(names)
    ]


def _unpenalized(splits: Splits, method: Method) -> Splits:
    """The same folds, with categories coded for no penalty. Refuses before any fold is fitted in vain."""
    if splits.whole.layout.encoding.encoders:
        splits = Splits.of(splits.whole.sample, penalized=False)
    whole = splits.whole
    fit_at(whole, method, 0.0, FIT_TOLERANCE)
    count = len(identified(whole, np.arange(whole.p))) + whole.sample.study.intercept
    if count > (rows := min(int(splits.partition.training(k).sum()) for k in range(splits.partition.count))):
        raise Refusal(
            f"With no penalty, {count} coefficients need as many rows, and a fold trains on {rows}."
        )
    return splits


def _nested(
    label: str, splits: Splits, tuned: CrossValidation, metric: Metric, rule: Rule, tolerance: float
) -> Entry:
    """The outer folds have scored every candidate at every lambda. Each fold's inner ones pick its own."""
    outer = tuned.validation
    scores, failures, unconverged = (
        outer.best.scores[:, 0].copy(),
        dict(outer.failures),
        outer.unconverged.copy(),
    )
    if len(outer.curves) > 1 or len(outer.best.path) > 1:
        for fold, inner in enumerate(inner_validations(splits, outer, metric, tolerance)):
            if isinstance(inner, str):
                failures.setdefault(fold, inner)
                continue
            at = int(np.argmin([curve.badness[curve.best] for curve in inner.curves]))
            scores[fold] = outer.curves[at].scores[fold, inner.curves[at].chosen(rule)]
            unconverged[fold] |= not inner.converged
    for fold in np.flatnonzero(~np.isfinite(scores)).tolist():
        failures.setdefault(fold, f"Its held-out {metric} is not finite.")
    scores[list(failures)] = np.nan
    return Entry(label, tuned.curve.method, scores, unconverged, tuned, dict(sorted(failures.items())))


def _on_common_folds(entries: list[Entry]) -> tuple[list[Entry], dict[int, str]]:
    """Leave out the folds that the most robust method fails in, and the methods that fail in any other."""
    tuned = [entry for entry in entries if entry.error is None]
    if not tuned:
        error = entries[-1].error
        assert error is not None
        raise type(error)(f"No method could be fitted. {entries[-1].label}: {error.message}", *error.at)
    common = min((entry.failures for entry in tuned), key=len)
    if len(tuned[0].scores) - len(common) < 2:
        first = min(common)
        raise Refusal(f"Fewer than two folds could be scored. In fold {first}: {common[first]}", "folds")

    def checked(entry: Entry) -> Entry:
        if not (own := entry.failures.keys() - common):
            return entry
        message = f"It fails in a fold where others do not. In fold {min(own)}: {entry.failures[min(own)]}"
        return replace(entry, error=Refusal(message))

    return list(map(checked, entries)), common


def _notices(entries: list[Entry], failures: dict[int, str], count: int, told: list[Notice]) -> list[Notice]:
    notices = []
    for entry in entries:
        if entry.error is not None:
            notices.append(Notice("method_failed", f"{entry.label} has no score. {entry.error.message}"))
        elif entry.unconverged.any():
            message = f"{entry.label} missed the tolerance at some lambda in {entry.unconverged.sum()} folds."
            notices.append(Notice("fold_not_converged", message))
        for notice in entry.tuned.notices if entry.tuned else ():
            if notice not in told and not notice.code.startswith("fold_"):
                notices.append(Notice(notice.code, f"{entry.label}: {notice.message}"))
    if failures:
        left_out = f"{len(failures)} of {count} folds failed and are left out of every score."
        notices.append(
            Notice("fold_failed", f"{left_out} In fold {min(failures)}: {failures[min(failures)]}")
        )
    return notices
