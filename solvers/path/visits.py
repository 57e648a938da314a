"""One fold's part in a round of cross-validation. It changes nothing, so it can run on any machine."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from solvers.path.method import Method
from solvers.path.metrics import Scoring
from solvers.path.own_loss import OwnLoss
from solvers.path.splits import Splits
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal
from solvers.types.path import Path

WHOLE = -1  # stands for the fit on all rows, which runs beside the folds


class Visit(NamedTuple):
    """`starts` has the candidates to solve, by position, each with its last solution on this fold."""

    fold: int
    starts: dict[int, Path | None]
    learned: dict[Hashable, Path]
    null_score: float


class Leg(NamedTuple):
    """A candidate's result. Of a fold's path only the last solution is kept, and the whole has no scores."""

    path: Path
    scores: Floats | None
    end: float | None  # the lambda at which separation ended it
    converged: bool


@dataclass
class Findings:
    """After a `failure`, the remaining candidates have no leg."""

    learned: dict[Hashable, Path]
    null_score: float
    legs: list[Leg] = field(default_factory=list)
    failure: str | None = None


def solve_fold(
    splits: Splits, candidates: list[tuple[Method, Floats]], metric: Scoring, tolerance: float, visit: Visit
) -> Findings:
    """Each candidate comes with its next lambdas."""
    fold, found = visit.fold, Findings(visit.learned, visit.null_score)
    try:
        problem = splits.whole if fold == WHOLE else splits.problem(fold)
        problem.learned.update(visit.learned)
        found.learned = problem.learned
        if fold != WHOLE and np.isnan(found.null_score):
            null = metric.null(problem) if isinstance(metric, OwnLoss) else problem.loss.null
            found.null_score = splits.score(fold, problem, null, metric)[0]
            if metric == "auc" and np.isnan(found.null_score):
                raise Refusal("Its held-out rows are all of one class, so they have no AUC. Use fewer folds.")
        for position, start in visit.starts.items():
            method, lambdas = candidates[position]
            path = method.path(problem, lambdas, tolerance, start)
            end = float(path.lambdas[path.reach]) if path.reach < len(path) else None
            converged = path.meets(tolerance)
            scores = None if fold == WHOLE else splits.score(fold, problem, path, metric)
            found.legs.append(Leg(path if fold == WHOLE else path[[-1]].trimmed(), scores, end, converged))
    except Refusal as refusal:
        if fold == WHOLE:
            raise
        found.failure = refusal.message
    return found
