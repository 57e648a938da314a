"""What runs on a Dask worker, which reads the same `SHRINKD_STORE` as the service."""

import pickle
from collections.abc import Mapping
from functools import cache
from math import inf

import numpy as np
from distributed import get_worker
from threadpoolctl import threadpool_limits

from app import __version__
from app.cluster.parcel import Bytes, unpack
from app.settings import Settings
from app.storage.store import Store
from app.work.budget import Budget
from app.work.task import Task


class _Unwanted(Exception):
    """The job was cancelled, or its replica is gone."""


class _WorkerTask(Task):
    """It keeps to the worker's own memory. The job's replica keeps the time."""

    def __init__(self, settings: Settings, budget: Budget) -> None:
        super().__init__(settings, budget, inf, "")
        worker = get_worker()
        self._in_dask = worker.state.tasks[worker.get_current_task()]

    def check_stop(self) -> None:
        if self._in_dask.state == "cancelled":  # Dask cannot interrupt a thread, and only marks its task.
            raise _Unwanted
        super().check_stop()


def run_steps(version: str, parcel: bytes, arrays: Mapping[str, Bytes], items: bytes) -> bytes:
    """Items and results are pickled here, so that a task that runs twice starts from the same items."""
    if version != __version__:
        raise RuntimeError(f"The service is shrinkd {version}, and this worker has {__version__}.")
    settings, store, budget = _prepared()

    def run() -> bytes:
        step, errors = unpack(parcel, arrays, store)
        with np.errstate(**errors):
            return pickle.dumps([step(item) for item in pickle.loads(items)], pickle.HIGHEST_PROTOCOL)

    return _WorkerTask(settings, budget).run(run)


@cache
def _prepared() -> tuple[Settings, Store, Budget]:
    import scipy.linalg  # noqa: F401  It brings a BLAS of its own, which must be loaded to be limited.

    threadpool_limits(1, "blas")
    settings = Settings()
    return settings, Store(settings.store, settings.cache_bytes), Budget(settings.max_memory_bytes)
