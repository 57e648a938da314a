"""What a run is asked to do, and what it measures. Memory is read from Linux's /proc."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Settings:
    only: tuple[str, ...] = ()  # the tools to run; all when empty
    cap: float = 120.0  # seconds for one run of a peer
    patience: float = 2.0  # a peer is stopped at this multiple of the fastest peer's time
    repeats: int = 3

    def includes(self, tool: str) -> bool:
        return not self.only or tool in self.only

    def wants_another(self, times: list[float]) -> bool:
        """Short runs are repeated, since noise matters most there. The best one counts."""
        return not times or (len(times) < self.repeats and sum(times) < 4)


@dataclass(frozen=True)
class Measurement:
    seconds: float | None = None
    memory: int | None = None  # peak resident bytes above the idle level
    error: float | None = None  # the worst kkt, unless the case checks something else
    stopped: bool = False  # at the cap, so that `seconds` is a lower bound
    note: str = ""

    def __str__(self) -> str:
        parts = []
        if self.seconds is not None:
            parts.append("over " * self.stopped + duration(self.seconds))
        if self.error is not None:
            parts[0] += f" ({self.error:.0e})" if self.error < 0.01 else f" ({self.error:.3g})"
        if self.memory is not None:
            parts.append(megabytes(self.memory))
        return ", ".join(filter(None, [*parts, self.note]))


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"


def megabytes(size: float) -> str:
    return f"{size / 1e6:.0f} MB" if size >= 1e6 else "under 1 MB"


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class MemoryWatch:
    """A process's peak resident memory above the level at which the watch found it."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.idle, self.idle_heap = _status(pid, "VmRSS"), _status(pid, "RssAnon")
        self.reset()

    def reset(self) -> None:
        self.sampled = 0
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")

    def sample(self) -> None:
        """Count forked workers too, which start with their parent's heap."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        growth = sum(
            max(_status(pid, "RssAnon") - self.idle_heap, 0) for pid in (self.pid, *map(int, children))
        )
        self.sampled = max(self.sampled, growth)

    def peak(self) -> int:
        return max(self.sampled, _status(self.pid, "VmHWM") - self.idle)


def _status(pid: int, key: str) -> int:
    with suppress(OSError, IndexError):  # a worker may just have ended
        return 1024 * int(Path(f"/proc/{pid}/status").read_text().split(f"{key}:")[1].split()[0])
    return 0
