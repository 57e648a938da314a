"""What the methods whose penalties tie features together share."""

from dataclasses import dataclass

import numpy as np

from solvers.path.method import PenaltyMethod
from solvers.path.problem import Problem
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal, quoted
from solvers.types.path import Path


@dataclass(frozen=True)
class Structured(PenaltyMethod):
    def bounds(self, problem: Problem) -> tuple[Floats, Floats]:
        """The problem's bounds. Refuses a problem that these penalties are not defined for."""
        if problem.predictors > 1:
            raise Refusal(
                f"The {self.name} method needs one coefficient a feature, and multinomial has one a class. "
                "Use the lasso or elastic_net, or fit one class against the rest as binomial.",
                "family",
            )
        lower, upper = problem.bounds
        if len(forced := np.flatnonzero(((lower > 0) | (upper < 0)) & (problem.factors > 0))):
            raise Refusal(
                f"The {self.name} method needs bounds that include 0, and those of "
                f"{quoted([problem.names[j] for j in forced])} do not. Widen them, or set the penalty "
                "factor to 0.",
                "bounds",
            )
        return lower, upper

    def is_worth_threads(self, problem: Problem) -> bool:
        return problem.p > 250 if problem.by_moments else super().is_worth_threads(problem)

    def degrees_of_freedom(self, problem: Problem, path: Path) -> Floats:
        return self.penalty(problem).select(path.support).freedom(path.values)


def columns_of(problem: Problem, name: str, *at: str | int) -> range:
    """The columns that a name stands for. `at` leads from the method to the name."""
    return range(problem.p)[problem.layout.encoding.columns_named(name, "method", *at)]
