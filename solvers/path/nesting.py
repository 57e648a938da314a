"""Tuning inside each fold, so that the rows that score a choice have no part in making it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from solvers.kernels.spreading import spread
from solvers.path.folds import Forward, Given, Grouped, Random
from solvers.path.method import Grid
from solvers.path.metrics import Metric
from solvers.path.sample import Sample
from solvers.path.splits import Splits
from solvers.path.validation import Curve, Validation, validate
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal
from solvers.types.watch import need_solutions


@dataclass(frozen=True, eq=False)
class Inner:
    """A fold's own cross-validation: a curve for each of the outer curves, on the same lambdas."""

    curves: list[Curve]
    converged: bool


def inner_validations(
    splits: Splits, outer: Validation, metric: Metric, tolerance: float
) -> list[Inner | str]:
    """For each fold, the cross-validation on its training rows alone, or why there is none."""
    folds = range(splits.partition.count)
    need_solutions(len(folds) ** 2 // 2 * sum(len(curve.path) for curve in outer.curves))
    if splits.partition.ranks is None and len(folds) > 3:
        return _on_the_other_folds(splits, outer.curves, metric, tolerance)
    threads = _worth_threads(splits, outer.curves)
    return spread(lambda fold: _on_new_folds(splits, fold, outer.curves, metric, tolerance), folds, threads)


def _worth_threads(splits: Splits, curves: Sequence[Curve]) -> bool:
    return any(curve.method.is_worth_threads(splits.whole) for curve in curves)


def _on_the_other_folds(
    splits: Splits, curves: Sequence[Curve], metric: Metric, tolerance: float
) -> list[Inner | str]:
    """A path that leaves out two folds is scored on each for the other's choice, which halves the work."""
    count = splits.partition.count
    scores = [np.full((count, count, len(curve.path)), np.nan) for curve in curves]
    scored, converged, failures = np.zeros((count, count), bool), np.ones(count, bool), {}

    pairs, solve = list(combinations(range(count), 2)), partial(_without, splits, curves, metric, tolerance)
    for pair, found in zip(pairs, spread(solve, pairs, _worth_threads(splits, curves)), strict=True):
        if isinstance(found, str):
            failures[pair] = found
            continue
        converged[list(pair)] &= found[1]
        for (fold, other), rows in zip((pair, pair[::-1]), found[0], strict=True):
            for table, row in zip(scores, rows, strict=True):
                table[fold, other] = row
            scored[fold, other] = metric != "auc" or not np.isnan(rows[-1]).all()

    def gather(fold: int) -> Inner | str:
        if scored[fold].sum() < 2:
            causes = (failures[pair] for pair in sorted(failures) if fold in pair)
            return f"Fewer than two inner folds could be scored. {next(causes, '')}".strip()
        weights = splits.fold_weights * scored[fold]
        inner = [
            Curve.of(c.method, c.path, s[fold], weights, metric) for c, s in zip(curves, scores, strict=True)
        ]
        return Inner(inner, bool(converged[fold]))

    return [gather(fold) for fold in range(count)]


def _without(
    splits: Splits, curves: Sequence[Curve], metric: Metric, tolerance: float, pair: tuple[int, int]
) -> tuple[list[list[Floats]], bool] | str:
    """For each of two folds left out, each curve's scores on the other; and whether all converged."""
    scores: list[list[Floats]] = [[], []]
    converged = True
    try:
        problem = splits.problem(*pair)
        for curve in curves:
            path = curve.method.path(problem, curve.path.lambdas, tolerance)
            converged &= path.meets(tolerance)
            for rows, other in zip(scores, pair[::-1], strict=True):
                rows.append(splits.score(other, problem, path, metric))
    except Refusal as refusal:
        return refusal.message
    return scores, converged


def _on_new_folds(
    splits: Splits, fold: int, curves: Sequence[Curve], metric: Metric, tolerance: float
) -> Inner | str:
    """Where the other folds are too few, or lie in the future, the training rows are cut afresh."""
    sample = splits.whole.sample.take(np.flatnonzero(splits.partition.training(fold)))
    try:
        inner = inner_splits(sample, splits.penalized)
        runs = [validate(inner, [c.method], Grid(c.path.lambdas), metric, tolerance) for c in curves]
    except Refusal as refusal:
        return f"Its training rows cannot be cross-validated. {refusal.message}"
    return Inner([run.best for run in runs], not any(run.unconverged.any() for run in runs))


def inner_splits(sample: Sample, penalized: bool = True) -> Splits:
    """The study's kind of folds on some of its rows: fewer of them, if these rows allow no more."""
    while True:
        folds = sample.study.folds
        try:
            return Splits.of(sample, penalized)
        except Refusal as refusal:
            if refusal.at[:1] != ("folds",):
                raise
            if isinstance(folds, Random | Grouped | Forward) and folds.count > 2:
                folds = replace(folds, count=max(min(folds.count - 1, sample.n), 2))
            elif isinstance(folds, Given):  # One id is no way to cut them.
                folds = Random(2)
            else:
                raise
        sample = replace(sample, study=replace(sample.study, folds=folds))
