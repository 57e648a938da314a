"""Cross-validation against the slow way: a fit on each fold's training rows, scored on the others."""

import numpy as np
import pandas as pd
import pytest

from tests.cases.tables import columns
from tests.solvers.problems import draw, request

LAMBDAS = [0.5, 0.05, 0.005]


def table(n=60, p=4, seed=0):
    X, y = draw(seed, n, p)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, w=np.resize([0.5, 1.0, 4.0, 2.0, 1.0], n))
    return frame.assign(fold=np.arange(n) % 3, zone=np.resize(["a", "b", "c", "b", "a", "d", "d"], n))


def inline(frame):
    return {"columns": frame.astype(object).where(frame.notna(), None).to_dict("list")}


def by_hand(post, frame, body, splits, lambdas=LAMBDAS):
    scores, weights = [], np.array([frame.w[test].sum() for _, test in splits])
    for train, test in splits:
        fits = [post("/v1/fit", {**body, "data": inline(frame[train]), "lambda": each}) for each in lambdas]
        scoring = {"data": inline(frame[test]), "unseen": "flag"}
        predictions = [post("/v1/predict", {**scoring, "model": fit["model"]})["predictions"] for fit in fits]
        scores.append(np.average((predictions - frame.y[test].to_numpy()) ** 2, 1, frame.w[test]))
    mean = np.average(scores, 0, weights)
    return mean, np.sqrt(np.average((scores - mean) ** 2, 0, weights) / (len(splits) - 1))


def spoil_outlier(frame):
    frame.loc[0, "x1"] = 1e9


def spoil_constant_in_training(frame):
    frame["x1"] = np.where(frame.fold == 0, frame.x1, 0.1)


def spoil_level_in_one_fold(frame):
    frame.loc[[0, 3], "zone"] = "rare"


def spoil_perfect_fit(frame):
    frame["y"] = 1e6 * frame.x0 + 1e-2 * frame.x1


def spoil_gaps(frame):
    frame.loc[::4, "x0"], frame.loc[::7, "zone"] = np.nan, None


SPOILERS = [
    lambda frame: None,
    spoil_outlier,
    spoil_constant_in_training,
    spoil_level_in_one_fold,
    spoil_perfect_fit,
    spoil_gaps,
]


@pytest.mark.parametrize("spoil", SPOILERS)
@pytest.mark.parametrize(("p", "convention"), [(4, "glmnet"), (4, "rss"), (210, "mean")])
def test_everything_is_learned_inside_the_fold(post, spoil, p, convention):
    frame = table(p=p)
    spoil(frame)
    features = [*frame.columns[:p], "zone"]
    body = {
        "target": "y",
        "features": features,
        "weights": "w",
        "method": "elastic_net",
        "convention": convention,
        "missing": "impute",
    }
    cv = {"lambdas": LAMBDAS, "tolerance": 1e-8, "folds": {"kind": "given", "ids": "fold"}}
    answer = post("/v1/cv", {**body, **cv, "data": inline(frame)})
    mean, se = by_hand(post, frame, body, [(frame.fold != k, frame.fold == k) for k in range(3)])
    assert answer["mean"] == pytest.approx(mean, rel=1e-5)
    assert answer["se"] == pytest.approx(se, rel=1e-4)


@pytest.mark.parametrize("convention", ["glmnet", "mean", "rss"])
@pytest.mark.parametrize(
    ("p", "options"),
    [(3, {"penalty_factors": {"x0": 0}}), (3, {"intercept": False}), (20, {}), (3, {"standardize": True})],
)
def test_leave_one_out_ridge(post, convention, p, options):
    frame = table(n=12, p=p).drop(columns=["fold", "zone"])
    body = {
        "target": "y",
        "weights": "w",
        "method": "ridge",
        "convention": convention,
        "standardize": False,
        **options,
    }
    answer = post(
        "/v1/cv", {**body, "data": inline(frame), "lambdas": [0.3], "folds": {"kind": "leave_one_out"}}
    )
    splits = [(frame.index != row, frame.index == row) for row in range(12)]
    assert [*answer["mean"], *answer["se"]] == pytest.approx(
        np.ravel(by_hand(post, frame, body, splits, [0.3]))
    )
    null = by_hand(post, frame, {**body, "penalty_factors": {}}, splits, [1e14])[0]
    assert answer["null_score"] == pytest.approx(null[0])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"standardize": "columns"},
        {"intercept": False, "convention": "rss"},
        {"penalty_factors": {"x1": 0}, "convention": "mean"},
    ],
)
def test_leave_one_out_ridge_follows_the_scales_of_each_fold(post, options):
    frame = table(n=40, p=3).drop(columns="fold").assign(total=lambda rows: rows.x0 + rows.x2)
    frame.loc[7, "x1"], frame.loc[9, "zone"] = 25.0, "alone"
    body = {"target": "y", "weights": "w", "method": "ridge", **options}
    folds = {"kind": "leave_one_out"}
    answer = post("/v1/cv", {**body, "data": inline(frame), "lambdas": LAMBDAS, "folds": folds})
    mean, se = by_hand(post, frame, body, [(frame.index != row, frame.index == row) for row in range(40)])
    assert [*answer["mean"], *answer["se"]] == pytest.approx([*mean, *se], rel=1e-6)


@pytest.mark.parametrize("options", [{}, {"standardize": False}, {"intercept": False, "convention": "mean"}])
def test_leave_one_out_ridge_along_a_whole_grid(post, options):
    """Most of these lambdas are interpolated."""
    frame = table(n=40, p=3).drop(columns="fold")
    frame.loc[7, "x1"] = 4.0
    body = {"target": "y", "weights": "w", "method": "ridge", **options}
    answer = post("/v1/cv", {**body, "data": inline(frame), "folds": {"kind": "leave_one_out"}})
    splits = [(frame.index != row, frame.index == row) for row in range(40)]
    mean, se = by_hand(post, frame, body, splits, answer["lambdas"][3::16])
    assert [*answer["mean"][3::16], *answer["se"][3::16]] == pytest.approx([*mean, *se], rel=1e-6)


