import os

import pytest

from solvers.kernels.quota import cores, memory

GIB = 1 << 30


@pytest.fixture(autouse=True)
def large_machine(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": 4096, "SC_PHYS_PAGES": 256 * GIB // 4096}.get)


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        (None, {}, (64, 256 * GIB)),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, (64, 256 * GIB)),
        ("0::/", {"cpu.max": "150000 100000", "memory.max": GIB}, (2, GIB)),
        ("0::/", {"cpu.max": "10000 100000", "memory.max": 999 * GIB}, (1, 256 * GIB)),
        (
            "0::/pod/box",
            {"pod/cpu.max": "400000 100000", "pod/box/cpu.max": "max 100000", "pod/box/memory.max": GIB},
            (4, GIB),
        ),
        (
            "4:memory:/docker/1\n2:cpu,cpuacct:/docker/1",
            {
                "cpu/cpu.cfs_quota_us": 300000,
                "cpu/cpu.cfs_period_us": 100000,
                "memory/memory.limit_in_bytes": 2 * GIB,
            },
            (3, 2 * GIB),
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, (64, 256 * GIB)),
    ],
)
def test_the_tightest_limit_holds(tmp_path, groups, files, expected):
    contents = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in (contents | {"proc/self/cgroup": groups} if groups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert (cores(tmp_path), memory(tmp_path)) == expected
