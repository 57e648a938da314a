import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.routes.computing import BY_NAME
from app.routes.examples import examples_of
from app.schemas.jobs import JobAnswer
from app.storage.jobs import Claim


@pytest.mark.parametrize("name", BY_NAME)
def test_a_job_gives_what_its_route_does(client, post, submit, ended, name):
    body = next(iter(examples_of(name).values()))["value"]
    job = ended(client, submit(client, body, f"/v1/{name}"))
    JobAnswer.model_validate(job)
    assert (job["status"], job["progress"], job["result"]) == ("succeeded", 1, post(f"/v1/{name}", body))


def test_wrong_options_are_refused_at_once_and_wrong_data_fails_the_job(client, post, submit, ended, small):
    submit(client, small | {"lambda": -1}, status=422)
    job = ended(client, submit(client, small | {"weights": [1]}))
    assert (job["status"], job["error"]) == ("failed", post("/v1/fit", small | {"weights": [1]}, 422))


def test_any_replica_follows_cancels_and_removes_a_job(start, submit, until, endless):
    front, _ = start(job_workers=0), start()
    url = submit(front, endless.body)
    until(lambda: front.get(url).json()["progress"] == 0.45)
    assert front.get(url).json()["status"] == "running"
    assert front.delete(url).status_code == 204
    assert endless.ended.acquire(timeout=30)
    assert front.get(url).json()["status"] == "cancelled"
    assert (front.delete(url).status_code, front.get(url).status_code) == (204, 404)


def test_a_cancelled_job_never_starts(start, submit, ended, endless, small):
    front = start(job_workers=0)
    front.delete(submit(front, endless.body))
    later = submit(front, small)
    assert ended(start(job_workers=1), later)["status"] == "succeeded"
    assert not endless.began.acquire(False)


def test_an_idempotency_key_stands_for_one_job(start, submit, small):
    replicas, key = [start(job_workers=0), start(job_workers=0)], {"Idempotency-Key": "../once"}
    with ThreadPoolExecutor(6) as pool:
        [url] = set(pool.map(lambda replica: submit(replica, small, **key), replicas * 3))
    assert len(replicas[0].app.state.jobs.store.list("jobs", "all")) == 1
    assert "different request" in submit(replicas[0], small | {"lambda": 2}, status=422, **key).text
    assert [replicas[0].delete(url).status_code for _ in range(2)] == [204, 204]
    assert submit(replicas[1], small | {"lambda": 2}, **key) != url


def test_a_job_expires_and_leaves_no_file(start, submit, until, small, tmp_path):
    service = start(job_keep_seconds=0.3)
    url = submit(service, small, **{"Idempotency-Key": "a"})
    until(lambda: service.get(url).status_code == 404)
    until(lambda: not any(path.is_file() for path in tmp_path.glob("store/jobs/*/*")))
    until(lambda: not service.app.state.jobs.store.list("jobs", "all"))


def test_the_queue_of_jobs_is_bounded(start, submit, small):
    service = start(job_workers=0, max_jobs=1)
    url = submit(service, small)
    full = submit(service, small, status=503)
    assert "SHRINKD_MAX_JOBS" in full.text and full.headers["Retry-After"]
    service.delete(url)
    submit(service, small)


def test_a_job_has_a_deadline(start, submit, ended, endless):
    service = start(max_job_seconds=0.05)
    assert "SHRINKD_MAX_JOB_SECONDS" in ended(service, submit(service, endless.body))["error"]["detail"]


@pytest.mark.parametrize(
    ("deaths", "released", "status"), [(1, False, "succeeded"), (2, False, "failed"), (2, True, "succeeded")]
)
def test_a_lapsed_lease_is_taken_over_until_the_third_death(
    start, submit, ended, small, deaths, released, status
):
    front = start(job_workers=0)
    url, lapse = submit(front, small), time.time() + 0.3
    front.app.state.jobs.claim(url.rpartition("/")[2], Claim(3, deaths, lapse, released=released))
    job = ended(start(), url)
    assert job["status"] == status and time.time() > lapse
    assert ("SHRINKD_MAX_JOB_ATTEMPTS" in str(job["error"])) == (status == "failed")


def test_jobs_that_saw_a_death_run_apart(start, submit, ended, endless, small):
    front = start(job_workers=0)
    first, second, innocent = [submit(front, body) for body in (endless.body, small, small)]
    for url in (first, second):
        front.app.state.jobs.claim(url.rpartition("/")[2], Claim(1, 0, 0))
    assert ended(start(), innocent)["status"] == "succeeded"
    assert front.get(second).json()["status"] == "queued"
    endless.finish.set()
    assert ended(front, second)["status"] == "succeeded"


def test_a_job_that_outlasts_the_drain_goes_back_with_nothing_against_it(start, submit, ended, endless):
    first = start()
    url = submit(first, endless.body)
    assert endless.began.acquire(timeout=30)
    first.app.state.runner.close()
    assert first.get(url).json()["status"] == "queued"
    endless.finish.set()
    assert ended(start(max_job_attempts=1), url)["status"] == "succeeded"
