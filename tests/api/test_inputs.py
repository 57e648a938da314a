"""The ways to write one request all get one answer."""

import codecs
import json

import numpy as np
import pytest

from tests.cases.tables import columns, frame

CARS = frame("mtcars")
X, Y = CARS.drop(columns="mpg"), CARS.mpg.tolist()
FIT = {"data": columns("mtcars"), "target": "mpg", "lambda": 0.5}


def as_records(client):
    return {"data": {"records": CARS.to_dict("records")}, "target": "mpg"}


def as_matrix(client):
    return {"data": {"X": X.to_numpy().tolist(), "y": Y, "feature_names": list(X)}}


def as_sparse_matrix(client):
    rows, cols = np.nonzero(X.to_numpy())
    cells = {"rows": rows.tolist(), "cols": cols.tolist(), "values": X.to_numpy()[rows, cols].tolist()}
    return {"data": {"X": {"shape": X.shape, **cells}, "y": Y, "feature_names": list(X)}}


def as_dataset(client):
    dataset = client.post("/v1/datasets", content=CARS.to_csv(index=False)).json()["id"]
    return {"data": {"dataset": dataset}, "target": "mpg"}


@pytest.mark.parametrize("form", [as_records, as_matrix, as_sparse_matrix, as_dataset])
def test_forms_of_data_agree(client, post, form):
    expected, actual = post("/v1/fit", FIT), post("/v1/fit", form(client) | {"lambda": 0.5})
    assert actual["coefficients"] == pytest.approx(expected["coefficients"], rel=1e-7)
    assert actual["intercept"] == pytest.approx(expected["intercept"], rel=1e-7)


@pytest.mark.parametrize("role", ["weights", "offset", "exposure"])
def test_a_role_may_be_a_column_or_an_array_and_is_no_feature(post, role):
    request = FIT | {"family": "gamma", "lambda": 0.01}
    named = post("/v1/fit", request | {role: "drat"})
    features = [name for name in X if name != "drat"]
    given = post("/v1/fit", request | {role: CARS.drat.tolist(), "features": features})
    assert named["coefficients"] == given["coefficients"]
    assert named["coefficients"] != post("/v1/fit", request | {"features": features})["coefficients"]


def test_a_name_stands_for_its_object_with_defaults(post):
    short = post("/v1/fit", FIT | {"method": "elastic_net", "family": "tweedie"})
    method, family = (
        {"name": "elastic_net", "l1_ratio": 0.5},
        {"name": "tweedie", "link": "log", "power": 1.5},
    )
    assert (short["method"], short["family"]) == (method, family)
    assert post("/v1/fit", FIT | {"method": method, "family": family}) == short


def test_a_body_saved_on_windows_is_read(post):
    body = codecs.BOM_UTF8 + json.dumps(FIT, indent=2).replace("\n", "\r\n").encode()
    assert post("/v1/fit", body) == post("/v1/fit", FIT)


@pytest.mark.parametrize("labels", [(False, True), (0, 1), (-1.5, 2.5), ("auto", "manual")])
@pytest.mark.parametrize("matrix", [False, True])
def test_labels_come_back_as_they_were_sent(post, labels, matrix):
    y, x = [labels[am] for am in CARS.am], CARS.wt.tolist()
    request = {"data": {"columns": {"x0": x, "y": y}}, "target": "y"}
    if matrix:
        request = {"data": {"X": [[value] for value in x], "y": y}}
    fit = post("/v1/fit", request | {"family": "binomial", "lambda": 0.01})
    scored = post("/v1/predict", {"model": fit["model"], "data": {"X": [[5.0], [1.5]]}})
    assert json.dumps([scored["labels"], fit["family"]["positive"]]) == json.dumps([labels, labels[1]])


def test_missing_values_are_counted(post):
    data = {"columns": {"x": [1, None, 3, 4, 6, 7], "y": [1, 2, None, 4, 5, 9]}}
    request = {"data": data, "target": "y", "lambda": 0.1, "weights": [1, 1, 1, 1, 1, 0], "missing": "impute"}
    assert post("/v1/fit", request)["rows"] == {
        "used": 4,
        "dropped": 1,
        "zero_weight": 1,
        "imputed": {"x": 1},
    }
