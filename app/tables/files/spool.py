"""Turning a stream of rows into whole columns, by way of the disk."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from app.tables.files import numbers
from app.tables.files.cells import (
    EXACT_INTEGERS,
    MISSING_NUMBER,
    TextColumn,
    check_options,
    compact_types,
    groups,
)
from app.tables.files.options import Decimal, ReadOptions
from app.tables.files.rows import Rows, column_names, data_rows, find_header
from app.tables.files.totals import Totals, without_totals
from app.tables.source import Named
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.errors import Refusal

_SAMPLE_CELLS = 20_000


def read_rows(chunks: Callable[[], Iterator[Rows]], options: ReadOptions, scratch: Path) -> Iterator[Named]:
    spool = _Spool(options, scratch)
    # A column that turns out late to be more than plain numbers needs its earlier text too.
    while not spool.fill(_ahead(chunks())):
        pass
    return without_totals(spool.columns(), options, spool.row_number)


def _ahead(chunks: Iterator[Rows]) -> Iterator[Rows]:
    """Splits the next chunk on another core while this one is converted."""
    with ThreadPoolExecutor(1, "upload") as thread:
        coming = thread.submit(next, chunks, None)
        while (rows := coming.result()) is not None:
            coming = thread.submit(next, chunks, None)
            yield rows


class _Spool:
    """Each chunk leaves a file with its plain numbers and one with the text of all other columns."""

    def __init__(self, options: ReadOptions, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.sizes: list[int] = []

    def _begin(self, rows: Rows) -> None:
        self.header = find_header(rows, self.options)
        sample = rows.cells.slice(rows.starts[min(self.header.row, len(rows.starts) - 1)], _SAMPLE_CELLS)
        shown: Sequence[Decimal | None] = numbers.shown_decimals(sample) or [rows.usual_decimal]
        # With no mark for the whole file, each column has to show its own.
        self.decimal: Decimal | None = self.options.decimal or (shown[0] if len(shown) == 1 else None)
        self.is_text = np.isin(self.header.names, self.options.text)
        self.is_used = np.zeros(len(self.is_text), bool)

    def fill(self, chunks: Iterator[Rows]) -> bool:
        """One pass over the file. Gives whether it kept all the text that is needed."""
        is_complete, is_first_pass = True, not self.sizes
        self.sizes, self.skipped, totals = [], [], Totals(self.options)
        for rows in chunks:
            if rows.first == 1 and is_first_pass:
                self._begin(rows)
            kept, cells = data_rows(rows, self.header, self.options)
            if len(kept):
                values, is_odd = self._plain_numbers(cells)
                if found := totals.among(cells, values, is_odd, rows.first + kept, rows.is_last):
                    is_data = ~np.isin(np.arange(len(kept)), found)
                    cells = cells.filter(np.repeat(is_data, values.shape[1]))
                    kept, values, is_odd = kept[is_data], values[is_data], is_odd[is_data]
            self.skipped.append(np.delete(np.arange(len(rows.widths)), kept) + rows.first - 1)
            if not len(kept):
                continue
            is_complete &= not (self.sizes and (is_odd.any(axis=0) & ~self.is_text).any())
            self.is_text |= is_odd.any(axis=0)
            self.is_used |= self.is_text | ~np.isnan(values).all(axis=0)
            self._write(values, cells)
        if not self.sizes:
            raise Refusal("The table is empty: it has no rows below its header.")
        return is_complete

    def columns(self) -> Iterator[Named]:
        names = column_names(self.header, self.is_used.tolist())
        check_options(self.options, names.values())
        for group in groups(len(self.is_text), sum(self.sizes)):
            texts = self._read_texts([str(j) for j in group if self.is_text[j]])
            values = None if self.is_text[group].all() else self._read_numbers(group)
            for j in filter(names.__contains__, group):
                if values is None or self.is_text[j]:
                    yield self._interpret(names[j], texts.pop(str(j)))
                else:
                    yield Named(names[j], values[j - group.start])
            del values  # Before the next group is read.

    def _interpret(self, name: str, cells: pl.Series) -> Named:
        return TextColumn(name, cells, self.options, self.row_number).as_written(self.decimal)

    def _plain_numbers(self, cells: pl.Series) -> tuple[Floats, Mask]:
        """The value of each cell, and whether it is anything but a plain number or missing."""
        plain = cells
        if self.decimal == "comma":
            plain = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
        values = plain.cast(pl.Float64, strict=False).to_numpy(writable=True)
        sizes = np.abs(values)
        is_odd = ~(sizes < EXACT_INTEGERS)
        unread = np.flatnonzero(np.isnan(values))
        is_odd[unread] = ~cells.gather(unread).str.to_lowercase().is_in(MISSING_NUMBER).to_numpy()
        values[unread] = np.nan
        is_odd |= (sizes >= 1) & cells.str.starts_with("0").to_numpy()
        if self.decimal is None:
            is_odd |= cells.str.contains(".", literal=True).to_numpy()
        if self.options.missing:
            declared = cells.is_in(self.options.missing).to_numpy()
            values[declared], is_odd[declared] = np.nan, False
        return values.reshape(-1, len(self.is_text)), is_odd.reshape(-1, len(self.is_text))

    def _write(self, values: Floats, cells: pl.Series) -> None:
        chunk, width = len(self.sizes), values.shape[1]
        np.ascontiguousarray(values.T).tofile(self.folder / f"{chunk}.numbers")
        texts = {str(j): cells.gather_every(width, j) for j in np.flatnonzero(self.is_text).tolist()}
        if texts:
            pl.DataFrame(texts).write_ipc(self.folder / f"{chunk}.texts")
        self.sizes.append(len(values))

    def _read_numbers(self, group: range) -> Floats:
        values, start = np.empty((len(group), sum(self.sizes))), 0
        for chunk, size in enumerate(self.sizes):
            file = self.folder / f"{chunk}.numbers"
            block = np.fromfile(file, count=len(group) * size, offset=8 * group.start * size)
            values[:, start : start + size] = block.reshape(-1, size)
            start += size
        return values

    def _read_texts(self, keys: list[str]) -> dict[str, pl.Series]:
        if not keys:
            return {}
        files = [self.folder / f"{chunk}.texts" for chunk in range(len(self.sizes))]
        types = compact_types(pl.read_ipc(files[0], columns=keys).lazy(), sum(self.sizes))
        return pl.concat([pl.read_ipc(file, columns=keys).cast(types) for file in files]).to_dict()

    def row_number(self, row: int) -> int:
        skipped: Ints = np.concatenate(self.skipped)
        return row + 1 + int(np.searchsorted(skipped - np.arange(len(skipped)), row, "right"))
