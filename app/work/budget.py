"""One budget of memory for all requests and jobs.

Work says what it will need before each large allocation, and is refused there and then. What the
process really holds is watched as well, for all that those estimates miss.
"""

from collections import defaultdict
from threading import Lock, get_ident
from time import monotonic

from app.errors import Busy, Halt
from app.memory import resident, trim
from solvers.kernels.parallel import CORES

NEGLIGIBLE = 1 << 22  # bytes

_LOOK_SECONDS = 0.01
_MOST_KEPT = 1 << 28  # bytes
_SMALL_SHARE = 0.02  # Work that needs less than this share of the budget is not what crowds others out.


class Needs:
    """What one task has asked for. Each purpose counts at its peak, in as many threads as run at once."""

    def __init__(self) -> None:
        self._peaks: dict[str, dict[int, float]] = defaultdict(dict)
        self._sums: dict[str, float] = {}
        self.total, self.started = 0.0, monotonic()
        self.growing = False  # It is past its first moment, and not waiting for a worker.

    def add(self, size: float, purpose: str, once: bool) -> None:
        peaks, thread = self._peaks[purpose], 0 if once else get_ident()
        peaks[thread] = max(peaks.get(thread, 0), size)
        self._sums[purpose] = sum(sorted(peaks.values())[-CORES:])
        self.total = sum(self._sums.values())

    @property
    def largest(self) -> str:
        return max(self._sums, key=self._sums.__getitem__)


class Budget:
    def __init__(self, limit: int) -> None:
        self.limit, self.idle = limit, resident()
        self._holders: set[Needs] = set()
        self._lock, self._next_look = Lock(), 0.0

    @property
    def reserved(self) -> float:
        return sum(needs.total for needs in list(self._holders))

    def settle(self) -> None:
        """Notes what the process holds for itself, once it is warm."""
        trim()
        if not self._holders:
            self.idle = resident()

    def reserve(self, needs: Needs, size: float, purpose: str, once: bool) -> None:
        with self._lock:
            needs.add(size, purpose, once)
            if self.idle + needs.total > self.limit:
                self._holders.discard(needs)
                raise self._too_large(
                    f"about {_amount(needs.total)} of memory, most of it for {needs.largest}"
                )
            self._holders.add(needs)
            if self.idle + self.reserved > self.limit:
                self._holders.discard(needs)
                raise self._crowded()

    def look(self, needs: Needs) -> None:
        """For work that has run for more than a moment. Over the limit, the newest large one has to go."""
        if not needs.growing:
            with self._lock:
                needs.growing = True
                self._holders.add(needs)
        if monotonic() < self._next_look:
            return
        if resident() > self.limit:
            trim()
        if resident() <= self.limit:
            self._next_look = monotonic() + _LOOK_SECONDS
            return
        small = _SMALL_SHARE * self.limit
        holders = list(self._holders)
        growing = (each for each in holders if each.growing)
        if needs is max(growing, key=lambda each: (each.total > small, each.started), default=needs):
            raise self._crowded() if len(holders) > 1 else self._too_large("more memory than there is")

    def release(self, needs: Needs) -> None:
        if needs in self._holders:
            with self._lock:
                self._holders.discard(needs)

    def tidy(self) -> None:
        """Some freed memory is kept for the next request, which would otherwise fault it in again."""
        if resident() > self.idle + min(_MOST_KEPT, (self.limit - self.idle) / 8):
            trim()

    def _too_large(self, amount: str) -> Halt:
        return Halt(
            413,
            f"The request needs {amount}. The limit is {_amount(self.limit)} (SHRINKD_MAX_MEMORY_BYTES), "
            f"of which the service takes {_amount(self.idle)}. "
            "Use fewer rows, features, classes or lambdas.",
        )

    def _crowded(self) -> Busy:
        return Busy("Other work holds the memory that this needs (SHRINKD_MAX_MEMORY_BYTES). Try again.")


def _amount(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
