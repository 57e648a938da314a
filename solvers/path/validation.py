"""The cross-validation loop: candidate methods along their grids, on the same folds."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np

from solvers.kernels.spreading import spread
from solvers.path.method import Grid, Method
from solvers.path.metrics import Scoring, require_metric, row_errors
from solvers.path.splits import Splits
from solvers.path.visits import WHOLE, Findings, Visit, solve_fold
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.errors import Notice, Refusal
from solvers.types.path import Path, join
from solvers.types.watch import need_memory, need_solutions

Rule = Literal["1se", "min"]

MOST_EXTENSIONS = 6
NEGLIGIBLE = 1e-3  # of a standard error: a grid's extension that gains less is the last
SEPARATED = 1e-3  # of the null deviance: classes fitted so closely only grow surer as lambda falls


@np.errstate(all="ignore")
def over_folds(scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean of scores by fold, and its standard error. Folds of zero weight are left out."""
    used, shares = scores[weights > 0], weights[weights > 0] / weights.sum()
    mean = shares @ used
    return mean, np.sqrt(shares @ (used - mean) ** 2 / (len(used) - 1))


def _choices(badness: Floats, se: Floats) -> tuple[int, int]:
    """The first lambda with the best score, and the first within a standard error of it."""
    least = badness.min() + 1e-13 * abs(badness.min())  # Ties must survive the order of a sum.
    best = int((badness <= least).argmax())
    return best, int((badness <= least + se[best]).argmax())


@dataclass(frozen=True, eq=False)
class Curve:
    """One method's held-out scores, `(folds, lambdas)`, their summary, and its path on all rows."""

    method: Method
    path: Path
    scores: Floats
    mean: Floats
    se: Floats
    best: int
    within_one_se: int
    badness: Floats  # the mean, signed so that less is better, and infinite where it is not finite
    end: float | None = None  # the lambda at which separation on all rows cut it short
    held: int = 0  # how many folds separate sooner, and from there are scored by their last finite fit

    @classmethod
    def of(cls, method: Method, path: Path, scores: Floats, weights: Floats, metric: Scoring) -> Curve:
        mean, se = over_folds(scores, weights)
        badness = np.where(np.isfinite(mean + se), -mean if metric == "auc" else mean, np.inf)
        return cls(method, path, scores, mean, se, *_choices(badness, se), badness)

    def without_zero(self) -> Curve:
        """The same scores, with only the positive lambdas to choose from."""
        badness = np.where(self.path.lambdas > 0, self.badness, np.inf)
        best, within_one_se = _choices(badness, self.se)
        return replace(self, best=best, within_one_se=within_one_se, badness=badness)

    def chosen(self, rule: Rule) -> int:
        return self.best if rule == "min" else self.within_one_se


@dataclass(frozen=True, eq=False)
class Validation:
    """`failures` says why folds were left out; `unconverged` marks those that missed the tolerance."""

    curves: list[Curve]
    null_score: float
    null_scores: Floats  # by fold
    failures: dict[int, str]
    unconverged: Mask
    notices: list[Notice]

    @property
    def best(self) -> Curve:
        return min(self.curves, key=lambda curve: curve.badness[curve.best])


@dataclass
class _Progress:
    """What one candidate has solved so far, and the lambdas that it solves next."""

    method: Method
    ahead: Floats
    paths: list[Path] = field(default_factory=list)
    scores: list[Floats] = field(default_factory=list)
    last: dict[int, Path] = field(default_factory=dict)
    ends: dict[int, float] = field(default_factory=dict)  # by fold, the lambda where separation ended it


def validate(
    splits: Splits, candidates: Sequence[Method], grid: Grid, metric: Scoring, tolerance: float
) -> Validation:
    require_metric(metric, splits.whole.sample.family)
    run = _Run(splits, metric, tolerance)
    everyone = pending = [_Progress(method, grid.of(method, splits.whole)) for method in candidates]
    for _ in range(1 + MOST_EXTENSIONS * grid.extendable):
        run.advance(pending)
        if not (pending := [progress for progress in pending if run.extend(progress)]):
            break
    curves = [run.curve(progress) for progress in everyone]
    if not any(np.isfinite(curve.badness).any() for curve in curves):
        raise Refusal("No lambda has a finite held-out score. Look for extreme values in the data.", "data")
    weights = run.weights
    null_score = float(weights[weights > 0] @ run.null_scores[weights > 0] / weights.sum())
    failures = dict(sorted(run.failures.items()))
    return Validation(curves, null_score, run.null_scores, failures, run.unconverged, run.notices())


