"""The threads that answer requests.

A body does not tell how long its request will take. So each starts in the short lane, and one that is
still computing after a moment moves to the long lane, where it may have to wait. A short request thus
never waits for a long one to end.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from threading import Lock, get_ident
from time import thread_time

from app.errors import Busy
from app.settings import Settings
from app.work.budget import Budget
from app.work.lane import Lane
from app.work.task import MOMENT, Task

_OVERDUE = (
    "The request took longer than the limit of {:g} s (SHRINKD_MAX_REQUEST_SECONDS). "
    "With `Prefer: respond-async`, a fit runs as a job, which has longer."
)


class Pool:
    def __init__(self, settings: Settings, budget: Budget) -> None:
        self.settings, self.budget = settings, budget
        # One that is slow to reach a checkpoint must not hold up those behind it.
        self.short = Lane(settings.workers, settings.max_requests, patience=MOMENT / 2)
        self.long = Lane(settings.workers, settings.max_queue)
        self.tasks: set[RequestTask] = set()
        self._threads = ThreadPoolExecutor(settings.max_requests, "request")  # They start on demand.

    def require_room(self, others: int = 0) -> None:
        if len(self.tasks) + others >= (most := self.settings.max_requests):
            raise Busy(f"{most} requests are under way, the limit (SHRINKD_MAX_REQUESTS). Try again.")

    def submit[R](self, task: RequestTask, work: Callable[[], R], long: bool) -> Future[R]:
        self.require_room()
        self.tasks.add(task)
        return self._threads.submit(copy_context().run, task.run_in, self.long if long else self.short, work)

    def stop(self, reason: Exception) -> None:
        for task in list(self.tasks):
            task.stop(reason)

    def close(self) -> None:
        self._threads.shutdown()


class RequestTask(Task):
    def __init__(self, pool: Pool) -> None:
        super().__init__(pool.settings, pool.budget, pool.settings.max_request_seconds, _OVERDUE)
        self._pool, self._moving = pool, Lock()
        self._lane: Lane | None = None
        self._clocks: dict[int, float] = {}

    def run_in[R](self, lane: Lane, work: Callable[[], R]) -> R:
        def in_turn() -> R:
            self._move(lane)
            self.check_stop()
            return work()

        try:
            return self.run(in_turn)
        finally:
            self._move(None)
            self._pool.tasks.discard(self)

    def _check_long(self) -> None:
        if self._lane is not self._pool.long:
            # The thread's own clock, since on a busy machine any request is slow.
            spent = thread_time() - self._clocks.setdefault(get_ident(), thread_time())
            if spent < MOMENT and self._lane is not None:
                return
            with self._moving:
                self.check_stop()
                self._or_stop(lambda: self._move(self._pool.long))
        super()._check_long()

    def _move(self, lane: Lane | None) -> None:
        if lane is not self._lane:
            left, self._lane = self._lane, None
            if left is not None:
                left.leave()
            if lane is not None:
                lane.enter(self.check_stop)
            self._lane = lane
