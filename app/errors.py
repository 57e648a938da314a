"""The service's own exceptions. `app.problems` gives each its status."""

import errno
from collections.abc import Sequence

from solvers.types.errors import Refusal


class NotFound(Refusal):
    """Nothing is stored under an id: 404 when the id is in the URL, 422 when it is in the body."""


class Refusals(Refusal):
    """Several faults that were found together."""

    def __init__(self, each: Sequence[Refusal]) -> None:
        super().__init__(each[0].message, *each[0].at)
        self.each = each


class Halt(Exception):
    """The service will not go on with a request. Unlike a `Refusal`, no solver catches it."""

    def __init__(self, status: int, message: str, *at: str | int) -> None:
        self.args = (status, message, *at)
        self.status, self.fault = status, Refusal(message, *at)


class Busy(Halt):
    """The same request may well succeed later."""

    def __init__(self, message: str) -> None:
        super().__init__(503, message)
        self.args = (message,)


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
