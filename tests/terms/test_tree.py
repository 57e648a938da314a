import copy
import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import xlogy

from tests.terms.examples import FEATURES, rows_of, values_of

R = json.loads(Path(__file__).with_name("r_tree.json").read_text())
TREE = {"method": "tree", "features": ["x", "z", "g", "h"]}
STUMP = {"name": "tree", "max_depth": 1}

# Each family's unit deviance, written out afresh.
DEVIANCES = {
    ("gaussian", "y"): lambda y, m: (y - m) ** 2,
    ("binomial", "event"): lambda y, m: -2 * xlogy(y, m).sum(axis=1),
    ("multinomial", "kind"): lambda y, m: -2 * xlogy(y, m).sum(axis=1),
    ("poisson", "count"): lambda y, m: 2 * (xlogy(y, y) - xlogy(y, m) - y + m),
    ("gamma", "amount"): lambda y, m: 2 * (y / m - 1 - np.log(y / m)),
    ("tweedie", "count"): lambda y, m: 4 * (y**0.5 - m**0.5) ** 2 / (m**0.5 + 1e-300),
    ("inverse_gaussian", "amount"): lambda y, m: (y - m) ** 2 / (y * m * m),
}


@pytest.mark.parametrize(("lambda_", "expected"), list(zip(R["lambdas"], R["predictions"], strict=True)))
def test_agrees_with_rpart_under_weights_and_with_a_category(ask, predict, lambda_, expected):
    data = {"columns": R["columns"]}
    fit = ask("fit", data=data, method="tree", weights="w", convention="rss", **{"lambda": lambda_})
    assert_allclose(values_of(predict(fit["model"], R["columns"])), expected, atol=1e-9)


@pytest.mark.parametrize(("family", "target"), DEVIANCES)
def test_the_path_is_the_best_pruning_of_a_tree_grown_by_brute_force(ask, columns, family, target):
    y, weights, g = (np.array(columns[name]) for name in (target, "w", "g"))
    y = 1.0 * (y[:, None] == np.unique(y)) if y.dtype.kind == "U" else y
    sides = [np.isin(g, levels) for levels in combinations("abc", 1)]
    sides += [np.array(columns["x"]) < cut for cut in columns["x"]]
    options = {"name": "tree", "min_leaf": 12, "max_depth": 4}
    request = {"family": family, "target": target, "weights": "w", "convention": "rss", "n_lambdas": 12}
    path = ask("path", method=options, features=["x", "g"], **request)
    lambdas = np.array(path["lambdas"])

    def deviance(rows):
        mean = weights[rows] @ y[rows] / weights[rows].sum()
        return weights[rows] @ DEVIANCES[family, target](y[rows], mean)

    def least_cost(rows, depth):
        pairs = [(rows & side, rows & ~side) for side in sides if depth]
        pairs = [pair for pair in pairs if min(map(np.sum, pair)) >= 12]
        best = min(pairs, key=lambda pair: sum(map(deviance, pair)), default=None)
        split = sum(least_cost(side, depth - 1) for side in best) if best else np.inf
        return np.minimum(deviance(rows) + lambdas, split)

    everyone = np.ones(len(y), bool)
    leaves = np.array(path["df"]) / (2 if family == "multinomial" else 1) + 1
    cost = (1 - np.array(path["deviance_explained"])) * deviance(everyone) + lambdas * leaves
    assert_allclose(cost, least_cost(everyone, 4), 1e-10)
    assert leaves[0] == 1 < leaves[1]
    assert path["coefficients"] == {}


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_a_region_has_the_best_rate_for_its_exposures(ask, predict, columns, family):
    request = {"family": family, "target": "count", "exposure": "w"}
    fit = ask("fit", method=STUMP, features=["x"], budget=2, **request)
    left = np.array(columns["x"]) < fit["model"]["features"][0]["nodes"][0][1]
    data = {"columns": rows_of(columns, left)}
    alone = ask("fit", data=data, method="ols", features=[], **request)
    assert fit["regions"][0]["prediction"] == pytest.approx(alone["exp_intercept"], 1e-7)
    assert_allclose(
        values_of(predict(fit["model"]))[left] / np.array(columns["w"])[left], alone["exp_intercept"]
    )


@pytest.mark.parametrize("features", [TREE["features"], *FEATURES[2::2], FEATURES[9]])
def test_cross_validation_scores_the_trees_that_each_fold_would_fit(ask, predict, columns, features):
    request = {"method": "tree", "features": features, "weights": "w", "offset": "amount"}
    cv = ask("cv", folds={"kind": "given", "ids": "fold"}, lambdas=[0.05, 0.002], **request)
    errors, fold = np.zeros(len(columns["y"])), np.array(columns["fold"])
    for k in range(3):
        fit = ask("fit", data={"columns": rows_of(columns, fold != k)}, **request, **{"lambda": 0.002})
        held_out = rows_of(columns, fold == k)
        errors[fold == k] = (values_of(predict(fit["model"], held_out)) - held_out["y"]) ** 2
    assert cv["mean"][1] == pytest.approx(np.average(errors, weights=columns["w"]), rel=1e-10)
    assert cv["fit"]["model"] == ask("fit", **request, **{"lambda": cv["fit"]["lambda"]})["model"]


