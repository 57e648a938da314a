"""Time a peer in a worker process that can be stopped at a cap.

The worker loads the problem, warms up and prints "ready". For each line "run" it solves and prints the
seconds that took. At the end of its input it saves the last solution.
"""

import json
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.measure import CORES, ROOT, Measurement, MemoryWatch, Settings, log
from benchmarks.peers import environments
from benchmarks.problem import Solution

HERE = Path(__file__).parent
WARM_UP_CAP = 180.0


@dataclass(frozen=True)
class Peer:
    """`script`, in `tools/`, has a function for each task. The fastest of the `variants` counts."""

    name: str
    script: str
    variants: tuple[dict[str, Any], ...] = field(default_factory=lambda: ({},))
    threaded: bool = True  # whether threads might help a single fit

    def using(self, *variants: dict[str, Any]) -> "Peer":
        return replace(self, variants=variants)

    def command(self) -> list[str] | None:
        if not self.script.endswith(".R"):
            return [environments.python(), "-m", "benchmarks.peers.worker"]
        rscript = environments.rscript()
        return [rscript, str(HERE / "worker.R")] if rscript else None

    def endpoints(self) -> list[tuple[list[str], dict[str, str]]]:
        """A command and its settings for each way to serve this peer's path over HTTP."""
        command = [environments.python(), "-m", "benchmarks.peers.tool_endpoint", self.script]
        ways = product(self.variants, {CORES, 1})
        return [([*command, json.dumps(options)], _limits(threads)) for options, threads in ways]


def time_peer(
    peer: Peer,
    task: str,
    folder: Path,
    cap: float,
    settings: Settings,
    check: Callable[[Solution], Measurement],
) -> Measurement:
    """The peer's best configuration. In CV the cores take a fold each; otherwise they may share a fit."""
    if (command := peer.command()) is None:
        return Measurement(note="not installed")
    thread_counts = sorted({CORES, 1}, reverse=True) if peer.threaded and task != "cv" else [1]
    best = Measurement(note="failed")
    for options, threads in product(peer.variants, thread_counts):
        job = {"script": str(HERE / "tools" / peer.script), "task": task, "folder": str(folder)}
        try:
            result = _run(
                [*command, json.dumps(job | {"options": options, "cores": CORES})], threads, cap, settings
            )
        except ChildProcessError:
            log(f"  {peer.name} {options} failed")
            continue
        if not result.stopped:
            verdict = check(Solution.load(folder))
            result = replace(result, error=verdict.error, note=verdict.note)
        log(f"  {peer.name} {options or ''} on {threads} thread(s): {result}")
        assert result.seconds is not None
        if best.seconds is None or (not result.stopped and result.seconds < best.seconds):
            best, cap = result, min(cap, result.seconds * 1.2 + 0.1)
    return best


def _limits(threads: int) -> dict[str, str]:
    return {f"{pool}_NUM_THREADS": str(threads) for pool in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


def _run(command: list[str], threads: int, cap: float, settings: Settings) -> Measurement:
    limits, pipe = _limits(threads), subprocess.PIPE
    with subprocess.Popen(
        command, cwd=ROOT, env=os.environ | limits, stdin=pipe, stdout=pipe, bufsize=0, process_group=0
    ) as worker:
        assert worker.stdin
        try:
            if _reply(worker, WARM_UP_CAP) is None:
                raise ChildProcessError
            watch, memory = MemoryWatch(worker.pid), None
            times: list[float] = []
            while settings.wants_another(times):
                worker.stdin.write(b"run\n")
                if (reply := _reply(worker, cap, watch.sample)) is None:
                    if not times:
                        return Measurement(cap, stopped=True)
                    reply = _reply(worker, WARM_UP_CAP) or "inf"  # a slow repeat still has to save
                times.append(float(reply))
                memory = watch.peak() if memory is None else memory
            worker.stdin.close()
            if worker.wait():
                raise ChildProcessError
            return Measurement(min(times), memory)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)


def _reply(
    worker: subprocess.Popen[bytes], cap: float, poll: Callable[[], None] = lambda: None
) -> str | None:
    """The worker's next line, or None after `cap` seconds."""
    assert worker.stdout
    deadline = time.monotonic() + cap
    while not select.select([worker.stdout], [], [], 0.05)[0]:
        if time.monotonic() > deadline:
            return None
        poll()
    if not (line := worker.stdout.readline()):
        raise ChildProcessError
    return line.decode()