@pytest.mark.parametrize("method", ["ridge", "ols"])
def test_leave_one_out_keeps_a_column_on_a_tiny_scale(post, method):
    X, y = draw(0, 30, 3)
    data = {"X": (X * [1e-5, 1, 1e5]).tolist(), "y": y.tolist()}
    body = {"data": data, "method": method, "standardize": False, "folds": {"kind": "leave_one_out"}}
    answer = post("/v1/cv", body | ({"lambdas": [1e-22]} if method == "ridge" else {}))
    basis = np.linalg.qr(np.column_stack([np.ones(30), X]))[0]
    residuals = (y - basis @ (basis.T @ y)) / (1 - (basis**2).sum(axis=1))
    assert answer["mean"] == pytest.approx([np.mean(residuals**2)])


def test_forward_folds_train_on_the_past_only(post):
    frame = table().assign(day=np.random.default_rng(0).permutation(60) // 3)
    body = {"target": "y", "features": ["x0", "x1"], "weights": "w"}
    folds = {"kind": "forward", "by": "day", "count": 3, "gap": 2}
    answer = post("/v1/cv", {**body, "data": inline(frame), "lambdas": LAMBDAS, "folds": folds})
    splits = [(frame.day < start - 2, frame.day.between(start, start + 4)) for start in (5, 10, 15)]
    assert answer["mean"] == pytest.approx(by_hand(post, frame, body, splits)[0])


def test_groups_stay_together_and_rare_events_are_spread(post):
    X, _ = draw(0, 200, 2)
    y, group = np.isin(np.arange(200), [3, 50, 90, 131, 177]) * 2, np.arange(200) // 4
    body = {"data": {"columns": {"x": X[:, 0].tolist(), "y": y.tolist(), "g": group.tolist()}}, "target": "y"}
    for folds in (5, {"kind": "grouped", "by": "g"}):
        ids = np.array(
            post("/v1/cv", {**body, "features": ["x"], "family": "poisson", "folds": folds})["folds"]["ids"]
        )
        assert sorted(ids[y > 0]) == [0, 1, 2, 3, 4]
        assert np.bincount(ids).tolist() == [40] * 5
    assert (ids.reshape(50, 4) == ids[::4, None]).all()


def test_a_fold_that_cannot_be_fitted_is_reported(post):
    X, _ = draw(0, 30, 2)
    ids = np.arange(30) % 3
    body = request(
        X, 1.0 * (ids == 1) * np.arange(30), "poisson", folds={"kind": "given", "ids": ids.tolist()}
    )
    answer = post("/v1/cv", body)
    assert [failure["fold"] for failure in answer["folds"]["failed"]] == [1]
    assert "fold_failed" in [warning["code"] for warning in answer["warnings"]]


def test_a_score_that_is_not_finite_never_wins(post):
    X, y = draw(0, 60, 3, "poisson")
    X[0, 0] = 1e5
    answer = post("/v1/cv", request(X, y, "poisson", lambdas=[100, 0.01, 0], folds=3))
    assert answer["mean"][1:] == [None, None]
    assert answer["lambda_min"] == answer["lambda_1se"] == 100


def test_an_automatic_grid_is_extended_past_a_minimum_on_its_edge(post):
    X, noise = draw(0, 100, 5)
    body = request(X, 1e4 * X[:, 0] + X[:, 1] + 0.01 * noise)
    extended, fixed = post("/v1/cv", body), post("/v1/cv", {**body, "lambda_min_ratio": 1e-4})
    assert extended["lambdas"][:100] == pytest.approx(fixed["lambdas"])
    assert min(extended["mean"]) < 0.01 * min(fixed["mean"])
    assert "minimum_at_edge" in [warning["code"] for warning in fixed["warnings"]]


def test_l1_ratio_is_tuned_on_the_same_folds(post):
    body = request(*draw(0, 50, 30))
    alone = {
        ratio: min(post("/v1/cv", {**body, "method": {"name": "elastic_net", "l1_ratio": ratio}})["mean"])
        for ratio in (0, 0.3, 1)
    }
    tuned = post("/v1/cv", {**body, "method": {"name": "elastic_net", "l1_ratio": list(alone)}})
    assert tuned["method"]["l1_ratio"] == min(alone, key=alone.get)
    assert [each["mean"] for each in tuned["candidates"]] == pytest.approx(list(alone.values()))


def test_a_numeric_category_is_imputed_with_a_level(post):
    data = {"columns": {"c": [4, 4, 4, 6, 8, None, 6, 8], "y": [1, 2, 1, 4, 6, 2, 3, 7]}}
    body = {
        "data": data,
        "target": "y",
        "features": [{"column": "c", "basis": "categorical"}],
        "missing": "impute",
    }
    fit = post("/v1/fit", {**body, "method": "ols"})
    assert (fit["intercept"], fit["coefficients"]) == (
        pytest.approx(1.5),
        pytest.approx({"c[6]": 2, "c[8]": 5}),
    )


@pytest.mark.parametrize("method", ["ridge", "elastic_net"])
def test_a_grid_is_not_extended_without_end_on_classes_that_separate(post, method):
    body = {"data": columns("mtcars"), "target": "am", "family": "binomial", "method": method}
    cv = post("/v1/cv", body)
    assert cv["converged"] and cv["lambdas"][-1] > 1e-7
