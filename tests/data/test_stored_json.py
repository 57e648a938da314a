"""Inline forms, stored once and used by id."""

import gzip
import json
from functools import partial

import numpy as np
import pytest
from fastapi.testclient import TestClient
from numpy.testing import assert_array_equal

from app.main import create_app
from app.routes.computing import OPERATIONS
from app.schemas.datasets import Dataset
from app.settings import Settings
from app.storage.datasets import Datasets
from app.storage.layout import write_source
from app.storage.store import Store
from app.tables.inline import read_data

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(80, 5)) * (RANDOM.random((80, 5)) < 0.4)
Y = X @ [2, -1, 0, 0, 1] + RANDOM.normal(size=80)
FIT = {"lambda": 0.02}


def triplets(x):
    rows, cols = np.nonzero(x)
    values = np.where(np.isnan(x), None, x)[rows, cols]
    return {"shape": x.shape, "rows": rows.tolist(), "cols": cols.tolist(), "values": values.tolist()}


SPARSE = {"X": triplets(X), "y": Y.tolist()}
TABLE = {"a": X[:, 0].tolist(), "zone": ["n", "s"] * 40, "new": (X[:, 1] > 0).tolist(), "y": Y.tolist()}


@pytest.fixture
def store(upload):
    return lambda data, status=201, **options: upload(json.dumps({"data": data}), status, **options)


@pytest.fixture
def both(post, store):
    """The answer with the data inline, which the stored data must give too."""

    def send(route, data, fields):
        stored = {"data": {"dataset": store(data)["id"]}}
        target = {} if route == "predict" else {"target": "y"}
        answer = post(f"/v1/{route}", {"data": data} | ({} if "X" in data else target) | fields)
        assert post(f"/v1/{route}", stored | target | fields) == answer
        return answer

    return send


@pytest.mark.parametrize(
    ("data", "fields"),
    [
        (SPARSE, {}),
        (SPARSE | {"y": (Y > 0).tolist()}, {"family": "binomial"}),
        (SPARSE | {"y": np.where(Y > 0, "won", "lost").tolist()}, {"family": "binomial"}),
        (SPARSE | {"y": [None, *Y[1:]]}, {"missing": "drop"}),
        (SPARSE | {"X": triplets(np.where(X > 1.5, np.nan, X))}, {"missing": "impute"}),
        (SPARSE | {"X": triplets(0 * X)}, {}),
        (SPARSE, {"features": ["x4", {"column": "x0", "basis": "polynomial", "degree": 2}]}),
        ({"X": X.tolist(), "y": Y.tolist(), "feature_names": ["rownames", "b", "c", "d", "e"]}, {}),
        ({"columns": TABLE}, {}),
        ({"records": [dict(zip(TABLE, row, strict=True)) for row in zip(*TABLE.values(), strict=True)]}, {}),
    ],
)
def test_stored_and_inline_give_the_same_model_and_scores(both, data, fields):
    both("predict", data, {"model": both("fit", data, FIT | fields)["model"]})


@pytest.mark.parametrize("route", [each.name for each in OPERATIONS if each.name != "predict"])
def test_a_sparse_dataset_serves_every_route(both, route):
    both(route, SPARSE, FIT if route in ("fit", "diagnostics") else {})


def test_the_answer_describes_the_columns(store):
    x = np.array([[0, np.nan], [2, 0], [0, np.nan]])
    dataset = Dataset.model_validate(store({"X": triplets(x), "y": [True, False, None]}))
    assert (dataset.n_rows, dataset.n_columns) == (3, 3)
    assert [(each.name, each.type, each.missing, each.preview) for each in dataset.columns] == [
        ("x0", "number", 0, [0, 2, 0]),
        ("x1", "number", 2, [None, 0, None]),
        ("y", "boolean", 1, [True, False, None]),
    ]


def test_the_same_content_gets_the_same_id(client, store, upload):
    def stored(rows, cols, values):
        return store({"X": {"shape": [2, 2], "rows": rows, "cols": cols, "values": values}})["id"]

    first = stored([0, 1], [0, 0], [1, 2])
    assert stored([1, 1, 0], [0, 1, 0], [2.0, 0, 1]) == first
    assert first not in {stored([1, 0], [0, 0], [1, 2]), stored([0, 1], [0, 1], [1, 2])}
    text = json.dumps({"data": {"columns": {"a": [1, 2.5], "b": ["u", None]}}}, indent=2)
    for request in (
        {"content": text.encode("utf-8-sig")},
        {"content": gzip.compress(text.encode())},
        {"files": {"file": ("table.json", text)}},
    ):
        assert client.post("/v1/datasets", **request).json() == upload("a,b\n1,u\n2.5,\n")


def test_unnamed_columns_must_still_be_as_many_as_in_training(post, store):
    model = post("/v1/fit", {"data": SPARSE} | FIT)["model"]
    wider = {"dataset": store({"X": triplets(np.hstack([X, X]))})["id"]}
    assert "had 5 in training" in post("/v1/predict", {"model": model, "data": wider}, 422)["detail"]


@pytest.mark.parametrize("scheme", ["file", "memory"])
def test_a_sparse_dataset_opens_mapped(tmp_path, scheme):
    datasets = Datasets(Store(f"{scheme}://{tmp_path}"))
    source = read_data(json.dumps(SPARSE).encode(), None)
    numbers = datasets.open(datasets.add(partial(write_source, source))).table.numbers
    assert not any(each.flags.writeable for each in (numbers.data, numbers.indices, numbers.indptr))
    assert_array_equal(numbers.toarray(), [*X.T, Y])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (SPARSE, '{"data": ...}'),
        ({}, "`data` is required"),
        ({"data": SPARSE, "target": "y"}, "'target'"),
        ({"data": {"dataset": "abc"}}, "the table itself"),
        ({"data": SPARSE | {"y": [1]}}, "`y` has 1 values"),
        ({"data": SPARSE | {"feature_names": list("wxyzv")}}, "a feature has that name"),
        ({"data": {"X": triplets(X) | {"shape": [2, 5]}}}, "outside `shape`"),
        ({"data": {"X": [[1], [np.nan]]}}, "'x0', row 1"),
        ('{"data": {"X": [[1]', "one JSON object"),
    ],
)
def test_a_bad_body_is_refused(refusal, body, words):
    assert words in refusal(body if isinstance(body, str) else json.dumps(body))


def test_totals_are_settled_in_the_body(store):
    data = {"columns": {"zone": ["a", "b", "Total"], "paid": [120, 250, 370]}}
    assert "totals row" in store(data, 422)["detail"]
    assert "options are for files" in store(data, 422, totals="keep")["detail"]
    assert store(data | {"totals": "keep"})["n_rows"] == 3


def test_json_keeps_the_limit_of_a_body(tmp_path):
    body = json.dumps({"data": SPARSE}).encode()
    with TestClient(create_app(Settings(store=str(tmp_path), max_body_bytes=len(body) - 1))) as client:
        for content in body, gzip.compress(body):
            assert client.post("/v1/datasets", content=content).status_code == 413
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
