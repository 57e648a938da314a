"""adelie. Its `cv_grpnet` takes neither given folds nor given lambdas, so CV is built on `path`."""

from typing import Any

import adelie
import numpy as np
from scipy import sparse

from benchmarks.peers.tools import THREADS, Standardized
from benchmarks.problem import Problem, Solution


def path(problem: Problem, gram: bool = False) -> Solution:
    data = Standardized(problem)
    options: dict[str, Any] = {"alpha": problem.l1_ratio, "lmda_path": data.lambdas, "n_threads": THREADS}
    options |= {"early_exit": False, "progress_bar": False}
    if problem.group_size > 1:
        options["groups"] = np.arange(0, data.Z.shape[1], problem.group_size)
    if problem.bounds is not None:
        limits = np.clip(np.outer(data.scales, problem.bounds) / problem.y_scale, -1e30, 1e30)
        options["constraints"] = [adelie.constraint.box(limit[:1], limit[1:]) for limit in limits]
    if gram:
        Z, y, mean = data.least_squares()
        state = adelie.gaussian_cov(np.asfortranarray(Z.T @ Z) / len(y), Z.T @ y / len(y), **options)
        return data.solution(mean, state.betas.toarray())
    loss = getattr(adelie.glm, problem.family["name"])(data.y, weights=problem.shares)
    Z = adelie.matrix.sparse(data.Z, n_threads=THREADS) if sparse.issparse(data.Z) else data.Z
    state = adelie.grpnet(Z, loss, offsets=problem.offset, **options)
    return data.solution(state.intercepts, state.betas.toarray())
