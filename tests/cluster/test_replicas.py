"""Two replicas on one S3 bucket."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from app.storage.store import Store
from tests.cluster.processes import BUCKET, replica, until


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    with replica(folder) as first, replica(folder) as second:
        yield first, second


def test_either_answers_for_a_dataset_and_a_model(replicas, table_of):
    first, second = replicas
    data = first.upload(table_of(500, 5))
    route, body = (
        f"/v1/datasets/{data['dataset']}",
        {"data": data, "target": "y", "lambda": 0.1, "save": True},
    )
    assert second.call("GET", route)["n_rows"] == 500
    fit = second.call("POST", "/v1/fit", json=body)
    assert first.call("POST", "/v1/fit", json=body) == fit

    model, scoring = f"/v1/models/{fit['model_id']}", {"data": data, "model": fit["model_id"]}
    assert first.call("POST", "/v1/predict", json=scoring) == second.call("POST", "/v1/predict", json=scoring)
    first.call("DELETE", model, 204)
    second.call("GET", model, 404)
    second.call("POST", "/v1/predict", 422, json=scoring)

    first.call("DELETE", route, 204)
    second.call("GET", route, 404)
    second.call("POST", "/v1/fit", 422, json=body)  # Its copy on disk no longer counts.
    assert data["dataset"] not in str(second.call("GET", "/v1/datasets"))


def test_each_job_runs_once_and_either_answers_for_it(replicas, table_of):
    first, second = replicas
    data = first.upload(table_of(300, 5, seed=1))
    bodies = [{"data": data, "target": "y", "seed": seed} for seed in range(6)]

    def runs():
        return first.count("job_ended") + second.count("job_ended")

    before = runs()
    with ThreadPoolExecutor(2) as pool:
        for seed, body in enumerate(bodies):
            key = {"Idempotency-Key": f"seed-{seed}"}
            sent = [pool.submit(each.submit, "/v1/cv", body, **key) for each in replicas]
            (job,) = {each.result() for each in sent}
            assert first.result(job) == second.result(job) == first.call("POST", "/v1/cv", json=body)
    assert until(lambda: runs() >= before + len(bodies)) and runs() == before + len(bodies)


def test_of_many_who_create_a_file_one_succeeds():
    store = Store(f"s3://{BUCKET}/race")
    with ThreadPoolExecutor(4) as pool:
        for name in "abc":
            won = list(pool.map(store.create, [b"%d" % n for n in range(4)], [name] * 4))
            assert won.count(True) == 1
            assert store.read(name) == b"%d" % won.index(True)


def test_a_job_outlives_its_replica(replicas, table_of):
    """The last to use these replicas."""
    body = {
        "data": replicas[0].upload(table_of(2000, 20)),
        "target": "won",
        "family": "binomial",
        "folds": 50,
    }
    before = [each.count("job_started") for each in replicas]
    job = replicas[0].submit("/v1/cv", body)
    (at,) = until(lambda: [at for at in (0, 1) if replicas[at].count("job_started") > before[at]])
    replicas[at].process.kill()
    heir = replicas[1 - at]
    assert heir.result(job) == heir.call("POST", "/v1/cv", json=body)
    assert heir.count("job_started") == before[1 - at] + 1


def test_a_store_that_refuses_its_keys_is_a_503(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-typo")
    body = {"data": {"columns": {"x": [1, 2, 4], "y": [1, 2, 3]}}, "target": "y", "lambda": 0.1}
    with replica(tmp_path) as locked_out:
        locked_out.call("POST", "/v1/fit", json=body)
        assert (
            "SHRINKD_STORE" in locked_out.call("POST", "/v1/fit", 503, json=body | {"save": True})["detail"]
        )
        locked_out.call("POST", "/v1/fit", 503, json=body, headers={"Prefer": "respond-async"})
        locked_out.call("GET", f"/v1/datasets/{'0' * 32}", 503)
