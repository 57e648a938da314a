"""A request's `data` field, in each of its forms."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from operator import itemgetter
from typing import Any, Literal, Protocol

import msgspec
import numpy as np
import polars as pl

from app.tables.dates import AmbiguousDate, looks_like_date, read_dates
from app.tables.kinds import kind_of
from app.tables.matrix import batches, incomplete, read_matrix, split_rows
from app.tables.names import check_names
from app.tables.outline import Json
from app.tables.source import Kind, Source
from app.tables.values import (
    NUMBER,
    ColumnReader,
    Members,
    about,
    check_keys,
    decode,
    decode_array,
    if_numbers,
    members,
    read_array,
)
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal, quoted
from solvers.types.table import Column, Labels, Table
from solvers.types.watch import checkpoint, need_memory

_FORMS = ("columns", "records", "dataset", "X")
_ONE_FORM = "an object with exactly one of `columns`, `records`, `dataset` and `X`"
_ARRAYS = "an object with an array for each column"
_TEXT = msgspec.json.Decoder(str)
_TOTALS = msgspec.json.Decoder(Literal["error", "keep"] | None)


class Stored(Protocol):
    def open(self, dataset_id: str) -> Source: ...


def read_data(raw: Json, datasets: Stored | None) -> Source:
    need_memory(10 * about(raw, b",") + 80 * (about(raw, b"[") + about(raw, b"{")), "the table")
    fields = members(raw, _ONE_FORM, "data")
    check_keys(fields, (*_FORMS, "y", "feature_names", "totals"), "data")
    totals = decode(_TOTALS, fields.pop("totals", b"null"), '"error" or "keep"', "data", "totals")
    source = _in_its_form(fields, datasets)
    return replace(source, may_hold_totals=False) if totals == "keep" else source


def _in_its_form(fields: Members, datasets: Stored | None) -> Source:
    if sum(form in fields for form in _FORMS) != 1:
        raise Refusal(f"Expected {_ONE_FORM}.", "data")
    if "X" in fields:
        return _matrix(fields)
    if len(fields) > 1:
        raise Refusal("`y` and `feature_names` go only with `X`. Name the response with `target`.", "data")
    if "columns" in fields:
        return _columns(members(fields["columns"], _ARRAYS, "data", "columns"))
    if "records" in fields:
        return _records(fields["records"])
    if datasets is None:
        raise Refusal("Expected the table itself, and not a dataset's id.", "data", "dataset")
    return datasets.open(decode(_TEXT, fields["dataset"], "a dataset's id", "data", "dataset"))


def read_column(raw: Json, *at: str | int) -> Column:
    """An array with one value a row, such as weights or fold ids."""
    return read_array(raw, str(at[-1]) if at else "array", *at)[0]


def _matrix(fields: Members) -> Source:
    names = fields.get("feature_names", b"null")
    table = read_matrix(fields["X"], names)
    width = len(table.names) if memoryview(names) == b"null" else None
    if "y" not in fields or memoryview(fields["y"]) == b"null":
        return Source(table, unnamed_width=width)
    y, is_boolean = read_array(fields["y"], "y", "data", "y")
    if len(y) != table.n_rows:
        message = f"`y` has {len(y)} values, but `X` has {table.n_rows} rows. Give one value a row."
        raise Refusal(message, "data", "y")
    return Source(table, y, y_is_boolean=is_boolean, unnamed_width=width)


def _columns(arrays: Members) -> Source:
    at = ("data", "columns")
    names = list(arrays)
    check_names(names, *at)
    first = read_array(arrays[names[0]], names[0], *at, names[0])
    n_rows = len(first[0])

    def read() -> Iterator[tuple[Column, bool]]:
        yield first
        for name in names[1:]:
            checkpoint()
            column, is_boolean = read_array(arrays[name], name, *at, name)
            if len(column) != n_rows:
                raise Refusal(
                    f"Column {quoted([name])} has {len(column)} rows, but {quoted(names[:1])} has {n_rows}. "
                    "Give every column a value for each row, with null for a missing one.",
                    *(*at, name),
                )
            yield column, is_boolean

    if n_rows == 0 or n_rows * len(names) > sum(map(len, arrays.values())):  # Too few bytes: one is short.
        list(read())
        raise Refusal("The table is empty: it has no rows.", *at)
    return _assemble(names, read(), np.empty((len(names), n_rows)))


def _records(raw: msgspec.Raw) -> Source:
    at = ("data", "records")
    rows = split_rows(raw, "an array with an object for each row", *at)
    names = list(members(rows[0], "an object for each row", *at, 0))
    check_names(names, *at)
    if len(rows) * len(names) > len(raw):
        _check_records(rows, 0, names)
    numbers = np.empty((len(names), len(rows)))
    readers: list[ColumnReader] = []
    for start, stop, batch in batches(rows):
        records = decode_array(batch, "records of numbers, text, true, false and null", *at)
        cells = _cells(records, names)
        # Decoding keeps the last of a repeated key, and the colons give that away.
        colons = np.count_nonzero(np.frombuffer(batch, np.uint8) == ord(":"))
        if not cells or (colons != len(cells) and colons != _colons(records)):
            _check_records(rows[start:stop], start, names)
        if not readers and (block := if_numbers(cells)) is not None:
            numbers[:, start:stop] = block.reshape(stop - start, -1).T
            continue
        readers = readers or [
            ColumnReader(name, out, (*at, ..., name), NUMBER if start else None)
            for name, out in zip(names, numbers, strict=True)
        ]
        for j, reader in enumerate(readers):
            reader.read(cells[j :: len(names)], start)
    columns = [(reader.column(), reader.is_boolean) for reader in readers]
    return _assemble(names, columns or [(column, False) for column in numbers], numbers)


def _colons(records: list[Any]) -> int:
    return msgspec.json.encode(records).count(b":")


def _cells(records: list[Any], names: Sequence[str]) -> list[Any]:
    """The values row by row, or nothing unless all records are objects with just these names."""
    try:
        if set(map(len, records)) == {len(names)}:
            found = map(itemgetter(*names), records)
            return list(chain.from_iterable(found) if len(names) > 1 else found)
    except KeyError, TypeError:
        pass
    return []


def _check_records(rows: Sequence[msgspec.Raw], start: int, names: Collection[str]) -> None:
    for i, row in enumerate(rows, start):
        found = members(row, "an object for each row", "data", "records", i)
        if odd := sorted(found.keys() ^ set(names)):
            has, lacks = (i, 0) if odd[0] in found else (0, i)
            raise Refusal(
                f"Column {quoted(odd[:1])} is in row {has} but not in row {lacks} (counting from 0). "
                "Give every record the same names, with null for a missing value.",
                *("data", "records", i),
            )


def _assemble(names: list[str], columns: Iterable[tuple[Column, bool]], numbers: Floats) -> Source:
    """Packs the numeric columns into the first rows of `numbers`."""
    numeric: list[str] = []
    labels: dict[str, Labels] = {}
    kinds: dict[str, Kind] = {}
    written: dict[str, Labels] = {}
    for name, (values, is_boolean) in zip(names, columns, strict=True):
        column, known = _dated(values)
        if kind := kind_of(name, column, "boolean" if is_boolean else known):
            kinds[name] = kind
        if kind == "date" and isinstance(values, Labels):
            written[name] = values
        if isinstance(column, Labels):
            labels[name] = column
        else:
            numbers[len(numeric)] = column
            numeric.append(name)
    numbers = numbers[: len(numeric)]
    gaps = incomplete(numeric, numbers).union(name for name in labels if labels[name].codes.min() < 0)
    return Source(Table(names, numbers, numeric, labels, gaps), None, kinds, written_dates=written)


def _dated(column: Column) -> tuple[Column, Kind | None]:
    """Text that is all dates becomes days; anything else stays as it is."""
    if not isinstance(column, Labels) or not all(map(looks_like_date, column.levels[:3])):
        return column, None
    try:
        days = read_dates(pl.Series(column.levels, dtype=pl.String))
    except AmbiguousDate:
        return column, "unclear_date"
    if np.isnan(days).any():
        return column, None
    return np.append(days, np.nan)[column.codes], "date"
