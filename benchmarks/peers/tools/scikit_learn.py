"""scikit-learn's least-squares paths. Its CV classes cannot standardize by fold, so CV is built on `path`."""

import numpy as np
from scipy.interpolate import interp1d
from sklearn.linear_model import enet_path, lars_path_gram, ridge_regression

from benchmarks.peers.tools import Standardized
from benchmarks.problem import Problem, Solution


def path(problem: Problem, solver: str = "descent") -> Solution:
    data = Standardized(problem)
    Z, y, mean = data.least_squares()
    n, p = Z.shape
    if solver in ("svd", "cholesky"):  # ridge, with a copy of the response for each lambda
        copies = np.repeat(y[:, None], len(data.lambdas), axis=1)
        return data.solution(mean, ridge_regression(Z, copies, n * data.lambdas, solver=solver))
    if solver == "lars":  # the lasso path is linear between its knots
        knots, _, slopes = lars_path_gram(
            Z.T @ y, Z.T @ Z, n_samples=n, method="lasso", alpha_min=data.lambdas[-1], max_iter=10 * p
        )
        return data.solution(mean, interp1d(knots, slopes)(np.clip(data.lambdas, knots[-1], knots[0])).T)
    gram = {"precompute": Z.T @ Z, "Xy": Z.T @ y} if n > p else {"precompute": False}
    positive = problem.bounds is not None  # the only bounds it knows
    slopes = enet_path(
        Z, y, l1_ratio=problem.l1_ratio, alphas=data.lambdas, positive=positive, check_input=False, **gram
    )[1]
    return data.solution(mean, slopes.T)
