"""JSON arrays as typed columns, a batch at a time, with refusals that name the cell."""

import re
import struct
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from operator import call
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from app.tables.outline import Json, decoded, split
from solvers.design.checks import row_of
from solvers.kernels.parallel import parallel_map
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Refusal, nearest, quoted
from solvers.types.table import Column, Labels
from solvers.types.watch import need_memory

Members = dict[str, msgspec.Raw]

NUMBER = "a number"

_LONG_BYTES = 1 << 20  # Below this, starting polars costs more than it saves.
_OPENS_WITH_NUMBER = re.compile(rb"\[\s*[-\d]")
_PIECE_BYTES = 1 << 18
_COMMA = re.compile(b",")
_STRIDE = 1009  # A prime, so that it keeps step with no pattern in the text.
_SYNTAX = msgspec.json.Decoder(msgspec.Raw)
_NUMBERS = msgspec.json.Decoder(list[float])
_ARRAY = msgspec.json.Decoder(list[Any])
# Slower, but reads a number past the range of floats as infinite, so that its cell can be named.
ANYTHING = msgspec.json.Decoder(float_hook=float)
_OVERFLOWING_ARRAY = msgspec.json.Decoder(list[Any], float_hook=float)
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_TYPES = {float: NUMBER, int: NUMBER, str: "text", bool: "true or false"}


class _Key:
    """An object's key that equals no other, so that decoding keeps a repeated one."""

    def __init__(self, text: str) -> None:
        self.text = text


_MEMBERS = msgspec.json.Decoder(dict[_Key, msgspec.Raw], dec_hook=lambda _, text: _Key(text))


def about(raw: Json, byte: bytes) -> int:
    """About how often a byte occurs in a long text, from a sample of it. A short one counts as none."""
    return 0 if len(raw) < 1 << 18 else memoryview(raw)[::_STRIDE].tobytes().count(byte) * _STRIDE


def decode[T](decoder: msgspec.json.Decoder[T], raw: Json, expected: str, *at: str | int) -> T:
    try:
        return decoded(decoder, raw)
    except _UNREADABLE as error:
        raise _unexpected(error, expected, *at) from None


def _unexpected(error: Exception, expected: str, *at: str | int) -> Refusal:
    is_malformed = type(error) is msgspec.DecodeError
    return Refusal(f"Expected {expected}." + f" In this field, {error}." * is_malformed, *at)


def decode_array(raw: Json, expected: str, *at: str | int) -> list[Any]:
    try:
        return decode(_ARRAY, raw, expected, *at)
    except Refusal:
        return decode(_OVERFLOWING_ARRAY, raw, expected, *at)


def members(raw: Json, expected: str, *at: str | int) -> Members:
    """An object's members, still undecoded."""
    try:
        pairs = split(_MEMBERS, raw)
    except _UNREADABLE as error:
        raise _unexpected(error, expected, *at) from None
    found: Members = {}
    for key, value in pairs.items():
        if key.text in found:
            raise Refusal(f"Duplicate name {quoted([key.text])}. Give each name once.", *at, key.text)
        found[key.text] = value
    return found


def check_keys(found: Iterable[str], known: Sequence[str], *at: str) -> None:
    for key in found:
        if key not in known:
            hint = nearest(key, known) or f" The fields here are {quoted(known)}."
            raise Refusal(f"Unknown field {quoted([key])}.{hint}", *at, key)


def packed(values: Sequence[float]) -> Floats:
    # Three times as fast as np.array on a list.
    return np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))


def if_long_and_plain(raw: Json, dtype: type[pl.DataType]) -> NDArray[Any] | None:
    """The array, if it is a long one of finite numbers of this type, or nulls, which become NaN.

    Between its brackets that is a CSV column with commas for line ends, which polars reads with no
    Python objects and without the interpreter's lock.
    """
    if len(raw) >= _LONG_BYTES and _OPENS_WITH_NUMBER.match(text := memoryview(raw)) and text[-1:] == b"]":
        with suppress(pl.exceptions.PolarsError, *_UNREADABLE):
            steps: list[Any] = [partial(_as_csv, text[1:-1], dtype), partial(_check_syntax, text[1:-1])]
            if not np.isinf(numbers := parallel_map(call, steps)[0]).any():
                return numbers
    return None


