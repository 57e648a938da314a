import time
from contextlib import ExitStack
from threading import Event, Semaphore

import pytest
from fastapi.testclient import TestClient

from app.main import create_app
from app.services import fitting
from app.settings import Settings
from solvers.types.watch import Tally, need_memory, need_to_wait


@pytest.fixture
def start(tmp_path, monkeypatch, client):
    """Starts a service in this process. Those of one test share a store."""
    monkeypatch.setattr("app.main.warm_up", lambda: None)  # `client` has loaded the kernels.
    with ExitStack() as stack:

        def started(**settings):
            usual = {"store": str(tmp_path / "store"), "drain_seconds": 0, "job_lease_seconds": 0.5}
            service = stack.enter_context(TestClient(create_app(Settings(**usual | settings))))
            service.app.state.warming.result()
            return service

        yield started


@pytest.fixture
def small():
    return {"data": {"X": [[1, 0], [2, 1], [4, 1], [3, 5]], "y": [1, 2, 5, 3]}, "lambda": 0.1}


class Endless:
    """A fit at lambda 99 computes, half done, until it is stopped or `finish` is set."""

    def __init__(self, small):
        self.body, self.memory = small | {"lambda": 99}, 0
        self.began, self.ended, self.finish = Semaphore(0), Semaphore(0), Event()

    def spin(self):
        need_to_wait()
        need_memory(self.memory, "the test")
        self.began.release()
        try:
            tally = Tally(2)
            while not self.finish.is_set():
                tally.reach(1)
        finally:
            self.ended.release()


@pytest.fixture
def endless(monkeypatch, small, start):
    endless, fit = Endless(small), fitting.fit

    def slow_fit(study, method, lambda_, *arguments, **options):
        if lambda_ == 99:
            endless.spin()
        return fit(study, method, lambda_, *arguments, **options)

    monkeypatch.setattr(fitting, "fit", slow_fit)
    yield endless
    endless.finish.set()


@pytest.fixture
def until():
    """Waits for a function to give something, and gives that."""

    def wait(found, seconds=60):
        deadline = time.monotonic() + seconds
        while not (value := found()):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return value

    return wait


@pytest.fixture
def submit():
    def send(service, body, route="/v1/fit", status=202, **headers):
        reply = service.post(route, json=body, headers={"Prefer": "respond-async"} | headers)
        assert reply.status_code == status, reply.text
        return reply.headers.get("Location", reply)

    return send


@pytest.fixture
def ended(until):
    def wait(service, url):
        until(lambda: service.get(url).json()["status"] not in ("queued", "running"))
        return service.get(url).json()

    return wait
