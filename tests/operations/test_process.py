"""The real process, with real signals and sockets."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

# The command, but a fit at lambda 98 or 99 waits for a file of that name.
COMMAND = """
import os, time
import app.main
from app.cli import main
from app.services import fitting
from solvers.types.watch import checkpoint

def held(study, method, lambda_, *arguments, fit=fitting.fit, **options):
    while lambda_ > 97 and not os.path.exists(f"{os.environ['SHRINKD_STORE']}/{lambda_:g}"):
        checkpoint()
        time.sleep(0.01)
    return fit(study, method, lambda_, *arguments, **options)

fitting.fit, app.main.warm_up = held, lambda: None
main()
"""


@pytest.fixture
def spawn(tmp_path, until, client):
    with ExitStack() as stack:

        def spawned():
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port = probe.getsockname()[1]
            settings = {"STORE": str(tmp_path), "JOB_LEASE_SECONDS": "1", "DRAIN_SECONDS": "2"}
            process = subprocess.Popen(
                [sys.executable, "-c", COMMAND, "--port", str(port)],
                cwd=Path(__file__).parents[2],
                env=os.environ | {f"SHRINKD_{name}": value for name, value in settings.items()},
                stderr=stack.enter_context((tmp_path / "log").open("a")),
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            web = stack.enter_context(
                httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
            )

            def is_ready():
                with suppress(httpx.TransportError):
                    return web.get("/readyz").is_success

            until(is_ready)
            return process, web

        yield spawned


def test_nothing_accepted_is_lost_to_a_kill_or_a_stop(spawn, start, submit, until, ended, small, tmp_path):
    def running(count):
        return until(lambda: f"shrinkd_requests_running {count}.0" in web.get("/metrics").text)

    process, web = spawn()
    job = submit(web, small | {"lambda": 99})
    until(lambda: web.get(job).json()["status"] == "running")
    process.kill()

    process, web = spawn()
    until(lambda: "shrinkd_jobs_running 1.0" in web.get("/metrics").text)
    with pytest.raises(httpx.ReadTimeout):
        web.post("/v1/fit", json=small | {"lambda": 99}, timeout=0.3)
    running(0)  # The caller hung up, so its fit has stopped.

    assert web.post("/v1/fit", json=small).is_success  # Loads the kernels.
    with ThreadPoolExecutor(2) as pool:
        replies = [pool.submit(web.post, "/v1/fit", json=small | {"lambda": each}) for each in (98, 99)]
        running(2)
        process.send_signal(signal.SIGTERM)
        until(lambda: "Shutting down" in (tmp_path / "log").read_text())
        (tmp_path / "98").touch()
    assert [reply.result().status_code for reply in replies] == [200, 503]
    assert process.wait(30) == 0
    assert all(json.loads(line)["level"] == "info" for line in (tmp_path / "log").read_text().splitlines())

    assert ended(start(store=str(tmp_path), max_job_attempts=2), job)["status"] == "succeeded"
