"""A job on one Dask worker and on two, each held to a core of its own, from submission to the result."""

import os
import tempfile
import time
from functools import partial
from typing import Any

from benchmarks import wire
from benchmarks.cases import Row, Timing, Workload
from benchmarks.loopback import dask_cluster
from benchmarks.measure import Settings, duration
from benchmarks.server import SHRINKD, Server, ServerError, encode, serve
from benchmarks.workloads import synthetic


def speed_up(workload: Workload, route: str, fields: dict[str, Any], settings: Settings) -> Row:
    problem, seconds = workload(), []
    with (
        tempfile.TemporaryDirectory() as store,
        dask_cluster(0, env={"SHRINKD_STORE": store}) as cluster,
        cluster.get_client() as client,
        serve(
            ["env", f"SHRINKD_STORE={store}", f"SHRINKD_SCHEDULER={cluster.scheduler_address}", *SHRINKD]
        ) as server,
    ):
        data = server.upload(wire.parquet(wire.table(problem)))
        body = encode({"data": data, "target": "y", "family": problem.family["name"], **fields})
        for count, core in enumerate(sorted(os.sched_getaffinity(0))[:2], 1):
            earlier = set(client.nthreads())
            cluster.scale(count)
            client.wait_for_workers(count)
            client.run(_hold_to, core, workers=list(set(client.nthreads()) - earlier))
            _time_job(server, route, body)  # The new worker loads its kernels.
            times: list[float] = []
            while settings.wants_another(times):
                times.append(_time_job(server, route, body))
            seconds.append(min(times))
        if not cluster.scheduler.task_prefixes["run_steps"].state_counts["memory"]:
            raise ServerError("The jobs did not run on the workers.")
        alone = server.post(route, body)[0]
    row: Row = dict(zip(["one worker", "two workers"], map(duration, seconds), strict=False))
    return row | {"speed-up": f"{seconds[0] / seconds[-1]:.2f}×", "a request, on every core": duration(alone)}


def _hold_to(core: int) -> None:
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})


def _time_job(server: Server, route: str, body: bytes) -> float:
    start, headers = time.perf_counter(), {"Prefer": "respond-async", "Content-Type": "application/json"}
    location = server.client.post(route, content=body, headers=headers).headers["Location"]
    while not (job := server.client.get(location).json())["finished_at"]:
        time.sleep(0.02)
    if job["status"] != "succeeded":
        raise ServerError(f"The job failed: {job['error']}")
    return time.perf_counter() - start


def case(name: str, workload: Workload, route: str, **fields: Any) -> Timing:
    return Timing(name, partial(speed_up, workload, f"/v1/{route}", fields))


CASES = [
    case("folds: logistic 30000x200 cv", partial(synthetic, 30_000, 200, 0.3, "binomial"), "cv"),
    case(
        "resamples: logistic 20000x200 stability",
        partial(synthetic, 20_000, 200, 0.3, "binomial"),
        "stability",
    ),
]
