"""Jobs on a scheduler with two workers, against the same requests answered in the replica itself."""

import json
import os
import signal
import time

import numpy as np
import pytest

from app.cluster.parcel import pack, unpack
from app.routes.computing import OPERATIONS
from app.routes.examples import examples_of
from app.storage.layout import content_of
from app.storage.store import Store
from benchmarks.loopback import dask_cluster
from solvers.methods import METHODS
from tests.cases.test_cases import assert_holds
from tests.cluster.processes import replica, until

NUMBER = {"target": "y"}
CLASS = {"target": "won", "family": "binomial"}


@pytest.fixture(scope="module")
def cluster():
    with dask_cluster(2) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def service(cluster, tmp_path_factory):
    with replica(tmp_path_factory.mktemp("dask"), scheduler=cluster.scheduler_address) as service:
        yield service


@pytest.fixture(scope="module")
def stored(service, table_of):
    """Large enough that workers must map it from the store."""
    return service.upload(table_of(2000, 8))


@pytest.fixture(scope="module")
def long_job(service, table_of):
    return {"data": service.upload(table_of(4000, 30)), **CLASS, "folds": 40, "n_lambdas": 300}


def steps_done(cluster):
    prefix = cluster.scheduler.task_prefixes.get("run_steps")
    return 0 if prefix is None else prefix.state_counts["memory"]


def busy_workers(cluster):
    return [worker for worker in list(cluster.scheduler.workers.values()) if worker.processing]


@pytest.fixture
def no_fallback(service):
    """The replica would hide a failure of the cluster, by doing the work itself."""
    failures = service.count("cluster_failed")
    yield
    assert service.count("cluster_failed") == failures


def assert_same(service, job, route, body):
    result, local = service.result(job), service.call("POST", route, json=body)
    assert_holds(local, result, 1e-9, 1e-11)


@pytest.fixture
def spread(cluster, service, no_fallback):
    """Checks a job against the same request, and tells how many tasks it took."""

    def run(route, body):
        before = steps_done(cluster)
        assert_same(service, service.submit(route, body), route, body)
        return steps_done(cluster) - before

    return run


@pytest.mark.parametrize("method", [name for name in METHODS if name != "ols"])
def test_folds_of_every_method(spread, stored, method):
    method = {"name": method, "q": 0.5} if method == "bridge" else method
    body = {"data": stored, **NUMBER, "method": method, "folds": 3, "n_lambdas": 8}
    assert spread("/v1/cv", body) >= 4


@pytest.mark.parametrize(
    ("route", "fields", "tasks"),
    [
        ("cv", CLASS | {"metric": "auc"}, 11),
        ("cv", {"target": "region", "family": "multinomial", "folds": 3}, 4),
        ("cv", NUMBER | {"method": {"name": "elastic_net", "l1_ratio": [0.2, 0.8]}}, 11),
        ("cv", {"target": "y", "features": [{"column": "x0", "basis": "natural_spline", "df": 4}, "x1"]}, 11),
        ("cv", NUMBER | {"folds": 200, "n_lambdas": 5}, 20),
        ("compare", NUMBER | {"folds": 4, "methods": ["ridge", "lasso"]}, 11),
        ("compare", CLASS | {"folds": 3, "methods": ["lasso", "ridge"]}, 7),
        ("select", NUMBER | {"criterion": "cv", "folds": 3}, 4),
        ("select", CLASS | {"criterion": "cv", "folds": 3, "search": "forward"}, 4),
        ("stability", NUMBER, 25),
        ("stability", CLASS | {"subsamples": 10}, 5),
        ("bias-variance", NUMBER | {"simulations": 16}, 8),
    ],
)
def test_folds_and_resamples(spread, stored, route, fields, tasks):
    assert spread(f"/v1/{route}", {"data": stored, **fields}) >= tasks


def test_a_stored_sparse_matrix(spread, service):
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 40)) * (random.random((3000, 40)) < 0.2)
    rows, cols = np.nonzero(x)
    matrix = {"shape": x.shape, "rows": rows.tolist(), "cols": cols.tolist(), "values": x[x != 0].tolist()}
    data = {"X": matrix, "y": (x[:, 0] + random.normal(size=3000) > 0).tolist()}
    stored = {"dataset": service.call("POST", "/v1/datasets", 201, json={"data": data})["id"]}
    assert spread("/v1/cv", {"data": stored, "target": "y", "family": "binomial", "folds": 3}) >= 4