def test_regions_read_as_rules(ask, predict):
    x, g = list(range(12)) * 3, ["a"] * 12 + ["b"] * 12 + ["c"] * 12
    y = [
        100 if level == "b" else 0 if value < 4 else 9 if value < 8 else 10
        for value, level in zip(x, g, strict=True)
    ]
    data = {"columns": {"x": [value / 10 for value in x], "g": g, "unused": [0, 1] * 18, "y": y}}
    fit = ask("fit", data=data, method="tree", **{"lambda": 0})
    assert [(region["rule"], region["rows"], region["prediction"]) for region in fit["regions"]] == [
        ("g in ('b')", 12, 100),
        ("g in ('a', 'c') and x < 0.35", 8, 0),
        ("g in ('a', 'c') and 0.35 <= x < 0.75", 8, 9),
        ("g in ('a', 'c') and x >= 0.75", 8, 10),
    ]
    assert fit["selected"] == ["x", "g[b]", "g[c]"]
    assert list(fit["importance"]) == ["g", "x"]
    rows = {"x": [0.35, 0.35], "g": ["a", "new"]}
    assert "'new'" in predict(fit["model"], rows, 422)["detail"]
    assert predict(fit["model"], rows, unseen="flag")["predictions"] == [9, 9]


@pytest.mark.parametrize(("origin", "step"), [(1.7e15, 1), (1.0, 2**-52), (0, 1e-40), (-1e30, 1e15)])
def test_neighbouring_values_far_from_zero_are_told_apart(ask, predict, origin, step):
    table = {"x": [origin + k * step for k in range(20)], "y": [1e9 + (k >= 7) for k in range(20)]}
    fit = ask("fit", data={"columns": table}, method="tree", **{"lambda": 1e-3})
    assert predict(fit["model"], table)["predictions"] == table["y"]


def test_pure_leaves_predict_their_class_and_keep_the_score_finite(ask, predict):
    table = {"x": list(range(90)), "y": ["a"] * 30 + ["b"] * 30 + ["c"] * 30}
    cv = ask("cv", data={"columns": table}, method="tree", family="multinomial")
    answer = predict(cv["fit"]["model"], table)
    assert answer["labels"] == table["y"]
    assert_allclose(values_of(answer).max(axis=1), 1, 1e-14)
    assert None not in cv["mean"]


def test_a_budget_is_the_most_leaves(ask):
    counts = [len(ask("fit", budget=budget, **TREE)["regions"]) for budget in (1, 3, 7.5, 1000)]
    assert counts[:2] == [1, 3]
    assert 3 < counts[2] <= 7
    assert counts[3] == len(ask("fit", **TREE, **{"lambda": 0})["regions"])


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"family": {"name": "negative_binomial", "theta": 1}, "target": "count"}, "family"),
        ({"family": {"name": "gamma", "link": "inverse"}, "target": "amount"}, "family"),
        ({"family": "binomial", "target": "event", "offset": "w"}, "offset"),
        ({"penalty_factors": {"x": 0}}, "penalty_factors"),
        ({"bounds": {"x": [0, None]}}, "bounds"),
        ({"intercept": False}, "intercept"),
    ],
)
def test_what_has_no_meaning_for_a_tree_is_refused(ask, fields, field):
    assert ask("cv", 422, **TREE, **fields)["errors"][0]["pointer"].endswith(field)


@pytest.mark.parametrize(
    "nodes",
    [
        [],
        [["x", 1], None],
        [None, ["x", 1], None],
        [["other", 1], None, None],
        [["x", ["a"]], None, None],
        [["g", 1], None, None],
        [["g", []], None, None],
        [["g", ["d"]], None, None],
        [None],
    ],
)
def test_a_damaged_tree_is_refused(ask, predict, nodes):
    model = copy.deepcopy(ask("fit", budget=2, method=STUMP, features=["x"])["model"])
    model["features"][0] |= {
        "features": ["x", {"basis": "categorical", "column": "g", "levels": ["a"]}],
        "nodes": nodes,
    }
    assert "/model/" in predict(model, status=422)["errors"][0]["pointer"]


def test_a_rule_shows_a_date_as_a_date(post, client):
    days = ["2024-01-01", "2024-01-02", "2024-01-04", "2024-01-05"]
    data = {"columns": {"day": days * 5, "y": [0, 0, 1, 1] * 5}}
    fit = post(
        "/v1/fit", {"data": data, "target": "y", "features": ["day"], "method": "tree", "lambda": 0.01}
    )
    assert [region["rule"] for region in fit["regions"]] == ["day < 2024-01-03", "day >= 2024-01-03"]
    assert "day >= 2024-01-03" in client.post("/v1/export", json={"model": fit["model"]}).text
