"""Steps that are worth another machine: a fold, a resample, a share of rows.

Such a step may run on a copy of all that it refers to, and more than once. So it changes nothing that
outlives it, and returns only its own findings. What is large belongs in the step, which is sent once, and
not in its items. With no cluster, it runs on this machine's cores.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from solvers.kernels.parallel import parallel_map, shares
from solvers.types.watch import Tally

# Below this many multiplications, a pass over rows is over before they could be sent.
WORTH_A_MACHINE = 200_000_000


class Cluster(Protocol):
    def places(self) -> int:
        """How many steps it can run at once."""

    def map[T, R](self, step: Callable[[T], R], items: Sequence[T]) -> Iterator[tuple[int, R]]:
        """Positions and results, in any order. It leaves out those that it cannot deliver."""


_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


@contextmanager
def spread_over(cluster: Cluster | None) -> Iterator[None]:
    token = _cluster.set(cluster)
    try:
        yield
    finally:
        _cluster.reset(token)


def spread[T, R](step: Callable[[T], R], items: Sequence[T], threads: bool) -> list[R]:
    """Like `parallel_map`, if `threads` are worth it, and each item counts towards the progress."""
    tally, cluster = Tally(len(items)), _cluster.get()
    if cluster is None or len(items) < 2:
        return parallel_map(tally.counting(step), items, float("inf") if threads else 0)
    results = {}
    for position, result in cluster.map(step, items):
        results[position] = result
        tally.reach(len(results))
    return _completed(results, tally.counting(step), items)


def spread_rows[R](step: Callable[[slice], R], count: int, work: float) -> list[R]:
    """`step` of each share of `count` rows, in order."""
    cluster = _cluster.get()
    if cluster is None or work < WORTH_A_MACHINE or (places := cluster.places()) < 2:
        return parallel_map(step, shares(count, work))
    spans = shares(count, work, places)
    return _completed(dict(cluster.map(step, spans)), step, spans)


def _completed[R, T](results: dict[int, R], step: Callable[[T], R], items: Sequence[T]) -> list[R]:
    missing = [position for position in range(len(items)) if position not in results]
    with spread_over(None):
        results.update(zip(missing, parallel_map(step, [items[at] for at in missing]), strict=True))
    return [results[position] for position in range(len(items))]
