"""A table on disk, laid out so that opening it reads next to nothing.

`numbers.npy` and `codes.npy` have one row for each numeric and each text column. `levels.jsonl` has a
line for each text column. `table.json` names the columns, and `summary.json` describes them for people.
A sparse table has its numeric columns in `values.npy`, `rows.npy` and `starts.npy` instead.
"""

import hashlib
import mmap
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
from scipy.sparse import csr_array, vstack

from app.tables.dates import iso_date
from app.tables.source import Kind, Named, Source
from solvers.types.arrays import Ints
from solvers.types.errors import Refusal
from solvers.types.table import Column, Labels, Table, is_missing
from solvers.types.watch import checkpoint, need_memory

VERSION, SPARSE_VERSION = 1, 2
RESPONSE = "y"
NUMBERS, CODES, LEVELS, SUMMARY, INDEX = (
    "numbers.npy",
    "codes.npy",
    "levels.jsonl",
    "summary.json",
    "table.json",
)
SPARSE = {"values.npy": "<f8", "rows.npy": "<i4", "starts.npy": "<i4"}

_HEADER_BYTES = 128  # numpy pads that of any matrix to this
_BUFFER_BYTES = 1 << 23  # Linux caches large writes in large pages, which map ten times as fast.
_SHORT_BYTES = 1 << 15  # Such a file is read sooner than it is mapped and unmapped.
_TEXTS_AT_ONCE = 1 << 16
_PREVIEW_ROWS = 5
_PREVIEW_LENGTH = 100


class _Version(msgspec.Struct):
    version: int


class Index(_Version, omit_defaults=True):
    """It is part of the digest, so a new field needs a default: tables that lack it keep their ids."""

    n_rows: int
    names: list[str]
    levels: dict[str, tuple[int, int]]  # Each text column's range of bytes in `levels.jsonl`.
    incomplete: list[str]
    kinds: dict[str, Kind]
    unnamed_width: int | None = None


def write_table(columns: Iterable[Named], folder: Path) -> str:
    """Writes all the files, holding one column at a time. Gives a digest of the table's content."""
    return _Writer(folder).finish(columns)


def write_source(source: Source, folder: Path) -> str:
    """The same for inline data, whose `y` becomes the last column."""
    table, writer = source.table, _Writer(folder, source.unnamed_width)
    need_memory(800 * len(table.names), "describing the columns")
    y = [] if source.y is None else [Named(RESPONSE, source.y, "boolean" if source.y_is_boolean else None)]
    if y and RESPONSE in table:
        message = f"`y` is stored as the column '{RESPONSE}', and a feature has that name too. Rename it."
        raise Refusal(message, "data", "feature_names")
    if not isinstance(table.numbers, csr_array):
        return writer.finish(chain((Named(n, table[n], source.kinds.get(n)) for n in table.names), y))
    numbers, kinds = table.numbers, dict.fromkeys(table.names, None)
    if isinstance(source.y, np.ndarray):
        numbers, kinds = vstack([numbers, csr_array(source.y[None])], "csr"), kinds | {RESPONSE: y.pop().kind}
    writer.add_sparse(numbers, kinds)
    return writer.finish(y)


