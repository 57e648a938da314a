import gzip
import io
import json
from functools import partial

import httpx
import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from numpy.testing import assert_array_equal

from app.main import create_app
from app.routes.datasets import EXAMPLE, EXAMPLE_ID
from app.schemas.datasets import Dataset, DatasetList
from app.settings import Settings
from app.storage.datasets import Datasets
from app.storage.layout import write_table
from app.storage.store import Store
from app.tables.inline import read_data
from app.tables.source import Named
from solvers.types.errors import Refusal
from solvers.types.table import Labels

URL = "/v1/datasets"
COLUMNS = [Named("x", np.array([1.0, np.nan])), Named("zone", Labels(np.array([1, 0]), ["a", "b"]))]


@pytest.fixture
def small(tmp_path):
    """A service with an empty store and a low limit."""
    with TestClient(create_app(Settings(store=str(tmp_path), max_upload_bytes=2000))) as client:
        yield client


def test_upload_list_describe_and_delete(small):
    created = small.post(URL, content=EXAMPLE)
    assert created.status_code == 201
    dataset = Dataset.model_validate(created.json())
    assert (dataset.id, dataset.n_rows, dataset.n_columns) == (EXAMPLE_ID, 6, 3)
    assert dataset.columns[2].preview == [110, 93, 110, 175, 105]
    assert small.get(created.headers["location"]).json() == created.json()

    other = small.post(URL, content="a\n1\n").json()["id"]
    first = DatasetList.model_validate(small.get(URL, params={"limit": 1}).json())
    second = DatasetList.model_validate(small.get(URL, params={"after": first.next}).json())
    assert [each.id for each in first.datasets + second.datasets] == sorted([dataset.id, other])
    assert second.next is None

    assert small.delete(f"{URL}/{dataset.id}").status_code == 204
    assert small.get(f"{URL}/{dataset.id}").status_code == 404
    assert small.delete(f"{URL}/{dataset.id}").status_code == 404
    assert [each["id"] for each in small.get(URL).json()["datasets"]] == [other]


def test_every_way_to_send_a_file(client):
    packed = gzip.compress(EXAMPLE.encode())
    form = httpx.Request("POST", "http://test", files={"file": ("cars.csv.gz", packed)})
    for request in (
        {"files": {"file": ("cars.csv", EXAMPLE)}},
        {"files": {"file": (None, EXAMPLE)}},
        {"content": packed, "headers": {"content-encoding": "gzip"}},
        {"content": gzip.compress(form.read()), "headers": {"content-type": form.headers["content-type"]}},
        {"content": EXAMPLE.encode("utf-16"), "headers": {"content-type": "text/csv; charset=utf-16"}},
    ):
        assert client.post(URL, **request).json()["id"] == EXAMPLE_ID


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"files": {"table": EXAMPLE}}, "`file`"),
        ({"files": {"file": EXAMPLE}, "data": {"decimal": "comma"}}, "query string"),
        ({"content": EXAMPLE, "headers": {"content-type": "multipart/form-data"}}, "multipart"),
        ({"content": EXAMPLE, "headers": {"content-type": "multipart/form-data; boundary=x"}}, "multipart"),
        ({"content": EXAMPLE, "headers": {"content-encoding": "br"}}, "gzip"),
        ({"content": EXAMPLE, "params": {"charset": "martian"}}, "'martian'"),
        ({"content": EXAMPLE, "params": {"text": "mgp"}}, "'mgp'"),
        ({"content": EXAMPLE, "params": {"decimals": "comma"}}, "decimals"),
    ],
)
def test_a_bad_request_is_refused(client, request_, words):
    response = client.post(URL, **request_)
    assert response.status_code == 422
    assert words in response.json()["detail"]


def test_a_file_past_the_limit_leaves_nothing_behind(small, tmp_path):
    content = b"a\n" + b"1\n" * 2000
    for body in (content, iter([content]), gzip.compress(content)):
        assert small.post(URL, content=body).status_code == 413
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_file_that_aborts_its_reader_leaves_the_service_running(upload):
    file = io.BytesIO()
    pl.DataFrame({"a": ["x" * 21]}).write_ipc_stream(file)
    length, vast = (size.to_bytes(8, "little") for size in (21, 1 << 55))
    assert length in file.getvalue()
    assert "more memory" in upload(file.getvalue().replace(length, vast), 422)["detail"]
    assert upload(EXAMPLE)["id"] == EXAMPLE_ID


@pytest.mark.parametrize("scheme", ["file", "memory"])
def test_a_table_outlives_its_dataset_and_is_read_only(tmp_path, scheme):
    dataset_id = Datasets(Store(f"{scheme}://{tmp_path}")).add(partial(write_table, COLUMNS))
    datasets = Datasets(Store(f"{scheme}://{tmp_path}"))
    table = read_data(json.dumps({"dataset": dataset_id}).encode(), datasets).table
    datasets.delete(dataset_id)
    assert_array_equal(table["x"], [1, np.nan])
    assert (table["zone"].levels, table["zone"].codes.tolist()) == (["a", "b"], [1, 0])
    assert not table.numbers.flags.writeable
    with pytest.raises(Refusal, match="no dataset"):
        datasets.open(dataset_id)


def test_an_id_is_never_a_path(tmp_path):
    datasets = Datasets(Store(tmp_path))
    dataset_id = datasets.add(partial(write_table, COLUMNS))
    for path in (f"../datasets/{dataset_id}", f"{dataset_id}/.", "..", "*", ""):
        with pytest.raises(Refusal, match="no dataset"):
            datasets.delete(path)
    assert datasets.open(dataset_id).table.n_rows == 2


def test_a_later_format_is_refused(tmp_path):
    store = Store(tmp_path)
    store.write(b'{"version": 3}', "datasets", "later", "table.json")
    with pytest.raises(Refusal, match="version 3"):
        Datasets(store).open("later")
