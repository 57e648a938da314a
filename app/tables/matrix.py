"""A JSON matrix `X`, dense or sparse, in a table's layout: one row for each of its columns."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, repeat

import msgspec
import numpy as np
import polars as pl
from scipy.sparse import csr_array

from app.tables.names import check_names, check_width
from app.tables.outline import Json
from app.tables.values import (
    Members,
    about,
    check_keys,
    decode,
    if_long_and_plain,
    members,
    packed,
    read_array,
)
from solvers.design.checks import row_of
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Refusal, TooLarge, quoted
from solvers.types.table import Labels, Table
from solvers.types.watch import checkpoint, need_memory

MAX_SPARSE_ROWS = 20_000_000
MAX_EMPTY_ROWS = 1_000_000

_AT = ("data", "X")
_BATCH_BYTES = 1 << 18
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])
_ROWS = msgspec.json.Decoder(list[list[float]])
_CELLS = msgspec.json.Decoder(list[list[float | bool | None]])
_NAMES = msgspec.json.Decoder(list[str] | None)
_INTEGERS = msgspec.json.Decoder(list[int])
_SPARSE_KEYS = ("shape", "rows", "cols", "values")


def read_matrix(raw: msgspec.Raw, raw_names: Json) -> Table:
    given = decode(_NAMES, raw_names, "an array of names", "data", "feature_names")
    if memoryview(raw)[:1] == b"{":
        return _sparse(members(raw, "a sparse matrix", *_AT), given)
    rows = split_rows(raw, "an array of rows, or a sparse matrix", *_AT)
    first = decode(_ITEMS, rows[0], "an array of numbers for each row", *_AT, 0)
    names = _names(given, len(first))
    # As in a pandas frame with dummies, a column that starts with a boolean holds booleans.
    is_boolean = [bytes(cell) in (b"true", b"false") for cell in first]
    if len(rows) * len(names) > len(raw):  # Too few bytes for so many cells: some row is short.
        _check_rows(rows, 0, names, is_boolean)
    numbers = np.empty((len(names), len(rows)))
    for start, stop, batch in batches(rows):
        block = _block(batch, is_boolean)
        if block is None:
            _check_rows(rows[start:stop], start, names, is_boolean)
            raise Refusal("Expected rows of numbers.", *_AT)
        numbers[:, start:stop] = block.T
    return Table(names, numbers, names, {}, incomplete(names, numbers))


def split_rows(raw: Json, expected: str, *at: str) -> list[msgspec.Raw]:
    rows = decode(_ITEMS, raw, expected, *at)
    if not rows:
        raise Refusal("The table is empty: it has no rows.", *at)
    return rows


def batches(rows: Sequence[msgspec.Raw]) -> Iterator[tuple[int, int, bytes]]:
    """Runs of rows as JSON arrays, small enough to stay in cache and to let other threads run."""
    size = max(16, _BATCH_BYTES // len(rows[0]))
    for start in range(0, len(rows), size):
        checkpoint()
        yield start, min(start + size, len(rows)), b"[%b]" % b",".join(rows[start : start + size])


def incomplete(names: Sequence[str], numbers: Floats) -> frozenset[str]:
    return frozenset(names[j] for j in np.isnan(numbers.min(axis=1)).nonzero()[0].tolist())


def _names(given: list[str] | None, width: int) -> list[str]:
    check_width(width, *_AT)
    need_memory(200 * width, "the columns' names")
    if given is None and width:
        return [f"x{j}" for j in range(width)]
    names = given or []
    if len(names) != width:
        message = f"`feature_names` has {len(names)} names, but `X` has {width} columns. Give one for each."
        raise Refusal(message, "data", "feature_names")
    check_names(names, "data", "X" if given is None else "feature_names")
    return names


def _block(batch: bytes, is_boolean: list[bool]) -> Floats | None:
    """The rows as an array, unless one has a fault."""
    width = len(is_boolean)
    with suppress(msgspec.DecodeError):
        rows = _ROWS.decode(batch)
        if set(map(len, rows)) == {width} and not any(is_boolean):
            return packed(list(chain(*rows))).reshape(-1, width)
    with suppress(msgspec.DecodeError):
        cells = _CELLS.decode(batch)
        if set(map(len, cells)) == {width}:
            block = np.array(cells, np.float64)
            found = np.frombuffer(bytes(map(isinstance, chain(*cells), repeat(bool))), bool)
            if ((found.reshape(-1, width) == is_boolean) | np.isnan(block)).all():
                return block
    return None


def _check_rows(
    rows: Sequence[msgspec.Raw], start: int, names: Sequence[str], is_boolean: list[bool]
) -> None:
    """Names the first fault in rows that did not decode."""
    for i, row in enumerate(rows, start):
        cells = decode(_ITEMS, row, f"an array of numbers for row {i}", *_AT, i)
        if len(cells) != len(names):
            raise Refusal(
                f"Row {i} of `X` (counting from 0) has {len(cells)} values, but row 0 has {len(names)}. "
                "Give every row a value for each column, with null for a missing one.",
                *(*_AT, i),
            )
        if _block(b"[%b]" % bytes(row), is_boolean) is None:
            j = next(
                j for j, cell in enumerate(cells) if _block(b"[[%b]]" % bytes(cell), [is_boolean[j]]) is None
            )
            expected = "true or false, as in row 0" if is_boolean[j] else "a finite number"
            raise Refusal(
                f"Column {quoted([names[j]])}, {row_of(i)}, is not {expected}. Send null "
                "for a missing value, not NaN or infinity, and send a table with text as `columns`.",
                *(*_AT, i, j),
            )


def _sparse(fields: Members, given: list[str] | None) -> Table:
    check_keys(fields, _SPARSE_KEYS, *_AT)
    if absent := [key for key in _SPARSE_KEYS if key not in fields]:
        raise Refusal(f"A sparse `X` also needs {quoted(absent)}.", *_AT)
    shape = decode(_INTEGERS, fields["shape"], "[rows, columns]", *_AT, "shape")
    if len(shape) != 2 or min(shape) < 1:
        raise Refusal("`shape` is [rows, columns], and an empty table cannot be used.", *_AT, "shape")
    if shape[0] > MAX_SPARSE_ROWS:
        raise TooLarge(f"A sparse `X` may have at most {MAX_SPARSE_ROWS:,} rows.", *_AT, "shape")
    names = _names(given, shape[1])
    rows, cols = _indices(fields, "rows", shape[0]), _indices(fields, "cols", shape[1])
    values, _ = read_array(fields["values"], "values", *_AT, "values")
    if isinstance(values, Labels):
        raise Refusal("`values` holds text. Send numbers.", *_AT, "values")
    if not len(rows) == len(cols) == len(values):
        raise Refusal(
            f"`rows`, `cols` and `values` have {len(rows)}, {len(cols)} and {len(values)} entries. "
            "Give each one entry for every stored cell.",
            *_AT,
        )
    if shape[0] > MAX_EMPTY_ROWS + 100 * len(values):  # A few bytes must not ask for millions of predictions.
        message = f"A sparse `X` may have {MAX_EMPTY_ROWS:,} rows, and 100 more for each stored cell."
        raise TooLarge(f"{message} Leave out empty rows.", *_AT, "shape")
    numbers = csr_array((values, (cols, rows)), shape=(shape[1], shape[0]))
    if numbers.nnz < len(values):
        cells, counts = np.unique(rows.astype(np.int64) * shape[1] + cols, return_counts=True)
        row, col = divmod(int(cells[counts.argmax()]), shape[1])
        message = f"Column {quoted([names[col]])}, row {row}, is given more than once. Give each cell once."
        raise Refusal(message, *_AT)
    return Table(names, numbers, names, {}, frozenset(names[j] for j in np.unique(cols[np.isnan(values)])))


def _indices(fields: Members, key: str, size: int) -> Ints:
    need_memory(56 * about(fields[key], b","), "reading a column")
    found = if_long_and_plain(fields[key], pl.Int32)
    if found is not None and 0 <= found.min() <= found.max() < size:  # A NaN fails too.
        return found
    indices = decode(_INTEGERS, fields[key], f"an array of whole numbers for `{key}`", *_AT, key)
    if indices and not 0 <= min(indices) <= max(indices) < size:
        entry = next(i for i, index in enumerate(indices) if not 0 <= index < size)
        message = f"Entry {entry} of `{key}` is outside `shape`. Indices run from 0 to {size - 1}."
        raise Refusal(message, *_AT, key, entry)
    return np.array(indices, np.int32)
