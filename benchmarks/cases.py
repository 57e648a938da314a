"""A case makes one row of a report. `Comparison` is the usual one: the service beside its peers."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Protocol

from scipy import sparse

from benchmarks import wire
from benchmarks.measure import Measurement, Settings, log, megabytes
from benchmarks.optimality import worst_kkt
from benchmarks.peers.runner import Peer, time_peer
from benchmarks.problem import Problem, Solution
from benchmarks.server import SHRINKD, Server, encode, serve
from benchmarks.workloads import reordered

Row = dict[str, object]
Workload = Callable[[], Problem]
SHORTEST_CAP = 2.0


class Case(Protocol):
    @property
    def name(self) -> str: ...

    def run(self, settings: Settings) -> Row: ...


@dataclass(frozen=True)
class Timing:
    """Any other measurement of the service alone."""

    name: str
    measure: Callable[[Settings], Row]

    def run(self, settings: Settings) -> Row:
        return self.measure(settings) if settings.includes("shrinkd") else {}


@dataclass(frozen=True)
class Comparison:
    name: str
    workload: Workload
    task: str  # the route's last word, and the peers' function
    peers: Sequence[Peer]  # the likely winner first: it sets the others' cap
    goal: float | None = None  # times the fastest peer's speed
    fields: dict[str, Any] = field(default_factory=dict)  # added to the request
    error: Callable[[Problem, Solution], float] = worst_kkt
    cap: float | None = None  # for peers that need longer than the usual cap
    memory_goal: float | None = None  # bytes for the whole service; else three times a table over 100 MB
    inline: bool = False  # a sparse matrix travels in the request, instead of being stored first
    served: Peer | None = None  # one whose path is also timed as the service is, behind an endpoint

    def run(self, settings: Settings) -> Row:
        problem = _generate(self.workload)
        row: Row = {"table": megabytes(problem.table_bytes)}
        ours = None
        if settings.includes("shrinkd"):
            ours, idle = self._time_service(problem, settings)
            if self.memory_goal:
                row["memory goal"] = memory_verdict(idle + (ours.memory or 0), self.memory_goal)
            elif problem.table_bytes > 100e6:
                row["memory goal"] = memory_verdict(ours.memory or 0, 3 * problem.table_bytes)
        row |= verdict(ours, self._time_peers(problem, settings), self.goal)
        if self.served and self.task == "path" and settings.includes(self.served.name):
            runs = [self._time_service(problem, settings, *way)[0] for way in self.served.endpoints()]
            theirs = min(runs, key=lambda run: run.seconds or 0)
            ratio = verdict(ours, {"": theirs}, None).get("ratio", "")
            row["behind FastAPI"] = f"{self.served.name} {theirs}, {ratio}".rstrip(", ")
        return row

    def _check(self, problem: Problem, solution: Solution) -> Measurement:
        note = ""
        if self.task == "path" and len(solution.lambdas) < len(problem.lambdas):
            note = f"only {len(solution.lambdas)} lambdas"
        if self.task == "cv":  # shows that the tools did the same job
            note = f"λ #{abs(problem.lambdas - solution.lambdas[0]).argmin() + 1}"
        return Measurement(error=self.error(problem, solution), note=note)

    def _stored(self, problem: Problem, server: Server, is_ours: bool) -> dict[str, str]:
        if not is_ours:  # The peers' environment cannot read Parquet.
            return server.upload(wire.table(problem).write_csv().encode(), "text/csv")
        if sparse.issparse(problem.X):
            return server.upload(encode({"data": wire.matrix(problem)}), "application/json")
        return server.upload(wire.parquet(wire.table(problem, self.task)))

    def _time_service(
        self,
        problem: Problem,
        settings: Settings,
        command: Sequence[str] = SHRINKD,
        environment: Mapping[str, str] = {},
    ) -> tuple[Measurement, int]:
        """Every repeat is the first request on a dataset new to the service. Also gives its idle memory."""
        times: list[float] = []
        with serve(command, environment) as server:
            while settings.wants_another(times):
                fresh = reordered(problem, len(times))
                data = None if self.inline else self._stored(fresh, server, command is SHRINKD)
                body = encode(wire.request(fresh, self.task, data) | self.fields)
                seconds, answer = server.post(f"/v1/{self.task}", body)
                if not times:
                    memory = server.memory.peak()
                times.append(seconds)
        result = replace(
            self._check(problem, wire.solution(problem, answer)), seconds=min(times), memory=memory
        )
        log(f"  {'shrinkd' if command is SHRINKD else 'behind FastAPI'}: {result}")
        return result, server.memory.idle

    def _time_peers(self, problem: Problem, settings: Settings) -> dict[str, Measurement]:
        peers = [peer for peer in self.peers if settings.includes(peer.name)]
        results, cap = {}, self.cap or settings.cap
        with tempfile.TemporaryDirectory() as folder:
            if peers:
                problem.save(Path(folder))
            for peer in peers:
                result = time_peer(
                    peer, self.task, Path(folder), cap, settings, partial(self._check, problem)
                )
                results[peer.name] = result
                if result.seconds is not None:
                    cap = min(cap, max(SHORTEST_CAP, settings.patience * result.seconds))
        return results


def path_and_cv(
    name: str,
    workload: Workload,
    peers: Sequence[Peer],
    goals: Sequence[float | None] = (None, None),
    **options: Any,
) -> list[Comparison]:
    return [
        Comparison(f"{name} {task}", workload, task, peers, goal, **options)
        for task, goal in zip(("path", "cv"), goals, strict=True)
    ]


def verdict(ours: Measurement | None, theirs: dict[str, Measurement], goal: float | None) -> Row:
    """The tools' cells, and our speed over the fastest peer's beside the goal."""
    row: Row = {"shrinkd": ours, **theirs} if ours else {**theirs}
    timed = [(result.seconds, result.stopped) for result in theirs.values() if result.seconds is not None]
    if ours and ours.seconds and timed:
        seconds, stopped = min(timed)
        ratio = seconds / ours.seconds
        row["ratio"] = f"{'over ' * stopped}{ratio:.1f}×"
        if goal:
            row["goal"] = f"{goal:g}×, {'met' if ratio >= goal else 'unknown' if stopped else 'missed'}"
    return row


def memory_verdict(used: float, limit: float) -> str:
    return f"{megabytes(used)} of {megabytes(limit)}, {'met' if used < limit else 'missed'}"


@lru_cache(maxsize=1)
def _generate(workload: Workload) -> Problem:
    return workload()
