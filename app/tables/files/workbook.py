"""One sheet of an xlsx workbook, as rows of text."""

import re
import zipfile
import zlib
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from app.tables.files.options import ReadOptions
from app.tables.files.rows import Rows
from solvers.types.errors import Refusal, TooLarge, quoted

MAX_BYTES = 1 << 30
MAX_CELLS = 30_000_000

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*+(?<!/)>')


def read_sheet(file: Path, options: ReadOptions, max_bytes: int) -> Rows:
    try:
        _check_size(file, max_bytes)
        book = fastexcel.read_excel(file.read_bytes())
        name = _chosen(book, options.sheet)
        texts, numbers = (_cells(book, name, dtype) for dtype in ("string", "float"))
    except fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError:
        raise Refusal("The file is a zip archive, but no readable xlsx workbook. Save it again.") from None
    if texts.is_empty():
        raise Refusal(f"The sheet {quoted([name])} is empty.")
    by_row = np.arange(texts.height * texts.width).reshape(texts.width, -1).T.ravel()
    text, number = (pl.concat(frame.get_columns()).gather(by_row) for frame in (texts, numbers))
    # As text, a number comes rounded to nine decimals.
    is_rounded = text.cast(pl.Float64, strict=False) != number
    cells = number.cast(pl.String).zip_with(is_rounded.fill_null(False), text)
    cells = cells.fill_null("").str.strip_chars().str.normalize("NFC")
    return Rows(cells, np.full(texts.height, texts.width), 1, True)


def _cells(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pl.DataFrame:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _chosen(book: fastexcel.ExcelReader, name: str | None) -> str:
    names = book.sheet_names
    if name is None and len(names) > 1:
        sheets = (book.load_sheet(each, header_row=None) for each in names)
        # A single column beside a table is a note.
        names = [sheet.name for sheet in sheets if sheet.visible == "visible" and sheet.width > 1] or names
    if name is None and len(names) == 1:
        return names[0]
    if name is None or name not in names:
        raise Refusal(f"The workbook has the sheets {quoted(names, 30)}. Choose one with `sheet`.")
    return name


def _check_size(file: Path, max_bytes: int) -> None:
    """The reader makes room for the whole rectangle around a sheet's cells, so one far-off cell is costly."""
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise Refusal("The file is a zip archive but no xlsx workbook. Unpack it, or save it as xlsx.")
        if (size := sum(part.file_size for part in archive.infolist())) > max_bytes:
            raise TooLarge(f"Unpacked, the workbook is over {max_bytes:,} bytes (SHRINKD_MAX_UPLOAD_BYTES).")
        if size > MAX_BYTES:
            raise TooLarge(f"Unpacked, the workbook is over {MAX_BYTES:,} bytes. Save the sheet as CSV.")
        for part in (name for name in archive.namelist() if "worksheets/" in name):
            width, height = 0, 0
            with archive.open(part) as xml:
                tail = b""
                while chunk := xml.read(1 << 18):
                    if found := _FILLED_CELL.findall(tail + chunk):
                        width = max(width, *map(_column_number, {letters for letters, _ in found}))
                        height = max(height, int(found[-1][1][:9]))
                    tail = chunk[-200:]
            if width * height > MAX_CELLS:
                raise TooLarge(
                    f"A sheet spans {height:,} rows and {width:,} columns; the limit is {MAX_CELLS:,} cells. "
                    "Delete stray cells outside the table, or save the sheet as CSV."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**k for k, letter in enumerate(letters[:-5:-1]))
