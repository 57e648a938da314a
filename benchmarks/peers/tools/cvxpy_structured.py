"""cvxpy on a fused chain or on groups' maxima, for least squares. It compiles once for all lambdas."""

import cvxpy as cp
import numpy as np

from benchmarks.peers.tools import Standardized
from benchmarks.problem import Problem, Solution


def path(problem: Problem, solver: str = "CLARABEL") -> Solution:
    if len(problem.lambdas) <= 3:  # The warm-up, which needs only the imports.
        problem = problem.rows(np.arange(10))
    data = Standardized(problem)
    Z, y, mean = data.least_squares()
    b, lam, ratio = cp.Variable(Z.shape[1]), cp.Parameter(nonneg=True), problem.l1_ratio
    if problem.method["name"] == "fused_lasso":
        shared = np.sqrt(np.mean(data.scales**2))
        Z, data.scales = Z * (data.scales / shared), shared
        penalty = ratio * cp.norm1(b) + (1 - ratio) * cp.tv(b)
    else:
        penalty = cp.sum(cp.max(cp.abs(cp.reshape(b, (-1, problem.group_size), "C")), axis=1))
    program = cp.Problem(cp.Minimize(cp.sum_squares(y - Z @ b) / (2 * len(y)) + lam * penalty))
    slopes = np.empty((len(data.lambdas), Z.shape[1]))
    for row, lam.value in zip(slopes, data.lambdas, strict=True):
        program.solve(solver, warm_start=True)
        row[:] = b.value
    return data.solution(mean, slopes)
