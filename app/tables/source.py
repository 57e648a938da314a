"""A table as a request supplies it, with what is known about its unusual columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Literal, NamedTuple

from app.tables.sums import SIGN, Sums
from solvers.design.checks import row_of
from solvers.design.spellings import respelled
from solvers.types.errors import Refusal, quoted
from solvers.types.table import Column, Labels, Table

Kind = Literal[
    "boolean", "date", "unclear_date", "date_code", "identifier", "free_text", "numbers_as_text", "row_labels"
]

# Why each kind makes a poor feature, and what to do about it besides listing `features`.
_DOUBTS: dict[Kind, str] = {
    "date": "holds dates, which as a feature are a trend in days",
    "unclear_date": "holds dates",
    "date_code": "holds dates written as codes, such as 20240131 or a spreadsheet's 45322",
    "identifier": "looks like an identifier: nearly every row has its own value",
    "free_text": "looks like free text: as a feature, each text would be a category",
    "numbers_as_text": "holds numbers written as text, so each would be a category. Send plain numbers",
}


class Named(NamedTuple):
    """One column, as readers hand it over."""

    name: str
    column: Column
    kind: Kind | None = None


@dataclass(frozen=True)
class Source:
    """`y` comes only with a matrix. Booleans are held as 0 and 1, and dates as days since 1970."""

    table: Table
    y: Column | None = None
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    y_is_boolean: bool = False
    unnamed_width: int | None = None  # the number of columns of a matrix that came with no names
    written_dates: Mapping[str, Labels] = field(default_factory=dict)  # only of inline data
    may_hold_totals: bool = True  # An upload was searched for them when it was stored.

    def require_no_totals(self) -> None:
        if not self.may_hold_totals:
            return
        sums = Sums()
        for columns in (self.y, self.table.numbers, *self.table.labels.values()):
            if columns is not None:
                sums.add(columns)
        if (row := sums.total()) is not None or (row := sums.subtotal()) is not None:
            raise Refusal(
                f"In the data, {row_of(row)} looks like a totals row: {SIGN}. Leave such rows out, "
                'or add `"totals": "keep"` to `data` if they are data.',
                "data",
            )

    def require_clear_dates(self, names: Collection[str], *at: str) -> None:
        """An unclear date is refused only where it is read as a time, so that it does no harm unused."""
        for name, kind in self.kinds.items():
            if kind == "unclear_date" and name in names:
                raise Refusal(
                    f"Column {quoted([name])} holds dates, such as 01/02/2024, that could be read in more "
                    "than one order. Write them as YYYY-MM-DD, or upload the file with `dates=day_first`, "
                    f"`dates=month_first` or `dates=year_first`, or with `text={name[:80]}` if they are no "
                    "dates.",
                    *at,
                )

    def default_features(self, used: Collection[str]) -> list[str]:
        """Every column with no other role, provided that each is fit to be a feature."""
        skipped = {*used, *(name for name, kind in self.kinds.items() if kind == "row_labels")}
        doubtful = [name for name, kind in self.kinds.items() if kind in _DOUBTS and name not in skipped]
        if doubtful:
            first, *others = doubtful
            more = f" The same choice is needed for {quoted(others)}." if others else ""
            raise Refusal(
                f"Column {quoted([first])} {_DOUBTS[self.kinds[first]]}. It is not used by default: "
                f"list the columns to use in `features`, with or without it.{more}",
                "features",
            )
        for name in self.table.labels:
            if name not in skipped and (twins := respelled(self.table.labels[name].levels)):
                raise Refusal(
                    f"Column {quoted([name])} has {twins}. Spell them alike or, if they do differ, list the "
                    "columns to use in `features`.",
                    "features",
                )
        return list(filterfalse(skipped.__contains__, self.table.names))
