"""The smallest requests, answered on the event loop itself.

Handing a one-millisecond fit to a thread and back costs half as much again, and more once threads contend
for Python's lock. So it is tried here first. At the first sign that it is not so small, and before it has
stored anything, it is dropped, and starts over in the pool.
"""

import asyncio
from collections.abc import Callable
from time import monotonic

from app.errors import Halt
from app.work.pool import Pool
from app.work.task import Task

MOST_BYTES = 1 << 15  # of a body

_MOST_SECONDS = 0.01
_MOST_MEMORY = 1 << 20


class _NotQuick(Halt):
    def __init__(self) -> None:
        super().__init__(503, "It has to run in the pool.")


class _Trial(Task):
    def check(self) -> None:
        if monotonic() - self.started > _MOST_SECONDS:
            raise _NotQuick

    def allow_memory(self, size: float, purpose: str, once: bool) -> None:
        if size > _MOST_MEMORY:
            raise _NotQuick

    def allow_waiting(self) -> None:
        raise _NotQuick


class Quick:
    """`is_open` says whether the loop can spare the time: not while it vies with long work for the lock."""

    def __init__(self, pool: Pool, is_open: Callable[[], bool]) -> None:
        self._pool, self._is_open = pool, is_open
        self._turn, self._waiting = asyncio.Lock(), 0

    async def attempt[R](self, work: Callable[[], R]) -> R | None:
        self._pool.require_room(self._waiting)
        self._waiting += 1
        try:
            async with self._turn:
                await asyncio.sleep(0)  # One for each round of the loop, so a probe never waits for many.
                trial = _Trial(self._pool.settings, self._pool.budget, _MOST_SECONDS, "")
                return trial.run(work) if self._is_open() else None
        except _NotQuick:
            return None
        finally:
            self._waiting -= 1
