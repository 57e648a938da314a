"""skglm's solvers, warm-started along the path."""

from collections.abc import Callable
from typing import Any

import numpy as np
from skglm import datafits, penalties, solvers

from benchmarks.peers.tools import Standardized
from benchmarks.problem import Problem, Solution

LOSSES = {"binomial": datafits.Logistic, "poisson": datafits.Poisson, "gamma": datafits.Gamma}
CURVES = {"scad": lambda lam: penalties.SCAD(lam, 3.7), "mcp": lambda lam: penalties.MCPenalty(lam, 3.0)}


def path(problem: Problem, solver: str = "ProxNewton") -> Solution:
    data, name = Standardized(problem), problem.family["name"]
    y = 2 * data.y - 1 if name == "binomial" else data.y
    if problem.group_size > 1:
        loss, penalty = _grouped(problem)
    else:
        loss, penalty = LOSSES[name](), CURVES.get(problem.method["name"], penalties.L1)
    engine = getattr(solvers, solver)(fit_intercept=True)
    coefficients, eta = np.zeros(data.Z.shape[1] + 1), np.zeros(len(y))  # both are updated in place
    models = np.empty((len(data.lambdas), len(coefficients)))
    for model, lam in zip(models, data.lambdas, strict=True):
        model[:] = engine.solve(data.Z, y, loss, penalty(lam), coefficients, eta)[0]
    return data.solution(models[:, -1], models[:, :-1])


def _grouped(problem: Problem) -> tuple[Any, Callable[[float], Any]]:
    p, size = problem.X.shape[1], problem.group_size
    layout = np.arange(0, p + 1, size, dtype=np.int32), np.arange(p, dtype=np.int32)
    loss = datafits.LogisticGroup if problem.family["name"] == "binomial" else datafits.QuadraticGroup
    return loss(*layout), lambda lam: penalties.WeightedGroupL2(lam, np.full(p // size, size**0.5), *layout)
