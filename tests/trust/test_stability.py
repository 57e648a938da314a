from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from solvers.inference import stability
from solvers.path.problem import Problem
from tests.cases.tables import columns
from tests.solvers.problems import draw, request

ROUTE = "/v1/stability"


@pytest.mark.parametrize(
    ("n", "p", "family"), [(2500, 40, "gaussian"), (100, 400, "gaussian"), (900, 40, "logit")]
)
def test_it_finds_the_true_features(post, n, p, family):
    answer = post(ROUTE, request(*draw(0, n, p, family, correlation=0), family, subsamples=20))
    assert {"x0", "x1"} <= set(answer["stable"]) and len(set(answer["stable"]) - {"x0", "x1", "x2"}) <= 1
    bound = answer["false_selections"]
    assert bound["q"] == approx(sum(answer["frequencies"].values())) == answer["max_selected"]
    assert bound["value"] == approx(bound["q"] ** 2 / (0.5 * p)) and bound["value"] <= 1
    assert all(path[-1] == answer["frequencies"][name] for name, path in answer["paths"].items())


def test_on_noise_false_selections_stay_within_the_bound(post):
    random = np.random.default_rng(1)
    bodies = (request(random.normal(size=(60, 50)), random.normal(size=60), subsamples=20) for _ in range(15))
    assert np.mean([len(post(ROUTE, body)["stable"]) for body in bodies]) <= 1


@pytest.mark.parametrize("n", [200, 2100])
def test_shared_sums_give_what_each_half_s_own_rows_give(post, monkeypatch, n):
    X, y = draw(2, n, 12)
    body = request(X, y, weights=np.random.default_rng(2).gamma(2, size=n), max_selected=6, subsamples=20)
    shared, halves = post(ROUTE, body), stability.halved

    def from_rows(splits, random):
        found = halves(splits, random)
        assert found.fold_rows == np.bincount(found.partition.ids).tolist() == [n // 2] * 2
        return replace(found, whole=Problem.of(splits.whole.sample))

    monkeypatch.setattr(stability, "halved", from_rows)
    assert post(ROUTE, body)["paths"] == shared["paths"]


def test_given_lambdas_set_no_limit_and_unpenalized_features_do_not_compete(post):
    body = {"data": columns("credit"), "target": "Balance", "penalty_factors": {"Age": 0}, "lambdas": [1e-4]}
    answer = post(ROUTE, body)
    assert answer["max_selected"] is None and answer["false_selections"]["q"] > 9.9
    assert "Age" not in answer["frequencies"] and answer["frequencies"]["Education"] == 1


def test_it_warns_when_true_features_outnumber_the_places(post):
    X, _ = draw(3, 400, 20, correlation=0)
    assert post(ROUTE, request(X, X[:, :5].sum(axis=1)))["warnings"][0]["code"] == "places_filled"


def test_a_half_with_one_class_selects_nothing(post):
    X, y = draw(4, 30, 5)
    answer = post(ROUTE, request(X, 1.0 * (y == y.max()), "logit", subsamples=10))
    assert answer["warnings"][0]["code"] == "subsample_failed" and max(answer["frequencies"].values()) <= 0.5
