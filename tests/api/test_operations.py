from concurrent.futures import ThreadPoolExecutor
from threading import Event

from fastapi.testclient import TestClient

from app.main import create_app
from app.settings import Settings
from solvers.types.errors import Refusal
from solvers.types.watch import need_to_wait


def test_it_is_alive_at_once_and_ready_only_when_warm(monkeypatch, tmp_path):
    warm = Event()
    monkeypatch.setattr("app.main.warm_up", lambda: warm.wait(30))
    with TestClient(create_app(Settings(store=str(tmp_path)))) as client:
        alive, early = client.get("/healthz"), client.get("/readyz")
        warm.set()
        client.app.state.warming.result()
        assert (alive.status_code, early.status_code, early.headers["Retry-After"]) == (200, 503, "1")
        assert client.get("/readyz").json() == {"status": "ok"}


def test_the_probes_answer_while_a_fit_runs(client, post, monkeypatch):
    started, probed = Event(), Event()

    def slow_fit(*_, **__):
        need_to_wait()
        started.set()
        raise Refusal("Probed." if probed.wait(10) else "The probe had to wait.")

    monkeypatch.setattr("app.services.fitting.fit", slow_fit)
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(post, "/v1/fit", {"data": {"X": [[1], [2]], "y": [1, 2]}}, 422)
        assert started.wait(10)
        assert client.get("/healthz").json() == {"status": "ok"}
        probed.set()
        assert fit.result()["detail"] == "Probed."


def test_the_root_leads_to_swagger_ui(client):
    assert client.get("/").url.path == "/docs"


def test_an_unknown_route_is_a_problem(client):
    reply = client.get("/v1/nothing")
    assert reply.status_code == reply.json()["status"] == 404
    assert reply.headers["content-type"] == "application/problem+json"
