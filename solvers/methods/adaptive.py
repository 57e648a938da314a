"""The adaptive lasso: each step penalizes a feature the less, the larger the last step found it."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from solvers.engines.continuation import resting_point, solve_path
from solvers.engines.loss import Loss
from solvers.engines.plain import solve_plain
from solvers.methods.elastic_net import Lasso, Ridge
from solvers.methods.ols import Ols
from solvers.path.identification import centred_over_classes, complete_categories, identified
from solvers.path.method import FIT_TOLERANCE, PATH_TOLERANCE, Grid, Method, span_below
from solvers.path.nesting import inner_splits
from solvers.path.problem import Problem
from solvers.path.study import Convention
from solvers.path.validation import validate
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Notice, Refusal
from solvers.types.options import option
from solvers.types.path import Path
from solvers.types.table import label_of

LEAST_SIZE = 1e-250  # of `|b|^power`: under this, a coefficient counts as zero


@dataclass(frozen=True)
class AdaptiveStep:
    """One fit of the adaptive lasso, on all rows."""

    method: str = option(description="The initial method, or `adaptive_lasso` for a later step.")
    lambda_: float = option(description="Its lambda: given, or its own `lambda_min`.")
    selected: list[str] = option(description="The features that it keeps.")
    standardized_coefficients: dict[str, float | dict[str, float]] = option(
        description="Of the selected features. They give the next step its weights."
    )
    kkt: float = option(description="Its certificate.")


@dataclass(frozen=True)
class AdaptiveReport:
    steps: list[AdaptiveStep] = option(description="Adaptive lasso: each step, ending with this fit.")


@dataclass(frozen=True)
class Reweighted(Method):
    """The lasso with weights from the fit of `before`: at the lambda `at`, or else at its `lambda_min`."""

    name = "adaptive_lasso"

    before: Method
    at: float | None
    power: float

    def earlier(self, problem: Problem) -> Path:
        """The fit that gives the weights, on this problem's training rows alone."""
        key = (self.before, self.at)
        if key not in problem.learned:
            if self.before.penalized:
                lambda_ = self.at or _lambda_min(problem, _pinned(self.before, problem))
                point = self.before.path(problem, np.array([lambda_]), FIT_TOLERANCE)
            else:
                point = _unpenalized(problem)
            problem.learned[key] = point.trimmed()
        return problem.learned[key]

    def weights(self, problem: Problem) -> Floats:
        """Infinite for a zero, which stays zero, unless its penalty factor leaves it alone."""
        sizes = np.abs(self.earlier(problem).on(np.arange(problem.loss.size))[0])
        with np.errstate(all="ignore"):
            sizes = np.minimum(sizes**self.power, 1 / LEAST_SIZE)
            weights = np.where(sizes > LEAST_SIZE, problem.factors / sizes, np.inf)
        return np.where(problem.factors > 0, weights, 0.0)

    def narrowed(self, problem: Problem) -> tuple[Loss, ElasticNetPenalty, Ints]:
        """The loss and penalty on the columns that are still in play, and their coefficients' indices."""
        weights, net = self.weights(problem), problem.elastic_net(1.0)
        live = np.isfinite(weights)
        # With none left, one column that is held at zero spares the engines an empty problem.
        kept = np.flatnonzero(live | (net.rest != 0)) if live.any() else np.arange(min(problem.p, 1))
        columns = np.unique(kept % max(problem.p, 1))
        lower, upper = (np.where(live, bound, net.rest) for bound in problem.bounds)
        penalty = replace(net, lower=lower, upper=upper, l1=net.unit * np.where(live, weights, 1.0))
        at = problem.loss.indices(columns)
        return problem.loss.among(columns), penalty.select(at), at

    def span(self, problem: Problem) -> tuple[float, float]:
        return span_below(problem, float(resting_point(*self.narrowed(problem)[:2])[0].lambdas[0]))

    def path(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None = None) -> Path:
        loss, penalty, at = self.narrowed(problem)
        start = start and replace(start, support=np.arange(len(at)), values=start.on(at))
        path = solve_path(loss, penalty, lambdas, tolerance, start)
        missed = self.earlier(problem).kkt[0]  # Weights from a fit that missed its tolerance spoil this one.
        kkt = path.kkt if missed <= FIT_TOLERANCE else np.maximum(path.kkt, missed)
        return replace(path, support=at[path.support], kkt=kkt)

    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        return f"lambda sum_j v_j |b_j| / |b_j of the previous step|^{self.power:g}"


