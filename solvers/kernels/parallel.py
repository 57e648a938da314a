"""Spare cores, shared by all requests. BLAS stays on one thread; work is split here instead."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from itertools import pairwise
from threading import Condition

from solvers.kernels.quota import cores
from solvers.types.watch import checkpoint

CORES = cores()

# Below this many multiplications, waking a thread costs more than it saves.
WORTH_A_THREAD = 2_000_000

# Threads start on demand. There are more than cores since nested maps leave some waiting.
_pool = ThreadPoolExecutor(16 * CORES, thread_name_prefix="solver")


class _Spare:
    """A count of idle cores. It dips below zero when a lender takes its core back early."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.changed = Condition()

    def borrow(self, most: int) -> int:
        with self.changed:
            taken = max(0, min(most, self.count))
            self.count -= taken
            return taken

    def add(self, change: int) -> None:
        with self.changed:
            self.count += change
            self.changed.notify_all()

    def await_one(self, wanted: Callable[[], object]) -> bool:
        """Borrows a core as soon as there is one, unless it is no longer `wanted` by then."""
        with self.changed:
            self.changed.wait_for(lambda: self.count > 0 or not wanted())
            return bool(wanted() and self.borrow(1))


_spare = _Spare(CORES - 1)


def parallel_map[T, R](
    function: Callable[[T], R], items: Sequence[T], work: float = float("inf"), *, lasting: bool = False
) -> list[R]:
    """`function` of each item, in order. The caller works too, so nesting cannot deadlock.

    If the items are `lasting`, a core that falls idle meanwhile joins in."""

    def call(item: T) -> R:
        checkpoint()
        return function(item)

    borrowed = _spare.borrow(len(items) - 1) if work >= WORTH_A_THREAD else 0
    if not (borrowed or lasting):
        return [call(item) for item in items]
    waiting = list(reversed(range(len(items))))
    results: dict[int, R] = {}

    def drain() -> None:
        try:
            while (index := _take(waiting)) is not None:
                results[index] = call(items[index])
        finally:
            waiting.clear()  # After a failure, the other threads start nothing new.
            _spare.add(1)  # Whoever runs out of items lends its core to those still working.

    def join_late() -> None:
        if _spare.await_one(lambda: waiting):
            drain()

    helpers = [_pool.submit(copy_context().run, job) for job in [drain] * borrowed or [join_late]]
    try:
        drain()
    finally:
        wait(helpers)
        _spare.add(-1)
    for helper in helpers:
        helper.result()
    return [results[index] for index in range(len(items))]


def _take(waiting: list[int]) -> int | None:
    try:
        return waiting.pop()
    except IndexError:
        return None


def shares(count: int, work: float, most: int = CORES) -> list[slice]:
    """`range(count)` cut into a share for each core. It never depends on the load, so sums do not."""
    parts = max(1, min(most, count, int(work // WORTH_A_THREAD)))
    return [slice(*ends) for ends in pairwise(count * part // parts for part in range(parts + 1))]


class _Chunks(list[slice]):
    def __iter__(self) -> Iterator[slice]:
        for chunk in super().__iter__():
            checkpoint()
            yield chunk


def chunks(span: slice, size: int) -> list[slice]:
    """The span in pieces. A loop over them has a checkpoint before each."""
    return _Chunks(slice(start, min(start + size, span.stop)) for start in range(span.start, span.stop, size))
