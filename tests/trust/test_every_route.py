"""What holds for all five routes: any method, family or table gets an answer or a reason."""

import numpy as np
import pytest
from pytest import approx

from solvers.kernels import parallel
from solvers.methods import METHODS
from tests.solvers.problems import FAMILIES, draw, request

QUICK = {
    "diagnostics": {"lambda": 0.1},
    "posterior": {"draws": 100},
    "bias-variance": {"simulations": 4, "n_lambdas": 6},
    "stability": {"subsamples": 4, "n_lambdas": 20},
    "inference": {"lambda": 0.1},
}
OPTIONS = {"bridge": {"q": 1.5}}
DENSE = {"ridge", "bridge"}


def ask(post, route, body, status=200):
    return post(f"/v1/{route}", QUICK[route] | body, status)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("route", QUICK)
def test_every_method(post, route, method):
    body = request(*draw(0, 120, 5, correlation=0), method={"name": method, **OPTIONS.get(method, {})})
    body |= {"lambda": None} if method == "ols" and "lambda" in QUICK[route] else {}
    refused = {
        "posterior": METHODS.keys() - {"ridge", "lasso"},
        "stability": DENSE | {"ols"},
        "inference": DENSE | {"tree", "lad_lasso"},
    }
    if method in refused.get(route, ()):
        assert method in ask(post, route, body, 422)["detail"]
        return
    answer = ask(post, route, body)
    if route == "bias-variance" and method != "ols":
        assert answer["test_error"][0] > 1.5 * min(answer["test_error"])
    found = answer.get("significant", answer.get("paths", ["x0"]))
    assert "x0" in found


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("route", QUICK)
def test_every_family(post, route, family):
    body = request(*draw(1, 200, 5, family), family)
    if (route == "posterior" and family != "gaussian") or (route, family) == ("bias-variance", "multinomial"):
        assert FAMILIES[family]["name"] in ask(post, route, body, 422)["detail"]
    else:
        assert ask(post, route, body)


def numbers(value):
    if isinstance(value, dict | list):
        return [x for each in (value.values() if isinstance(value, dict) else value) for x in numbers(each)]
    return [value] if isinstance(value, float) else []


@pytest.mark.parametrize("route", QUICK)
@pytest.mark.parametrize(("n", "p"), [(60, 6), (30, 40)])
def test_a_sparse_matrix_and_weightless_rows_change_nothing(post, route, n, p):
    X, y = draw(2, n + 3, p)
    X[np.abs(X) < 0.5] = 0
    rows, cols = np.nonzero(X)
    sparse = {
        "shape": X.shape,
        "rows": rows.tolist(),
        "cols": cols.tolist(),
        "values": X[rows, cols].tolist(),
    }
    body = {"method": "ridge"} if route == "posterior" else {}
    dense = ask(post, route, request(X[:n], y[:n]) | body)
    body |= {"data": {"X": sparse, "y": y.tolist()}, "weights": [1] * n + [0] * 3}
    assert numbers(ask(post, route, body)) == approx(numbers(dense), rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("route", list(QUICK)[1:])
def test_the_seed_and_not_the_threads_sets_the_answer(post, monkeypatch, route):
    body = request(*draw(3, 300, 400 if route == "stability" else 80), method="lasso")
    body |= {"technique": "splitting"} if route == "inference" else {}
    threaded = ask(post, route, body)
    assert ask(post, route, body | {"seed": 1}) != threaded
    monkeypatch.setattr(parallel._spare, "count", 0)
    assert ask(post, route, body) == threaded


AWKWARD = {
    "one row": {"x": [1], "y": [2]},
    "three rows": {"x": [1, 2, 4], "z": [0, 1, 0], "y": [2, 1, 5]},
    "no features": {"y": list(range(12))},
    "constant column": {"x": [1] * 12, "y": list(range(12))},
    "constant response": {"x": list(range(12)), "y": [3] * 12},
    "perfect fit": {"x": list(range(12)), "z": [0, 1, 5] * 4, "y": list(range(12))},
    "copies": {"x": [0, 1, 5] * 4, "z": [0, 1, 5] * 4, "y": list(range(12))},
    "a level for each row": {"x": list("abcdefghijkl"), "y": list(range(12))},
    "gaps": {"x": [None, 1, 5] * 4, "z": ["a", "b", None, "c"] * 3, "y": list(range(12))},
    "extreme units": {"x": [0, 1e-80, 5e-80] * 4, "z": [1e80, 0] * 6, "y": [1e60 * k for k in range(12)]},
}


@pytest.mark.parametrize("table", AWKWARD)
@pytest.mark.parametrize("route", QUICK)
def test_an_awkward_table_earns_no_500(client, post, route, table):
    body = {"data": {"columns": AWKWARD[table]}, "target": "y", "missing": "impute"}
    for fields in (
        {},
        {"method": "ridge"},
        {"intercept": False, "standardize": False},
        {"family": "poisson"},
    ):
        status = client.post(f"/v1/{route}", json=QUICK[route] | body | fields).status_code
        ask(post, route, body | fields, 200 if status == 200 else 422)
