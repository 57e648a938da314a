"""Groups, hierarchies and chains as a caller names them."""

from itertools import pairwise

import cvxpy as cp
import numpy as np
import pytest

BANDS = ["<25", "25-40", "41-60", ">60"]  # not their sorted order
METHODS = ["group_lasso", "cap", {"name": "cap", "norm": 3}, "fused_lasso"]


@pytest.fixture(scope="module")
def policies():
    rng = np.random.default_rng(0)
    band, (a, b, c), age = rng.integers(4, size=400), rng.normal(size=(3, 400)), rng.uniform(18, 80, 400)
    sex = rng.integers(2, size=400)
    eta = np.array([1, 0, 0, -1])[band] + 0.2 * a + a * b + 0.5 * sex + (age > 50)
    columns = {
        "band": np.array(BANDS)[band],
        "sex": np.array(["f", "m"])[sex],
        "a": a,
        "b": b,
        "c": c,
        "age": age,
    }
    columns |= {"y": eta + 0.3 * rng.normal(size=400), "claims": rng.poisson(np.exp(0.7 * eta))}
    columns |= {"cost": rng.gamma(3, np.exp(0.3 * eta)), "lapsed": eta + rng.logistic(size=400) > 1}
    return {name: values.tolist() for name, values in columns.items()}


@pytest.fixture(scope="module")
def ask(post, policies):
    def send(route, method, features=("band", "sex", "a", "c"), status=200, **fields):
        body = {"data": {"columns": policies}, "target": "y", "features": list(features), "method": method}
        return post(f"/v1/{route}", body | {key.rstrip("_"): value for key, value in fields.items()}, status)

    return send


def fused(**options):
    return {"name": "fused_lasso", "l1_ratio": 0} | options


def bands(answer):
    return [run["features"] for run in answer["runs"]]


@pytest.mark.parametrize("method", ["group_lasso", {"name": "cap", "norm": 2}, "cap"])
def test_a_term_enters_whole(ask, method):
    path = ask("path", method, ["band", {"column": "age", "basis": "natural_spline", "df": 3}, "c"])
    for term, width in (("band[", 4), ("age[", 3)):
        used = (
            np.array([values for name, values in path["coefficients"].items() if name.startswith(term)]) != 0
        )
        assert set(used.sum(axis=0)) == {0, width}


def test_a_fully_coded_category_has_the_solution_that_sums_to_zero(ask):
    answer = ask("fit", "group_lasso", lambda_=1e-5)
    assert answer["converged"] and answer["selected_groups"] == ["band", "sex", "a", "c"]
    assert sum(answer["coefficients"][f"band[{band}]"] for band in BANDS) == pytest.approx(0, abs=1e-8)


def test_group_weights_replace_the_roots_of_the_sizes(ask):
    def coefficients(lambda_, **weights):
        method = {"name": "group_lasso", "groups": {"rest": ["sex", "a", "c"]}, "group_weights": weights}
        return ask("fit", method, lambda_=lambda_)["coefficients"]

    assert coefficients(0.05, band=4, rest=2 * 3**0.5) == pytest.approx(coefficients(0.1))
    free = coefficients(100, rest=0)
    assert [name for name, value in free.items() if value] == ["sex[m]", "a", "c"]


@pytest.mark.parametrize("norm", [2, 4, "inf"])
def test_an_interaction_waits_for_its_parents(ask, norm):
    features = ["a", "b", "c", "band", {"interaction": ["a", "b"]}, {"interaction": ["band", "c"]}]

    def orphans(hierarchy):
        path = ask("path", {"name": "cap", "norm": norm, "hierarchy": hierarchy}, features, n_lambdas=30)
        used = {name: np.array(values) != 0 for name, values in path["coefficients"].items()}
        assert path["converged"] and used["a:b"].any()
        return (used["a:b"] & ~(used["a"] & used["b"])).sum()

    assert orphans(True) == 0 < orphans(False)


