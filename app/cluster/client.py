"""One job's use of a Dask cluster."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from queue import Empty, SimpleQueue
from threading import RLock
from typing import Any

import numpy as np
from distributed import Client, Future, KilledWorker

from app import __version__
from app.cluster.parcel import Bytes, pack
from app.cluster.worker import run_steps
from app.errors import Halt
from app.logs import log_error
from app.storage.store import Store
from solvers.kernels.spreading import spread_over
from solvers.types.errors import Refusal
from solvers.types.watch import checkpoint

_CONNECT_SECONDS = 5
_POLL_SECONDS = 0.05
_SENDINGS = 3
_TASKS_PER_PLACE = 16  # More steps than this go in batches, since a task costs about 10 ms.

logging.getLogger("distributed").setLevel(logging.WARNING)


@contextmanager
def on_cluster(scheduler: str, store: Store) -> Iterator[None]:
    with closing(DaskCluster(scheduler, store)) as cluster, spread_over(cluster):
        yield


class DaskCluster:
    """It connects at the first step. If the cluster fails, the rest of the job runs in this process."""

    def __init__(self, scheduler: str, store: Store) -> None:
        self._scheduler, self._store = scheduler, store
        self._client: Any = None
        self._sent: dict[str, Future] = {}
        self._failed, self._lock = False, RLock()

    def close(self) -> None:
        """The workers drop the job's arrays, and stop its steps."""
        if self._client is not None:
            self._client.close()

    def places(self) -> int:
        with self._lock:
            if self._failed:
                return 0
            try:
                self._client = self._client or Client(
                    self._scheduler, timeout=_CONNECT_SECONDS, set_as_default=False
                )
                return sum(self._client.nthreads().values())
            except Exception as error:
                self._give_up(error)
                return 0

    def map[T, R](self, step: Callable[[T], R], items: Sequence[T]) -> Iterator[tuple[int, R]]:
        waiting = dict(enumerate(items))
        for _ in range(_SENDINGS):
            if not waiting or not (places := self.places()):
                return
            tasks: dict[Future, list[int]] = {}
            try:
                tasks = self._submit(step, waiting, max(1, len(waiting) // (_TASKS_PER_PLACE * places)))
            except Exception as error:
                self._give_up(error)
            for task in _as_they_end(tasks):
                if (results := self._results(task)) is None:
                    break
                for position, result in zip(tasks[task], results, strict=True):
                    del waiting[position]
                    yield position, result

    def _submit[T, R](
        self, step: Callable[[T], R], items: dict[int, T], size: int
    ) -> dict[Future, list[int]]:
        parcel, arrays = pack((step, np.geterr()), self._store)
        with self._lock:
            sent = self._sent = {name: self._array(name, array) for name, array in arrays.items()}
        shared, positions, tasks = self._send(parcel), list(items), {}
        for first in range(0, len(positions), size):
            batch = positions[first : first + size]
            own = pickle.dumps([items[position] for position in batch], pickle.HIGHEST_PROTOCOL)
            tasks[self._client.submit(run_steps, __version__, shared, sent, own, pure=False)] = batch
        return tasks

    def _array(self, name: str, array: Bytes) -> Future:
        known = self._sent.get(name)
        return known if known is not None and known.status == "finished" else self._send(array)

    def _send(self, content: bytes | Bytes) -> Future:
        return self._client.scatter([content], broadcast=True, hash=False, timeout=_CONNECT_SECONDS)[0]

    def _results(self, task: Future) -> list[Any] | None:
        """Dask repeats a dead worker's tasks itself, unless their inputs were lost with it."""
        try:
            return list(pickle.loads(task.result()))
        except Refusal:
            raise
        except KilledWorker:
            message = "Several workers died on one step of this job. It may need more memory than they have."
            raise Halt(422, message) from None
        except CancelledError:
            self._sent = {}
        except Exception as error:
            self._give_up(error)
        return None

    def _give_up(self, error: Exception) -> None:
        self._failed = True
        log_error("cluster_failed", error)


def _as_they_end(tasks: dict[Future, list[int]]) -> Iterator[Future]:
    """With checkpoints while it waits. The tasks are released when the caller stops."""
    ended: SimpleQueue[Future] = SimpleQueue()
    for task in tasks:
        task.add_done_callback(ended.put)
    left = len(tasks)
    try:
        while left:
            checkpoint()
            with suppress(Empty):
                yield (task := ended.get(timeout=_POLL_SECONDS))
                task.release()  # Or Dask would repeat it if its worker died.
                left -= 1
    finally:
        for task in tasks:
            task.release()
