"""Rows of a file that add up other rows, and so are not data."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from app.tables.files.options import ReadOptions
from app.tables.source import Named
from app.tables.sums import FEWEST_TERMS, SIGN, SMALL, Sums, in_most, is_sum
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.errors import Refusal, quoted

_TOTAL = re.compile(r"(grand |sub-?)?totals?|sum|summe|gesamt|totaal|average|mean", re.IGNORECASE)
_MAYBE_TOTAL = r"(?i)\b((sub)?totals?|(zwischen)?summe|gesamt|totaal)\b"
_SUBTOTAL = re.compile(r"\bsub[- ]?total\b", re.IGNORECASE)
_MOST_FALSE_LEADS = 20  # After so many, the word belongs to a category, such as "total loss".
_MOST_MARKS = 200
_FOOTER = "Add `footer_rows=1` to leave it out, or `footer_rows=0` if it is data"
_DROP = "Add `totals=drop` to leave out all such rows, or `totals=keep` if they are data"


class Totals:
    """Follows the sums of rows of text from chunk to chunk, so that totals can go before cells get types."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.sums: Floats = np.zeros(1)
        self.marks: list[Floats] = []  # The sums of the data rows above each total so far.
        self.n_rows = self.false_leads = 0

    @np.errstate(over="ignore", invalid="ignore")
    def among(
        self, cells: pl.Series, values: Floats, is_odd: Mask, numbers: Ints, is_last: bool
    ) -> list[int]:
        """The chunk's rows to leave out. `is_odd` marks text cells, and `numbers` are the file's."""
        if self.options.totals == "keep":
            return []
        found: list[int] = []
        done = 0
        for row, label in self._leads(cells, is_odd).items():
            is_footer = is_last and row == len(values) - 1
            if self.false_leads >= _MOST_FALSE_LEADS or (is_footer and self.options.footer_rows == 0):
                break
            self.sums, done = self.sums + np.nansum(values[done:row], axis=0), row
            is_first = self.n_rows + row == 0 and _is_only_total(cells, label)
            # A "total loss" may match one row above it, or a few small counts, by chance.
            is_telling = label.lower().endswith("total") or (
                self.n_rows + row > 1 and (np.abs(values[row]) > SMALL).any()
            )
            if not (is_first or _SUBTOTAL.search(label) or (is_telling and self._adds_up(values[row]))):
                self.false_leads += 1
                continue
            if self.options.totals != "drop":
                raise _refusal(
                    numbers[row], f"it is labelled {quoted([label])}", _FOOTER if is_footer else _DROP
                )
            found.append(row)
            self.marks, self.false_leads, done = [*self.marks[-_MOST_MARKS:], self.sums], 0, row + 1
        self.sums = self.sums + np.nansum(values[done:], axis=0)
        self.n_rows += len(values)
        last = len(values) - 1
        if is_last and self.options.footer_rows is None and last not in found:
            sign = self._sign_of_total(cells, values[last])
            if sign and self.options.totals != "drop":
                raise _refusal(numbers[last], sign, _FOOTER)
            found += [last] if sign else []
        return found

    def _leads(self, cells: pl.Series, is_odd: Mask) -> dict[int, str]:
        """The rows with a cell that speaks of a total, each with that cell."""
        if self.false_leads >= _MOST_FALSE_LEADS:
            return {}
        places = np.flatnonzero(is_odd)
        texts = cells.gather(places)
        speaks = texts.str.contains(_MAYBE_TOTAL)
        rows = places[speaks.to_numpy()] // is_odd.shape[1]
        return dict(zip(rows.tolist(), texts.filter(speaks), strict=True))

    def _adds_up(self, row: Floats) -> bool:
        """Whether most of its numbers are the sums of the rows since the top, or since an earlier total."""
        runs = self.sums - np.array([np.zeros(len(row)), *self.marks])
        return bool(in_most(is_sum(row, runs, 1e-4).T, row).any())

    def _sign_of_total(self, cells: pl.Series, last: Floats) -> str | None:
        """The last row needs only a label, or only the sums."""
        width = len(last)
        texts = cells.tail(width).to_list()
        for j in np.flatnonzero(np.isnan(last)).tolist():
            if _is_only_total(cells, texts[j], width, j):
                return f"it is labelled {quoted([texts[j]])}"
        matches = is_sum(last, self.sums - last) & (np.abs(last) > SMALL)
        if self.n_rows > FEWEST_TERMS and in_most(matches, last):
            return f"its cell {quoted([texts[matches.argmax()]])} is the sum of those above it"
        return None


def _is_only_total(cells: pl.Series, text: str, width: int = 1, column: int = 0) -> bool:
    """Whether the text names a total, and no other row has it."""
    return bool(
        _TOTAL.fullmatch(text.rstrip(": ")) and (cells.gather_every(width, column) == text).sum() == 1
    )


def without_totals(
    columns: Iterator[Named], options: ReadOptions, row_number: Callable[[int], int] = lambda row: row + 1
) -> Iterator[Named]:
    """The same columns, and then a refusal if a row adds up others. It is too late to leave that out."""
    sums, last = Sums(), 0
    for named in columns:
        sums.add(named.column)
        last = len(named.column) - 1
        yield named
        del named  # Before the next one is read.
    if options.totals == "keep":
        return
    if (row := sums.total()) == last and options.footer_rows != 0:
        count = (options.footer_rows or 0) + 1
        remedy = f"Add `footer_rows={count}` to leave it out, or `totals=keep` if it is data"
        raise _refusal(row_number(last), SIGN, remedy)
    if row == 0 or (row := sums.subtotal()) is not None:
        raise _refusal(row_number(row), SIGN, "Delete such rows, or add `totals=keep` if they are data")


def _refusal(number: int, sign: str, remedy: str) -> Refusal:
    return Refusal(f"Row {number} looks like a totals row: {sign}. {remedy}.")