def test_hierarchy_is_each_term_with_its_descendants(ask):
    features = ["a", "b", "c", {"interaction": ["a", "b"]}]
    groups = {"a": ["a", "a:b"], "b": ["b", "a:b"], "a:b": ["a:b"]}
    built, given = (
        ask("fit", {"name": "cap", "norm": 2} | options, features, lambda_=0.05)["coefficients"]
        for options in ({"hierarchy": True}, {"groups": groups})
    )
    assert built == pytest.approx(given) and built["a:b"] > 0


def test_levels_merge_in_the_order_given(ask):
    chain = [f"band[{band}]" for band in BANDS]
    answer = ask("fit", fused(chains=[chain]), lambda_=0.1)
    assert bands(answer) == [chain[:1], chain[1:3], chain[3:]]
    assert (
        answer["coefficients"][chain[1]]
        == answer["coefficients"][chain[2]]
        == answer["runs"][1]["coefficient"]
    )
    # Nothing else holds a whole category's level, so its first column is the base.
    assert answer["coefficients"]["band[25-40]"] == 0 and answer["metrics"]["df"] == 5


def test_a_reference_level_is_a_neighbour_at_zero(ask):
    chain = [f"band[{band}]" for band in BANDS]
    fields = {"lambda_": 0.03, "standardize": False}
    full = ask("fit", fused(chains=[chain]), ["band"], **fields)
    term = {"column": "band", "basis": "categorical", "reference": "41-60"}
    based = ask("fit", fused(chains=[chain]), [term], **fields)
    assert bands(based) == bands(full) and based["runs"][1] == {"features": chain[1:3], "coefficient": 0}
    assert based["metrics"]["mean_deviance"] == pytest.approx(full["metrics"]["mean_deviance"])


def test_the_two_levels_of_a_factor_can_merge(ask):
    apart, merged = (ask("fit", fused(chains=[["sex"]]), lambda_=lambda_) for lambda_ in (0.01, 1))
    assert bands(apart) == [["sex[f]"], ["sex[m]"]] and bands(merged) == [["sex[f]", "sex[m]"]]


def test_cross_validation_bands_steps(ask):
    steps = {"column": "age", "basis": "steps", "cuts": [30, 40, 50, 60, 70]}
    answer = ask("cv", fused(chains=[["age"]]), [steps, "band", "sex", "a", {"interaction": ["a", "b"]}])
    assert answer["converged"]
    assert bands(answer["fit"]) == [["age[1]", "age[2]", "age[3]"], ["age[4]", "age[5]", "age[6]"]]


def test_a_chain_steps_over_a_constant_column(post, policies):
    columns = {name: policies[name] for name in ("a", "b", "c", "y")} | {"flat": [1] * 400}
    body = {"data": {"columns": columns}, "target": "y", "method": fused(l1_ratio=0.2), "lambda": 0.02}
    gap, whole = (
        post("/v1/fit", body | {"features": names}) for names in (["a", "flat", "b", "c"], [*"abc"])
    )
    assert gap["coefficients"] == pytest.approx(whole["coefficients"] | {"flat": 0})


