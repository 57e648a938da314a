"""CSV and its kin, as chunks of rows.

polars pads a short row without a word and slows down with every column. So the rows are measured
here, and it reads each chunk as one column of cells.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from app.tables.files.options import ReadOptions
from app.tables.files.rows import Rows
from solvers.types.errors import Refusal, TooLarge, quoted

CHUNK = 1 << 22
MAX_ROW = 1 << 26

# Those that are less likely inside a cell come first.
_DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
_NAME_CHARSET = "Name its encoding with `charset`, as in `charset=windows-1252` or `charset=utf-16`."


def read_chunks(file: Path, options: ReadOptions) -> Iterator[Rows]:
    charset = options.charset or "utf-8"
    try:
        opened = file.open(encoding=charset)
    except LookupError, ValueError:
        raise Refusal(f"The charset {quoted([charset])} is not known. {_NAME_CHARSET}") from None
    try:
        with opened:
            yield from _chunks(opened, options)
    except UnicodeError:
        raise Refusal(f"The file is not text in {quoted([charset])}. {_NAME_CHARSET}") from None


def _chunks(file: TextIO, options: ReadOptions) -> Iterator[Rows]:
    text = _whole_rows(file).removeprefix("\ufeff")
    declared = re.match(r'"?sep=([\t;|,])"?(?=\n)', text)  # Excel's own way to name the delimiter.
    delimiter = _DELIMITERS.get(options.delimiter or "") or (declared[1] if declared else _likeliest(text))
    text, first = text[declared.end() if declared else 0 :], 1
    while True:
        following = _whole_rows(file)
        if is_last := len(following) < CHUNK:  # The last chunk is long enough to hold any footer.
            text += following
        rows = _split(text, delimiter, first, is_last)
        yield rows
        if is_last:
            return
        text, first = following, first + len(rows.widths)


def _whole_rows(file: TextIO) -> str:
    lines = [file.read(CHUNK), file.readline(MAX_ROW)]
    if len(lines[1]) == MAX_ROW:
        raise TooLarge(f"A row is longer than the limit of {MAX_ROW:,} characters.")
    quotes = sum(line.count('"') for line in lines)
    for _ in range(10_000):  # A quoted cell may hold line ends.
        if quotes % 2 == 0:
            break
        lines.append(file.readline(CHUNK // 100))
        quotes += lines[-1].count('"')
    return unicodedata.normalize("NFC", "".join(lines))  # macOS writes an accent apart from its letter.


def _likeliest(text: str) -> str:
    """The delimiter that occurs in the longest run of lines, since titles and notes may hold any."""
    head = text[: max(1 << 16, 4 * text.find("\n"))]
    lines = [line for line in re.sub(r'"[^"]*"', "x", head).split("\n") if line.strip()]

    def longest_run(mark: str) -> int:
        return max(
            (len(list(run)) for found, run in groupby(mark in line for line in lines) if found), default=0
        )

    best = max("\t;|,", key=longest_run)
    return best if longest_run(best) else ","


def _split(text: str, delimiter: str, first: int, is_last: bool) -> Rows:
    if "\0" in text:
        raise Refusal(f"The file holds NUL characters, so it is damaged or not UTF-8 text. {_NAME_CHARSET}")
    content = np.frombuffer(bytearray(text.rstrip("\n\x1a") + "\n" if is_last else text, "utf-8"), np.uint8)
    ends = np.flatnonzero((content == ord(delimiter)) | (content == ord("\n")))
    if has_quotes := '"' in text:
        is_outside = np.searchsorted(np.flatnonzero(content == ord('"')), ends) % 2 == 0
        ends = np.append(ends[:-1][is_outside[:-1]], len(content) - 1)
    row_ends = np.flatnonzero(content[ends] == ord("\n"))
    content[ends] = 0
    cells = pl.Series([content[:-1].tobytes()]).cast(pl.String).str.split("\0").explode().str.strip_chars()
    if has_quotes:
        cells, broken = _unquoted(cells, delimiter)
        if len(broken) or not is_outside[-1]:
            cell = int(broken[0]) if len(broken) else len(cells) - 1
            raise Refusal(
                f"Row {first + np.searchsorted(row_ends, cell)} has a quote that is never closed, in "
                f"{quoted(cells[cell].splitlines()[:1])}. Put quotes around the cell and double those in it."
            )
    return Rows(cells, np.diff(row_ends, prepend=-1), first, is_last, None if delimiter == ";" else "point")


def _unquoted(cells: pl.Series, delimiter: str) -> tuple[pl.Series, pl.Series]:
    """The cells without their quotes, and where a stray quote has swallowed a delimiter or line end."""
    places = cells.str.contains('"', literal=True).arg_true()
    marked = cells.gather(places)
    is_proper = marked.str.contains(r'^"(?:[^"]|"")*"$')
    broken = places.filter(~is_proper & marked.str.contains_any([delimiter, "\n"]))
    inner = marked.filter(is_proper).str.strip_prefix('"').str.strip_suffix('"')
    inner = inner.str.replace_all('""', '"', literal=True).str.strip_chars()
    return cells.scatter(places.filter(is_proper), inner), broken
