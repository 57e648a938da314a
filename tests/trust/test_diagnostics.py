import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.cases.tables import columns, frame
from tests.solvers.problems import draw, request

ROUTE = "/v1/diagnostics"


def standardized(X, weights):
    centred = X - np.average(X, axis=0, weights=weights)
    return centred / np.sqrt(np.average(centred**2, axis=0, weights=weights))


def inflation(column, others):
    others = np.column_stack([np.ones(len(column)), others])
    return column.var() / (column - others @ np.linalg.lstsq(others, column)[0]).var()


@pytest.mark.parametrize(("n", "p"), [(50, 8), (20, 19), (20, 20), (20, 60)])
def test_singular_values_and_shrinkage_are_those_of_the_weighted_design(post, n, p):
    X, y = draw(0, n, p)
    weights = np.random.default_rng(0).gamma(2, size=n)
    answer = post(ROUTE, request(X, y, method="ridge", convention="rss", weights=weights) | {"lambda": 3})
    values = np.linalg.svdvals(standardized(X, weights) * np.sqrt(weights)[:, None])
    assert answer["singular_values"] == approx(values, abs=1e-9)
    assert answer["shrinkage_factors"] == approx(values**2 / (values**2 + 3), abs=1e-9)
    assert answer["effective_df"] == approx(sum(answer["shrinkage_factors"]))
    assert answer["condition_number"] == (approx(values[0] / values[-1]) if p < n else None)
    assert (answer["vif"]["x0"] is None) == (p >= n)
    assert answer["meanings"].keys() == answer.keys() - {"warnings", "meanings", "fit"}


def test_nearly_collinear_spectra_keep_their_digits(post):
    X = frame("meats").drop(columns="fat").to_numpy()
    answer = post(ROUTE, {"data": columns("meats"), "target": "fat", "method": "ridge", "lambda": 1})
    assert answer["singular_values"] == approx(np.linalg.svdvals(standardized(X, None)), rel=1e-7)
    assert answer["vif"]["x_050"] == approx(inflation(X[:, 49], np.delete(X, 49, axis=1)), rel=1e-6)


def test_only_the_columns_in_an_exact_dependence_have_no_inflation(post):
    X, y = draw(1, 40, 4)
    answer = post(ROUTE, request(np.column_stack([X, X[:, 0] - X[:, 1], 0 * y]), y) | {"lambda": 0.1})
    assert [name for name, value in answer["vif"].items() if value is None] == ["x0", "x1", "x4", "x5"]
    assert answer["vif"]["x3"] == approx(inflation(X[:, 3], X[:, :3]))
    assert (answer["condition_number"], answer["singular_values"][4:]) == (None, [0, 0])


@pytest.mark.parametrize("intercept", [True, False])
def test_coding_every_level_is_not_taken_for_collinearity(post, intercept):
    random, (X, y) = np.random.default_rng(2), draw(2, 60, 1)
    table = pd.DataFrame(
        {"x": X[:, 0], "a": random.choice(list("uvw"), 60), "b": random.choice(list("pqr"), 60)}
    )
    body = {"data": {"columns": table.assign(y=y).to_dict("list")}, "target": "y", "intercept": intercept}
    answer = post(ROUTE, body | {"lambda": 0.1, "standardize": "columns"})
    Z = pd.get_dummies(table).to_numpy(float)
    values = np.linalg.svdvals((Z - intercept * Z.mean(axis=0)) / Z.std(axis=0))
    assert answer["singular_values"] == approx(values, abs=1e-9)
    assert answer["condition_number"] == approx(values[0] / values[values > 1e-9][-1])
    if intercept:
        expected = [inflation(Z[:, j], Z[:, [0, 4, 5]]) for j in (1, 2, 3)]
        assert [answer["vif"][f"a[{level}]"] for level in "uvw"] == approx(expected)


@pytest.mark.parametrize("family", ["gaussian", "logit"])
@pytest.mark.parametrize(("n", "p"), [(200, 12), (60, 300)])
def test_the_conditions_follow_their_definitions(post, family, n, p):
    X, y = draw(3, n, p, family)
    answer = post(ROUTE, request(X, y, family) | {"lambda": 0.3 if family == "gaussian" else 0.06})
    b = np.array(list(answer["fit"]["standardized_coefficients"].values()))
    eta = answer["fit"]["intercept"] + X @ list(answer["fit"]["coefficients"].values())
    weights = np.ones(n) if family == "gaussian" else 1 / (2 + 2 * np.cosh(eta))
    Z, S = standardized(X, None), b != 0
    Z -= np.average(Z, axis=0, weights=weights)
    C = Z.T * weights @ Z
    value = np.abs(C[~S][:, S] @ np.linalg.solve(C[S][:, S], np.sign(b[S]))).max()
    variance = ((y - eta) ** 2).sum() / (n - S.sum() - 1) if family == "gaussian" else 1 / weights.mean()
    threshold = np.sqrt(variance * 2 * np.log(p) / n)
    assert (answer["irrepresentable"]["value"], answer["irrepresentable"]["holds"]) == (
        approx(value),
        value < 1,
    )
    assert answer["beta_min"]["threshold"] == approx(threshold)
    assert answer["beta_min"]["holds"] == (np.abs(b[S]).min() > threshold)


def test_a_copy_of_a_selected_column_fails_the_irrepresentable_condition(post):
    X, y = draw(4, 80, 3)
    assert post(ROUTE, request(X[:, [0, 1, 2, 0]], y) | {"lambda": 0.1})["irrepresentable"]["holds"] is False


def test_outliers_do_not_hide_the_effects_that_the_lad_lasso_finds(post):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 5))
    y = 2 * X[:, 0] + random.normal(size=400) + 1e4 * (np.arange(400) < 8)
    found = post(ROUTE, request(X, y, method="lad_lasso") | {"lambda": 0.15})["beta_min"]
    assert found["holds"] and found["threshold"] == approx(np.sqrt(2 * np.log(5) / 400), rel=0.25)
