"""So many places, handed on in the order of arrival."""

from collections import deque
from collections.abc import Callable
from math import inf
from threading import Lock
from time import monotonic

from app.errors import Busy

_LOOK_SECONDS = 0.05


class Lane:
    """If nobody has entered for `patience` seconds, the first in line enters without a place."""

    def __init__(self, places: int, most_waiting: int, patience: float = inf) -> None:
        self._places, self._most_waiting, self._patience = places, most_waiting, patience
        self._lock, self._last_entry = Lock(), 0.0
        self.running = 0
        self.waiting: deque[Lock] = deque()

    def enter(self, check: Callable[[], None]) -> None:
        """Waits for its turn, unless `check` raises."""
        with self._lock:
            if self.running < self._places:
                self.running, self._last_entry = self.running + 1, monotonic()
                return
            if len(self.waiting) >= self._most_waiting:
                raise Busy(
                    f"All workers are busy and the queue of {self._most_waiting} is full "
                    "(SHRINKD_MAX_QUEUE). Try again, or send `Prefer: respond-async`."
                )
            self.waiting.append(turn := Lock())
            turn.acquire()
        try:
            while not turn.acquire(timeout=_LOOK_SECONDS):
                check()
                with self._lock:
                    if self.waiting and monotonic() - self._last_entry > self._patience:
                        self._admit()
        except Exception:
            with self._lock:
                if still_waiting := turn in self.waiting:
                    self.waiting.remove(turn)
            if not still_waiting:
                self.leave()
            raise

    def leave(self) -> None:
        with self._lock:
            self.running -= 1
            if self.waiting and self.running < self._places:
                self._admit()

    def _admit(self) -> None:
        self.running, self._last_entry = self.running + 1, monotonic()
        self.waiting.popleft().release()
