"""A file a peer, and what the Python ones share. Each keeps its default tolerance."""

import os

import numpy as np
from scipy import sparse

from benchmarks.problem import Matrix, Problem, Solution

THREADS = int(os.environ.get("OMP_NUM_THREADS", "1"))


class Standardized:
    """A problem for a tool that does not standardize. Sparse columns are scaled, but not centred.

    Dividing the response and lambda by `y_scale` turns the glmnet convention into the usual one.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        X = problem.design
        self.Z: Matrix
        if sparse.issparse(X):
            self.means, self.scales = np.zeros(X.shape[1]), problem.moments[1]
            values = X.data / np.repeat(self.scales, np.diff(X.indptr))
            self.Z = sparse.csc_matrix((values, X.indices, X.indptr), shape=X.shape)
        else:
            self.means = problem.shares @ X
            self.Z = Z = X - self.means
            if problem.weights is None:
                variances = np.einsum("ij,ij->j", Z, Z) / len(Z)
            else:
                variances = np.einsum("ij,ij,i->j", Z, Z, problem.shares)
            self.scales = np.sqrt(np.where(variances > 0, variances, 1))
            Z *= 1 / self.scales
        self.y = problem.y / problem.y_scale
        self.lambdas = problem.lambdas / problem.y_scale

    def least_squares(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Dense rows and a centred response with the weights folded in, and the intercept."""
        mean, y = self.problem.shares @ self.y, self.y
        if self.problem.weights is None:
            return self.Z, y - mean, mean
        roots = np.sqrt(len(y) * self.problem.shares)
        self.Z *= roots[:, None]
        return self.Z, (y - mean) * roots, mean

    def solution(self, intercepts: np.ndarray | float, slopes: np.ndarray) -> Solution:
        """Back to the data's units, from `slopes` of lambda × column."""
        slopes = slopes / self.scales
        coefficients = np.column_stack([intercepts - slopes @ self.means, slopes]) * self.problem.y_scale
        return Solution(self.problem.lambdas[: len(slopes)], coefficients[:, :, None])
