"""skglm's solvers, warm-started along the path."""

import numpy as np
from skglm import datafits, penalties, solvers

from benchmarks.peers.tools import Standardized
from benchmarks.problem import Problem, Solution

LOSSES = {"binomial": datafits.Logistic, "poisson": datafits.Poisson, "gamma": datafits.Gamma}


def path(problem: Problem, solver: str = "ProxNewton") -> Solution:
    data, name = Standardized(problem), problem.family["name"]
    y = 2 * data.y - 1 if name == "binomial" else data.y
    engine = getattr(solvers, solver)(fit_intercept=True)
    coefficients, eta = np.zeros(data.Z.shape[1] + 1), np.zeros(len(y))  # both are updated in place
    models = np.empty((len(data.lambdas), len(coefficients)))
    for model, lam in zip(models, data.lambdas, strict=True):
        model[:] = engine.solve(data.Z, y, LOSSES[name](), penalties.L1(lam), coefficients, eta)[0]
    return data.solution(models[:, -1], models[:, :-1])
