"""skglm's coordinate descent for SCAD, MCP and the square root, warm-started along the path."""

import numpy as np
from skglm import datafits, penalties, solvers

from benchmarks.peers.tools import Standardized
from benchmarks.problem import Problem, Solution


def path(problem: Problem) -> Solution:
    data, name = Standardized(problem), problem.method["name"]
    Z, y, mean = data.least_squares()
    if name == "bridge":
        # Zero always meets the subdifferential's condition, so only a fixed point's lets features enter.
        penalty, strategy, lambdas = penalties.L0_5(1.0), "fixpoint", data.lambdas / np.sqrt(problem.y_scale)
    else:
        penalty = penalties.SCAD(1.0, 3.7) if name == "scad" else penalties.MCPenalty(1.0, 3.0)
        strategy, lambdas = "subdiff", data.lambdas
    solver = solvers.AndersonCD(fit_intercept=False, ws_strategy=strategy)
    slopes = solver.path(Z, y, datafits.Quadratic(), penalty, lambdas)[1]
    return data.solution(mean, slopes.T)
