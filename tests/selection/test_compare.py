"""A comparison's scores are those of running `/v1/cv` by hand inside each fold."""

import dataclasses

import numpy as np
import pytest

from solvers.methods import METHODS


def problem(n=60, p=6, seed=0, signal=1.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, p))
    columns = {f"x{j}": X[:, j].tolist() for j in range(p)}
    return columns | {"y": (signal * (X[:, 0] - X[:, 1]) + random.normal(size=n)).tolist()}


def body(columns, rows=None, **fields):
    if rows is not None:
        columns = {name: [values[row] for row in rows] for name, values in columns.items()}
    return {"data": {"columns": columns}, "target": "y", **fields}


def by_label(answer):
    return {entry["label"]: entry for entry in answer["methods"]}


@pytest.mark.parametrize("rule", ["min", "1se"])
@pytest.mark.parametrize(
    "folds",
    [
        {"kind": "given", "ids": "five"},
        {"kind": "given", "ids": "three"},
        {"kind": "forward", "by": "time", "count": 3, "gap": 1},
    ],
)
def test_each_fold_is_scored_at_the_choice_of_its_own_inner_folds(post, folds, rule):
    rows, weights = np.arange(60), np.linspace(1, 3, 60)
    keys = {"five": rows % 5, "three": rows % 3, "time": rows, "w": weights}
    columns = problem() | {name: values.tolist() for name, values in keys.items()}
    columns |= {"level": [f"l{row % 4}" for row in rows], "x2": [None, *columns["x2"][1:]]}
    shared = {"features": ["x0", "x1", "x2", "x3", "level"], "weights": "w", "missing": "impute"}
    shared |= {"folds": folds, "rule": rule, "tolerance": 1e-9}
    grid, methods = np.geomspace(1, 0.01, 12).tolist(), ["ols", {"name": "elastic_net", "l1_ratio": [0.2, 1]}]
    answer = post("/v1/compare", body(columns, methods=methods, lambdas=grid, **shared))
    ids, y = np.array(answer["folds"]["ids"]), np.array(columns["y"])
    shares = np.bincount(ids[ids >= 0], weights[ids >= 0]) / weights[ids >= 0].sum()

    def estimate(scores):
        mean = shares @ scores
        return pytest.approx((mean, np.sqrt(shares @ (scores - mean) ** 2 / (len(shares) - 1))))

    for method, entry in zip(methods, answer["methods"], strict=True):
        options = shared | {"method": method} | ({} if method == "ols" else {"lambdas": grid})
        for fold, score in enumerate(entry["fold_scores"]):
            held_out = rows[ids == fold]
            training = rows[: held_out[0] - 1] if folds["kind"] == "forward" else rows[ids != fold]
            if method == "ols":
                model = post(
                    "/v1/fit", body(columns, training, method="ols", **dict(list(shared.items())[:3]))
                )
            else:
                model = post("/v1/cv", body(columns, training, **options))["fit"]
            predicted = post(
                "/v1/predict", {"model": model["model"], "data": body(columns, held_out)["data"]}
            )
            errors = (y[held_out] - predicted["predictions"]) ** 2
            assert score == pytest.approx(np.average(errors, weights=weights[held_out]))
        assert (entry["mean"], entry["se"]) == estimate(np.array(entry["fold_scores"]))
        alone = post("/v1/cv", body(columns, **options))
        assert entry["fit"] == alone["fit"] and answer["null_score"] == pytest.approx(alone["null_score"])
    [difference], (first, second) = answer["differences"], answer["methods"]
    paired = np.subtract(first["fold_scores"], second["fold_scores"])
    assert (difference["mean"], difference["se"]) == estimate(paired)
    assert answer["coefficients"]["level[l0]"]["ols"] is None
    assert answer["coefficients"]["x0"] == {
        e["label"]: e["fit"]["coefficients"]["x0"] for e in (first, second)
    }


