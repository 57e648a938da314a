"""The routes' answers agree with one another."""

import numpy as np
import pytest

from tests.cases.tables import columns

CARS = {"data": columns("mtcars"), "target": "mpg"}
IRIS = {"data": columns("iris"), "target": "Species", "family": "multinomial"}


def test_a_path_holds_the_fits(post):
    path = post("/v1/path", CARS | {"lambdas": [1.0, 3.0], "tolerance": 1e-9})
    fit = post("/v1/fit", CARS | {"lambda": 1.0})
    assert path["lambdas"] == [3, 1]
    assert list(path["coefficients"]) == fit["selected"]
    for name, values in path["coefficients"].items():
        assert values[1] == pytest.approx(fit["coefficients"][name])
        assert values[1] * path["scales"][name] == pytest.approx(fit["standardized_coefficients"][name])
    for name in ("n_selected", "df", "deviance_explained", "aic", "bic"):
        assert path[name][1] == pytest.approx(fit["metrics"][name])


def test_a_multinomial_path_is_by_label(post):
    request = IRIS | {"method": "elastic_net"}
    path = post("/v1/path", request | {"lambdas": [0.1, 0.02], "tolerance": 1e-8})
    fit = post("/v1/fit", request | {"lambda": 0.02})
    last = {label: values[1] for label, values in path["coefficients"]["Petal.Width"].items()}
    assert last == pytest.approx(fit["coefficients"]["Petal.Width"], rel=1e-5)
    assert list(path["intercepts"]) == list(fit["intercept"]) == ["setosa", "versicolor", "virginica"]


def test_only_log_and_logit_links_report_exponentials(post):
    fit = post("/v1/fit", CARS | {"family": "gamma", "lambda": 0.01})
    assert fit["exp_intercept"] == pytest.approx(np.exp(fit["intercept"]))
    assert fit["exp_coefficients"] == pytest.approx({k: np.exp(v) for k, v in fit["coefficients"].items()})
    assert "exp_coefficients" not in post("/v1/fit", CARS | {"lambda": 1})


def test_what_is_not_defined_is_null(post):
    fit = post("/v1/fit", {"data": {"X": [[1], [2]], "y": [1, 3]}, "method": "ols"})
    assert fit["summary"]["std_errors"] == {"(Intercept)": None, "x0": None}


@pytest.mark.parametrize("rule", ["min", "1se"])
def test_cv_answers_with_the_fit_at_its_rule(post, rule):
    cv = post("/v1/cv", CARS | {"rule": rule})
    fit = post("/v1/fit", CARS | {"lambda": cv[f"lambda_{rule}"]})
    assert cv["fit"]["coefficients"] == pytest.approx(fit["coefficients"], rel=1e-6)
    assert cv["converged"]


@pytest.mark.parametrize(
    "fields",
    [
        {"folds": 5, "seed": 3},
        {"folds": {"kind": "grouped", "by": "carb", "count": 3}},
        {"folds": {"kind": "leave_one_out"}},
        {"folds": 4, "weights": [0, 1, 2, 1] * 8},
        {"folds": 4, "family": "binomial", "target": "am"},
    ],
)
def test_the_answers_fold_ids_repeat_the_cross_validation(post, fields):
    request = CARS | {"features": ["wt", "hp", "drat"], "n_lambdas": 10} | fields
    first = post("/v1/cv", request)
    again = post("/v1/cv", request | {"folds": {"kind": "given", "ids": first["folds"]["ids"]}, "seed": 9})
    assert again["folds"] == first["folds"]
    assert again["mean"] == pytest.approx(first["mean"])


def test_the_seed_alone_decides_the_folds(post):
    first = post("/v1/cv", CARS)
    assert post("/v1/cv", CARS) == first
    assert post("/v1/cv", CARS | {"seed": 1})["folds"]["ids"] != first["folds"]["ids"]


def test_a_list_of_options_is_tuned(post):
    def cv(l1_ratio):
        return post("/v1/cv", CARS | {"method": {"name": "elastic_net", "l1_ratio": l1_ratio}})

    ratios = [1, 0.1, 0.5]
    tuned, scores = cv(ratios), [min(cv(ratio)["mean"]) for ratio in ratios]
    assert [candidate["mean"] for candidate in tuned["candidates"]] == pytest.approx(scores)
    assert tuned["method"]["l1_ratio"] == ratios[np.argmin(scores)]