class _Run:
    def __init__(self, splits: Splits, metric: Scoring, tolerance: float) -> None:
        self.splits, self.metric, self.tolerance = splits, metric, tolerance
        self.count = splits.partition.count
        self.failures: dict[int, str] = {}
        self.learned: dict[int, dict[Hashable, Path]] = {}
        self.null_scores, self.unconverged = np.full(self.count, np.nan), np.zeros(self.count, bool)

    @property
    def weights(self) -> Floats:
        weights = self.splits.fold_weights.copy()
        weights[list(self.failures)] = 0
        return weights

    def advance(self, pending: list[_Progress]) -> None:
        """Solve and score each candidate's next lambdas."""
        everyone = dict(enumerate(pending))
        cells = self.count * sum(len(progress.ahead) for progress in pending)
        # The scores with the copies that summarizing them makes.
        need_memory(8 * cells + 40 * self.count * len(pending[0].ahead), "the held-out scores")
        slow: dict[int, dict[int, _Progress]] = {}  # for each fold, the candidates that must be fitted on it
        unsolved = {position: self._unsolved_folds(progress) for position, progress in everyone.items()}
        efforts = [each.method.effort(self.splits.whole, len(each.ahead)) for each in pending]
        need_solutions(sum(effort * len(unsolved[position]) for position, effort in enumerate(efforts)))
        for position, progress in everyone.items():
            for fold in unsolved[position].tolist():
                slow.setdefault(fold, {})[position] = progress
        folds = sorted(slow.keys() - self.failures.keys())
        visits = [self._visit(WHOLE, everyone), *(self._visit(fold, slow[fold]) for fold in folds)]
        candidates = [(progress.method, progress.ahead) for progress in pending]
        solve = partial(solve_fold, self.splits, candidates, self.metric, self.tolerance)
        threads = any(progress.method.is_worth_threads(self.splits.whole) for progress in pending)
        whole, *others = spread(solve, visits, threads)
        self.splits.whole.learned.update(whole.learned)
        self._record(WHOLE, everyone, whole)
        for fold, found in zip(folds, others, strict=True):
            self._record(fold, slow[fold], found)
        if self.count - len(self.failures) < 2:
            first = min(self.failures)
            raise Refusal(
                f"Fewer than two folds could be scored. In fold {first}: {self.failures[first]}", "folds"
            )

    def _unsolved_folds(self, progress: _Progress) -> Ints:
        """Add the candidate's next table of scores, and name the folds that no shortcut has filled in."""
        scores = self._shortcut(progress)
        progress.scores.append(
            np.full((self.count, len(progress.ahead)), np.nan) if scores is None else scores
        )
        return np.flatnonzero(np.isnan(progress.scores[-1]).any(axis=1))

    def _visit(self, fold: int, pending: dict[int, _Progress]) -> Visit:
        starts = {position: progress.last.get(fold) for position, progress in pending.items()}
        if fold == WHOLE:
            return Visit(fold, starts, self.splits.whole.learned, np.nan)
        return Visit(fold, starts, self.learned.get(fold, {}), self.null_scores[fold])

    def _record(self, fold: int, pending: dict[int, _Progress], found: Findings) -> None:
        for progress, leg in zip(pending.values(), found.legs, strict=False):
            if leg.end is not None:
                progress.ends[fold] = leg.end
            if fold == WHOLE:
                progress.paths.append(leg.path)
                progress.last[fold] = leg.path[[-1]].trimmed()
            else:
                progress.scores[-1][fold], progress.last[fold] = leg.scores, leg.path
                self.unconverged[fold] |= not leg.converged
        if fold != WHOLE:
            self.learned[fold], self.null_scores[fold] = found.learned, found.null_score
        if found.failure is not None:
            self.failures[fold] = found.failure

    def _shortcut(self, progress: _Progress) -> Floats | None:
        """The scores of leave-one-out without refitting, where the method has an exact way."""
        splits, sample = self.splits, self.splits.whole.sample
        if self.count < sample.n or splits.relearns or not sample.family.is_least_squares:
            return None
        residuals = progress.method.leave_one_out(splits.whole, progress.ahead)
        if residuals is None:
            return None
        centred = splits.whole.layout.y - splits.whole.loss.null.intercepts[0, 0]
        null = centred / (1 - splits.whole.weights * sample.study.intercept)
        errors = row_errors(
            self.metric, sample.family, np.vstack([null, residuals])[:, None], np.zeros(sample.n)
        )
        by_fold = errors.T[np.argsort(splits.partition.ids)]
        self.null_scores = by_fold[:, 0]
        return by_fold[:, 1:]

    def curve(self, progress: _Progress) -> Curve:
        path, scores = join(progress.paths), np.hstack(progress.scores)
        end = progress.ends.get(WHOLE)
        if end is not None:  # The first lambda stays, if only as a stand-in.
            kept = max(int((path.lambdas > end).sum()), 1)
            path, scores = path[:kept].trimmed(), scores[:, :kept]
        held = sum(fold != WHOLE and at >= path.lambdas[-1] for fold, at in progress.ends.items())
        return replace(Curve.of(progress.method, path, scores, self.weights, self.metric), end=end, held=held)

    def extend(self, progress: _Progress) -> bool:
        """Queue smaller lambdas if the best is the smallest so far, and the last ones still gained."""
        curve, lambdas = self.curve(progress), progress.paths[0].lambdas
        if len(lambdas) < 2 or progress.ends or curve.best < len(curve.mean) - 1:
            return False
        whole = self.splits.whole
        if whole.sample.classes and curve.path.deviance[-1] < SEPARATED * whole.loss.null.deviance[0]:
            return False
        gain = (
            curve.badness[-len(progress.ahead) - 1] - curve.badness[-1] if len(progress.paths) > 1 else np.inf
        )
        steps = np.arange(1, max(len(lambdas) // 4, 2) + 1)
        progress.ahead = progress.ahead[-1] * (lambdas[1] / lambdas[0]) ** steps
        progress.ahead = progress.ahead[progress.ahead >= progress.method.least_lambda(self.splits.whole)]
        return bool(len(progress.ahead) and gain > NEGLIGIBLE * curve.se[-1])

    def notices(self) -> list[Notice]:
        notices = []
        if self.failures:
            first = min(self.failures)
            left_out = f"{len(self.failures)} of {self.count} folds failed and are left out of every score."
            notices.append(Notice("fold_failed", f"{left_out} In fold {first}: {self.failures[first]}"))
        if self.unconverged.any():
            missed = f"{self.unconverged.sum()} of {self.count} folds missed the tolerance at some lambda"
            notices.append(Notice("fold_not_converged", f"{missed}, first fold {self.unconverged.argmax()}."))
        return notices
