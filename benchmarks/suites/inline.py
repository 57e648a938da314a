"""Lasso on inline JSON, beside a plain FastAPI + pandas + scikit-learn endpoint.
Times are medians over one open connection, after a first request; each body has its rows in a new order."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks import wire
from benchmarks.cases import Row, verdict
from benchmarks.measure import Measurement, Settings, megabytes
from benchmarks.optimality import worst_kkt
from benchmarks.peers import environments
from benchmarks.problem import Problem
from benchmarks.server import SHRINKD, encode, serve
from benchmarks.workloads import reordered, synthetic


@dataclass(frozen=True)
class Inline:
    name: str
    shape: tuple[int, int]
    task: str
    requests: int
    goal: float

    def run(self, settings: Settings) -> Row:
        problem = synthetic(*self.shape, 0.5)
        bodies = [self._body(reordered(problem, shift)) for shift in range(1 + self.requests)]
        ours = self._time(SHRINKD, problem, bodies) if settings.includes("shrinkd") else None
        theirs = {}
        if settings.includes("plain"):
            command = (environments.python(), "-m", "benchmarks.peers.plain_endpoint")
            theirs["plain"] = self._time(command, problem, bodies)
        return {"body": megabytes(len(bodies[0]))} | verdict(ours, theirs, self.goal)

    def _body(self, problem: Problem) -> bytes:
        data = {"columns": wire.table(problem, self.task).to_dict(as_series=False)}
        single = {"lambda": problem.lambdas[30]} if self.task == "fit" else {}
        return encode(wire.request(problem, self.task, data) | single)

    def _time(self, command: Sequence[str], problem: Problem, bodies: list[bytes]) -> Measurement:
        with serve(command) as server:
            times, answers = zip(*(server.post(f"/v1/{self.task}", body) for body in bodies), strict=True)
            kkt = worst_kkt(problem, wire.solution(problem, answers[-1]))
            return Measurement(median(times[1:]), server.memory.peak(), kkt)


CASES = [
    Inline("50x10 fit", (50, 10), "fit", requests=49, goal=2),
    Inline("200x20 cv", (200, 20), "cv", requests=30, goal=10),
    Inline("20000x100 fit", (20_000, 100), "fit", requests=3, goal=3),
]
