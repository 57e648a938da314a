"""What is said when a request cannot be answered, or its answer needs care."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches


class Refusal(Exception):
    """Input that has no answer. The message names the cause and the way out.

    `at` is the path to the field at fault, such as `("penalty_factors", "age")`.
    """

    def __init__(self, message: str, *at: str | int) -> None:
        super().__init__(message, *at)
        self.message = message
        self.at = at

    def __str__(self) -> str:
        return self.message


class TooLarge(Refusal):
    """Input past a stated limit of size."""


@dataclass(frozen=True)
class Notice:
    """A warning that travels with an answer."""

    code: str
    message: str


def quoted(names: Sequence[object], limit: int = 8) -> str:
    """Names for a message: the first few, and a count of the rest."""
    shown = ", ".join(f"'{str(name)[:80]}'" for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known name closest to a misspelt one, or nothing."""
    close = get_close_matches(name[:80], known, 1)
    return f" Did you mean {quoted(close)}?" if close else ""


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
