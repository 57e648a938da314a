"""No penalty."""

from dataclasses import dataclass, replace

import numpy as np

from solvers.engines.continuation import solve_path
from solvers.engines.plain import require_rows
from solvers.engines.separation import can_separate, refuse_separation
from solvers.path.identification import identified
from solvers.path.leave_one_out import ridge_residuals
from solvers.path.method import Method
from solvers.path.problem import Problem
from solvers.path.study import Convention
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats
from solvers.types.path import Path


@dataclass(frozen=True)
class Ols(Method):
    """Least squares, with no penalty and no lambda. With another family, the plain GLM."""

    name = "ols"
    penalized = False

    def span(self, problem: Problem) -> tuple[float, float]:
        return 0.0, 0.0

    def path(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None = None) -> Path:
        """Unlike a reported fit, this tolerates columns that are collinear, as they may be in one fold."""
        if can_separate(problem.loss):  # With too few rows it is sure to, which would take long to prove.
            require_rows(problem.loss, identified(problem, np.arange(problem.p)))
        none = ElasticNetPenalty.none(*problem.bounds)
        start = start or replace(problem.loss.null, support=np.arange(len(none.rest)), values=none.rest[None])
        path = solve_path(problem.loss, none, lambdas, min(tolerance, 1e-8), start)
        refuse_separation(problem.loss, none, path[-1:])
        return path

    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        return ""

    def leave_one_out(self, problem: Problem, lambdas: Floats) -> Floats | None:
        return ridge_residuals(problem, lambdas)
