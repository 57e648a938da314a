import json
import math

import pytest

from tests.cases.tables import columns

CARS = {"data": columns("mtcars"), "target": "mpg"}
NET = {"name": "elastic_net"}


@pytest.mark.parametrize(
    ("route", "fields", "pointer", "words"),
    [
        ("fit", {"standardise": False}, "/standardise", "'standardize'"),
        ("fit", {"fit_intercept": False}, "/fit_intercept", "'intercept'"),
        ("fit", {"a/b~": 1}, "/a~1b~0", "Unknown field"),
        ("fit", {"alpha": 1}, "/alpha", "`lambda`"),
        ("fit", {"method": NET | {"alpha": 1}}, "/method/alpha", "`l1_ratio`"),
        ("fit", {"method": NET | {"l1ratio": 1}}, "/method/l1ratio", "'l1_ratio'"),
        ("fit", {"l1_ratio": 0.5}, "/l1_ratio", '"method": {"name": "elastic_net"'),
        ("fit", {"method": {"name": "lasso", "l1_ratio": 0.5}}, "/method/l1_ratio", "elastic_net"),
        ("fit", {"method": "laso"}, "/method", "'lasso'"),
        ("fit", {"method": {"name": "laso"}}, "/method/name", "'lasso'"),
        ("fit", {"method": NET | {"l1_ratio": 1.5}}, "/method/l1_ratio", "less than or equal to 1"),
        ("fit", {"method": NET | {"l1_ratio": [0.5]}}, "/method/l1_ratio", "a number"),
        ("fit", {"family": "logistic"}, "/family", "'binomial'"),
        ("fit", {"family": "negative_binomial"}, "/family/theta", "required"),
        ("fit", {"family": {"name": "poisson", "link": "logit"}}, "/family/link", "'log'"),
        ("fit", {"lambda": "1"}, "/lambda", "a number"),
        ("fit", {"lambda": True}, "/lambda", "a number"),
        ("fit", {"lambda": math.nan}, "/lambda", "NaN"),
        ("fit", {"standardize": "yes"}, "/standardize", "true or false, or 'columns'"),
        ("fit", {"bounds": {"wt": [0, math.inf]}}, "/bounds/wt/1", "null"),
        (
            "fit",
            {"features": ["wt", {"basis": "categorical", "colum": "cyl"}]},
            "/features/1/colum",
            "'column'",
        ),
        ("fit", {"features": ["wt", "mpg"]}, "/features", "target 'mpg'"),
        ("fit", {"features": [{"basis": "categorical", "column": "mpg"}]}, "/features", "target 'mpg'"),
        ("fit", {"target": "mgp"}, "/target", "'mpg'"),
        ("fit", {"target": None}, "/target", "Name the response"),
        ("fit", {"data": {"X": [[1], [2]], "y": [1, 2]}}, "/target", "Leave out"),
        ("fit", {"data": {"dataset": "absent"}}, "/data/dataset", "no dataset"),
        ("fit", {"data": {"columns": {"mpg": [1, -math.inf]}}}, "/data/columns/mpg/1", "'mpg', row 1"),
        ("fit", {"weights": 1}, "/weights", "column name"),
        ("fit", {"weights": [1, math.nan]}, "/weights/1", "row 1"),
        ("path", {"lambda": 1}, "/lambda", "'lambdas'"),
        ("path", {"lambdas": [1], "n_lambdas": 5}, "/lambdas", "either"),
        ("path", {"n_lambdas": 10**9}, "/n_lambdas", "2000"),
        ("path", {"save": True}, "/save", "/v1/cv"),
        ("cv", {"method": NET | {"l1_ratio": [0.5, 2]}}, "/method/l1_ratio/1", "less than or equal to 1"),
        ("cv", {"method": NET | {"l1_ratio": [0.5] * 201}}, "/method", "200 combinations"),
        ("cv", {"folds": 1}, "/folds", "2"),
        ("cv", {"folds": {"kind": "grouped", "by": "cyl", "cont": 3}}, "/folds/cont", "'count'"),
        ("cv", {"folds": {"kind": "given", "ids": [1, "a"]}}, "/folds/ids/1", "one type"),
    ],
)
def test_a_refusal_names_the_place_and_the_way_out(post, route, fields, pointer, words):
    [error] = post(f"/v1/{route}", json.dumps(CARS | fields).encode(), 422)["errors"]
    assert error["pointer"] == pointer
    assert words in error["message"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "truncated"),
        (b"[]", "one JSON object"),
        (b'{"lambda": 1,}', "byte 13"),
        (b'{"target": "\xe9"}', "UTF-8"),
        (b'{"features": ' + b"[" * 1_000_000, "nested too deeply"),
        (b'{"features": ' + b"[" * 20_000 + b"]" * 20_000 + b"}", "nested too deeply"),
        (b"{}", "`data` is required"),
    ],
    ids=range(7),
)
def test_a_body_that_is_no_request_is_refused(post, body, words):
    assert words in post("/v1/fit", body, 422)["detail"]


def test_independent_faults_are_reported_together(post):
    errors = post("/v1/fit", CARS | {"lambda": -1, "seed": 0.5}, 422)["errors"]
    assert {error["pointer"] for error in errors} == {"/lambda", "/seed"}


@pytest.mark.parametrize(
    "fault", [{"seed": -1}, {"weights": [0.987654321]}, {"lambda": [0.987654321]}, {"x": 1}]
)
def test_the_data_is_never_echoed(post, fault):
    data = {"columns": {"x": [0.987654321, 1.0], "y": [0.987654321, 2.0]}}
    problem = post("/v1/fit", {"data": data, "target": "y", "lambda": 1} | fault, 422)
    assert "87654" not in json.dumps(problem)


def test_a_fold_that_lacks_a_class_names_it(post):
    columns = {"x": list(range(13)), "y": [*"ab" * 6, "rare"]}
    body = {"data": {"columns": columns}, "target": "y", "family": "multinomial", "method": "ridge"}
    [failure] = post("/v1/cv", body | {"folds": 4})["folds"]["failed"]
    assert "class 'rare'" in failure["message"]
