import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from threading import current_thread

import numpy as np
import pytest

from app.memory import resident
from app.routes.computing import BY_NAME
from app.routes.examples import examples_of
from app.services import fitting
from app.work import budget
from solvers.methods import METHODS
from solvers.types.watch import Watch, checkpoint, need_memory, watched

RANDOM = np.random.default_rng(0)
COLUMNS = {"columns": {name: RANDOM.normal(size=300).tolist() for name in "abcdefgy"}}
SPLINES = [{"column": name, "basis": "spline", "df": 50} for name in "abcdefg"]
ROOM = 200 << 20


def wide(p, n=20):
    cells = {"rows": [j % n for j in range(1000)], "cols": list(range(1000)), "values": [1] * 1000}
    return {"X": {"shape": [n, p], **cells}, "y": list(range(n))}


def test_a_body_is_limited_as_sent_and_unpacked(start, small):
    service, body = start(max_body_bytes="1kB"), json.dumps(small).encode()
    packed, padded = {"Content-Encoding": "gzip"}, body + b" " * 1000
    assert service.post("/v1/fit", content=gzip.compress(body), headers=packed).is_success
    assert service.post("/v1/fit", content=gzip.compress(body)[:-9], headers=packed).status_code == 422
    for content, headers in [(padded, {}), (iter([padded]), {}), (gzip.compress(padded), packed)]:
        reply = service.post("/v1/fit", content=content, headers=headers)
        assert reply.status_code == 413 and "SHRINKD_MAX_BODY_BYTES" in reply.text


@pytest.mark.parametrize("depth", [33, 100_000])
def test_nesting_is_limited(post, depth):
    body = b'{"data": {"X": [[1]], "y": [1]}, "features": %b%b}' % (b"[" * depth, b"]" * depth)
    assert "32 levels" in post("/v1/fit", body, 422)["detail"]


def test_a_tiny_body_cannot_ask_for_much(start):
    service = start(max_memory_bytes=resident() + ROOM)
    study = {"data": COLUMNS, "target": "y"}
    products = [{"interaction": SPLINES[k : k + 3]} for k in range(5)]
    rows = {"X": {"shape": [20_000_000, 2], "rows": [], "cols": [], "values": []}}
    model = next(iter(examples_of("predict").values()))["value"]["model"]
    tuned = {"name": "elastic_net", "l1_ratio": np.linspace(0.1, 1, 100).tolist()}
    for route, body, limit in [
        ("path", study | {"features": products}, "SHRINKD_MAX_MEMORY_BYTES"),
        ("path", study | {"features": products[:1]}, "SHRINKD_MAX_MEMORY_BYTES"),
        ("path", {"data": wide(1_000_000)}, "SHRINKD_MAX_MEMORY_BYTES"),
        ("path", {"data": wide(20_000), "method": "ridge", "n_lambdas": 2000}, "SHRINKD_MAX_MEMORY_BYTES"),
        ("path", {"data": wide(200_000), "family": "multinomial"}, "SHRINKD_MAX_COLUMNS"),
        ("cv", study | {"method": tuned, "folds": {"kind": "leave_one_out"}}, "SHRINKD_MAX_SOLUTIONS"),
        ("compare", study | {"folds": 100, "n_lambdas": 500, "methods": ["lasso"]}, "SHRINKD_MAX_SOLUTIONS"),
        ("predict", {"model": model, "data": rows}, "Leave out empty rows"),
    ]:
        reply = service.post(f"/v1/{route}", json=body)
        assert (reply.status_code, limit in reply.text) == (413, True), reply.text[:300]


def test_leave_one_out_ridge_counts_for_little(start):
    service = start(max_solutions=3000)
    body = {"data": COLUMNS, "target": "y", "folds": {"kind": "leave_one_out"}}
    statuses = [
        service.post("/v1/cv", json=body | {"method": name}).status_code for name in ("ridge", "lasso")
    ]
    assert statuses == [200, 413]


