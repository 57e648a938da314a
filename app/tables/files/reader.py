"""Any uploaded file as columns. Its first bytes tell its format, whatever it is called."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from app.tables.files import columnar, delimited, workbook
from app.tables.files.options import ReadOptions
from app.tables.files.packed import unpacked
from app.tables.files.spool import read_rows
from app.tables.files.totals import without_totals
from app.tables.source import Named
from solvers.types.errors import Refusal

_FORMATS = "Send one table as CSV, TSV, xlsx, Parquet or Arrow."


def read_file(file: Path, options: ReadOptions, max_bytes: int) -> Iterator[Named]:
    """Columns in order. Memory holds only a few at a time; the rest wait in the file's scratch folder."""
    file = unpacked(file, max_bytes)
    with file.open("rb") as opened:
        head = opened.read(8)
    if form := columnar.format_of(head):
        return without_totals(columnar.read_columns(file, form, options, max_bytes), options)
    if head.startswith(b"PK\x03\x04"):
        rows = workbook.read_sheet(file, options, max_bytes)
        return read_rows(lambda: iter([rows]), options, file.parent)
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise Refusal(f"The file is an old or encrypted workbook. Save it as a plain xlsx. {_FORMATS}")
    if head.startswith((b"[{", b"[\n")):
        raise Refusal('The file is a JSON array. Send records as {"data": {"records": [...]}}.')
    return read_rows(partial(delimited.read_chunks, file, options), options, file.parent)