@pytest.mark.parametrize(("n", "side", "l1_ratio"), [(36, 1, 0), (36, 6, 0.2), (900, 30, 0)])
def test_denoising_a_signal_and_an_image(post, n, side, l1_ratio):
    rng = np.random.default_rng(0)
    y, cells = np.repeat([3.0, 0, -2], n // 3) + 0.3 * rng.normal(size=n), np.arange(n).reshape(side, -1)
    edges = [pair for line in (*cells, *cells.T) for pair in pairwise(line)]
    X = {"shape": [n, n], "rows": list(range(n)), "cols": list(range(n)), "values": [1] * n}
    method = fused(l1_ratio=l1_ratio, edges=[[f"x{j}", f"x{k}"] for j, k in edges])
    body = {"data": {"X": X, "y": y.tolist()}, "method": method, "lambda": 1.5, "convention": "rss"}
    answer = post("/v1/fit", body | {"intercept": False, "standardize": False})
    b, (left, right) = cp.Variable(n), np.array(edges).T
    penalty = l1_ratio * cp.norm1(b) + (1 - l1_ratio) * cp.norm1(b[left] - b[right])
    cp.Problem(cp.Minimize(cp.sum_squares(y - b) + 1.5 * penalty)).solve(
        "CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11
    )
    assert list(answer["coefficients"].values()) == pytest.approx(b.value, abs=1e-4)
    assert answer["converged"] and len(set(answer["coefficients"].values())) <= len(answer["runs"]) < n / 3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("target", "family"),
    [
        ("lapsed", {"name": "binomial", "link": "probit"}),
        ("claims", "tweedie"),
        ("claims", {"name": "negative_binomial", "theta": 3}),
        ("cost", "inverse_gaussian"),
    ],
)
def test_cross_validate_and_predict(ask, post, policies, method, target, family):
    answer = ask("cv", method, target=target, family=family, n_lambdas=8, folds=3, rule="min", weights="age")
    assert answer["converged"] and answer["fit"]["converged"] and min(answer["mean"]) < answer["null_score"]
    predictions = post("/v1/predict", {"model": answer["fit"]["model"], "data": {"columns": policies}})
    assert np.corrcoef(predictions["predictions"], policies[target])[0, 1] > 0.1


@pytest.mark.parametrize(
    ("method", "fields", "pointer", "words"),
    [
        *((method, {"target": "band", "family": "multinomial"}, "/family", "binomial") for method in METHODS),
        *((method, {"bounds": {"a": [1, 2]}}, "/bounds", "include 0") for method in METHODS),
        ({"name": "group_lasso", "groups": {"g": ["a"], "h": ["a", "c"]}}, {}, "/method/groups", "cap"),
        ({"name": "group_lasso", "groups": {"g": ["a", "sexx"]}}, {}, "/method/groups/g/1", "'sex'"),
        ({"name": "group_lasso", "groups": {"g": []}}, {}, "/method/groups/g", "empty"),
        ({"name": "cap", "group_weights": {"cc": 1}}, {}, "/method/group_weights/cc", "no group"),
        ({"name": "cap", "norm": 1}, {}, "/method/norm", "1"),
        (
            {"name": "cap", "hierarchy": True},
            {"features": ["a", {"interaction": ["a", "b"]}]},
            "/method/hierarchy",
            "'b'",
        ),
        (fused(chains=[["a", "c"]], edges=[["a", "c"]]), {}, "/method/edges", "either"),
        (fused(chains=[["a", "cc"]]), {}, "/method/chains/0/1", "no feature"),
        (fused(edges=[["a", "c"], ["a", "band"]]), {}, "/method/edges/1", "one level"),
    ],
)
def test_refusals(ask, method, fields, pointer, words):
    error = ask(
        "fit",
        method,
        status=422,
        lambda_=0.1,
        **{"features": ["sex", "a", "c", *["band"] * ("target" not in fields)]} | fields,
    )["errors"][0]
    assert error["pointer"].endswith(pointer) and words in error["message"]


@pytest.mark.parametrize(
    "bands",
    [
        ["<25", "25-29", "30-35", ">35"],
        ["0-9", "20-99", "100+"],
        ["(-inf, -5]", "(-5, 5]", "(5, 10]", "(10, inf]"],
    ],
)
@pytest.mark.parametrize("chains", [None, [["band"]], [["x", "band"]]])
def test_bands_are_neighbours_in_the_order_of_their_numbers(post, bands, chains):
    n = 3 * len(bands)
    columns = {"x": [k * k % 7 for k in range(n)], "band": bands * 3, "y": list(range(n))}
    method = {"name": "fused_lasso", "chains": chains}
    runs = post("/v1/fit", {"data": {"columns": columns}, "target": "y", "method": method, "lambda": 0.1})[
        "runs"
    ]
    assert [name for run in runs for name in run["features"] if name != "x"] == [f"band[{b}]" for b in bands]
