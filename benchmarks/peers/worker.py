"""The Python side of `runner`. A tool's task is `task(problem, **options) -> Solution`.

A tool with no `cv` of its own gets one from its `path`. One that sets `CATEGORIES` gets codes, not dummies.
"""

import importlib
import json
import multiprocessing
import os
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import special

from benchmarks.optimality import response, variance_power
from benchmarks.problem import Problem, Solution

CPUS = os.sched_getaffinity(0)  # read before importing adelie, which pins its process to one
_inherited: tuple[Callable[[Problem], Solution], Problem]  # forked workers get the data without a copy


def cross_validate(path: Callable[[Problem], Solution], problem: Problem) -> Solution:
    """The model at `lambda_1se`, with the folds and the full fit spread over a process a core."""
    global _inherited
    _inherited = path, problem
    assert problem.folds is not None
    folds = np.unique(problem.folds)
    with multiprocessing.get_context("fork").Pool(len(CPUS), os.sched_setaffinity, (0, CPUS)) as pool:
        pending = pool.apply_async(_full_fit)
        scores, full = np.array(pool.map(_fold_scores, folds, chunksize=1)), pending.get()
    shares = np.array([problem.shares[problem.folds == fold].sum() for fold in folds])
    mean = shares @ scores
    se = np.sqrt(shares @ (scores - mean) ** 2 / (len(folds) - 1))
    chosen = [np.argmax(mean <= (mean + se)[np.nanargmin(mean)])]
    return Solution(full.lambdas[chosen], full.coefficients[chosen])


def _full_fit() -> Solution:
    path, problem = _inherited
    return path(problem)


def _fold_scores(fold: float) -> np.ndarray:
    path, problem = _inherited
    coefficients = path(problem.rows(np.flatnonzero(problem.folds != fold))).coefficients
    held_out = problem.rows(np.flatnonzero(problem.folds == fold))
    eta = held_out.design @ coefficients[:, 1:, 0].T + coefficients[:, 0, 0]
    if held_out.offset is not None:
        eta += held_out.offset[:, None]
    return held_out.shares @ _deviance(held_out, eta)


def _deviance(problem: Problem, eta: np.ndarray) -> np.ndarray:
    y = response(problem)
    match problem.family["name"]:
        case "gaussian":
            return (y - eta) ** 2
        case "binomial":
            return 2 * (np.logaddexp(0, eta) - y * eta)
        case "poisson":
            return 2 * (special.xlogy(y, y) - y - y * eta + np.exp(eta))
        case "gamma":
            return 2 * (eta - np.log(y) + y * np.exp(-eta) - 1)
    a = 1 - variance_power(problem)
    return 2 * (y ** (a + 1) / (a * (a + 1)) - y * np.exp(a * eta) / a + np.exp((a + 1) * eta) / (a + 1))


def main() -> None:
    job = json.loads(sys.argv[1])
    replies, sys.stdout = sys.stdout, sys.stderr
    tool = importlib.import_module(f"benchmarks.peers.tools.{Path(job['script']).stem}")
    warnings.simplefilter("ignore")  # kkt reports on convergence
    problem = Problem.load(Path(job["folder"]), categories=getattr(tool, "CATEGORIES", False))
    borrowed = job["task"] == "cv" and not hasattr(tool, "cv")
    solve = partial(getattr(tool, "path" if borrowed else job["task"]), **job["options"])
    solve(replace(problem, lambdas=problem.lambdas[:3]))
    if borrowed:
        solve = partial(cross_validate, solve)
    print("ready", file=replies, flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        solution = solve(replace(problem))  # a copy, without what the last run computed
        print(time.perf_counter() - start, file=replies, flush=True)
    solution.save(Path(job["folder"]))


if __name__ == "__main__":
    main()
