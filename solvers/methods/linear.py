"""What the methods that are linear programs share."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from solvers.engines.least_squares import LeastSquares
from solvers.engines.linear.sifting import Sifter
from solvers.path.method import Method
from solvers.path.problem import Problem
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal
from solvers.types.path import Path, join

CLEAR = 1 + 1e-9  # takes a lambda clear of a breakpoint, where the solution is not unique
DEPTH = 1e-9  # of the largest lambda: the search for a norm goes from there straight to the least


@dataclass(frozen=True)
class LinearMethod(Method):
    @abstractmethod
    def sifter(self, problem: Problem, tolerance: float) -> Sifter:
        """Its solver, at an infinite lambda."""

    def size(self, problem: Problem, b: Floats) -> float:
        return float(problem.factors @ np.abs(b))

    def spend(self, problem: Problem, budget: float, tolerance: float) -> Path:
        """The norm may jump at a lambda. All between the two sides is optimal there, so they are mixed."""
        sifter = self.sifter(problem, tolerance)
        first = sifter.at(self.span(problem)[0])
        if (at_rest := self.size_at(problem, first)) > budget * CLEAR:
            message = f"The bounds keep the penalty at {at_rest:g} or more. Give a larger budget."
            raise Refusal(message, "budget")
        if at_rest >= budget:
            return first
        within, over = self.bracket(problem, sifter, first, budget)
        if over is None or (low := self.size_at(problem, within)) * CLEAR >= budget:
            return within
        share, sides = (budget - low) / (self.size_at(problem, over) - low), join([within, over])
        mixed = {
            name: (side := getattr(sides, name))[:1] + share * (side[1:] - side[:1])
            for name in ("intercepts", "values", "deviance")
        }
        return replace(sides[:1], kkt=sides.kkt.max(keepdims=True), **mixed)

    def size_at(self, problem: Problem, point: Path) -> float:
        return self.size(problem, point.on(np.arange(problem.p))[0])

    def bracket(
        self, problem: Problem, sifter: Sifter, within: Path, size: float
    ) -> tuple[Path, Path | None]:
        """By bisection, the solutions on either side of the lambda below which the penalty passes a size."""
        high, low, over = float(within.lambdas[0]), self.least_lambda(problem), None
        shallow = DEPTH * high
        while high > low * (1 + 1e-11) and (high > shallow or over is None):
            lambda_ = (high + low) / 2 if over else max(high / 2 * (high > shallow), low)
            if self.size_at(problem, point := sifter.at(lambda_)) > size:
                low, over = lambda_, point
            else:
                high, within = lambda_, point
        return within, over


def least_squares(problem: Problem, method: str) -> LeastSquares:
    if not isinstance(loss := problem.loss, LeastSquares):
        family = problem.sample.family
        raise Refusal(
            f"The {method} method is a linear program on the residuals, so it has no meaning for the "
            f"{family.name} family with the {family.link_name} link. Leave out family, or use the lasso.",
            "family",
        )
    return loss
