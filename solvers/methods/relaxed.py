"""Two stages: the lasso picks the features, and a second fit shrinks them less."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from solvers.engines import ending
from solvers.engines.continuation import solve_path
from solvers.engines.loss import needs_screening
from solvers.engines.plain import triangle
from solvers.engines.separation import can_separate
from solvers.kernels.parallel import chunks
from solvers.methods.elastic_net import Lasso
from solvers.path.identification import centred_over_classes
from solvers.path.method import Method
from solvers.path.problem import Problem
from solvers.path.study import Convention
from solvers.penalties.reweighted import ReweightedPenalty
from solvers.types.arrays import Floats, Mask
from solvers.types.errors import Notice, Refusal
from solvers.types.options import option
from solvers.types.path import Path, join

TUNED = (1.0, 0.75, 0.5, 0.25, 0.0)  # A tie goes to the first, which shrinks most.


@dataclass(frozen=True)
class TwoStage(Method):
    """What the two share. Candidates on the same problem solve the lasso once."""

    @abstractmethod
    def second(self, problem: Problem, lasso: Path, tolerance: float) -> Path:
        """The solutions that follow from the lasso's, at distinct lambdas."""

    def span(self, problem: Problem) -> tuple[float, float]:
        return Lasso().span(problem)

    def path(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None = None) -> Path:
        distinct, back = np.unique(-lambdas, return_inverse=True)
        key = ("lasso", distinct.tobytes(), tolerance)
        if key not in problem.shared:
            problem.shared[key] = Lasso().path(problem, -distinct, tolerance, start)
        return self.second(problem, problem.shared[key], tolerance)[back]


@dataclass(frozen=True)
class RelaxedLasso(TwoStage):
    """A blend of the lasso and the unpenalized fit on the features that it selects."""

    name = "relaxed_lasso"

    gamma: float | None = option(
        None,
        description="The lasso's share: 0 is the refitted lasso. If left out, it is tuned on /v1/cv, else 0.",
        ge=0,
        le=1,
    )

    def settled(self) -> Method:
        return replace(self, gamma=self.gamma or 0.0)

    def tunings(self) -> list[Method]:
        return [replace(self, gamma=gamma) for gamma in TUNED] if self.gamma is None else [self]

    def second(self, problem: Problem, lasso: Path, tolerance: float) -> Path:
        if self.gamma == 1:
            return lasso
        key = ("refit", lasso.lambdas.tobytes(), tolerance)
        if key not in problem.shared:
            problem.shared[key] = centred_over_classes(problem, _eased(problem, lasso, 0.0, True, tolerance))
        refit = problem.shared[key]
        if not self.gamma:
            return refit
        columns = np.unique(np.append(lasso.support, refit.support) % max(problem.p, 1))
        support, loss = problem.loss.indices(columns), problem.loss.among(columns)
        values = refit.on(support)
        values += self.gamma * (lasso.on(support) - values)
        intercepts = refit.intercepts + self.gamma * (lasso.intercepts - refit.intercepts)
        deviance = refit.deviance.copy()
        for part in chunks(slice(0, refit.reach), 16 if not problem.by_moments else len(refit)):
            deviance[part] = loss.evaluate(np.arange(loss.size), intercepts[part], values[part]).deviance
        return Path(lasso.lambdas, intercepts, support, values, refit.kkt, deviance)

    def notices(self, problem: Problem, point: Path) -> list[Notice]:
        return [] if self.gamma == 1 else _not_unique(problem, point)

    def objective(self, convention: Convention, least_squares: bool) -> str:
        lasso, gamma = super().objective(convention, least_squares), self.gamma or 0.0
        return f"{gamma:g} argmin({lasso}) + {1 - gamma:g} (the unpenalized fit on its support)"

    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        return Lasso().penalty_text(convention, least_squares)


@dataclass(frozen=True)
class Visa(TwoStage):
    """A second lasso that shrinks the first one's features less, and still lets others enter."""

    name = "visa"

    phi: float | None = option(
        None,
        description="The share of lambda on the first lasso's features. If left out, it is tuned on /v1/cv, "
        "else 0.5.",
        ge=0,
        le=1,
    )

    @property
    def share(self) -> float:
        return 0.5 if self.phi is None else self.phi

    def settled(self) -> Method:
        return replace(self, phi=self.share)

    def tunings(self) -> list[Method]:
        return [replace(self, phi=phi) for phi in TUNED] if self.phi is None else [self]

    def second(self, problem: Problem, lasso: Path, tolerance: float) -> Path:
        return lasso if self.share == 1 else _eased(problem, lasso, self.share, False, tolerance)

    def notices(self, problem: Problem, point: Path) -> list[Notice]:
        return [] if self.share else _not_unique(problem, point)

    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        return f"lambda sum_j v_j |b_j| ({self.share:g} if the lasso at lambda selects j, else 1)"


def _eased(problem: Problem, lasso: Path, share: float, closed: bool, tolerance: float) -> Path:
    """The fits with `share` of the penalty on the lasso's support. If `closed`, no other feature enters."""
    loss, net = problem.loss, problem.elastic_net(1.0)
    separable = share == 0 and can_separate(loss)
    tolerance = min(tolerance, ending.TOLERANCE) if separable else tolerance

    def support(span: slice) -> Mask:
        eased = np.tile(net.free, (span.stop - span.start, 1))
        eased[:, lasso.support] |= lasso.values[span] != 0
        if closed:  # A selected feature is refitted in every class.
            eased = np.tile(eased.reshape(len(eased), problem.predictors, -1).any(axis=1), problem.predictors)
        return eased

    def solve(span: slice, last: Path) -> Path:
        lambdas, eased = lasso.lambdas[span], support(span)
        penalty = ReweightedPenalty(net.unit, net.lower, net.upper, net.l1, lambdas, eased, share, closed)
        if not closed:
            path = solve_path(loss, penalty, lambdas, tolerance, last)
        elif len(columns := np.flatnonzero(eased[:, : problem.p].any(axis=0))):
            at = loss.indices(columns)
            if not np.isin(last.support, at).all():  # Without a feature, the others may fit wildly.
                last = replace(lasso[span][:1], lambdas=last.lambdas)
            start = replace(last, support=np.arange(len(at)), values=last.on(np.arange(loss.size))[:, at])
            path = solve_path(loss.among(columns), penalty.select(at), lambdas, tolerance, start)
            path = replace(path, support=at[path.support])
        else:
            path = lasso[span]
        return replace(path, kkt=np.maximum(path.kkt, lasso.kkt[span]))

    def unpenalized(point: Path) -> Mask:
        k = int(np.flatnonzero(lasso.lambdas == point.lambdas[0])[0])
        return np.asarray(support(slice(k, k + 1))[0])

    first = lasso[:1].trimmed()
    if separable:
        return ending.until_separated(loss, problem.bounds, lasso.lambdas, solve, unpenalized, first)
    stretches = [first]
    length = ending.STRETCH if needs_screening(loss.size, loss.n) else len(lasso)
    for span in chunks(slice(0, len(lasso)), length):
        stretches.append(solve(span, stretches[-1][-1:].trimmed()))
    return join(stretches[1:])


def _not_unique(problem: Problem, point: Path) -> list[Notice]:
    """A warning if the selected columns are collinear. A multinomial's may be, across its classes."""
    if problem.predictors > 1:
        return []
    try:
        triangle(problem.loss, point.trimmed().support)
    except Refusal as refusal:
        message = f"At lambda {point.lambdas[0]:.6g}, other coefficients fit as well. {refusal.message}"
        return [Notice("not_unique", message)]
    return []
