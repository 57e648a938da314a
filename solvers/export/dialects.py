"""The words of SQL. Users' names and levels enter an expression only through this file."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import isfinite

from solvers.design.terms.base import Fills
from solvers.types.errors import Refusal, TooLarge, quoted
from solvers.types.table import label_of

MOST_CHARACTERS = 50_000_000
LONGEST_CHAIN = 50  # Databases limit an expression's depth, and each operator of a chain adds to it.


@dataclass(frozen=True, eq=False)
class Dialect(ABC):
    """How a database reads the table's columns, and which of its rows can be scored."""

    fills: Fills
    dates: frozenset[str]
    needs: dict[str, None] = field(default_factory=dict)

    @abstractmethod
    def name(self, name: str) -> str: ...

    @abstractmethod
    def identity(self, name: str) -> bytes:
        """As much of a name as the database heeds."""

    @abstractmethod
    def literal(self, text: str) -> str: ...

    @abstractmethod
    def _as_number(self, column: str) -> str: ...

    @abstractmethod
    def _as_days(self, column: str) -> str: ...

    def require(self, condition: str) -> None:
        """A row that fails it gets NULL, where `/v1/predict` would refuse it."""
        self.needs[condition] = None

    def numeric(self, name: str) -> str:
        column, fill = self.name(name), self.fills.get(name)
        value = self._as_days(column) if name in self.dates else self._as_number(column)
        if isinstance(fill, str):
            fill = as_number(fill)
        if fill is not None:
            value = f"CASE WHEN {column} IS NULL THEN {number(fill)} ELSE {value} END"
        self.require(f"{value} IS NOT NULL")
        return value

    def text(self, name: str) -> str:
        value = f"CAST({self.name(name)} AS TEXT)"
        return (
            f"COALESCE({value}, {self.literal(label_of(self.fills[name]))})" if name in self.fills else value
        )


class Sqlite(Dialect):
    def name(self, name: str) -> str:
        # In double quotes, the name of a column that is absent would be read as text, and so as zero.
        return _enclosed(name, "`")

    def identity(self, name: str) -> bytes:
        return name.encode().lower()

    def literal(self, text: str) -> str:
        return _enclosed(text, "'")

    def _as_number(self, column: str) -> str:
        value = f"CAST({column} AS REAL)"
        self.require(f"({column} IS NULL OR {column} = {value})")  # A cast turns other text into zero.
        return value

    def _as_days(self, column: str) -> str:
        return f"(round((julianday({column}) - 2440587.5) * 86400000) / 86400000)"


class Postgres(Dialect):
    def name(self, name: str) -> str:
        return _enclosed(name, '"')

    def identity(self, name: str) -> bytes:
        return name.encode()[:63]

    def literal(self, text: str) -> str:
        # A plain literal's backslashes depend on the server's settings.
        return "E" + _enclosed(text.replace("\\", "\\\\"), "'") if "\\" in text else _enclosed(text, "'")

    def _as_number(self, column: str) -> str:
        return f"CAST({column} AS DOUBLE PRECISION)"

    def _as_days(self, column: str) -> str:
        return f"({self._as_number(f'EXTRACT(EPOCH FROM {column})')} / 86400)"


DIALECTS: dict[str, type[Dialect]] = {"sqlite": Sqlite, "postgresql": Postgres}


def number(value: float) -> str:
    """With every digit, and never a whole number, which would divide as one."""
    if not isfinite(value):
        raise Refusal(
            "A number overflows when the model is written out. Rescale the data, and refit.", "model"
        )
    return repr(float(value) + 0.0) if value >= 0 else f"({float(value)!r})"


def as_number(level: str) -> float | None:
    """The number that a level is the name of, if any."""
    try:
        value = float(level)
    except ValueError:
        return None
    return value if isfinite(value) and label_of(value) == level else None


def chained(parts: Iterable[str], operator: str, empty: str) -> str:
    """The parts under one operator, in brackets."""
    groups = listed(parts)
    while len(groups) > LONGEST_CHAIN:
        starts = range(0, len(groups), LONGEST_CHAIN)
        groups = [f"({operator.join(groups[at : at + LONGEST_CHAIN])})" for at in starts]
    return f"({operator.join(groups)})" if len(groups) > 1 else groups[0] if groups else empty


def cases(branches: Iterable[tuple[str, str]], otherwise: str) -> str:
    whens = "\n  ".join(listed(f"WHEN {condition} THEN {value}" for condition, value in branches))
    return f"CASE {whens}\n  ELSE {otherwise} END" if whens else otherwise


def listed(parts: Iterable[str]) -> list[str]:
    """Refuses as soon as they are too long."""
    kept, length = [], 0
    for part in parts:
        kept.append(part)
        if (length := length + len(part)) > MOST_CHARACTERS:
            raise TooLarge(
                f"The SQL would take over {MOST_CHARACTERS:,} characters. Fit a smaller model.", "model"
            )
    return kept


def _enclosed(text: str, mark: str) -> str:
    if "\0" in text:
        raise Refusal(
            f"SQL cannot hold the NUL character in {quoted([text])}. Rename it, and fit again.", "model"
        )
    return mark + text.replace(mark, 2 * mark) + mark
