"""The harness's own lambda grid and `kkt`. It shares no code with any tool that it judges."""

from dataclasses import replace

import numpy as np
from scipy import special

from benchmarks.problem import Problem, Solution

VARIANCE_POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0, "inverse_gaussian": 3.0}


def variance_power(problem: Problem) -> float:
    return problem.family.get("power", VARIANCE_POWERS[problem.family["name"]])


def response(problem: Problem) -> np.ndarray:
    """The response as rows × classes."""
    if problem.family["name"] == "multinomial":
        return np.equal.outer(problem.y, np.unique(problem.y)).astype(float)
    return problem.y[:, None]


def linear_predictor(problem: Problem, coefficients: np.ndarray) -> np.ndarray:
    eta = problem.design @ coefficients[1:] + coefficients[0]
    return eta if problem.offset is None else eta + problem.offset[:, None]


def loss_slope(problem: Problem, eta: np.ndarray) -> np.ndarray:
    """The weighted loss's derivative in the linear predictor, under each family's default link."""
    y = response(problem)
    match problem.family["name"]:
        case "gaussian":
            slope = eta - y
        case "binomial":
            slope = special.expit(eta) - y
        case "multinomial":
            slope = special.softmax(eta, axis=1) - y
        case _:
            slope = (np.exp(eta) - y) * np.exp((1 - variance_power(problem)) * eta)
    return problem.shares[:, None] * slope


def standardized_gradient(problem: Problem, slope: np.ndarray) -> np.ndarray:
    means, scales = problem.moments
    return (problem.design.T @ slope - np.outer(means, slope.sum(axis=0))) / scales[:, None]


def null_predictor(problem: Problem) -> np.ndarray:
    """The intercept-only model's linear predictor. Classes take no offset here."""
    w, y = problem.shares, response(problem)
    offset = np.zeros((len(w), 1)) if problem.offset is None else problem.offset[:, None]
    match problem.family["name"]:
        case "gaussian":
            return offset + w @ (y - offset)
        case "binomial":
            return offset + special.logit(w @ y)
        case "multinomial":
            return offset + np.log(w @ y)
    tilt = np.exp((1 - variance_power(problem)) * offset)
    return offset + np.log((w @ (y * tilt)) / (w @ (np.exp(offset) * tilt)))


def with_grid(problem: Problem, count: int = 100) -> Problem:
    """Add the default grid. Ridge has no largest lambda, and gets glmnet's stand-in for it."""
    gradient = standardized_gradient(problem, loss_slope(problem, null_predictor(problem)))
    largest = np.abs(gradient).max() / max(problem.l1_ratio, 1e-3)
    n, p = problem.design.shape
    return replace(problem, lambdas=largest * np.geomspace(1, 1e-2 if n < p else 1e-4, count))


def worst_kkt(problem: Problem, solution: Solution) -> float:
    """The largest violation of the elastic net's optimality conditions, over lambda."""
    scales, ratio = problem.moments[1][:, None], problem.l1_ratio
    low, high = problem.bounds if problem.bounds is not None else (-np.inf, np.inf)
    violations = []
    for lam, coefficients in zip(solution.lambdas, solution.coefficients, strict=True):
        beta = coefficients[1:]
        slope = loss_slope(problem, linear_predictor(problem, coefficients))
        smooth = standardized_gradient(problem, slope) + lam * (1 - ratio) * beta * scales / problem.y_scale
        # How fast the objective falls on raising or lowering a coefficient, where its bound allows that.
        up = np.where(beta < high - 1e-9, -smooth - lam * ratio * np.where(beta >= 0, 1, -1), 0)
        down = np.where(beta > low + 1e-9, smooth - lam * ratio * np.where(beta <= 0, 1, -1), 0)
        violations.append(np.max([up.max(), down.max(), np.abs(slope.sum(axis=0)).max()]) / lam)
    return float(np.max(violations))
