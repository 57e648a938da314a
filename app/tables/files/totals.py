"""Rows that add up other rows, and so are not data."""

import re

import numpy as np
import polars as pl

from app.tables.files.options import ReadOptions
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.errors import Refusal, quoted

_TOTAL = re.compile(r"(grand |sub-?)?totals?|sum|summe|gesamt|totaal|average|mean", re.IGNORECASE)
_MAYBE_TOTAL = r"(?i)\b((sub)?totals?|(zwischen)?summe|gesamt|totaal)\b"
_SUBTOTAL = re.compile(r"\bsub[- ]?total\b", re.IGNORECASE)
_MOST_FALSE_LEADS = 20  # After so many, the word belongs to a category, such as "total loss".
_MOST_MARKS = 200


class Totals:
    """Follows a file's sums from chunk to chunk."""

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
                self.n_rows + row > 1 and (np.abs(values[row]) > 10).any()
            )
            if not (is_first or _SUBTOTAL.search(label) or (is_telling and self._adds_up(values[row]))):
                self.false_leads += 1
                continue
            if self.options.totals != "drop":
                raise _refusal(numbers[row], f"it is labelled {quoted([label])}", is_footer)
            found.append(row)
            self.marks, self.false_leads, done = [*self.marks[-_MOST_MARKS:], self.sums], 0, row + 1
        self.sums = self.sums + np.nansum(values[done:], axis=0)
        self.n_rows += len(values)
        last = len(values) - 1
        if is_last and self.options.footer_rows is None and last not in found:
            sign = self._sign_of_total(cells, values[last])
            if sign and self.options.totals != "drop":
                raise _refusal(numbers[last], sign, True)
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
        summed = np.abs(row) > 0
        runs = self.sums - np.array([np.zeros(len(row)), *self.marks])
        matches = np.isclose(runs[:, summed], row[summed], rtol=1e-4, atol=0).sum(axis=1)
        return bool(2 * matches.max() > summed.sum())

    def _sign_of_total(self, cells: pl.Series, last: Floats) -> str | None:
        """The last row needs only a label, or only the sums."""
        width = len(last)
        texts = cells.tail(width).to_list()
        for j in np.flatnonzero(np.isnan(last)).tolist():
            if _is_only_total(cells, texts[j], width, j):
                return f"it is labelled {quoted([texts[j]])}"
        summed = np.flatnonzero(np.abs(last) > 0)
        matching = summed[np.isclose(self.sums[summed], 2 * last[summed], rtol=1e-6, atol=0)]
        # One rare event in the last row is a sum of two terms by chance, so small counts prove nothing.
        matching = matching[np.abs(last[matching]) > 10]
        if self.n_rows > 4 and 2 * len(matching) > len(summed):
            return f"its cell {quoted([texts[matching[0]]])} is the sum of those above it"
        return None


def _is_only_total(cells: pl.Series, text: str, width: int = 1, column: int = 0) -> bool:
    """Whether the text names a total, and no other row has it."""
    return bool(
        _TOTAL.fullmatch(text.rstrip(": ")) and (cells.gather_every(width, column) == text).sum() == 1
    )


def _refusal(number: int, sign: str, is_footer: bool) -> Refusal:
    remedy = (
        "`footer_rows=1` to leave it out, or `footer_rows=0` if it is data"
        if is_footer
        else "`totals=drop` to leave out all such rows, or `totals=keep` if they are data"
    )
    return Refusal(f"Row {number} looks like a totals row: {sign}. Add {remedy}.")
