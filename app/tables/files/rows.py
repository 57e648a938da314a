"""Finding the table among a file's rows: its header, its width, and the rows that are not data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from app.tables.files.numbers import is_number
from app.tables.files.options import Decimal, ReadOptions
from app.tables.kinds import ROW_LABELS
from app.tables.names import check_names, check_width
from solvers.types.arrays import Ints
from solvers.types.errors import Refusal, quoted

_HEAD_ROWS = 200


@dataclass(frozen=True)
class Rows:
    """A run of rows as one series of trimmed cells, which costs the same for wide and tall tables."""

    cells: pl.Series
    widths: Ints
    first: int  # The first row's number in the file, counting from 1.
    is_last: bool
    usual_decimal: Decimal | None = "point"  # In such a file, unless its cells show otherwise.

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.widths) - self.widths

    @cached_property
    def extents(self) -> Ints:
        """Each row's width without its trailing empty cells."""
        filled = np.flatnonzero(np.append(True, (self.cells != "").to_numpy()))
        last = filled[np.searchsorted(filled, self.starts + self.widths, "right") - 1]
        return np.maximum(last - self.starts, 0)

    def __getitem__(self, row: int) -> list[str]:
        return self.cells.slice(self.starts[row], self.extents[row]).to_list()


@dataclass(frozen=True)
class Header:
    """`names` has an empty text for a column without one."""

    row: int
    names: list[str]


def find_header(rows: Rows, options: ReadOptions) -> Header:
    filled = np.flatnonzero(rows.extents)
    if not len(filled):
        raise Refusal("The file is empty. Send it as the request's body, or as the multipart field `file`.")
    check_width(int(rows.extents.max()))
    if options.header_row == 0:
        return Header(0, [f"x{j}" for j in range(rows.extents[filled[:_HEAD_ROWS]].max())])
    row = _below_titles(rows, filled[:_HEAD_ROWS]) if options.header_row is None else options.header_row - 1
    if row not in filled:
        raise Refusal(f"`header_row` is {row + 1}, but that row is empty.")
    names = [" ".join(name.splitlines()) for name in rows[row]]
    if options.header_row is None and _is_data([name for name in names if name]):
        raise Refusal(
            f"Row {row + 1} holds numbers where column names were expected. Add `header_row={row + 1}` "
            "if these are the names, or `header_row=0` if the file has none."
        )
    if _has_row_names(rows, filled[filled > row][:_HEAD_ROWS], rows.widths[row]):
        names.insert(0, "")
    check_names([name for name in names if name])
    return Header(row + 1, names)


def _below_titles(rows: Rows, head: Ints) -> int:
    """A title fills at most half of the table's width, or less than a row of words just below it."""
    counts = [int((rows.cells.slice(rows.starts[i], rows.widths[i]) != "").sum()) for i in head]
    width = np.quantile(counts, 0.9, method="higher")
    for k, row in enumerate(head[:-1]):
        below = head[k + 1]
        is_wide = counts[k] > width / 2 or (counts[k] == width - 1 and rows.extents[row] == width)
        is_outdone = rows.extents[row] < rows.extents[below] and counts[k] < counts[k + 1]
        if is_wide and (not is_outdone or any(map(is_number, rows[below]))):
            return int(row)
    return int(head[-1])


def _is_data(names: list[str]) -> bool:
    """Numbers are no names, except the 0, 1, 2, … that pandas gives to a matrix's columns."""
    numbers = [name for name in names if is_number(name)]
    is_counting = len(numbers) > 1 and numbers == [str(j) for j in range(len(numbers))]
    return 2 * len(numbers) >= len(names) and not is_counting


def _has_row_names(rows: Rows, body: Ints, n_names: int) -> bool:
    """R's `write.table` starts each row with a label, and leaves no room for it in the header."""
    if len(body) < 2 or (rows.widths[body] != n_names + 1).any() or (rows.extents[body] <= n_names).any():
        return False
    labels = rows.cells.gather(rows.starts[body]).to_list()
    is_counting = labels == [str(i + 1) for i in range(len(labels))]
    return is_counting or (len(set(labels)) == len(labels) and not any(map(is_number, labels)))


def data_rows(rows: Rows, header: Header, options: ReadOptions) -> tuple[Ints, pl.Series]:
    """Which of the rows are data, and their cells, a header's width to a row."""
    width = len(header.names)
    kept = np.flatnonzero(rows.extents)
    kept = kept[kept + rows.first > header.row]
    if rows.first == 1 and len(kept) and not "".join(rows[kept[0]]).strip("-="):  # A rule under the header.
        kept = kept[1:]
    if rows.is_last and options.footer_rows:
        kept = kept[: -options.footer_rows]
    _check_widths(rows, kept, header, options)
    if len(kept) and (rows.widths[kept] == width).all() and kept[-1] - kept[0] == len(kept) - 1:
        return kept, rows.cells.slice(rows.starts[kept[0]], len(kept) * width)
    places = np.arange(width)
    cells = np.where(places < rows.widths[kept, None], rows.starts[kept, None] + places, len(rows.cells))
    return kept, pl.concat([rows.cells, pl.Series([""])]).gather(cells.ravel())


def _check_widths(rows: Rows, kept: Ints, header: Header, options: ReadOptions) -> None:
    width = len(header.names)
    long = rows.extents[kept] > width
    short = rows.widths[kept] < (width if options.short_rows == "error" else width / 100)
    if not (long | short).any():
        return
    k = int((long | short).argmax())
    row = kept[k]
    if long[k]:
        found = f"a cell past the {width} columns of the header, {quoted(rows[row][-1:])}"
        remedy = "Name that column, put quotes around a cell that holds the delimiter, or set `delimiter`"
    else:
        found = f"{rows.widths[row]} of the {width} cells of the header, and starts {quoted(rows[row][:1])}"
        remedy = "Complete the row, or add `short_rows=pad` if it lacks only its last cells"
    if k == 0 and rows.first == 1:
        remedy += f". If row {header.row} is not the header, set `header_row`"
    elif rows.is_last and len(kept) - k <= 10:
        remedy += (
            f". If the table ends above it, add `footer_rows={len(kept) - k + (options.footer_rows or 0)}`"
        )
    raise Refusal(f"Row {rows.first + row} has {found}. {remedy}.")


def column_names(header: Header, is_used: list[bool]) -> dict[int, str]:
    """The name of each column to keep. Without a name, the first labels the rows, and an empty one goes."""
    names = {j: name for j, name in enumerate(header.names) if name or is_used[j]}
    for k, (j, name) in enumerate(names.items()):
        if not name and k > 0:
            raise Refusal(
                f"Column {j + 1} has values but no name in row {header.row}. "
                "Name it, or set `header_row` if another row holds the names."
            )
    names = {j: name or ROW_LABELS for j, name in names.items()}
    check_names(list(names.values()))
    return names
