"""A table on disk, laid out so that opening it reads next to nothing.

`numbers.npy` and `codes.npy` have one row for each numeric and each text column. `levels.jsonl` has a
line for each text column. `table.json` names the columns, and `summary.json` describes them for people.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np

from app.tables.dates import iso_date
from app.tables.kinds import kind_of
from app.tables.source import Kind, Named, Source
from solvers.types.arrays import Ints
from solvers.types.errors import Refusal
from solvers.types.table import Column, Labels, Table, is_missing

VERSION = 1
NUMBERS, CODES, LEVELS, SUMMARY, INDEX = (
    "numbers.npy",
    "codes.npy",
    "levels.jsonl",
    "summary.json",
    "table.json",
)
FILES = (NUMBERS, CODES, LEVELS, SUMMARY, INDEX)

_HEADER_BYTES = 128  # numpy pads that of any matrix to this
_TEXTS_AT_ONCE = 1 << 16
_PREVIEW_ROWS = 5
_PREVIEW_LENGTH = 100


class _Version(msgspec.Struct):
    version: int


class Index(_Version):
    n_rows: int
    names: list[str]
    levels: dict[str, tuple[int, int]]  # Each text column's range of bytes in `levels.jsonl`.
    incomplete: list[str]
    kinds: dict[str, Kind]


def write_table(columns: Iterable[Named], folder: Path) -> str:
    """Writes all the files, holding one column at a time. Gives a digest of the table's content."""
    index, summary, digest = Index(VERSION, 0, [], {}, [], {}), [], hashlib.sha256()
    with (
        (folder / NUMBERS).open("wb") as numbers,
        (folder / CODES).open("wb") as codes,
        (folder / LEVELS).open("wb") as levels,
    ):

        def append(file: BinaryIO, content: Any) -> None:
            file.write(content)
            digest.update(content)

        _write_header(numbers, "<f8", 0, 0)
        _write_header(codes, "<i4", 0, 0)
        for name, column, known in columns:
            index.n_rows = len(column)
            index.names.append(name)
            if kind := kind_of(name, column, known):
                index.kinds[name] = kind
            if n_missing := int(np.count_nonzero(is_missing(column))):
                index.incomplete.append(name)
            if isinstance(column, Labels):
                start = levels.tell()
                append(codes, np.ascontiguousarray(column.codes, "<i4"))
                for part in _json_line(column.levels):
                    append(levels, part)
                index.levels[name] = start, levels.tell()
            else:
                append(numbers, np.ascontiguousarray(column, "<f8"))
            summary.append(_describe(name, column, kind, n_missing))
            del column  # Before the next one is read.
        levels.write(b"\n")  # An empty file cannot be mapped.
        _write_header(numbers, "<f8", len(index.names) - len(index.levels), index.n_rows)
        _write_header(codes, "<i4", len(index.levels), index.n_rows)
    (folder / SUMMARY).write_bytes(msgspec.json.encode(summary))
    (folder / INDEX).write_bytes(encoded := msgspec.json.encode(index))
    digest.update(encoded)
    return digest.hexdigest()


def read_index(content: bytes) -> Index:
    version = msgspec.json.decode(content, type=_Version).version
    if version != VERSION:
        raise Refusal(f"The dataset has format version {version}, which needs a newer release of shrinkd.")
    return msgspec.json.decode(content, type=Index)


def open_table(index: Index, locate: Callable[[str], Path]) -> Source:
    def mapped(name: str, dtype: str, n_columns: int) -> Any:
        """Parsing the header, as `np.load` would, takes a sixth of a small table's fit."""
        return np.asarray(np.memmap(str(locate(name)), dtype, "r", _HEADER_BYTES, (n_columns, index.n_rows)))

    numeric = index.names
    labels: Mapping[str, Labels] = {}
    if index.levels:
        numeric = [name for name in index.names if name not in index.levels]
        labels = _StoredLabels(mapped(CODES, "<i4", len(index.levels)), locate(LEVELS), index.levels)
    table = Table(
        index.names, mapped(NUMBERS, "<f8", len(numeric)), numeric, labels, frozenset(index.incomplete)
    )
    return Source(table, None, index.kinds, may_hold_totals=False)


class _StoredLabels(Mapping[str, Labels]):
    """Decodes a column's levels on first use, so that an unused million policy numbers cost nothing."""

    def __init__(self, codes: Ints, levels: Path, ranges: dict[str, tuple[int, int]]) -> None:
        self._levels = np.memmap(str(levels), np.uint8, "r")
        self._codes, self._ranges = codes, ranges
        self._rows = {name: row for row, name in enumerate(ranges)}
        self._opened: dict[str, Labels] = {}

    def __getitem__(self, name: str) -> Labels:
        if name not in self._opened:
            levels = msgspec.json.decode(self._levels[slice(*self._ranges[name])].data)
            self._opened[name] = Labels(self._codes[self._rows[name]], levels)
        return self._opened[name]

    def __contains__(self, name: object) -> bool:
        return name in self._ranges

    def __iter__(self) -> Iterator[str]:
        return iter(self._ranges)

    def __len__(self) -> int:
        return len(self._ranges)


def _json_line(texts: Sequence[str]) -> Iterator[bytes]:
    """In parts, since there may be millions."""
    yield b"["
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        yield b"," * (start > 0) + msgspec.json.encode(texts[start : start + _TEXTS_AT_ONCE])[1:-1]
    yield b"]\n"


def _write_header(file: BinaryIO, dtype: str, *shape: int) -> None:
    """The final one takes the first one's place."""
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})


def _describe(name: str, column: Column, kind: Kind | None, n_missing: int) -> dict[str, Any]:
    head = column[:_PREVIEW_ROWS]
    preview: list[Any]
    if isinstance(head, Labels):
        plain, n_levels = "category", len(head.levels)
        preview = [head.levels[code][:_PREVIEW_LENGTH] if code >= 0 else None for code in head.codes]
    else:
        plain, n_levels = "number", None
        show = {"boolean": bool, "date": iso_date}.get(kind or "", float)
        preview = [show(value) if value == value else None for value in head.tolist()]
    return {
        "name": name,
        "type": kind or plain,
        "missing": n_missing,
        "n_levels": n_levels,
        "preview": preview,
    }
