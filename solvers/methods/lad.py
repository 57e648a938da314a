"""The LAD-lasso, and the lasso for any other quantile."""

from dataclasses import dataclass, replace

import numpy as np

from solvers.engines.linear.quantile import QuantileProgram, null_intercept, pinball
from solvers.engines.linear.sifting import Sifter
from solvers.engines.plain import triangle
from solvers.methods.linear import CLEAR, LinearMethod, least_squares
from solvers.path.method import FIT_TOLERANCE, span_below
from solvers.path.own_loss import OwnLoss
from solvers.path.problem import Problem
from solvers.path.study import Convention
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats, Ints
from solvers.types.options import option
from solvers.types.path import Path


@dataclass(frozen=True)
class Pinball(OwnLoss):
    quantile: float

    def row_errors(self, residuals: Floats) -> Floats:
        return pinball(residuals, self.quantile)

    def null(self, problem: Problem) -> Path:
        loss = least_squares(problem, LadLasso.name)
        intercepts = np.full((1, 1), null_intercept(loss, self.quantile))
        deviance = self.row_errors(loss.y - intercepts) @ loss.weights
        return replace(loss.null, intercepts=intercepts, deviance=deviance)

    def plain(self, problem: Problem, columns: Ints, start: Path | None = None) -> Path:
        loss, used = least_squares(problem, LadLasso.name), np.isin(np.arange(problem.p), columns)
        triangle(loss, columns)
        lower, upper = (np.where(used, bound, 0.0) for bound in problem.bounds)
        # The way down from a large lambda takes short steps, which only a few rows feel.
        penalty = ElasticNetPenalty(1.0, lower, upper, loss.spread, np.zeros(problem.p))
        start = replace(start, lambdas=np.zeros(1)) if start else None
        return _sifter(QuantileProgram(loss, penalty, self.quantile), FIT_TOLERANCE, start).at(0.0)

    def log_likelihood(self, problem: Problem, deviance: Floats) -> Floats:
        """Of the asymmetric Laplace distribution, with each row's scale divided by its weight."""
        scale = deviance * problem.total_weight / (2 * problem.n)
        each = np.log(self.quantile * (1 - self.quantile) / scale) - 1
        return np.asarray(problem.n * each + np.log(problem.sample.weights[problem.training]).sum())


@dataclass(frozen=True)
class LadLasso(LinearMethod):
    """The lasso on absolute errors, which outliers in the response cannot drag; or for any other quantile."""

    name = "lad_lasso"

    quantile: float = option(
        0.5, description="The quantile of the response to fit: 0.5 is the median.", gt=0, lt=1
    )

    @property
    def own_loss(self) -> Pinball:
        return Pinball(self.quantile)

    def sifter(self, problem: Problem, tolerance: float, start: Path | None = None) -> Sifter:
        unit = 1 / problem.total_weight if problem.sample.study.convention == "rss" else 1.0
        penalty = ElasticNetPenalty(unit, *problem.bounds, unit * problem.factors, np.zeros(problem.p))
        program = QuantileProgram(least_squares(problem, self.name), penalty, self.quantile)
        return _sifter(program, tolerance, start)

    def span(self, problem: Problem) -> tuple[float, float]:
        sifter = self.sifter(problem, FIT_TOLERANCE)
        rates = sifter.program.rates
        # A column of unit length is never pulled by more than 2.
        rest = sifter.at(2 / rates[rates > 0].min(initial=2.0))
        top, at_rest = sifter.entry() * CLEAR, self.size_at(problem, rest) * CLEAR
        if top and self.size_at(problem, sifter.at(top * (1 - 1e-6))) <= at_rest:
            # Ties at the quantile leave the duals a choice, and others hold the coefficients for longer.
            still, moved = self.bracket(problem, sifter, replace(rest, lambdas=np.array([top])), at_rest)
            top = float(still.lambdas[0]) * CLEAR if moved else top
        return span_below(problem, top)

    def path(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None = None) -> Path:
        """Only a path is continued. Where several fits are optimal, one alone must not depend on a start."""
        continued = start is not None and start.lambdas[-1] > lambdas[0]
        return self.sifter(problem, tolerance, start if continued else None).path(lambdas)

    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        return "lambda sum_j v_j |b_j|"

    def objective(self, convention: Convention, least_squares: bool) -> str:
        error = "|y_i - eta_i|"
        if tilt := 2 * self.quantile - 1:
            error = f"({error} {'+' if tilt > 0 else '-'} {abs(tilt):g} (y_i - eta_i))"
        mean = "" if convention == "rss" else " / sum_i w_i"
        return f"sum_i w_i {error}{mean} + {self.penalty_text(convention, least_squares)}"


def _sifter(program: QuantileProgram, tolerance: float, start: Path | None) -> Sifter:
    if start is None:
        return Sifter(program, tolerance)
    return Sifter(program, tolerance, program.x_of(start), float(start.lambdas[-1]))