@dataclass(frozen=True)
class AdaptiveLasso(Method):
    """The lasso again, with lighter penalties on the features that an earlier fit found large."""

    name = "adaptive_lasso"
    report_type = AdaptiveReport

    initial: Literal["lasso", "ridge", "ols"] = option("lasso", description="The first step's method.")
    initial_lambda: float | None = option(
        None, description="The first step's lambda. If left out, its `lambda_min` by cross-validation.", gt=0
    )
    power: float = option(1.0, description="The power of the last step's coefficients.", gt=0, le=10)
    steps: int = option(2, description="The number of fits, counting the first.", ge=2, le=10)

    @property
    def chain(self) -> list[Reweighted]:
        """The steps after the first."""
        if self.initial == "ols" and self.initial_lambda is not None:
            message = "The initial fit ols has no lambda. Leave out initial_lambda, or start from ridge."
            raise Refusal(message, "method", "initial_lambda")
        first: Method = {"lasso": Lasso(), "ridge": Ridge(), "ols": Ols()}[self.initial]
        chain = [Reweighted(first, self.initial_lambda, self.power)]
        while len(chain) < self.steps - 1:
            chain.append(Reweighted(chain[-1], None, self.power))
        return chain

    def span(self, problem: Problem) -> tuple[float, float]:
        return self.chain[-1].span(problem)

    def path(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None = None) -> Path:
        return self.chain[-1].path(problem, lambdas, tolerance, start)

    def size(self, problem: Problem, b: Floats) -> float:
        weights = self.chain[-1].weights(problem)
        return float(np.abs(b) @ np.where(np.isfinite(weights), weights, 0.0))

    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        return self.chain[-1].penalty_text(convention, least_squares)

    def notices(self, problem: Problem, point: Path) -> list[Notice]:
        if len(self.chain[-1].earlier(problem).support):
            return []
        message = "An earlier step selected no feature, and a zero stays zero, so no lambda selects any."
        return [Notice("nothing_to_adapt", message)]

    def report(self, problem: Problem, point: Path) -> AdaptiveReport:
        fits = [(step.before.name, step.earlier(problem)) for step in self.chain] + [(self.name, point)]
        return AdaptiveReport([_described(problem, name, fit) for name, fit in fits])


def _pinned(method: Method, problem: Problem) -> Method:
    """The method with its earlier steps' lambdas as this problem chose them. An inner fold fits those
    steps again, but to choose their lambdas again too would multiply the work by the folds at each step."""
    if not isinstance(method, Reweighted):
        return method
    return replace(
        method, before=_pinned(method.before, problem), at=float(method.earlier(problem).lambdas[0])
    )


def _lambda_min(problem: Problem, method: Method) -> float:
    sample = problem.sample
    if problem.get_training is not None:
        sample = sample.take(np.flatnonzero(problem.training))
    try:
        curve = validate(inner_splits(sample), [method], Grid(), "deviance", PATH_TOLERANCE).best
    except Refusal as refusal:
        if refusal.at[:1] != ("folds",):
            raise
        message = (
            f"An earlier step's lambda cannot be cross-validated: give initial_lambda. {refusal.message}"
        )
        raise Refusal(message, "method", "initial_lambda") from None
    return float(curve.path.lambdas[curve.best])


def _unpenalized(problem: Problem) -> Path:
    """Of the equivalent fits, the one whose levels are centred, so that none is favoured by its name."""
    columns = identified(problem, np.arange(problem.p))
    try:
        point = solve_plain(problem.loss, columns, *problem.bounds, FIT_TOLERANCE)[0]
    except Refusal as refusal:
        message = f"The initial fit ols fails: start from lasso or ridge. {refusal.message}"
        raise type(refusal)(message, "method", "initial") from None
    everything = np.arange(problem.loss.size)
    b = centred_over_classes(problem, point).on(everything).reshape(problem.predictors, problem.p)
    varying = problem.deviations > 0
    for levels in complete_categories(problem, varying) if problem.loss.intercept else []:
        scales = problem.scales[levels] * varying[levels]
        b[:, levels] -= np.outer(b[:, levels] @ scales / (scales @ scales), scales)
    return replace(point, support=everything, values=b.reshape(1, -1))


def _described(problem: Problem, name: str, point: Path) -> AdaptiveStep:
    b = point.on(np.arange(problem.loss.size)).reshape(problem.predictors, problem.p)
    selected, labels = np.flatnonzero(b.any(axis=0)), list(map(label_of, problem.sample.classes or ()))
    names = [problem.names[j] for j in selected.tolist()]
    values = [dict(zip(labels, v, strict=True)) if len(v) > 1 else v[0] for v in b.T[selected].tolist()]
    coefficients = dict(zip(names, values, strict=True))
    return AdaptiveStep(name, float(point.lambdas[0]), names, coefficients, float(point.kkt[0]))
