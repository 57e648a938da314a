"""Beyond the lasso: the relaxed lasso's 10-fold CV over five values of gamma, and paths of 100 lambdas for
SCAD, MCP and the bridge with q = 1/2, whose `kkt` is that of stationarity. Least squares, unless a family is
named."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.cases import Comparison
from benchmarks.optimality import linear_predictor, loss_slope, standardized_gradient
from benchmarks.peers import SKGLM, Peer
from benchmarks.problem import Problem, Solution
from benchmarks.workloads import synthetic

RELAXED_GLMNET = Peer("glmnet", "glmnet_relaxed.R", threaded=False)
CURVED_SKGLM = Peer("skglm", "skglm_curved.py", threaded=False)
SHAPES = [(200, 20, 0.3), (20_000, 100, 0.5), (200, 5000, 0.3)]
METHODS: dict[str, dict[str, Any]] = {
    "relaxed": {"name": "relaxed_lasso"},
    "scad": {"name": "scad"},
    "mcp": {"name": "mcp"},
    "root": {"name": "bridge", "q": 0.5},
}


def workload(shape: tuple[int, int, float], method: dict[str, Any], family: str) -> Problem:
    problem = synthetic(*shape, family, method=method)
    if method["name"] != "bridge":
        return problem
    top = problem.lambdas[0]  # A coefficient leaps from zero once its pull exceeds 1.5 lambda^(2/3).
    return replace(problem, lambdas=problem.lambdas / top * (top / 1.5) ** 1.5)


def gradient_at(problem: Problem, coefficients: np.ndarray) -> np.ndarray:
    return standardized_gradient(problem, loss_slope(problem, linear_predictor(problem, coefficients)))[:, 0]


def stationarity(problem: Problem, solution: Solution) -> float:
    worst = 0.0
    for lam, coefficients in zip(solution.lambdas, solution.coefficients, strict=True):
        gradient, b = gradient_at(problem, coefficients), coefficients[1:, 0] * problem.moments[1]
        t = np.abs(np.where(b == 0, 1, b))
        slope, threshold = {
            "scad": (np.clip((3.7 * lam - t) / 2.7, 0, lam), lam),
            "mcp": (np.maximum(lam - t / 3, 0), lam),
            "bridge": (lam / (2 * np.sqrt(t)), 1.5 * lam ** (2 / 3)),
        }[problem.method["name"]]
        missed = np.where(b == 0, np.abs(gradient) - threshold, np.abs(gradient + np.sign(b) * slope))
        worst = max(worst, missed.max() / lam)
    return worst


def blend_error(problem: Problem, solution: Solution) -> float:
    """On its support, a blend's gradient is gamma times lambda, for one of the gammas that are tuned."""
    lam, coefficients = solution.lambdas[0], solution.coefficients[0]
    shares = np.abs(gradient_at(problem, coefficients)[coefficients[1:, 0] != 0]) / lam
    return min(np.abs(shares - gamma).max(initial=0.0) for gamma in np.linspace(0, 1, 5))


def case(label: str, shape: tuple[int, int, float], family: str = "gaussian") -> Comparison:
    problem = partial(workload, shape, METHODS[label], family)
    name = f"{label} {shape[0]}x{shape[1]}" + f" {family}" * (family != "gaussian")
    if label == "relaxed":
        return Comparison(f"{name} cv", problem, "cv", (RELAXED_GLMNET,), 3, error=blend_error, cap=10)
    peer = CURVED_SKGLM if family == "gaussian" else SKGLM.using({"solver": "AndersonCD"})
    return Comparison(f"{name} path", problem, "path", (peer,), 2, error=stationarity, cap=10)


CASES = [case(label, shape) for label in METHODS for shape in SHAPES] + [
    case(label, shape, "binomial")
    for label in ("relaxed", "scad", "mcp")
    for shape in ((1000, 30, 0.3), (20_000, 100, 0.5))
]
