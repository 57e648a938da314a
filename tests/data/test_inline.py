import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from app.tables.inline import read_column, read_data
from app.tables.outline import decoded
from app.tables.values import ANYTHING
from solvers.types.errors import Refusal, TooLarge


def read(data):
    return read_data(data if isinstance(data, bytes) else json.dumps(data).encode(), None)


def sparse(**changes):
    return {"X": {"shape": [2, 2], "rows": [0, 1], "cols": [0, 1], "values": [1, 2], **changes}}


@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (9000, 4), (20, 1500)])
def test_every_form_gives_the_same_numbers(shape):
    x = np.random.default_rng(0).normal(size=shape)
    x[-1, -1] = np.nan
    names = [f"x{j}" for j in range(shape[1])]
    cells = np.where(np.isnan(x), None, x)
    rows, cols = np.nonzero(x)
    for data in (
        {"columns": dict(zip(names, cells.T.tolist(), strict=True))},
        {"records": [dict(zip(names, row, strict=True)) for row in cells.tolist()]},
        {"X": cells.tolist()},
        sparse(shape=shape, rows=rows.tolist(), cols=cols.tolist(), values=cells.ravel().tolist()),
    ):
        table = read(data).table
        assert table.names == names
        assert table.incomplete == {names[-1]}
        numbers = table.numbers if isinstance(table.numbers, np.ndarray) else table.numbers.toarray()
        assert_array_equal(numbers, x.T)


@pytest.mark.parametrize("form", ["columns", "records"])
def test_text_booleans_and_dates(form):
    columns = {
        "zone": ["b: 1", None, "a"],
        "new": [True, False, None],
        "day": ["1970-01-03", "1 Jan 1970", None],
        "n": [1, 2, 3],
    }
    records = [{name: values[i] for name, values in columns.items()} for i in range(3)]
    records[1] = dict(reversed(records[1].items()))
    source = read({form: columns if form == "columns" else records})
    assert source.table["zone"].levels == ["a", "b: 1"]
    assert_array_equal(source.table["zone"].codes, [1, -1, 0])
    assert_array_equal(source.table.numbers, [[1, 0, np.nan], [2, 0, np.nan], [1, 2, 3]])
    assert source.table.numbers.flags.c_contiguous
    assert source.table.incomplete == {"zone", "new", "day"}
    assert source.kinds == {"new": "boolean", "day": "date"}


def test_a_type_holds_across_batches_of_records():
    table = read({"records": [{"a": None}] * 50_000 + [{"a": "x"}]}).table
    assert_array_equal(table["a"].codes, [-1] * 50_000 + [0])
    with pytest.raises(Refusal, match="'a', row 50000"):
        read({"records": [{"a": 1}] * 50_000 + [{"a": "x"}]})


def test_a_matrix_may_have_columns_of_booleans():
    assert_array_equal(read({"X": [[2, True], [3, False]]}).table.numbers, [[2, 3], [1, 0]])
    with pytest.raises(Refusal, match="'x1', row 1"):
        read({"X": [[2, True], [3, 5]]})


def test_the_response_of_a_matrix():
    assert read({"X": [[1], [2]]}).y is None
    assert read({"X": [[1], [2]], "y": ["no", "yes"]}).y.levels == ["no", "yes"]
    assert_array_equal(read({"X": [[1], [2]], "y": [True, False]}).y, [1, 0])


@pytest.mark.parametrize(
    ("data", "words", "at"),
    [
        ({"columns": {"a": [1, 2], "b": [1]}}, "'b' has 1 rows", ("columns", "b")),
        ({"columns": {"a": [1, "2"]}}, "'a', row 1", ("columns", "a", 1)),
        ({"columns": {"a": [1, True]}}, "true or false", ("columns", "a", 1)),
        ({"columns": {"a": [1, [2]]}}, "array or object", ("columns", "a", 1)),
        ({"columns": {"a": [1, 10**400]}}, "too large", ("columns", "a", 1)),
        ({"columns": {"a": 1}}, "an array", ("columns", "a")),
        ({"columns": {"a": []}}, "empty", ("columns",)),
        ({"columns": {}}, "empty", ("columns",)),
        (b'{"columns": {"a": [1, 1e999]}}', "infinite", ("columns", "a", 1)),
        (b'{"columns": {"a": [1], "a": [2]}}', "Duplicate name 'a'", ("columns", "a")),
        ({"records": []}, "empty", ("records",)),
        ({"records": [{"a": 1}, 2]}, "an object", ("records", 1)),
        ({"records": [{"a": 1, "b": 2}, {"a": 1}]}, "'b' is in row 0 but not in row 1", ("records", 1)),
        ({"records": [{"a": 1}, {"a": 1, "b": 2}]}, "'b' is in row 1 but not in row 0", ("records", 1)),
        (b'{"records": [{"a": 1}, {"a": -1e999}]}', "infinite", ("records", 1, "a")),
        (b'{"records": [{"a": "x:"}, {"a": "y", "a": "z"}]}', "Duplicate", ("records", 1, "a")),
        ({"X": [[1, 2], [3], [4, 5, 6]]}, "Row 1", ("X", 1)),
        ({"X": [[1, 2], [3, "4"]]}, "'x1', row 1", ("X", 1, 1)),
        ({"X": [[1, 2], [3, True]]}, "'x1', row 1", ("X", 1, 1)),
        ({"X": [1, 2]}, "each row", ("X", 0)),
        ({"X": [[]]}, "empty", ("X",)),
        ({"X": [[1]], "y": [1, 2]}, "`y` has 2", ("y",)),
        ({"X": [[1, 2]], "feature_names": ["a"]}, "1 names", ("feature_names",)),
        ({"X": [[1, 2]], "feature_names": ["a", "a"]}, "Duplicate", ("feature_names",)),
        (sparse(rows=[0, 2]), "outside", ("X", "rows", 1)),
        (sparse(cols=[-1, 0]), "outside", ("X", "cols", 0)),
        (sparse(cols=[0.5, 0]), "whole numbers", ("X", "cols")),
        (sparse(rows=[1, 1], cols=[0, 0]), "'x0', row 1, is given more than once", ("X",)),
        (sparse(values=[1]), "2, 2 and 1", ("X",)),
        (sparse(col=[]), "Did you mean 'cols'", ("X", "col")),
        ({"column": {}}, "Did you mean 'columns'", ("column",)),
        ({"columns": {"a": [1]}, "y": [1]}, "`target`", ()),
        ({"columns": {"a": [1]}, "X": [[1]]}, "exactly one", ()),
        ([1], "an object", ()),
    ],
)
def test_bad_data_is_refused_by_place(data, words, at):
    with pytest.raises(Refusal) as caught:
        read(data)
    assert words in caught.value.message
    assert caught.value.at == ("data", *at)