def _as_csv(items: memoryview, dtype: type[pl.DataType]) -> NDArray[Any]:
    cells = pl.read_csv(
        lines := bytes(items),
        has_header=False,
        separator="\0",
        eol_char=",",
        quote_char=None,
        null_values=["null", " null"] if b"n" in lines else None,
        schema={"cells": dtype},
    )
    return cells.to_series().to_numpy()


def _check_syntax(items: memoryview) -> None:
    """CSV has spellings that JSON has not. A piece at a time, so that other threads get their turns."""
    while comma := _COMMA.search(items, _PIECE_BYTES):
        _SYNTAX.decode(b"".join([b"[", items[: comma.end()], b"0]"]))
        items = items[comma.end() :]
    _SYNTAX.decode(b"".join([b"[0,", items, b"]"]))


def if_numbers(values: Sequence[Any]) -> Floats | None:
    """The values, provided that each is a finite number."""
    try:
        numbers = packed(msgspec.convert(values, list[float]))
    except msgspec.ValidationError, OverflowError:
        return None
    return numbers if np.isfinite(numbers).all() else None


class ColumnReader:
    """Fills `out` with a column's numbers, or with codes for its texts. Its first value sets its type.

    `at` is the path to a cell, with `...` in the place of the row.
    """

    def __init__(self, name: str, out: Floats, at: Sequence[Any], holds: str | None = None) -> None:
        self.name, self.out, self.at = name, out, at
        self.type = holds
        self.codes: dict[str | None, int] = {None: -1}

    @property
    def is_boolean(self) -> bool:
        return self.type == _TYPES[bool]

    def read(self, values: Sequence[Any], start: int = 0) -> None:
        target = self.out[start : start + len(values)]
        if self.type == NUMBER and (numbers := if_numbers(values)) is not None:
            target[:] = numbers
            return
        types = {_TYPES.get(found, "") for found in set(map(type, values)) - {type(None)}}
        if self.type is not None:
            types.add(self.type)
        if len(types) > 1 or "" in types:
            raise self._fault(values, start)
        self.type = types.pop() if types else None
        if self.type == _TYPES[str]:
            for text in set(values).difference(self.codes):
                self.codes[text] = len(self.codes) - 1
            target[:] = packed(list(map(self.codes.__getitem__, values)))
            return
        try:
            target[:] = values
        except OverflowError:
            raise self._fault(values, start) from None
        if np.isinf(target).any():
            raise self._fault(values, start)

    def column(self) -> Column:
        if self.type != _TYPES[str]:
            return self.out
        levels = sorted(text for text in self.codes if text is not None)
        ranks: Ints = np.full(len(levels) + 1, -1, np.int32)
        ranks[[self.codes[level] for level in levels]] = np.arange(len(levels))
        return Labels(ranks[np.fmax(self.out, -1).astype(np.intp)], levels)

    def _fault(self, values: Sequence[Any], start: int) -> Refusal:
        expected = self.type
        for row, value in enumerate(values, start):
            if value is None:
                continue
            found = _TYPES.get(type(value))
            expected = expected or found
            if found is None:
                problem = "holds an array or object. A cell is a number, text, true, false or null"
            elif found == NUMBER and not abs(value) <= sys.float_info.max:
                problem = "is NaN, infinite or too large. Send a finite number, or null for a missing value"
            elif found != expected:
                problem = (
                    f"holds {found}, but an earlier row holds {expected}. "
                    "Send one type in a column, and null for a missing value"
                )
            else:
                continue
            at = [row if step is ... else step for step in self.at]
            return Refusal(f"Column {quoted([self.name])}, {row_of(row)}, {problem}.", *at)
        raise AssertionError("No faulty cell")


def read_array(raw: Json, name: str, *at: str | int) -> tuple[Column, bool]:
    """A column, and whether it was sent as booleans."""
    need_memory(56 * about(raw, b","), "reading a column")
    if (numbers := if_long_and_plain(raw, pl.Float64)) is not None:
        return numbers, False
    try:
        return packed(_NUMBERS.decode(raw)), False
    except msgspec.DecodeError, UnicodeDecodeError:
        values = decode_array(raw, f"an array for {quoted([name])}, with one value a row", *at)
    reader = ColumnReader(name, np.empty(len(values)), (*at, ...))
    reader.read(values)
    return reader.column(), reader.is_boolean
