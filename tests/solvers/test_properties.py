"""What must hold for every method and family, whatever its mathematics."""

import numpy as np
import pytest

from solvers.methods import METHODS
from tests.solvers.problems import FAMILIES, draw

N, P = 70, 5
# Options that are required, or that would bring in an inner cross-validation, whose folds follow row order.
OPTIONS = {
    "adaptive_lasso": {"initial_lambda": 0.01},
    "bridge": {"q": 0.5},
    "cap": {"groups": {"g": ["x0", "x1", "x2"], "h": ["x2"], "k": ["x3", "x4"]}},
    "fused_lasso": {"chains": [["x0", "x1", "x2", "x3", "x4"]]},
    "group_lasso": {"groups": {"g": ["x0", "x1"], "h": ["x2", "x3"]}},
    "tree": {"min_leaf": 1, "max_depth": 3},
}
SINGLE = set(FAMILIES) - {"multinomial"}
SUPPORTED = {
    "cap": SINGLE,
    "dantzig": {"gaussian"},
    "fused_lasso": SINGLE,
    "group_lasso": SINGLE,
    "lad_lasso": {"gaussian"},
    "tree": set(FAMILIES) - {"gaussian-log", "negative_binomial"},
}
PAIRS = [
    (method, family) for method in METHODS for family in FAMILIES if family in SUPPORTED.get(method, FAMILIES)
]


def body_of(method, family, X, y, order=range(P), **fields):
    data = {"columns": {**{f"x{j}": X[:, j].tolist() for j in order}, "y": y.tolist()}}
    spelled = {"name": method, **OPTIONS.get(method, {})}
    return {"data": data, "target": "y", "method": spelled, "family": FAMILIES[family], **fields}


def predictions(post, fit, X):
    data = {"columns": {f"x{j}": X[:, j].tolist() for j in range(P)}}
    found = post("/v1/predict", {"model": fit["model"], "data": data})["predictions"]
    return np.array([list(row.values()) if isinstance(row, dict) else row for row in found])


@pytest.mark.parametrize(("method", "family"), PAIRS)
def test_invariances(post, method, family):
    X, y = draw(len(method), N, P, family)
    answer = post("/v1/cv", body_of(method, family, X, y, n_lambdas=8, lambda_min_ratio=0.02, folds=3))
    assert answer["converged"]
    at = {"method": answer["method"], "lambda": answer["lambdas"][len(answer["lambdas"]) // 2]}

    def fitted(X, y, scored, **fields):
        fit = post("/v1/fit", {**body_of(method, family, X, y, **fields), **at})
        assert fit["converged"]
        return pytest.approx(predictions(post, fit, scored), rel=2e-5, abs=2e-5)

    expected = fitted(X, y, X).expected
    rows = np.random.default_rng(0).permutation(N)
    assert expected == fitted(X[rows], y[rows], X)
    assert expected == fitted(X, y, X, order=[3, 0, 4, 2, 1])
    assert expected == fitted(X, y, X, weights=[1e5] * N)
    # Fused features share a scale, so only a common factor leaves them alone.
    moved = X * (1e3 if method == "fused_lasso" else [1e-6, 1e6, 3, 1, 0.1]) + [0, -1e9, 1e7, 0, 5]
    assert expected == fitted(moved, y, moved)

    counts = np.resize([2, 0, 1, 3, 1], N)
    repeated = fitted(X.repeat(counts, axis=0), y.repeat(counts), X[counts > 0])
    assert repeated.expected == fitted(X, y, X[counts > 0], weights=counts.tolist())


@pytest.mark.parametrize("method", METHODS)
def test_a_fit_lies_on_the_path(post, method):
    X, y = draw(0, N, P)
    path = post("/v1/path", body_of(method, "gaussian", X, y, tolerance=1e-8))
    assert path["converged"]
    k = len(path["lambdas"]) // 3
    fit = post("/v1/fit", body_of(method, "gaussian", X, y, **{"lambda": path["lambdas"][k]}))
    assert fit["metrics"]["deviance_explained"] == pytest.approx(path["deviance_explained"][k])
    assert fit["metrics"]["n_selected"] == path["n_selected"][k]


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_response_gives_the_intercept(post, method):
    X, _ = draw(0, N, P)
    answer = post("/v1/cv", body_of(method, "gaussian", X, np.full(N, 2.7), n_lambdas=5, folds=3))
    assert predictions(post, answer["fit"], X) == pytest.approx(2.7)


@pytest.mark.parametrize("method", [method for method in METHODS if method in SUPPORTED])
def test_other_families_are_refused(post, method):
    family = "multinomial" if SUPPORTED[method] == SINGLE else "negative_binomial"
    assert family in post("/v1/path", body_of(method, family, *draw(0, N, P, family)), 422)["detail"]
