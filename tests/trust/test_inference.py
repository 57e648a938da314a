import numpy as np
import pytest
from pytest import approx
from scipy import signal

from solvers.families import Binomial, Gaussian, Poisson
from solvers.inference.intervals import infer
from solvers.methods import ElasticNet, Lasso
from solvers.path.study import Study
from solvers.types.table import Table
from tests.cases.tables import columns, frame
from tests.solvers.problems import draw, request

ROUTE = "/v1/inference"


def covered(X, y, beta, method, lambda_, **fields):
    """Whether each 95% interval holds its true coefficient, and whether that is zero."""
    names = [str(j) for j in range(X.shape[1])]
    table = infer(
        Study(Table(names, np.ascontiguousarray(X.T), names, {}), names, y, **fields), method, lambda_
    ).table
    (lower,), (upper,), true = *table.interval(0.95), beta[list(map(int, table.names))]
    return np.array([(lower <= true) & (true <= upper), true == 0])


@pytest.mark.parametrize(("n", "p", "runs", "lambda_"), [(100, 10, 100, 0.1), (50, 80, 80, None)])
def test_debiased_intervals_cover_95_percent(n, p, runs, lambda_):
    random, beta, results = np.random.default_rng(0), np.zeros(p), []
    beta[:4] = [2, 1, -1.5, 0.4]
    for _ in range(runs):
        X, weights = signal.lfilter([1], [1, -0.5], random.normal(size=(n, p))), random.uniform(0.5, 2, n)
        y = X @ beta + random.normal(size=n) / np.sqrt(weights)
        results.append(covered(X, y, beta, Lasso(), lambda_, weights=weights))
    hits, null = np.hstack(results)
    assert hits[null].mean() == approx(0.95, abs=0.02)
    assert hits[~null].mean() == approx(0.95, abs=0.03)


@pytest.mark.parametrize(
    ("family", "n", "p", "lambda_"),
    [(Gaussian(), 120, 150, 0.4), (Binomial(), 600, 20, 0.04), (Poisson(), 400, 20, 0.3)],
)
def test_intervals_from_splitting_cover_95_percent(family, n, p, lambda_):
    random, beta, results = np.random.default_rng(1), np.zeros(p), []
    beta[:2] = {"gaussian": [2, -2], "binomial": [1, -1], "poisson": [0.5, -0.5]}[family.name]
    for seed in range(80):
        X = random.normal(size=(n, p))
        y = {
            "gaussian": lambda mean: mean + random.normal(size=n),
            "binomial": lambda mean: 1.0 * (random.random(n) < mean),
            "poisson": lambda mean: 3.0 * random.poisson(mean),  # thrice the variance that the family allows
        }[family.name](family.mean(X @ beta))
        results.append(covered(X, y, beta, ElasticNet(0.9), lambda_, family=family, seed=seed))
    hits, null = np.hstack(results)
    assert null.sum() > 40 and hits.mean() == approx(0.95, abs=0.03)


def test_with_many_rows_debiasing_gives_least_squares(post):
    body = {"data": columns("credit"), "target": "Balance"}
    answer, fit = post(ROUTE, body), post("/v1/fit", body | {"method": "ols"})
    assert answer["estimates"] == approx(fit["coefficients"])
    assert answer["p_values"].items() <= fit["summary"]["p_values"].items()
    ordered = sorted(answer["p_values"], key=answer["p_values"].get)
    holm = np.maximum.accumulate([answer["p_values"][name] * (11 - k) for k, name in enumerate(ordered)])
    assert [answer["adjusted_p_values"][name] for name in ordered] == approx(holm.clip(max=1))
    assert set(answer["significant"]) == {"Income", "Limit", "Cards", "Student[Yes]"}


def test_splitting_selects_on_one_half_and_tests_on_the_other(post):
    body = {"target": "type", "family": "binomial"}
    answer = post(ROUTE, body | {"data": columns("pima"), "lambda": 0.05})
    first = np.setdiff1d(np.arange(len(frame("pima"))), answer["held_out"])
    assert (
        answer["selected"]
        == post("/v1/fit", body | {"data": columns("pima", first), "lambda": 0.05})["selected"]
    )
    body |= {"data": columns("pima", answer["held_out"]), "features": answer["selected"], "method": "ols"}
    summary = post("/v1/fit", body)["summary"]
    assert answer["p_values"] == approx({name: summary["p_values"][name] for name in answer["selected"]})


def test_wide_estimates_follow_the_units_and_copies_get_no_interval(post):
    X, y = draw(2, 40, 60)
    X[:, 9], X[:, 10] = X[:, 0], 1
    plain, scaled = post(ROUTE, request(X, y)), post(ROUTE, request(X * 10 + 3, y * 1000))
    assert [name for name, value in plain["p_values"].items() if value is None] == ["x0", "x9", "x10"]
    assert "collinear" in [each["code"] for each in plain["warnings"]]
    assert scaled["upper"]["x1"] == approx(100 * plain["upper"]["x1"])


def test_a_refit_says_that_its_p_values_ignore_selection(post):
    refit = post("/v1/fit", request(*draw(3, 40, 5), refit=True) | {"lambda": 0.2})["refit"]
    assert "selection_ignored" in [each["code"] for each in refit["warnings"]]