def test_pure_noise_does_not_look_predictable(post):
    """The least of a CV curve is below the null score almost always; the nested score is not."""
    nested, flattered = [], []
    for seed in range(20):
        request = body(problem(30, 40, seed, signal=0), method="lasso", folds=5, n_lambdas=20)
        comparison, cv = post("/v1/compare", request), post("/v1/cv", request)
        nested.append(comparison["methods"][0]["mean"] / comparison["null_score"])
        flattered.append(min(cv["mean"]) / cv["null_score"])
    assert np.mean(flattered) < 1 < np.mean(nested)


def test_a_method_that_cannot_be_fitted_does_not_sink_the_others(post):
    for p, words in ((40, "41 coefficients"), (27, "a fold trains on 24")):
        answer = post("/v1/compare", body(problem(30, p, signal=3), folds=5, n_lambdas=20))
        entries = by_label(answer)
        assert words in entries["ols"]["error"] and entries["ols"]["mean"] is None
        assert answer["warnings"][0]["code"] == "method_failed"
        assert len(answer["differences"]) == 3 and answer["best"] == "lasso"
    assert "No method" in post("/v1/compare", body(problem(30, 40), methods=["ols"]), 422)["detail"]


def test_a_method_that_fails_in_one_fold_has_no_score(post):
    """One row keeps the classes from separating, until it is held out."""
    x = np.linspace(-1, 1, 40)
    columns = {"x": x.tolist(), "y": [1, *(1 * (x[1:] > 0)).tolist()]}
    answer = post(
        "/v1/compare", body(columns, family="binomial", methods=["ols", "ridge"], folds=4, n_lambdas=9)
    )
    assert "separation" in by_label(answer)["ols"]["error"]
    assert answer["best"] == "ridge" and not answer["folds"]["failed"]


@pytest.mark.parametrize("name", METHODS)
def test_every_method_is_scored_by_the_common_metric(post, name):
    required = {f.name: 1.5 for f in dataclasses.fields(METHODS[name]) if f.default is dataclasses.MISSING}
    methods = ["ols", {"name": name, **required}]
    answer = post("/v1/compare", body(problem(80, 3, signal=3), methods=methods, folds=4, n_lambdas=10))
    ols, entry = answer["methods"]
    assert 0.7 * ols["mean"] < entry["mean"] < 0.6 * answer["null_score"]
    assert list(answer["coefficients"]) == ["x0", "x1", "x2"]
    assert entry["against_null"]["mean"] == pytest.approx(entry["mean"] - answer["null_score"])


def test_the_best_by_auc_has_the_highest(post):
    columns = problem(120)
    columns["y"] = [value > 0 for value in columns["y"]]
    methods = ["lasso", {"name": "elastic_net", "l1_ratio": 0.1}, "lasso"]
    request = body(
        columns, family="binomial", metric="auc", methods=methods, folds=4, lambdas=[1.0], save=True
    )
    answer = post("/v1/compare", request)
    entries = by_label(answer)
    assert list(entries) == ["lasso_1", "elastic_net", "lasso_2"] and answer["best"] == "elastic_net"
    assert entries["lasso_1"]["mean"] == answer["null_score"] == 0.5 < entries["elastic_net"]["mean"]
    assert post("/v1/predict", {"model": entries["elastic_net"]["fit"]["model_id"], "data": request["data"]})


@pytest.mark.parametrize(
    "folds",
    [
        2,
        {"kind": "given", "ids": [0, 1] * 8},
        {"kind": "leave_one_out"},
        {"kind": "grouped", "by": "x2", "count": 4},
    ],
)
def test_every_kind_of_folds_nests(post, folds):
    answer = post("/v1/compare", body(problem(16, 3, signal=9), folds=folds, methods=["lasso"], n_lambdas=9))
    assert answer["methods"][0]["mean"] < answer["null_score"] / 2 and not answer["folds"]["failed"]


def test_too_many_folds_are_refused(post):
    assert (
        "100 folds" in post("/v1/compare", body(problem(101), folds={"kind": "leave_one_out"}), 422)["detail"]
    )
