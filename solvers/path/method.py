"""The seam between methods and all that is done with them: a method gives a lambda grid and a path."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from solvers.engines.continuation import resting_point, solve_path
from solvers.path.own_loss import OwnLoss
from solvers.path.problem import Problem
from solvers.path.study import Convention
from solvers.penalties.base import Penalty
from solvers.types.arrays import Floats
from solvers.types.errors import Notice, Refusal
from solvers.types.path import Path

FIT_TOLERANCE = 1e-8
PATH_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Method(ABC):
    """Its fields are its options. Lambdas are always the caller's, in the study's convention."""

    name: ClassVar[str]
    penalized: ClassVar[bool] = True
    linear: ClassVar[bool] = True  # If not, its paths have a `shape` and no coefficients.
    # A dataclass of what a fit's answer adds for this method, with fields declared as options are.
    report_type: ClassVar[type | None] = None

    @abstractmethod
    def span(self, problem: Problem) -> tuple[float, float]:
        """The largest and smallest lambda of the automatic grid."""

    @abstractmethod
    def path(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None = None) -> Path:
        """Solve at each of the decreasing lambdas; `start` is this method's solution near the first."""

    @abstractmethod
    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        """What it adds to the loss, as a formula."""

    def objective(self, convention: Convention, least_squares: bool) -> str:
        deviance = "(y_i - eta_i)^2" if least_squares else "d_i"
        loss = f"sum_i w_i {deviance}" + ("" if convention == "rss" else " / (2 sum_i w_i)")
        penalty = self.penalty_text(convention, least_squares)
        return f"{loss} + {penalty}" if penalty else loss

    @property
    def ratio_norm(self) -> int:
        """The norm of its norm ratio."""
        return 1

    @property
    def selects(self) -> bool:
        """Whether it can leave a feature out."""
        return self.penalized

    @property
    def certificate(self) -> Literal["optimality", "stationarity"]:
        """What a small `kkt` proves: a global minimum, or only that no small step gains."""
        return "optimality"

    @property
    def own_loss(self) -> OwnLoss | None:
        """What it minimizes, if that is not the family's deviance."""
        return None

    def posed(self, problem: Problem) -> Problem:
        """The problem with the scales that its penalty acts on, in which its answers are given."""
        return problem

    def least_lambda(self, problem: Problem) -> float:
        """The smallest lambda that has a solution. Refuses a problem for which none has."""
        return 0.0

    def spend(self, problem: Problem, budget: float, tolerance: float) -> Path | None:
        """The solution for a budget, if it has a better way than a search for the root in lambda."""
        return None

    def settled(self) -> Method:
        """This method, with defaults for the options that cross-validation would tune."""
        return self

    def tunings(self) -> list[Method]:
        """The candidates that cross-validation tries for it."""
        return [self]

    def notices(self, problem: Problem, point: Path) -> list[Notice]:
        """What to tell the caller about one solution."""
        return []

    def report(self, problem: Problem, point: Path) -> object | None:
        """Its `report_type` for one solution."""
        return None

    def size(self, problem: Problem, b: Floats) -> float:
        """`P(b)`, which a budget bounds."""
        raise Refusal(f"The {self.name} method has no budget form. Give a lambda.", "budget")

    def degrees_of_freedom(self, problem: Problem, path: Path) -> Floats:
        """For each solution, not counting intercepts."""
        return np.count_nonzero(path.values, axis=1).astype(np.float64)

    def effort(self, problem: Problem, lambdas: int) -> int:
        """How many solutions a path of this length counts as, towards the limit on work."""
        return lambdas

    def is_worth_threads(self, problem: Problem) -> bool:
        """Whether its paths gain from running side by side. Small ones are mostly Python, and threads that
        fight for the interpreter take up to twice as long as one."""
        if problem.by_moments and self.linear and not self.own_loss:
            return problem.p > 100
        return problem.n * problem.predictors * (problem.p + 40) > 600_000

    def leave_one_out(self, problem: Problem, lambdas: Floats) -> Floats | None:
        """Each row's least-squares residual in the fit without it, by a shortcut; NaN where that fails."""
        return None


@dataclass(frozen=True)
class PenaltyMethod(Method):
    """A method that is the family's loss plus one penalty."""

    @abstractmethod
    def penalty(self, problem: Problem) -> Penalty:
        """Its penalty on the problem's standardized coefficients."""

    def span(self, problem: Problem) -> tuple[float, float]:
        return span_below(problem, float(resting_point(problem.loss, self.penalty(problem))[0].lambdas[0]))

    def path(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None = None) -> Path:
        return solve_path(problem.loss, self.penalty(problem), lambdas, tolerance, start)

    def size(self, problem: Problem, b: Floats) -> float:
        penalty = self.penalty(problem)
        if not penalty.convex:
            return super().size(problem, b)
        return float(penalty.value(b[None], np.ones(1))[0] / penalty.unit)


def span_below(problem: Problem, top: float) -> tuple[float, float]:
    """The usual span under the lambda that holds every coefficient at zero; any will do if all lambdas do."""
    top = top or 1.0
    return top, top * (1e-2 if problem.n < problem.p else 1e-4)


@dataclass(frozen=True, eq=False)
class Grid:
    """The lambdas that a caller asks for: these, or so many, evenly spaced in log."""

    lambdas: Floats | None = None
    count: int = 100
    min_ratio: float | None = None

    @property
    def extendable(self) -> bool:
        return self.lambdas is None and self.min_ratio is None and self.count > 1

    def of(self, method: Method, problem: Problem) -> Floats:
        if not method.penalized:
            if self.lambdas is not None and np.any(self.lambdas):
                raise Refusal(
                    f"The {method.name} method has no penalty. Leave out lambdas, or choose another.",
                    "lambdas",
                )
            return np.zeros(1)
        if self.lambdas is not None:
            return np.sort(np.asarray(self.lambdas, np.float64))[::-1].copy()
        top, bottom = method.span(problem)
        return top * (self.min_ratio or bottom / top) ** np.linspace(0, 1, self.count)
