"""scipy's HiGHS, started cold at each lambda, on the smallest form of each linear program."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from benchmarks.peers.tools import Standardized
from benchmarks.problem import Problem, Solution

solve = partial(linprog, options={"presolve": False})  # Here it only costs time.


def path(problem: Problem) -> Solution:
    data = Standardized(problem)
    if problem.method["name"] == "lad_lasso":
        return _lad(data)
    Z, y, mean = data.least_squares()
    return data.solution(mean, _dantzig(Z, y, data.lambdas))


def _lad(data: Standardized) -> Solution:
    """The dual has a row for each coefficient, and the coefficients are its multipliers."""
    (n, p), quantile = data.Z.shape, data.problem.method.get("quantile", 0.5)
    rows = sparse.hstack([np.vstack([np.ones(n), data.Z.T]), sparse.eye(p + 1, p, -1)], format="csc")
    costs, models = np.append(-data.y, np.zeros(p)), []
    for lam in data.problem.lambdas:  # Unlike a squared loss, this one scales as the penalty does.
        bounds = np.repeat([[2 * quantile - 2, 2 * quantile], [-n * lam, n * lam]], [n, p], axis=0)
        result = solve(costs, A_eq=rows, b_eq=np.zeros(p + 1), bounds=bounds)
        models.append(-result.eqlin.marginals)
    return data.solution(np.array(models)[:, 0], np.array(models)[:, 1:])


def _dantzig(Z: np.ndarray, y: np.ndarray, lambdas: np.ndarray) -> np.ndarray:
    """The variables are the coefficients' two parts, the correlations and, if they are fewer, residuals."""
    (n, p), slopes = Z.shape, []
    if residuals := n * (n < p):
        blocks = [[Z, -Z, None, sparse.eye(n)], [None, None, sparse.eye(p), -Z.T / n]]
        rows, sides = sparse.bmat(blocks, format="csc"), np.append(y, np.zeros(p))
    else:
        gram = Z.T @ Z / n
        rows, sides = sparse.hstack([gram, -gram, sparse.eye(p)], format="csc"), Z.T @ y / n
    counts = [2 * p, p, residuals]
    for lam in lambdas:
        bounds = np.repeat([[0, np.inf], [-lam, lam], [-np.inf, np.inf]], counts, axis=0)
        x = solve(np.repeat([1.0, 0, 0], counts), A_eq=rows, b_eq=sides, bounds=bounds).x
        slopes.append(x[:p] - x[p : 2 * p])
    return np.array(slopes)
