"""One computation, as the solvers' checkpoints see it."""

from collections.abc import Callable
from time import monotonic
from typing import TypeVar

from app.errors import Halt
from solvers.types.watch import Watch, watched

R = TypeVar("R")


class Task(Watch):
    """`overdue` is what to say once it has taken more than `seconds`."""

    def __init__(self, seconds: float, overdue: str) -> None:
        self.started = monotonic()
        self._seconds, self._overdue = seconds, overdue
        self._stop: Exception | None = None

    def stop(self, reason: Exception) -> None:
        """Its next checkpoint, in each of its threads, raises `reason`."""
        self._stop = self._stop or reason

    def check(self) -> None:
        self.check_stop()

    def check_stop(self) -> None:
        if self._stop is not None:
            raise self._stop
        if monotonic() - self.started > self._seconds:
            raise Halt(422, self._overdue.format(self._seconds))

    def run(self, work: Callable[[], R]) -> R:
        try:
            with watched(self):
                return work()
        finally:
            self._stop = None  # Its traceback leads back here, and would keep every array alive.
