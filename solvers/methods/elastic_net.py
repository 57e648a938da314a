"""The elastic net, and its two ends."""

from dataclasses import dataclass
from typing import ClassVar

from solvers.engines.continuation import solve_path
from solvers.path.leave_one_out import ridge_residuals
from solvers.path.method import PenaltyMethod
from solvers.path.problem import Problem
from solvers.path.study import Convention
from solvers.path.ties import untied
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats
from solvers.types.options import option
from solvers.types.path import Path


@dataclass(frozen=True)
class Net(PenaltyMethod):
    """What the three share. With no lasso part, one decomposition serves the whole path."""

    share: ClassVar[float]

    @property
    def rho(self) -> float:
        """The lasso's share of the penalty."""
        return self.share

    @property
    def ratio_norm(self) -> int:
        return 1 if self.rho else 2

    @property
    def selects(self) -> bool:
        return self.rho > 0

    def penalty(self, problem: Problem) -> ElasticNetPenalty:
        return problem.elastic_net(self.rho)

    def span(self, problem: Problem) -> tuple[float, float]:
        return super().span(problem) if self.rho else problem.ridge.span()

    def path(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None = None) -> Path:
        if not self.rho:
            return problem.ridge.path(lambdas, tolerance, start, reported=problem.get_training is None)
        if start is None and problem.by_moments and problem.p < problem.n:
            start = problem.loss.null  # The active set is exact from anywhere, so needs no resting point.
        penalty = self.penalty(problem)
        path = solve_path(problem.loss, penalty, lambdas, tolerance, start)
        return untied(problem, penalty, path, tolerance) if self.rho == 1 else path

    def size(self, problem: Problem, b: Floats) -> float:
        return super().size(problem, b) if self.rho else float(problem.factors @ (b * b))

    def degrees_of_freedom(self, problem: Problem, path: Path) -> Floats:
        return super().degrees_of_freedom(problem, path) if self.rho else problem.ridge.freedom(path.lambdas)

    def effort(self, problem: Problem, lambdas: int) -> int:
        """Ridge gets all its lambdas from one decomposition."""
        return min(lambdas, 10) if not self.rho and problem.by_moments else lambdas

    def is_worth_threads(self, problem: Problem) -> bool:
        if problem.sample.family.form is None:
            return super().is_worth_threads(problem)
        return (
            problem.n * problem.predictors * (min(problem.p, problem.n) + 40) > 15_000
        )  # Kernels take most steps.

    def leave_one_out(self, problem: Problem, lambdas: Floats) -> Floats | None:
        return None if self.rho else ridge_residuals(problem, lambdas)

    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        square = (
            "b_j^2"
            + {"glmnet": " / (2 s_y)" if least_squares else " / 2", "mean": " / 2", "rss": ""}[convention]
        )
        mixed = f"({self.rho:g} |b_j| + {1 - self.rho:g} {square})"
        return "lambda sum_j v_j " + {0.0: square, 1.0: "|b_j|"}.get(self.rho, mixed)


@dataclass(frozen=True)
class Ridge(Net):
    """Shrinks every coefficient towards zero, and sets none to it."""

    name = "ridge"
    share = 0.0


@dataclass(frozen=True)
class Lasso(Net):
    """Shrinks and selects: many coefficients are exactly zero."""

    name = "lasso"
    share = 1.0


@dataclass(frozen=True)
class ElasticNet(Net):
    """A mix of the lasso and ridge, which selects correlated features together."""

    name = "elastic_net"

    l1_ratio: float = option(
        0.5, description="The lasso's share of the penalty: 1 is the lasso, 0 is ridge.", ge=0, le=1
    )

    @property
    def rho(self) -> float:
        return self.l1_ratio
