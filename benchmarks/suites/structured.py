"""Group lasso paths and 10-fold CV, and fused and CAP paths, of 100 lambdas on a stored dataset. For the
fused lasso and CAP the brackets hold the worst relative duality gap, since cvxpy gives no exact zeros."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.cases import Comparison, Workload, path_and_cv
from benchmarks.optimality import linear_predictor, loss_slope, null_predictor, standardized_gradient
from benchmarks.peers import ADELIE, SKGLM, Peer
from benchmarks.problem import Problem, Solution
from benchmarks.workloads import real, synthetic

GGLASSO = Peer("gglasso", "gglasso.R", threaded=False)
CVXPY = Peer("cvxpy", "cvxpy_structured.py", threaded=False).using({"solver": "CLARABEL"}, {"solver": "OSQP"})
WIDE = (ADELIE, GGLASSO, SKGLM.using({"solver": "GroupBCD"}))
TALL = (ADELIE.using({"gram": True}, {}), *WIDE[1:])
LOGISTIC = (ADELIE, GGLASSO, SKGLM.using({"solver": "GroupProxNewton"}))


def structured(workload: Workload, name: str, size: int = 0) -> Problem:
    """The workload under this method, in groups of `size`, with its own grid."""
    problem = workload()
    n, p = problem.X.shape
    groups = {f"g{start}": [f"x{start + j}" for j in range(size)] for start in range(0, p, size or p)}
    problem = replace(problem, method={"name": name} | ({"groups": groups} if size else {"l1_ratio": 0.5}))
    top = dual_norm(problem, pulls(problem, null_predictor(problem)))[0]
    return replace(problem, lambdas=top * np.geomspace(1, 1e-2 if n < p else 1e-4, 100))


def scales(problem: Problem) -> np.ndarray:
    own = problem.moments[1][:, None]
    return own if problem.group_size > 1 else np.full_like(own, np.sqrt(np.mean(own**2)))


def pulls(problem: Problem, eta: np.ndarray) -> np.ndarray:
    """Minus the gradient in the standardized coefficients, as columns × lambdas."""
    gradient = standardized_gradient(problem, loss_slope(problem, eta))
    return -gradient * problem.moments[1][:, None] / scales(problem)


def by_group(problem: Problem, values: np.ndarray) -> np.ndarray:
    return values.reshape(-1, problem.group_size, values.shape[1])


def dual_norm(problem: Problem, pull: np.ndarray) -> np.ndarray:
    """The least lambda that holds each of these pulls at zero."""
    if problem.method["name"] == "group_lasso":
        return np.linalg.norm(by_group(problem, pull), axis=1).max(axis=0) / np.sqrt(problem.group_size)
    if problem.method["name"] == "cap":
        return np.abs(by_group(problem, pull)).sum(axis=1).max(axis=0)
    # Bisect on whether every run's pull is within what its members and its two ends can hold.
    ratio, sums = problem.l1_ratio, np.vstack([np.zeros(pull.shape[1]), pull.cumsum(axis=0)])
    places = np.arange(len(sums))[:, None]
    ends = (1 - ratio) * (places % len(pull) > 0)
    low, high = np.zeros(pull.shape[1]), np.abs(pull).max(axis=0) / ratio
    for _ in range(60):
        lam = (low + high) / 2
        walks = np.stack([sums, -sums]) - lam * ratio * places
        holds = (walks - lam * ends <= np.minimum.accumulate(walks + lam * ends, axis=1)).all(axis=(0, 1))
        low, high = np.where(holds, low, lam), np.where(holds, lam, high)
    return high


def group_kkt(problem: Problem, solution: Solution) -> float:
    coefficients, limit = solution.coefficients[:, :, 0].T, solution.lambdas * np.sqrt(problem.group_size)
    pull = by_group(problem, pulls(problem, linear_predictor(problem, coefficients)))
    b = by_group(problem, coefficients[1:] * scales(problem))
    sizes = np.linalg.norm(b, axis=1, keepdims=True)
    moving = np.abs(pull - limit * b / np.maximum(sizes, 1e-300)).max(axis=1)
    violations = np.where(sizes[:, 0] > 0, moving, np.linalg.norm(pull, axis=1) - limit)
    return float(np.max(violations / solution.lambdas, initial=0))


def duality_gap(problem: Problem, solution: Solution) -> float:
    coefficients, lambdas, y = solution.coefficients[:, :, 0].T, solution.lambdas, problem.y[:, None]
    eta, b, ratio = (
        linear_predictor(problem, coefficients),
        coefficients[1:] * scales(problem),
        problem.l1_ratio,
    )
    if problem.method["name"] == "cap":
        penalty = np.abs(by_group(problem, b)).max(axis=1).sum(axis=0)
    else:
        penalty = ratio * np.abs(b).sum(axis=0) + (1 - ratio) * np.abs(np.diff(b, axis=0)).sum(axis=0)
    primal = np.mean((y - eta) ** 2, axis=0) / 2 + lambdas * penalty
    dual = (y - eta - np.mean(y - eta, axis=0)) * np.minimum(
        1, lambdas / dual_norm(problem, pulls(problem, eta))
    )
    return float(np.max(1 - np.mean(dual * (y - dual / 2), axis=0) / primal))


def grouped(n: int, p: int, size: int, family: str, peers: tuple[Peer, ...]) -> list[Comparison]:
    workload = partial(structured, partial(synthetic, n, p, 0.3, family), "group_lasso", size)
    return path_and_cv(f"group {family} {n}x{p}", workload, peers, (2, 2), error=group_kkt)


def tied(title: str, workload: Workload) -> list[Comparison]:
    methods = {
        "fused": partial(structured, workload, "fused_lasso"),
        "cap": partial(structured, workload, "cap", 10),
    }
    return [
        Comparison(f"{name} {title} path", problem, "path", (CVXPY,), 20, error=duality_gap, cap=15)
        for name, problem in methods.items()
    ]


CASES = [
    *grouped(500, 10_000, 5, "gaussian", WIDE),
    *grouped(50_000, 300, 10, "gaussian", TALL),
    *grouped(500, 10_000, 5, "binomial", LOGISTIC),
    *grouped(50_000, 300, 10, "binomial", LOGISTIC),
    *tied("meats", partial(real, "modeldata", "meats", "fat", drop=("water", "protein"))),
    *tied("1000x2000", partial(synthetic, 1000, 2000, 0.5)),
]
