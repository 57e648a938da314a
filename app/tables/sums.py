"""Rows whose numbers add up those of other rows, in a table of any format and with or without a label."""

import re

import numpy as np
from scipy.sparse import csr_array

from solvers.types.arrays import Floats, Mask
from solvers.types.table import Column, Labels

SIGN = "its numbers are the sums of other rows"
FEWEST_TERMS = 4
SMALL = 10  # Counts up to this are often sums of others by chance.

_LABEL = re.compile(r"(grand )?totals?|all|sum|summe|gesamt|totaal", re.IGNORECASE)
_MOST_COLUMNS = 32
_HEAD_ROWS = 2000
_MOST_BLOCKS = 20


def is_sum(values: Floats, sums: Floats, rounding: float = 1e-5) -> Mask:
    """With room for figures that were rounded for display. A zero or a gap is no sum."""
    return np.abs(sums - values) < rounding * np.abs(values)


def in_most(matches: Mask, values: Floats) -> Mask:
    """Not in all columns, since rates and years are not added up."""
    return np.asarray(2 * matches.sum(axis=0) > (np.abs(values) > 0).sum(axis=0))


class Sums:
    """Sees a table's columns go by. Of the first few it keeps the top rows, the last one and the sums."""

    def __init__(self) -> None:
        self._heads: list[Floats] = []
        self._lasts: list[Floats] = []
        self._sums: list[Floats] = []
        self._labelled: set[int] = set()
        self._room, self._n_rows = _MOST_COLUMNS, 0

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, columns: Column | csr_array) -> None:
        """One column, or an array with a row for each of several."""
        if isinstance(columns, Labels):
            self._labelled.update(row for row in (0, len(columns) - 1) if _names_a_total(columns, row))
        elif isinstance(columns, csr_array):  # The first few may be all but empty, so the fullest speak.
            lengths = np.diff(columns.indptr)
            numbers = columns[np.argpartition(-lengths, min(self._room, len(lengths)) - 1)[: self._room]]
            head, last = numbers[:, :_HEAD_ROWS].toarray(), numbers[:, -1].toarray()
            numbers.data[np.isnan(numbers.data)] = 0
            self._keep(head, last, numbers.sum(axis=1), numbers.shape[1])
        elif len(numbers := np.atleast_2d(columns)[: self._room]):
            sums = numbers.sum(axis=1, where=~np.isnan(numbers))
            self._keep(numbers[:, :_HEAD_ROWS], numbers[:, -1].copy(), sums, numbers.shape[1])

    @np.errstate(over="ignore", invalid="ignore")
    def total(self) -> int | None:
        """The last row or the first, if it adds up all others. With a label, one column is enough."""
        if self._n_rows < 3:
            return None
        head, sums, last = np.concatenate(self._heads), np.concatenate(self._sums), self._n_rows - 1
        ends = {last: (np.concatenate(self._lasts), head[:, :last]), 0: (head[:, 0], head[:, 1:])}
        for row, (values, others) in ends.items():
            if not (matches := is_sum(values, sums - values)).any():
                continue
            telling = matches & _stands_out(values, others, head)
            telling &= np.count_nonzero(others, axis=1) >= FEWEST_TERMS
            telling &= ~is_sum(values, 2 * others.max(axis=1))  # Or else the end of a doubling series.
            if row in self._labelled or (in_most(matches, values) and telling.any()):
                return row
        return None

    @np.errstate(over="ignore", invalid="ignore")
    def subtotal(self) -> int | None:
        """The first of them, if the table begins with blocks of rows that end, or start, with their sum."""
        if self._n_rows <= FEWEST_TERMS:
            return None
        if np.abs(head := np.concatenate(self._heads)).max() <= SMALL:
            return None
        return next((rows[0] for is_below in (True, False) if (rows := _subtotals(head, is_below))), None)

    def _keep(self, head: Floats, last: Floats, sums: Floats, n_rows: int) -> None:
        self._heads.append(np.where(np.isnan(head), 0.0, head))
        self._lasts.append(last)
        self._sums.append(sums)
        self._room, self._n_rows = self._room - len(sums), n_rows


def _subtotals(head: Floats, is_below: bool) -> list[int]:
    """Nothing, unless chance is ruled out: by three different sums that stand out, in two blocks or more.

    Sums are compared as shares of their columns, so that a multiple of a column adds no evidence.
    """
    rows: list[int] = []
    sums: list[set[float]] = []
    start = 0
    while start < head.shape[1] and len(rows) < _MOST_BLOCKS:
        rest = head[:, start:]
        values = rest if is_below else rest[:, :1]
        matches = is_sum(values, rest.cumsum(axis=1) - values)
        if not matches.any() or not len(ends := np.flatnonzero(in_most(matches, values))):
            break
        end = int(ends[0])
        at = end if is_below else 0
        telling = matches[:, end] & _stands_out(rest[:, at], np.delete(rest[:, : end + 1], at, axis=1), head)
        rows.append(start + at)
        sums.append(set((rest[telling, at] / np.abs(head[telling]).sum(axis=1)).round(12).tolist()))
        start += end + 1
    return rows if sum(map(bool, sums)) >= 2 and len(set().union(*sums)) >= 3 else []


def _stands_out(values: Floats, terms: Floats, columns: Floats) -> Mask:
    """A repeated row is no sum, and terms of both signs add up to any value sooner or later.

    Round figures, such as doses of 50, 100 and 150, are small counts of their common step.
    """
    whole = np.where((columns % 1 == 0) & (np.abs(columns) < 2**53), columns, 1).astype(np.int64)
    step = np.maximum(np.gcd.reduce(whole, axis=1), 1)
    return np.abs(values) > np.maximum(1.01 * np.abs(terms).max(axis=1, initial=0), SMALL * step)


def _names_a_total(column: Labels, row: int) -> bool:
    code = column.codes[row]
    is_named = code >= 0 and _LABEL.fullmatch(column.levels[code].strip(": "))
    return bool(is_named and np.count_nonzero(column.codes == code) == 1)
