"""Test error along a path, as noise plus squared bias plus variance, at the rows of the data."""

from dataclasses import dataclass, replace

import numpy as np

from solvers.design.moments import Moments
from solvers.inference.diagnostics import is_plain_ridge
from solvers.inference.repeats import on_repeats
from solvers.inference.truth import Claim, Truth
from solvers.kernels.spreading import spread
from solvers.path.folds import Partition
from solvers.path.method import PATH_TOLERANCE, Grid, Method
from solvers.path.problem import Problem
from solvers.path.sample import Sample
from solvers.path.splits import Splits
from solvers.path.study import Study
from solvers.types.arrays import Floats
from solvers.types.errors import Notice, Refusal
from solvers.types.watch import need_solutions

BATCHES = 8  # Their sums are added in order, whichever thread made them.
MOST_PREDICTIONS = 500_000  # of one simulation; with more, a random share of the rows is scored


@dataclass(frozen=True, eq=False)
class Decomposition:
    """A value for each lambda. `se` is the simulation's error in `test_error`: None if that is exact."""

    truth: Truth
    lambdas: Floats
    bias_squared: Floats
    variance: Floats
    se: Floats | None
    simulations: int | None
    notices: list[Notice]

    @property
    def test_error(self) -> Floats:
        return self.truth.noise + self.bias_squared + self.variance

    @property
    def best_lambda(self) -> float:
        errors = self.bias_squared + self.variance
        return float(self.lambdas[np.nanargmin(errors)]) if np.isfinite(errors).any() else np.nan


def bias_variance(
    study: Study, method: Method, grid: Grid, claim: Claim, simulations: int, tolerance: float | None = None
) -> Decomposition:
    if study.family.name == "multinomial":
        raise Refusal(
            "The multinomial family has no single mean whose error could be split. Use binomial.",
            "family",
        )
    sample, method = Sample.of(study), method.settled()
    everything = Partition(np.zeros(sample.n, np.int8), 1)
    problem = Splits.of(sample, method.penalized, everything).whole  # with its sums of products, if tall
    notices, truth = problem.notices(), Truth.of(problem, claim)
    if truth.source == "given":
        notices = [notice for notice in notices if notice.code != "constant_response"]
    if sample.family.is_least_squares and is_plain_ridge(problem, method):
        found = _exact(problem, method, grid, truth)
    else:
        found = _simulated(problem, method, grid, truth, simulations, tolerance or PATH_TOLERANCE)
    return replace(found, notices=notices + found.notices)


def _exact(problem: Problem, method: Method, grid: Grid, truth: Truth) -> Decomposition:
    """Ridge is linear in the response, so its mean is its fit to the true means."""
    study, clean = problem.sample.study, _with_response(problem, truth.mean)
    stretch = 1.0
    if study.convention == "glmnet":  # Lambda is relative to the response's spread, which noise adds to.
        expected = np.hypot(
            np.sqrt(clean.loss.null.deviance[0]), np.sqrt(truth.noise * (1 - study.intercept / problem.n))
        )
        stretch = clean.ridge_unit * (expected if truth.source == "given" else 1 / problem.ridge_unit)
    lambdas = grid.of(method, clean) * (stretch if grid.lambdas is None else 1.0)
    bias = method.path(clean, lambdas / stretch, PATH_TOLERANCE).deviance
    flexibility = study.intercept + (clean.ridge.shrinkage_factors(lambdas / stretch) ** 2).sum(axis=1)
    return Decomposition(truth, lambdas, bias, truth.noise * flexibility / problem.n, None, None, [])


@dataclass
class _Batch:
    """The sum of the simulations' errors at each lambda and row, and the mean square of each."""

    errors: Floats
    squares: list[Floats]
    failures: list[Refusal]
    unconverged: int = 0


def _simulated(
    problem: Problem, method: Method, grid: Grid, truth: Truth, simulations: int, tolerance: float
) -> Decomposition:
    sample = problem.sample
    random = np.random.default_rng(sample.study.seed)
    seeds = np.random.SeedSequence(sample.study.seed).spawn(simulations)
    typical = _with_response(problem, truth.draw(random)) if truth.source == "given" else problem
    lambdas = grid.of(method, typical)
    need_solutions(simulations * len(lambdas))
    rows = np.sort(random.permutation(sample.n)[: max(MOST_PREDICTIONS // len(lambdas), 1000)])
    shares, mean = sample.weights[rows] / sample.weights[rows].sum(), truth.mean[rows]

    def run(some: list[np.random.SeedSequence]) -> _Batch:
        batch = _Batch(np.zeros((len(lambdas), len(rows))), [], [])
        for seed in some:
            try:
                drawn = method.posed(_with_response(problem, truth.draw(np.random.default_rng(seed))))
                path = method.path(drawn, lambdas, tolerance)
            except Refusal as refusal:
                batch.failures.append(Refusal(refusal.message, "truth"))
                continue
            with np.errstate(all="ignore"):
                errors = sample.family.mean(drawn.predict(path, rows))[:, 0] - mean
                errors[path.reach :] = np.nan  # Past separation there is no fit.
                batch.errors += errors
                batch.squares.append(np.square(errors, out=errors) @ shares)
            batch.unconverged += not path.meets(tolerance)
        return batch

    threads = sample.n * problem.p > 10_000 if problem.by_moments else method.is_worth_threads(problem)
    batches = spread(run, [seeds[first::BATCHES] for first in range(BATCHES)], threads)
    failures = [refusal for batch in batches for refusal in batch.failures]
    missed = sum(batch.unconverged for batch in batches)
    notices = on_repeats("simulation", simulations, failures, "are left out", missed)
    squares = np.array([row for batch in batches for row in batch.squares])
    count, total = len(squares), squares.mean(axis=0)
    if (lost := np.flatnonzero(~np.isfinite(total))).size:
        cause = "some simulation has separation, or a prediction out of the family's range"
        notices.append(Notice("error_not_finite", f"At {lost.size} lambdas {cause}, so the errors are null."))
    apparent = (sum(batch.errors for batch in batches) / count) ** 2 @ shares
    # The mean of the simulations has variance of its own, which would pass for bias.
    variance = np.clip((total - apparent) * count / (count - 1), 0, total)
    se = squares.std(axis=0, ddof=1) / np.sqrt(count)
    return Decomposition(truth, lambdas, total - variance, variance, se, count, notices)


def _with_response(problem: Problem, y: Floats) -> Problem:
    """The same columns with another response. Of the sums of products, only the response's are new."""
    layout = replace(problem.layout, sample=replace(problem.sample, y=y))
    if (known := problem.known_moments) is None:
        return Problem(layout, problem.n)
    shift, sums = np.append(known.shift[:-1], layout.y[0]), known.sums.copy()
    weighted = problem.sample.weights * (layout.y - shift[-1])
    sums[-2] = sums[:, -2] = np.append(layout.shifted(shift).dots(weighted[None])[0], weighted.sum())
    return Problem(layout, problem.n, None, Moments.of(shift, sums))