class _Writer:
    def __init__(self, folder: Path, unnamed_width: int | None = None) -> None:
        self.folder, self.digest = folder, hashlib.sha256()
        self.index = Index(VERSION, 0, [], {}, [], {}, unnamed_width)
        self.summary: list[dict[str, Any]] = []

    def add_sparse(self, numbers: csr_array, kinds: Mapping[str, Kind | None]) -> None:
        """All the numeric columns at once. Zeros are left out, so that they do not change the digest."""
        numbers.eliminate_zeros()
        self.index.version, self.index.n_rows = SPARSE_VERSION, numbers.shape[1]
        arrays = numbers.data, numbers.indices, numbers.indptr
        for (name, dtype), array in zip(SPARSE.items(), arrays, strict=True):
            with (self.folder / name).open("wb") as file:
                _write_header(file, dtype, len(array))
                self._append(file, np.ascontiguousarray(array, dtype))
        gaps = np.diff(np.searchsorted(np.flatnonzero(np.isnan(numbers.data)), numbers.indptr))
        heads = numbers[:, :_PREVIEW_ROWS].toarray()
        for (name, kind), head, n_missing in zip(kinds.items(), heads, gaps.tolist(), strict=True):
            self._note(name, head, kind, n_missing)

    def finish(self, columns: Iterable[Named]) -> str:
        index, n_numeric = self.index, 0
        with (
            (self.folder / NUMBERS).open("wb", _BUFFER_BYTES) as numbers,
            (self.folder / CODES).open("wb", _BUFFER_BYTES) as codes,
            (self.folder / LEVELS).open("wb") as levels,
        ):
            _write_header(numbers, "<f8", 0, 0)
            _write_header(codes, "<i4", 0, 0)
            for name, column, kind in columns:
                index.n_rows = len(column)
                if isinstance(column, Labels):
                    start = levels.tell()
                    self._append(codes, np.ascontiguousarray(column.codes, "<i4"))
                    for part in _json_line(column.levels):
                        self._append(levels, part)
                    index.levels[name] = start, levels.tell()
                else:
                    self._append(numbers, np.ascontiguousarray(column, "<f8"))
                    n_numeric += 1
                self._note(name, column[:_PREVIEW_ROWS], kind, int(np.count_nonzero(is_missing(column))))
                del column  # Before the next one is read.
            levels.write(b"\n")  # An empty file cannot be mapped.
            _write_header(numbers, "<f8", n_numeric, index.n_rows)
            _write_header(codes, "<i4", len(index.levels), index.n_rows)
        (self.folder / SUMMARY).write_bytes(msgspec.json.encode(self.summary))
        with (self.folder / INDEX).open("wb") as file:
            self._append(file, msgspec.json.encode(index))
        return self.digest.hexdigest()

    def _append(self, file: BinaryIO, content: Any) -> None:
        file.write(content)
        self.digest.update(content)

    def _note(self, name: str, head: Column, kind: Kind | None, n_missing: int) -> None:
        checkpoint()
        self.index.names.append(name)
        if kind:
            self.index.kinds[name] = kind
        if n_missing:
            self.index.incomplete.append(name)
        self.summary.append(_describe(name, head, kind, n_missing))


def read_index(content: bytes) -> Index:
    version = msgspec.json.decode(content, type=_Version).version
    if version not in (VERSION, SPARSE_VERSION):
        raise Refusal(f"The dataset has format version {version}, which needs a newer release of shrinkd.")
    return msgspec.json.decode(content, type=Index)


class MappedFile(mmap.mmap):
    path: str


def content_of(path: str) -> MappedFile | bytes:
    with open(path, "rb", 0) as file:
        if (size := os.fstat(file.fileno()).st_size) <= _SHORT_BYTES:
            return file.readall()
        mapping = MappedFile(file.fileno(), size, access=mmap.ACCESS_READ)
    mapping.path = path
    return mapping


def open_table(index: Index, locate: Callable[[str], str]) -> Source:
    def array(name: str, dtype: str, shape: tuple[int, int] | None = None) -> Any:
        """Parsing the header, as `np.load` would, takes a sixth of a small table's fit."""
        content = content_of(locate(name))
        length = (len(content) - _HEADER_BYTES) // np.dtype(dtype).itemsize
        return np.ndarray(shape or length, dtype, content, _HEADER_BYTES)

    numeric = index.names
    labels: Mapping[str, Labels] = {}
    if index.levels:
        numeric = [name for name in index.names if name not in index.levels]
        codes = array(CODES, "<i4", (len(index.levels), index.n_rows))
        labels = _StoredLabels(codes, content_of(locate(LEVELS)), index.levels)
    shape = len(numeric), index.n_rows
    if index.version == SPARSE_VERSION:
        numbers = csr_array(tuple(array(name, dtype) for name, dtype in SPARSE.items()), shape)
    else:
        numbers = array(NUMBERS, "<f8", shape)
    table = Table(index.names, numbers, numeric, labels, frozenset(index.incomplete))
    return Source(table, None, index.kinds, unnamed_width=index.unnamed_width, may_hold_totals=False)


class _StoredLabels(Mapping[str, Labels]):
    """Decodes a column's levels on first use, so that an unused million policy numbers cost nothing."""

    def __init__(self, codes: Ints, levels: MappedFile | bytes, ranges: dict[str, tuple[int, int]]) -> None:
        self._codes, self._levels, self._ranges = codes, levels, ranges
        self._rows = {name: row for row, name in enumerate(ranges)}
        self._opened: dict[str, Labels] = {}

    def __getitem__(self, name: str) -> Labels:
        if name not in self._opened:
            levels = msgspec.json.decode(self._levels[slice(*self._ranges[name])])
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


def _describe(name: str, head: Column, kind: Kind | None, n_missing: int) -> dict[str, Any]:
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
