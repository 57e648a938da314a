"""The threads that answer requests.

A body does not tell how long its request will take. So each starts in the short lane, and one that is
still computing after a moment moves to the long lane, where it may have to wait. A short request thus
never waits for a long one to end.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from threading import Lock, get_ident
from time import monotonic, thread_time
from typing import TypeVar

from app.errors import Busy
from app.settings import Settings
from app.work.task import Task

R = TypeVar("R")

MOMENT = 0.1  # seconds

_OVERDUE = (
    "The request took longer than the limit of {:g} s (SHRINKD_MAX_REQUEST_SECONDS). "
    "Send it with `Prefer: respond-async` to run it as a job."
)


class Lane:
    """So many places, handed on in the order of arrival."""

    def __init__(self, places: int, most_waiting: int) -> None:
        self.places, self.most_waiting, self.running = places, most_waiting, 0
        self.waiting: deque[Lock] = deque()
        self._lock = Lock()

    def enter(self, check: Callable[[], None]) -> None:
        """Waits for a place, unless `check` raises."""
        with self._lock:
            if self.running < self.places:
                self.running += 1
                return
            if len(self.waiting) >= self.most_waiting:
                raise Busy(
                    f"All workers are busy and the queue of {self.most_waiting} is full (SHRINKD_MAX_QUEUE). "
                    "Try again, or send `Prefer: respond-async`."
                )
            self.waiting.append(turn := Lock())
            turn.acquire()
        try:
            while not turn.acquire(timeout=MOMENT):
                check()
        except Exception:
            with self._lock:
                if still_waiting := turn in self.waiting:
                    self.waiting.remove(turn)
            if not still_waiting:
                self.leave()
            raise

    def leave(self) -> None:
        with self._lock:
            if self.waiting:
                self.waiting.popleft().release()
            else:
                self.running -= 1


class Pool:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.short = Lane(settings.workers, settings.max_requests)
        self.long = Lane(settings.workers, settings.max_queue)
        self.tasks: set[RequestTask] = set()
        self._threads = ThreadPoolExecutor(settings.max_requests, "request")  # They start on demand.

    def submit(self, task: "RequestTask", work: Callable[[], R], long: bool) -> Future[R]:
        if len(self.tasks) >= (most := self.settings.max_requests):
            raise Busy(
                f"{most} requests are under way, which is the limit (SHRINKD_MAX_REQUESTS). Try again."
            )
        self.tasks.add(task)
        return self._threads.submit(copy_context().run, task.run_in, self.long if long else self.short, work)

    def stop(self, reason: Exception) -> None:
        for task in list(self.tasks):
            task.stop(reason)

    def close(self) -> None:
        self._threads.shutdown()


class RequestTask(Task):
    def __init__(self, pool: Pool) -> None:
        super().__init__(pool.settings.max_request_seconds, _OVERDUE)
        self._pool, self._moving = pool, Lock()
        self._lane: Lane | None = None
        self._clocks: dict[int, float] = {}

    def run_in(self, lane: Lane, work: Callable[[], R]) -> R:
        def in_turn() -> R:
            self._move(lane)
            self.check_stop()
            return work()

        try:
            return self.run(in_turn)
        finally:
            self._move(None)
            self._pool.tasks.discard(self)

    def check(self) -> None:
        self.check_stop()
        if self._lane is self._pool.long or monotonic() - self.started < MOMENT:
            return
        # The thread's own clock, since on a busy machine any request is slow.
        spent = thread_time() - self._clocks.setdefault(get_ident(), thread_time())
        if spent > MOMENT or self._lane is None:
            with self._moving:
                self.check_stop()
                self._move(self._pool.long)

    def _move(self, lane: Lane | None) -> None:
        if lane is self._lane:
            return
        if self._lane is not None:
            self._lane.leave()
        self._lane = None
        if lane is not None:
            try:
                lane.enter(self.check_stop)
            except Busy as busy:
                self.stop(busy)  # For its other threads.
                raise
        self._lane = lane
