import errno
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from app.storage.store import Store


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_job_of_a_later_format_is_left_alone(start, submit, small, tmp_path):
    service = start(job_workers=0)
    url = submit(service, small)
    [record] = tmp_path.glob("store/jobs/all/*/job.json")
    record.write_text('{"version": 2}')
    assert "newer release" in service.get(url).text


@pytest.mark.parametrize("kind", ["model", "dataset", "job"])
def test_a_disk_that_fills_at_any_write_damages_nothing(start, monkeypatch, tmp_path, small, kind):
    service = start(job_workers=0)
    service.post("/v1/fit", json=small | {"save": True, "lambda": 1})
    before, flush = files_in(tmp_path), os.fsync
    job = {"Prefer": "respond-async", "Idempotency-Key": "a"}
    send = {
        "model": lambda: service.post("/v1/fit", json=small | {"save": True}),
        "dataset": lambda: service.post("/v1/datasets", content="x,y\n1,2\n2,3\n"),
        "job": lambda: service.post("/v1/fit", json=small, headers=job),
    }[kind]
    for room in count():
        writes = count()

        def filling(descriptor, room=room, writes=writes):
            if not os.path.isdir(descriptor) and next(writes) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")
            flush(descriptor)

        monkeypatch.setattr(os, "fsync", filling)
        if (reply := send()).is_success:
            break
        assert reply.status_code == 507 and "disk is full" in reply.text
        assert files_in(tmp_path).items() >= before.items()
        assert not service.get("/v1/datasets").json()["datasets"] and not files_in(
            tmp_path / "store" / "jobs"
        )
    assert room > 0


def test_a_store_out_of_reach_is_no_fault_of_the_request(start, tmp_path, small):
    (tmp_path / "file").touch()
    service = start(store=str(tmp_path / "file" / "store"), job_workers=0)
    assert service.post("/v1/fit", json=small).is_success
    reply = service.post("/v1/fit", json=small | {"save": True})
    assert reply.status_code == 503 and "SHRINKD_STORE" in reply.text


def test_one_of_many_creates_a_file(tmp_path):
    store = Store(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda k: store.create(b"%d" % k, "a", "b"), range(8)))
    assert sum(won) == 1 and store.read("a", "b") == b"%d" % won.index(True)


def test_copies_of_a_remote_store_stay_within_their_limit(tmp_path):
    store, copies = Store(f"memory://{tmp_path.name}", cache_bytes=25), {}
    for age, name in enumerate("abc"):
        store.write(name.encode() * 10, name)
        copies[name] = Path(store.local(name))
        os.utime(copies[name], (age, age))
        store.local("a")
    assert [copy.exists() for copy in copies.values()] == [True, False, True]
    assert Path(store.local("b")).read_bytes() == b"b" * 10
