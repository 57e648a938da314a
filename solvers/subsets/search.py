"""A search on one problem, and as cross-validation sees it."""

from dataclasses import dataclass, replace

import numpy as np

from solvers.path.method import Method
from solvers.path.problem import Problem
from solvers.path.study import Convention
from solvers.subsets.best import best_of_each_size
from solvers.subsets.criteria import Judge
from solvers.subsets.fits import Fits, LeastSquaresFits, Subset
from solvers.subsets.likelihood import LikelihoodFits
from solvers.subsets.rules import Kind, Rules
from solvers.subsets.stepwise import Step, Walk, greedy, purposeful, through_sizes
from solvers.types.arrays import Floats
from solvers.types.path import Path, join


def fits_of(problem: Problem, deadline: float) -> Fits:
    kind = LeastSquaresFits if problem.sample.family.is_least_squares else LikelihoodFits
    return kind(problem, deadline)


def run(kind: Kind, judge: Judge, rules: Rules) -> list[Step]:
    judge.require_room(rules.forced, "The forced terms")
    if kind == "best_subset":
        return [Step("best", model) for model in best_of_each_size(judge, rules)]
    if kind == "purposeful":
        return purposeful(judge, rules)
    adds, drops = kind != "backward", kind != "forward"
    if drops:
        judge.require_room(judge.fits.usable, "The features")
    walk = Walk(judge, rules, rules.closed(rules.forced | judge.fits.usable) if drops else rules.forced)
    walk.drop_redundant()
    return (through_sizes if judge.criterion == "cv" else greedy)(walk, adds, drops)


def by_size(steps: list[Step], most: int) -> dict[int, Subset]:
    """The best model that was met of each size."""
    models = sorted((step.model for step in steps), key=lambda model: -model.deviance)
    return {len(model.terms): model for model in models if len(model.terms) <= most}


@dataclass(frozen=True, eq=False)
class Sizes(Method):
    """A search as cross-validation sees it: lambda is how many terms a model has fewer than the most."""

    name = "subset"

    kind: Kind
    rules: Rules
    whole: Fits
    steps: list[Step]  # of the search on `whole`

    def span(self, problem: Problem) -> tuple[float, float]:
        return float(self.rules.most - len(self.rules.forced)), 0.0

    def path(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None = None) -> Path:
        fits, steps = self.whole, self.steps
        if problem is not fits.problem:
            fits = fits_of(problem, fits.deadline)
            steps = run(self.kind, Judge(fits, "cv"), self.rules)
        models, sizes = by_size(steps, self.rules.most), self.rules.most - lambdas
        # A fold may have fewer terms to choose from than all the rows do.
        path = join([fits.point(models[min(int(size), max(models))].terms) for size in sizes])
        return replace(path, lambdas=lambdas, kkt=np.full(len(lambdas), 0.0 if fits.converged else np.inf))

    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        return ""
