"""Small requests, beside a plain FastAPI + pandas + scikit-learn endpoint; each is one process.
A cell gives the requests a second, and the 50th, 95th and 99th percentiles of their times. Fits are lassos
on 50 × 10, and scoring is of one row by a saved model. The client shares the machine."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event

from benchmarks import wire
from benchmarks.cases import Row, Timing
from benchmarks.measure import CORES, Settings, megabytes
from benchmarks.peers import environments
from benchmarks.server import SHRINKD, Server, encode, serve
from benchmarks.traffic import Traffic, traffic
from benchmarks.workloads import reordered, synthetic

SECONDS = 2.0
GOAL = 3


def small_bodies(server: Server, task: str) -> list[bytes]:
    problem = synthetic(50, 10, 0.5)
    fits = []
    for shift in range(50):
        fresh = reordered(problem, shift)
        data = {"columns": wire.table(fresh, "fit").to_dict(as_series=False)}
        fits.append(wire.request(fresh, "fit", data) | {"lambda": problem.lambdas[30]})
    if task == "fit":
        return list(map(encode, fits))
    model = server.post("/v1/fit", encode(fits[0] | {"save": True}))[1]["model_id"]
    rows = wire.table(problem, "fit").select(wire.feature_names(problem)).to_dicts()
    return [encode({"model": model, "data": {"records": [row]}}) for row in rows]


@dataclass(frozen=True)
class Load:
    name: str
    task: str
    connections: int

    def run(self, settings: Settings) -> Row:
        found = {}
        if settings.includes("shrinkd"):
            found["shrinkd"] = self._time(SHRINKD)
        if settings.includes("plain"):
            found["plain"] = self._time((environments.python(), "-m", "benchmarks.peers.plain_endpoint"))
        if len(found) < 2:
            return {**found}
        ratio = found["shrinkd"].rate / found["plain"].rate
        return {**found, "ratio": f"{ratio:.1f}×", "goal": f"{GOAL}×, {'met' if ratio >= GOAL else 'missed'}"}

    def _time(self, command: Sequence[str]) -> Traffic:
        with serve(command) as server:
            load = server, f"/v1/{self.task}", small_bodies(server, self.task), self.connections
            traffic(*load, 100, SECONDS)
            return traffic(*load, 50_000, SECONDS)


def while_busy(heavy: Callable[[Server], tuple[str, bytes]]) -> Callable[[Settings], Row]:
    def measure(settings: Settings) -> Row:
        with serve() as server, ThreadPoolExecutor(2 * CORES) as pool:
            (route, body), done, fit = heavy(server), Event(), small_bodies(server, "fit")[0]

            def keep_busy() -> None:
                while not done.is_set():
                    server.post(route, body)

            callers, probes, fits = [pool.submit(keep_busy) for _ in range(2 * CORES)], [], []
            try:
                deadline = time.monotonic() + 2 * SECONDS
                while time.monotonic() < deadline:
                    time.sleep(0.02)
                    probes.append(server.client.get("/healthz").elapsed.total_seconds())
                    fits.append(server.post("/v1/fit", fit)[0])
            finally:
                done.set()
            for caller in callers:
                caller.result()
        return {"/healthz": Traffic(0, probes).percentiles(), "small fit": Traffic(0, fits).percentiles()}

    return measure


def fitting(server: Server) -> tuple[str, bytes]:
    problem = synthetic(500, 10_000, 0.5)
    return "/v1/cv", encode(
        wire.request(problem, "cv", server.upload(wire.parquet(wire.table(problem, "cv"))))
    )


def parsing(server: Server) -> tuple[str, bytes]:
    problem = synthetic(20_000, 100, 0.5)
    data = {"columns": wire.table(problem, "fit").to_dict(as_series=False)}
    return "/v1/fit", encode(wire.request(problem, "fit", data) | {"lambda": problem.lambdas[30]})


def growth(settings: Settings) -> Row:
    """A fifth of the requests are fits, and the rest score a row."""
    with serve() as server:
        bodies, peaks = {task: small_bodies(server, task) for task in ("fit", "predict")}, []
        for count in (5000, 100_000):
            sent = 0
            for task, share in (("fit", 0.2), ("predict", 0.8)):
                sent += len(traffic(server, f"/v1/{task}", bodies[task], 8, int(share * count), 200).times)
            peaks.append(server.memory.peak() or 0)
    return {"shrinkd": f"memory grows by {megabytes(peaks[1] - peaks[0])} over {sent:,}"}


CASES = [
    Load("fit, 1 connection", "fit", 1),
    Load("fit, 16 connections", "fit", 16),
    Load("score, 1 connection", "predict", 1),
    Load("score, 16 connections", "predict", 16),
    Timing("while every core fits", while_busy(fitting)),
    Timing("while every core parses", while_busy(parsing)),
    Timing("100,000 requests", growth),
]
