"""One computation, as the solvers' checkpoints see it. Every limit on work is enforced here."""

from collections.abc import Callable
from time import monotonic
from traceback import clear_frames

from app.errors import Halt
from app.settings import Settings
from app.work.budget import NEGLIGIBLE, Budget, Needs
from solvers.types.watch import Watch, watched

MOMENT = 0.1  # seconds


class Task(Watch):
    """`overdue` is what to say once it has taken more than `seconds`."""

    def __init__(self, settings: Settings, budget: Budget, seconds: float, overdue: str) -> None:
        self.started = monotonic()
        self._settings, self._budget, self._seconds, self._overdue = settings, budget, seconds, overdue
        self._needs = Needs()
        self._stop: Exception | None = None

    def run[R](self, work: Callable[[], R]) -> R:
        try:
            with watched(self):
                return work()
        except Exception as error:
            clear_frames(error.__traceback__)  # They would keep every array alive until a full collection.
            raise
        finally:
            self.release()
            if self._needs.total or self._needs.growing:
                self._budget.tidy()

    def release(self) -> None:
        self._budget.release(self._needs)

    def stop(self, reason: Exception) -> None:
        """Its next checkpoint, in each of its threads, raises `reason`."""
        self._stop = self._stop or reason

    def check(self) -> None:
        if self._stop is not None or monotonic() - self.started > min(MOMENT, self._seconds):
            self.check_stop()
            self._or_stop(self._check_long)

    def check_stop(self) -> None:
        if self._stop is not None:
            raise self._stop
        if monotonic() - self.started > self._seconds:
            raise Halt(422, self._overdue.format(self._seconds))

    def allow_memory(self, size: float, purpose: str, once: bool) -> None:
        if size > NEGLIGIBLE:
            self._or_stop(lambda: self._budget.reserve(self._needs, size, purpose, once))

    def allow_columns(self, count: int) -> None:
        if count > (most := self._settings.max_columns):
            message = (
                f"The features make over {most:,} coefficients, which is the limit (SHRINKD_MAX_COLUMNS)."
            )
            raise Halt(413, f"{message} Use fewer or smaller terms, levels or classes.", "features")

    def allow_solutions(self, count: int) -> None:
        if count > (most := self._settings.max_solutions):
            message = f"Lambdas × folds × options come to {count:,} solutions, and the limit is {most:,}"
            raise Halt(
                413, f"{message} (SHRINKD_MAX_SOLUTIONS). Use fewer folds, resamples, lambdas or options."
            )

    def _check_long(self) -> None:
        """What only work that outlasts a moment pays for."""
        self._budget.look(self._needs)

    def _or_stop(self, action: Callable[[], None]) -> None:
        """What halts one of its threads halts them all."""
        try:
            action()
        except Halt as halt:
            self.stop(halt)
            raise