@pytest.mark.parametrize("name", [each.name for each in OPERATIONS if each.name != "predict"])
def test_every_example(spread, name):
    for example in examples_of(name).values():
        spread(f"/v1/{name}", example["value"])


def test_rows_of_a_stored_table(spread, service, table_of):
    body = {"data": service.upload(table_of(12_000, 380)), **NUMBER, "folds": 3}
    assert spread("/v1/cv", body) >= 2 + 4
    del body["folds"]
    assert spread("/v1/path", body) == 2


def test_an_inline_table(spread, table_of):
    body = {"data": {"columns": table_of(3000, 8).to_dict(as_series=False)}, **CLASS}
    assert spread("/v1/cv", body) >= 11


def test_a_worker_killed_mid_job(cluster, service, long_job, no_fallback):
    before, job = steps_done(cluster), service.submit("/v1/cv", long_job)
    victim = until(lambda: steps_done(cluster) > before + 2 and busy_workers(cluster))[0]
    os.kill(cluster.workers[victim.name].pid, signal.SIGKILL)
    assert steps_done(cluster) < before + 41
    assert_same(service, job, "/v1/cv", long_job)
    assert victim.address not in cluster.scheduler.workers
    assert steps_done(cluster) >= before + 41
    cluster.wait_for_workers(2)


def test_progress_and_cancellation(cluster, service, long_job):
    job = service.submit("/v1/cv", long_job | {"folds": 200})
    assert 0 < until(lambda: service.call("GET", job)["progress"]) < 1
    service.http.delete(job).raise_for_status()
    until(lambda: not cluster.scheduler.tasks)

    # With so many candidates, a step outlasts the test unless it is stopped.
    ratios = np.linspace(0.01, 1, 50).tolist()
    method = {"name": "elastic_net", "l1_ratio": ratios}
    job = service.submit("/v1/cv", long_job | {"method": method, "folds": 3, "n_lambdas": 1000})
    until(lambda: len(busy_workers(cluster)) == 2)
    time.sleep(0.5)
    service.http.delete(job).raise_for_status()
    assert service.ended(job)["status"] == "cancelled"
    with cluster.get_client() as client:
        until(lambda: not any(client.run(lambda dask_worker: len(dask_worker.state.tasks)).values()), 5)


def test_a_job_finishes_without_its_cluster(cluster, service, long_job):
    """The last to use this cluster: its workers go mid-job, and its scheduler before the next job."""
    before, job = steps_done(cluster), service.submit("/v1/cv", long_job)
    until(lambda: steps_done(cluster) > before)
    cluster.scale(0)
    assert_holds(service.call("POST", "/v1/cv", json=long_job), service.result(job), 1e-9, 1e-11)
    assert steps_done(cluster) < before + 41
    cluster.close()
    failures, body = service.count("cluster_failed"), long_job | {"folds": 3}
    assert service.result(service.submit("/v1/cv", body)) == service.call("POST", "/v1/cv", json=body)
    assert service.count("cluster_failed") == failures + 1
    assert all(json.loads(line) for line in service.log.read_text().splitlines())


def test_an_array_travels_once_and_a_stored_one_never(tmp_path):
    store, held = Store(tmp_path), np.arange(400_000.0).reshape(4, -1)
    np.save(tmp_path / "numbers.npy", -held)
    mapped = np.ndarray(held.shape, float, content_of(store.local("numbers.npy")), 128)
    views = [held, held[2], held.T, held[1, ::-1], mapped, mapped[3], np.broadcast_to(1.0, 10**6)]
    parcel, arrays = pack(views, store)
    assert len(parcel) < 2000
    assert sum(array.nbytes for array in arrays.values()) == held.nbytes + 8
    for view, copy in zip(views, unpack(parcel, arrays, store), strict=True):
        assert np.array_equal(view, copy)
        assert (view.strides, view.flags.writeable) == (copy.strides, copy.flags.writeable)
