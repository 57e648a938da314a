"""Where jobs run their steps."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib.util import find_spec

from app.storage.store import Store


def workplace(scheduler: str | None, store: Store) -> Callable[[], AbstractContextManager[None]]:
    """Gives the context in which to run each job."""
    if scheduler is None:
        return nullcontext
    if not find_spec("distributed"):
        raise SystemExit("SHRINKD_SCHEDULER needs Dask. In a clone, run: pip install '.[cluster]'")
    from app.cluster.client import on_cluster

    return partial(on_cluster, scheduler, store)
