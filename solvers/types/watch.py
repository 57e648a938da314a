"""How a caller follows a long computation, holds it to limits and stops it.

The watch is a context variable, so it reaches the threads of `parallel_map`. With none, all is allowed.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

_TAKEN = 0.9  # of the progress that is left, by each loop: how many more will follow is not known


class Watch:
    """Its methods stop the computation by raising. That is never a `Refusal`, which a fold may absorb."""

    progress = 0.0

    def check(self) -> None:
        """Called often, from any thread. It may block, to let other work go first."""

    def allow_memory(self, size: float, purpose: str, once: bool) -> None:
        """See `need_memory`."""

    def allow_columns(self, count: int) -> None:
        """See `need_columns`."""

    def allow_solutions(self, count: int) -> None:
        """See `need_solutions`."""

    def allow_waiting(self) -> None:
        """See `need_to_wait`."""


@dataclass
class _Share:
    """The part of the whole progress that the running step has yet to account for."""

    watch: Watch
    left: float


_current: ContextVar[_Share] = ContextVar("watch", default=_Share(Watch(), 0.0))  # noqa: B039


@contextmanager
def watched(watch: Watch) -> Iterator[None]:
    token = _current.set(_Share(watch, 1.0))
    try:
        yield
    finally:
        _current.reset(token)


def checkpoint() -> None:
    """Call this in every loop that can run for more than a moment."""
    _current.get().watch.check()


def need_memory(size: float, purpose: str, *, once: bool = False) -> None:
    """Call this before allocating what can be far larger than the table, with the bytes that it leads to.

    A purpose counts at its largest: in each thread that names it, or just `once`.
    """
    _current.get().watch.allow_memory(size, purpose, once)


def need_square(side: int) -> None:
    """With room for its scaled copies and a factor."""
    need_memory(40 * side * side, "a Gram or Hessian matrix")


def need_columns(count: int) -> None:
    """Call this before making a name or a coefficient for each of so many columns."""
    _current.get().watch.allow_columns(count)


def need_solutions(count: int) -> None:
    """Call this before a loop of fits, with its lambdas times its folds or resamples times its options."""
    _current.get().watch.allow_solutions(count)


def need_to_wait() -> None:
    """Call this before what may block, or cannot be done twice, such as writing a file."""
    _current.get().watch.allow_waiting()


class Tally:
    """The progress of a loop of `count` like steps."""

    def __init__(self, count: int) -> None:
        share = _current.get()
        self._watch, self._each, self._done = share.watch, _TAKEN * share.left / max(count, 1), 0
        share.left *= 1 - _TAKEN

    def reach(self, done: int) -> None:
        """A checkpoint, at which so many steps are done."""
        self._watch.check()
        self._watch.progress += (done - self._done) * self._each
        self._done = done

    def counting[T, R](self, step: Callable[[T], R]) -> Callable[[T], R]:
        """`step`, with each call counted as one, and the loops inside it as its parts."""

        def counted(item: T) -> R:
            share = _Share(self._watch, self._each)
            token = _current.set(share)
            try:
                return step(item)
            finally:
                _current.reset(token)
                self._watch.progress += share.left

        return counted
