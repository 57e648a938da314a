"""A web server in its own process, and timed requests to it."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx
import orjson

from benchmarks.measure import ROOT, MemoryWatch
from benchmarks.wire import PARQUET

SHRINKD = (sys.executable, "-m", "app")
START_CAP = 300.0  # a first start compiles the kernels


class ServerError(Exception):
    """The server did not start, or refused a request."""


def encode(request: dict[str, Any]) -> bytes:
    return orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)


@dataclass(frozen=True)
class Server:
    client: httpx.Client
    memory: MemoryWatch  # above the level at which it first was ready
    seconds_to_ready: float

    def post(
        self, route: str, body: bytes | Iterable[bytes], media_type: str = "application/json"
    ) -> tuple[float, Any]:
        """The seconds from sending `body` to having the answer's bytes, and the answer."""
        self.memory.reset()
        start = time.perf_counter()
        answer = self.client.post(route, content=body, headers={"Content-Type": media_type})
        seconds = time.perf_counter() - start
        if answer.is_error:
            raise ServerError(f"{route} answered {answer.status_code}: {answer.text[:500]}")
        return seconds, orjson.loads(answer.content)

    def processor_seconds(self) -> float:
        """Those of all its threads so far, from the clock that Linux keeps for each process."""
        return time.clock_gettime(~self.memory.pid << 3 | 2)

    def upload(self, content: bytes, media_type: str = PARQUET) -> dict[str, str]:
        """Store a table, and give the `data` field that names it."""
        return {"dataset": self.post("/v1/datasets", content, media_type)[1]["id"]}


@contextmanager
def serve(command: Iterable[str] = SHRINKD, settings: Mapping[str, str] = {}) -> Iterator[Server]:
    """Start `command --port N` with an empty store, and wait until it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (
        tempfile.TemporaryDirectory() as store,
        tempfile.TemporaryFile("w+") as output,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=1800, trust_env=False) as client,
    ):
        start, environment = time.perf_counter(), {**os.environ, **settings, "SHRINKD_STORE": store}
        process = subprocess.Popen(
            [*command, "--port", str(port)], cwd=ROOT, env=environment, stdout=output, stderr=output
        )
        try:
            while not _is_ready(client):
                if process.poll() is not None or time.perf_counter() - start > START_CAP:
                    output.seek(0)
                    raise ServerError(f"The server did not start: {output.read()[-1000:]}")
                time.sleep(0.02)
            yield Server(client, MemoryWatch(process.pid), time.perf_counter() - start)
        except httpx.TransportError as error:
            raise ServerError(f"The server did not answer: {error!r}") from error
        finally:
            process.kill()
            process.wait()


def _is_ready(client: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return client.get("/readyz").is_success
    return False