LONG = 300_000


def long_sparse(key=None, cell=None, gap=b","):
    """Arrays so long that polars reads them, with one entry replaced by this JSON text."""
    arrays = {"rows": range(LONG), "cols": [100] * LONG, "values": [0.5] * LONG}
    texts = {name: [b"%r" % each for each in array] for name, array in arrays.items()}
    if key:
        texts[key][70_000] = cell
    fields = b",".join(b'"%b":[%b]' % (name.encode(), gap.join(each)) for name, each in texts.items())
    return b'{"X":{"shape":[%d,101],%b}}' % (LONG, fields)


@pytest.mark.parametrize("gap", [b",", b", ", b" ,\r\n\t"])
def test_long_arrays_may_be_spaced_in_any_way(gap):
    table = read(long_sparse("values", b"null", gap)).table
    assert_array_equal(table["x100"], np.where(np.arange(LONG) == 70_000, np.nan, 0.5))


@pytest.mark.parametrize(
    ("key", "cell", "words"),
    [
        *(
            ("cols", cell, "whole numbers")
            for cell in (b"true", b'"1"', b"1.5", b"1.0", b"null", b"[1]", b"{}")
        ),
        *(("cols", cell, "Entry 70000") for cell in (b"-1", b"101", b"4294967297")),
        *(("values", cell, "row 70000") for cell in (b"true", b'"1"', b"1e999", b"[1]", b'"1,2"')),
        *(("values", cell, "Expected") for cell in (b"+1", b"01", b".5", b"nan", b"")),
        ("rows", b"3", "more than once"),
        ("rows", b"70000,0", "300001, 300000 and 300000"),
    ],
)
def test_long_arrays_are_checked_as_short_ones_are(key, cell, words):
    with pytest.raises(Refusal, match=words):
        read(long_sparse(key, cell))


def test_a_long_column_keeps_every_bit():
    bits = np.random.default_rng(0).integers(0, 2**64, 60_000, np.uint64).view(float)
    values = [*bits[np.isfinite(bits)].tolist(), 5e-324, 2**53 + 1, 10**30]
    assert_array_equal(read({"columns": {"a": values}}).table["a"], np.array(values, float))


def test_a_sparse_matrix_may_stand_anywhere_but_only_once():
    first, last = (read(data) for data in (sparse() | {"y": ["}", "b"]}, {"y": ["}", "b"]} | sparse()))
    assert first.y.levels == last.y.levels == ["b", "}"]
    assert_array_equal(first.table.numbers.toarray(), last.table.numbers.toarray())
    with pytest.raises(Refusal, match="Duplicate name 'X'"):
        read(json.dumps(sparse()).encode()[:-1] + b', "X": [[1]]}')


def test_nan_is_refused_by_its_cell_but_stays_a_text():
    with pytest.raises(Refusal, match="'b', row 1"):
        read(b'{"columns": {"a": ["NaN", "x"], "b": [1, NaN]}}')
    assert decoded(ANYTHING, b'["\\" NaN", -Infinity]') == ['" NaN', -np.inf]


@pytest.mark.parametrize("shape", [[10**12, 2], [2, 10**12]])
def test_a_vast_sparse_shape_is_refused(shape):
    with pytest.raises(TooLarge):
        read(sparse(shape=shape))


def test_an_array_for_each_row():
    assert_array_equal(read_column(b"[1, 2.5]", "weights"), [1, 2.5])
    with pytest.raises(Refusal) as caught:
        read_column(b'[1, "a"]', "folds", "ids")
    assert caught.value.at == ("folds", "ids", 1)
