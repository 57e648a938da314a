"""SeaweedFS, replicas and Dask, as real processes that listen on loopback alone."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import s3fs

ROOT = Path(__file__).parents[2]
BUCKET, KEY, SECRET, API_KEY = "shrinkd", "test-key", "test-secret", "test-api-key"


def until(condition, seconds=180, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "Timed out."
        time.sleep(pause)
    return found


def free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


@contextmanager
def running(command, log, **options):
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def seaweedfs(folder, monkeypatch):
    """Points this process, and those that it starts, at the new server and at no other."""
    weed = shutil.which("weed")
    assert weed, "These tests need SeaweedFS's `weed` on PATH. .ci/cluster installs it, and runs them."
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_", "SHRINKD_"))]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
        "SHRINKD_STORE": f"s3://{BUCKET}/store",
        "TMPDIR": str(folder),
    }.items():
        monkeypatch.setenv(name, value)
    options = ports | {
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
        "filer.localSocket": "filer.sock",
        "dir": folder,
        "master.volumeSizeLimitMB": 512,
        "volume.max": 32,
        "volume.minFreeSpace": "500MiB",
    }
    command = [weed, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    with running(command, folder / "log", cwd=folder) as process:

        def takes_a_file():
            assert process.poll() is None, (folder / "log").read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
                files = s3fs.S3FileSystem(skip_instance_cache=True)
                files.makedirs(BUCKET, exist_ok=True)
                return files.pipe_file(f"{BUCKET}/ready", b"yes")

        until(takes_a_file)
        yield process


@dataclass
class Replica:
    process: subprocess.Popen
    http: httpx.Client
    log: Path

    def call(self, method, route, status=200, **options):
        reply = self.http.request(method, route, **options)
        assert reply.status_code == status, reply.text[:1000]
        return reply.json() if reply.content else None

    def upload(self, table):
        reply = self.http.post(
            "/v1/datasets", content=table.write_csv(), headers={"Content-Type": "text/csv"}
        )
        return {"dataset": reply.raise_for_status().json()["id"]}

    def submit(self, route, body, **headers):
        job = self.call("POST", route, 202, json=body, headers={"Prefer": "respond-async", **headers})
        return f"/v1/jobs/{job['id']}"

    def ended(self, job):
        return until(lambda: (found := self.call("GET", job))["finished_at"] and found, pause=0.2)

    def result(self, job):
        ended = self.ended(job)
        assert ended["status"] == "succeeded", ended["error"]
        return ended["result"]

    def count(self, event):
        return self.log.read_text().count(f'"event":"{event}"')


@contextmanager
def replica(folder, **settings):
    (port,) = free_ports(1)
    settings = {"api_keys": API_KEY, "job_lease_seconds": 5} | settings
    environment = os.environ | {f"SHRINKD_{name.upper()}": str(value) for name, value in settings.items()}
    command, log = [sys.executable, "-m", "app", "--port", str(port)], folder / f"{port}.log"
    with (
        running(command, log, cwd=ROOT, env=environment) as process,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers={"X-API-Key": API_KEY}, timeout=120, trust_env=False
        ) as http,
    ):

        def is_ready():
            assert process.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return http.get("/readyz").is_success

        until(is_ready, 600, 0.2)  # A first start compiles the kernels.
        yield Replica(process, http, log)