def test_memory_that_no_estimate_named_is_noticed(start, monkeypatch, small):
    service = start(max_memory_bytes=resident() + ROOM // 4)

    def hoard(*_, **__):
        held = np.ones(ROOM // 8)
        while held.size:
            checkpoint()

    monkeypatch.setattr("app.services.fitting.fit", hoard)
    assert "SHRINKD_MAX_MEMORY_BYTES" in service.post("/v1/fit", json=small).text
    assert resident() < service.app.state.settings.max_memory_bytes


def test_memory_is_shared(start, endless, small):
    service, endless.memory = start(max_memory_bytes=resident() + 10 * ROOM), 7 * ROOM
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(service.post, "/v1/fit", json=endless.body)
        assert endless.began.acquire(timeout=30)
        statuses = [service.post("/v1/fit", json=body).status_code for body in (endless.body, small)]
        endless.finish.set()
    assert statuses == [503, 200] and first.result().is_success
    assert service.post("/v1/fit", json=endless.body).is_success


def test_a_full_queue_refuses_long_requests_and_lets_short_ones_by(start, until, endless, small):
    service = start(workers=1, max_queue=1)
    with ThreadPoolExecutor(2) as pool:
        long = [pool.submit(service.post, "/v1/fit", json=endless.body) for _ in range(2)]
        try:
            until(lambda: service.app.state.pool.long.waiting)
            full, short = (service.post("/v1/fit", json=body) for body in (endless.body, small))
        finally:
            endless.finish.set()
    assert (full.status_code, full.headers["Retry-After"]) == (503, "1") and "SHRINKD_MAX_QUEUE" in full.text
    assert all(reply.is_success for reply in (short, long[0].result(), long[1].result()))
    assert "shrinkd_requests_running 0.0" in service.get("/metrics").text


@pytest.mark.parametrize("sign", [None, "time", "memory", "save", "dataset", "small dataset"])
def test_only_what_is_quick_stays_on_the_event_loop(start, monkeypatch, small, sign):
    service, threads, answer = start(), [], fitting.fit_answer
    monkeypatch.setattr("app.work.quick._MOST_SECONDS", 0 if sign == "time" else 60)
    if sign in ("dataset", "small dataset"):
        content = "x,y\n" + "1,2\n2,3\n" * (5000 if sign == "dataset" else 1)
        dataset = service.post("/v1/datasets", content=content).json()["id"]
        small |= {"data": {"dataset": dataset}, "target": "y"}

    def noting(*arguments):
        need_memory((sign == "memory") << 21, "the test")
        found = answer(*arguments)
        threads.append(current_thread().name)
        return found

    monkeypatch.setattr(fitting, "fit_answer", noting)
    assert service.post("/v1/fit", json=small | {"save": sign == "save"}).is_success
    assert [name.startswith("request") for name in threads] == [sign not in (None, "small dataset")]


def test_a_deadline_stops_the_work(start, endless):
    reply = start(max_request_seconds=0.3).post("/v1/fit", json=endless.body)
    assert reply.status_code == 422 and "SHRINKD_MAX_REQUEST_SECONDS" in reply.text
    assert endless.ended.acquire(False)


class Stopped(Exception):
    pass


class StopAt(Watch):
    def __init__(self, count):
        self.count, self.seen = count, [0.0]

    def check(self):
        self.seen.append(self.progress)
        if len(self.seen) == self.count:
            raise Stopped


@pytest.mark.parametrize("name", METHODS)
def test_every_method_reports_progress_and_lets_a_stop_through(client, name):
    method = {"name": name} | {"bridge": {"q": 1.5}}.get(name, {})
    grid = {} if name == "ols" else {"n_lambdas": 5}
    body = json.dumps({"data": COLUMNS, "target": "y", "method": method, "folds": 3} | grid).encode()
    context = client.app.state.context_for("")
    with watched(whole := StopAt(0)):
        BY_NAME["cv"].run(body, context)
    assert whole.seen == sorted(whole.seen) and 0.89 < whole.progress <= 1
    for share in (0.3, 0.6):
        with watched(StopAt(int(share * len(whole.seen)))), pytest.raises(Stopped):
            BY_NAME["cv"].run(body, context)


@pytest.mark.parametrize(("held", "room", "trims"), [(100, 4000, 0), (300, 4000, 1), (100, 400, 1)])
def test_only_a_little_freed_memory_is_kept(monkeypatch, held, room, trims):
    own, calls = budget.Budget(resident() + (room << 20)), []
    monkeypatch.setattr(budget, "resident", lambda: own.idle + (held << 20))
    monkeypatch.setattr(budget, "trim", lambda: calls.append(1))
    own.tidy()
    assert len(calls) == trims
