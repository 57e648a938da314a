"""The Dantzig selector."""

from dataclasses import dataclass, replace

import numpy as np

from solvers.engines.continuation import resting_point
from solvers.engines.linear.dantzig import DantzigProgram
from solvers.engines.linear.sifting import Sifter, Unbounded
from solvers.methods.linear import CLEAR, LinearMethod, least_squares
from solvers.path.method import FIT_TOLERANCE, span_below
from solvers.path.problem import Problem
from solvers.path.study import Convention
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal
from solvers.types.path import Path


@dataclass(frozen=True)
class Dantzig(LinearMethod):
    """The smallest coefficients whose residuals correlate with no feature by more than lambda."""

    name = "dantzig"

    def sifter(self, problem: Problem, tolerance: float) -> Sifter:
        return Sifter(DantzigProgram(least_squares(problem, self.name), problem.elastic_net(1.0)), tolerance)

    def least_lambda(self, problem: Problem) -> float:
        """Bounds can leave the constraints no room. The dual's rays then show how much they need."""
        least_squares(problem, self.name)
        if not np.isfinite(problem.bounds).any():
            return 0.0
        sifter, least = self.sifter(problem, FIT_TOLERANCE), 0.0
        while np.isfinite(least):
            try:
                sifter.at(least)
                return least
            except Unbounded as ray:
                least = ray.needed * CLEAR
        raise Refusal(
            "The Dantzig selector leaves no correlation between the residuals and an unpenalized feature, "
            "and these bounds do not allow that. Widen them, or use the lasso.",
            "bounds",
        )

    def span(self, problem: Problem) -> tuple[float, float]:
        """It starts where the lasso does, except that a bound holds back no feature's constraint."""
        least, loss, penalty = self.least_lambda(problem), problem.loss, problem.elastic_net(1.0)
        point, there = resting_point(loss, penalty)
        pull = np.abs(there.pull[0])
        pulled = ~penalty.free & (
            pull > loss.noise(point.support, point.intercepts, point.values) * loss.spread
        )
        top = float((pull[pulled] / penalty.l1[pulled]).max(initial=0.0))
        top, bottom = span_below(problem, top if top > least else 2 * least)
        return top, max(bottom, least * CLEAR)

    def path(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None = None) -> Path:
        """The solver moves in the dual, of which a start says nothing."""
        try:
            return self.sifter(problem, tolerance).path(lambdas)
        except Unbounded:
            least = self.least_lambda(problem)
        if problem.get_training is None:
            raise Refusal(
                "Within these bounds, no coefficients meet the Dantzig selector's constraints at a lambda "
                f"below {least * (1 + 1e-5):.6g}. Use a larger lambda, wider bounds, or the lasso.",
                "bounds",
            )
        # The grid comes from all rows. Where a fold cannot follow it, the fold's last fit stands in.
        return replace(self.sifter(problem, tolerance).path(np.maximum(lambdas, least)), lambdas=lambdas)

    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        return "sum_j v_j |b_j|"

    def objective(self, convention: Convention, least_squares: bool) -> str:
        pull = "|sum_i w_i z_ij (y_i - eta_i)|"
        pull = f"2 {pull}" if convention == "rss" else f"{pull} / sum_i w_i"
        return f"{self.penalty_text(convention, least_squares)} subject to {pull} <= lambda v_j for every j"
