"""A long body is split by its brackets. With tiny limits, short ones are too, and must read as before."""

import json
import random

import msgspec
import pytest

from app.schemas.datasets import DatasetRequest
from app.schemas.parsing import parse
from app.tables import outline, values
from app.tables.inline import read_data
from solvers.types.errors import Refusal

TABLES = [
    {"columns": {"a]": [1, 2.5, None], "{é": ["}", "[", "\\n"], "c": [-1e-3, 20, 3]}},
    {"columns": {'a"': [1, 2], "b\\": [3, 4]}},
    {"records": [{"a": 1, "b": "x]"}, {"a": 2, "b": "y"}], "totals": "keep"},
    {"X": [[1, 2], [3, 4]], "y": [1, 0], "feature_names": ["a", "b"]},
    {"y": [1, 0, 1], "X": {"shape": [3, 2], "rows": [0, 1, 2], "cols": [0, 1, 1], "values": [1.5, 20, 3]}},
]


@pytest.fixture
def as_long(monkeypatch):
    def shorten_limits():
        monkeypatch.setattr(outline, "_CHUNK_BYTES", 7)
        monkeypatch.setattr(values, "_LONG_BYTES", 4)
        monkeypatch.setattr(values, "_PIECE_BYTES", 2)

    return shorten_limits


def read(body):
    try:
        source = read_data(parse(body, DatasetRequest).data, None)
    except Refusal:
        return None
    columns = [source.y, *(source.table[name] for name in source.table.names)]
    return repr((source.table.names, columns))


@pytest.mark.parametrize("table", TABLES)
def test_a_damaged_long_body_fares_as_a_short_one_does(table, as_long):
    sound, chance = json.dumps({"data": table}).encode(), random.Random(0)
    bodies = [sound]
    for _ in range(300):
        at = chance.randrange(len(sound))
        odd = chance.choice([b"", b"NaN", *(bytes([byte]) for byte in b'[]{}",:\\ 0+.e\0\r\n\xff')])
        bodies.append(sound[:at] + odd + sound[at + chance.randrange(2) :])
    short = list(map(read, bodies))
    as_long()
    assert short[0] is not None
    assert list(map(read, bodies)) == short


def test_a_value_that_a_repeated_key_hides_is_still_checked(as_long):
    as_long()
    assert read(b'{"data": [1, 2], "data": {"X": [[1]]}}') is not None
    assert read(b'{"data": [1 2], "data": {"X": [[1]]}}') is None


def test_nested_values_are_left_to_their_readers(as_long):
    as_long()
    found = outline.split(msgspec.json.Decoder(dict[str, msgspec.Raw]), b'{"a": [1 2], "b": "[", "c": {"]"}}')
    assert list(map(bytes, found.values())) == [b"[1 2]", b'"["', b'{"]"}']


@pytest.mark.parametrize(
    ("cell", "words", "at"),
    [(b"NaN", "'a', row 1", ("a", 1)), (b"2..5", "JSON is malformed", ("a",))],
)
def test_a_fault_in_a_long_body_is_named_by_its_place(cell, words, at, as_long):
    as_long()
    with pytest.raises(Refusal, match=words) as caught:
        read_data(parse(b'{"data": {"columns": {"a": [1, %b]}}}' % cell, DatasetRequest).data, None)
    assert caught.value.at == ("data", "columns", *at)
