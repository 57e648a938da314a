"""What a column of text cells stands for: numbers, booleans, dates or categories."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from app.tables.dates import AmbiguousDate, looks_like_date, read_dates
from app.tables.files import numbers
from app.tables.files.options import Decimal, ReadOptions
from app.tables.source import Kind, Named
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.errors import Refusal, quoted
from solvers.types.table import Labels

MISSING = [
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "#na",
    "<na>",
    "nan",
    "-nan",
    "nat",
    "null",
    "(null)",
    "\\n",
    "?",
    ".",
]
# Among words these can be categories: no cover is "None", and a blood group is "-".
MISSING_NUMBER = [*MISSING, "none", "nil", "missing", "-", "--", "–", "—", ".."]

EXACT_INTEGERS = 2.0**53
_GROUP_CELLS = 4_000_000
_MANY_ROWS = 1_000_000


def groups(n_columns: int, n_rows: int) -> Iterator[range]:
    """Runs of columns that are small enough to hold at once."""
    size = max(1, _GROUP_CELLS // n_rows)
    return (range(start, min(start + size, n_columns)) for start in range(0, n_columns, size))


def compact_types(head: pl.LazyFrame, n_rows: int) -> dict[Any, pl.DataType]:
    """For a table's text columns, judged by its first rows: a type that holds a text in 4 bytes a row, and
    shares nothing with other uploads. Texts that hardly repeat take far less as they are."""
    names = [name for name, dtype in head.collect_schema().items() if dtype == pl.String]
    if n_rows > _MANY_ROWS and names:
        first = head.head(_MANY_ROWS // 10).select(pl.selectors.string()).collect()
        names = [name for name in names if first[name].n_unique() < 0.9 * len(first)]
    return dict.fromkeys(names, _compact())


def _compact() -> pl.Categorical:
    return pl.Categorical(pl.Categories.random())


def check_options(options: ReadOptions, names: Collection[str]) -> None:
    if unknown := sorted(set(options.text).difference(names)):
        raise Refusal(f"`text` names {quoted(unknown)}, but the columns are {quoted(list(names))}.")


def loses_digits(written: pl.Series, values: Floats) -> bool:
    """Whether floats would merge different keys, as they do from 16 digits up."""
    if not (np.abs(values) >= EXACT_INTEGERS).any():
        return False
    return written.filter(~np.isnan(values)).n_unique() > len(np.unique(values[~np.isnan(values)]))


def _coded(cells: pl.Series) -> tuple[pl.Series, Ints]:
    """The different texts in order, and each cell's place among them, or -1 for a null."""
    if isinstance(cells.dtype, pl.Categorical):
        distinct = cells.unique().drop_nulls()
        texts, places = _coded(distinct.cast(pl.String))
        keys = distinct.to_physical().to_numpy()
        ranks = np.full(int(keys.max(initial=0)) + 2, -1, np.int32)
        ranks[keys] = places
        return texts, ranks[cells.to_physical().fill_null(len(ranks) - 1).to_numpy()]
    if cells.dtype != pl.String:
        return _coded(cells.cast(pl.String).cast(_compact()))
    order = cells.arg_sort()  # Nulls come first.
    ordered, codes = cells.gather(order), np.empty(len(cells), np.int32)
    is_new = ordered.ne_missing(ordered.shift())
    codes[order.to_numpy()] = is_new.to_numpy().cumsum(dtype=np.int32) - 1
    return ordered.filter(is_new), codes


class _Levels(Sequence[str]):
    """Texts that stay in polars, where a million policy numbers take a third of the memory."""

    def __init__(self, texts: pl.Series) -> None:
        self._texts = texts

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, at: Any) -> Any:
        return self._texts[at].to_list() if isinstance(at, slice) else self._texts[int(at)]


class TextColumn:
    """Decides on the column's distinct texts, which are usually few. `row_number` counts as the file does."""

    def __init__(
        self,
        name: str,
        cells: pl.Series,
        options: ReadOptions,
        row_number: Callable[[int], int] = lambda row: row + 1,
    ) -> None:
        self.name, self.options, self.row_number = name, options, row_number
        self.texts, self.codes = _coded(cells)

    def as_declared(self) -> Named:
        """For a format that has types: its text is text, unless it is all dates."""
        absent = self.texts.is_in(self.options.missing).to_numpy()
        if self.name not in self.options.text and self._seems_dated(absent):
            if (days := self._days(absent)) is None:
                return self._labels(absent, "unclear_date")
            if not np.isnan(days[~absent]).any():
                return self._numbers(days, absent, "date")
        return self._labels(absent)

    def as_written(self, decimal: Decimal | None) -> Named:
        """For a format where everything is text. `decimal` is the mark that the rest of the file uses."""
        declared = self.texts.is_in(["", *self.options.missing]).to_numpy()
        if self.name in self.options.text:
            return self._labels(declared)
        absent = declared | self._among(MISSING_NUMBER)
        if (absent | self._among(["true", "false"])).all() and not absent.all():
            return self._numbers(self._among(["true"]).astype(float), absent, "boolean")
        if self._seems_dated(absent):
            if (days := self._days(absent)) is None:
                return self._labels(absent, "unclear_date")
            if self._holds(days, absent, "date"):
                return self._numbers(days, absent, "date")
        if absent.all() or (numbers.any_may_be(self.texts) and not self._is_padded()):
            values = self._values(absent, decimal)
            if self._holds(values, absent, "number") and not loses_digits(self.texts, values):
                return self._numbers(values, absent)
        return self._labels(declared | self._among(MISSING))

    def _among(self, words: list[str]) -> Mask:
        """In any case, and without a lowered copy of the texts."""
        return self.texts.str.contains(f"(?i)^({'|'.join(map(pl.escape_regex, words))})$").to_numpy()

    def _is_padded(self) -> bool:
        """Digits padded with zeros to one length are codes, such as postcodes."""
        if not self.texts.str.contains(r"^0\d+$").any() or self.texts.str.contains(r"\d[.,]\d").any():
            return False
        return self.texts.filter(self.texts.str.contains(r"^\d+$")).str.len_bytes().n_unique() == 1

    def _seems_dated(self, absent: Mask) -> bool:
        present = self.texts.filter(~absent)
        sample = present.gather_every(max(1, len(present) // 20)).to_list()
        return 2 * sum(map(looks_like_date, sample)) > len(sample)

    def _days(self, absent: Mask) -> Floats | None:
        """None if the order of day and month is unclear."""
        days = np.full(len(absent), np.nan)
        try:
            days[~absent] = read_dates(self.texts.filter(~absent), self.options.dates)
        except AmbiguousDate:
            return None
        return days

    def _values(self, absent: Mask, usual: Decimal | None) -> Floats:
        texts = numbers.bare(self.texts)
        decimal = self.options.decimal or next(iter(numbers.shown_decimals(texts.filter(~absent))), usual)
        values = np.where(absent, np.nan, numbers.parse(texts, decimal or "point"))
        if 2 * np.count_nonzero(np.isnan(values) & ~absent) > len(values):
            return values
        if self.options.decimal is None:
            self._refuse_any(
                numbers.doubtful(texts, decimal) & ~absent,
                "whose mark could be decimal or part the thousands. Add `decimal=point` or `decimal=comma`.",
            )
        units = self.texts.str.extract(f"({numbers.CURRENCY})")
        if units.drop_nulls().n_unique() > 1:
            other = (units != units.drop_nulls()[0]).fill_null(False).to_numpy()
            self._refuse_any(other, "but other rows are in another currency. Convert them to one.")
        self._refuse_any(np.isinf(values), "which is infinite. Correct it, or name it with `missing`.")
        return values

    def _holds(self, values: Floats, absent: Mask, what: str) -> bool:
        """Whether every cell was read. If most were, the rest are mistakes and not a sign of categories."""
        stray = np.isnan(values) & ~absent
        if not stray.any():
            return True
        read = ~stray & ~absent
        counts = np.bincount(self.codes, minlength=len(values))
        if read.sum() > stray.sum() or counts[read].sum() > counts[stray].sum():
            text = self.texts[int(self.codes[stray[self.codes].argmax()])][:80]
            self._refuse_any(
                stray,
                f"which is not a {what} like the rest. Correct it, add `missing={text}` to count it as "
                f"missing, or add `text={self.name[:80]}` to make the column a category.",
            )
        return False

    def _refuse_any(self, faulty: Mask, problem: str) -> None:
        if faulty.any():
            row = int(faulty[self.codes].argmax())
            text = quoted([self.texts[int(self.codes[row])]])
            raise Refusal(
                f"Column {quoted([self.name])}, row {self.row_number(row)}, holds {text}, {problem}"
            )

    def _numbers(self, values: Floats, absent: Mask, kind: Kind | None = None) -> Named:
        return Named(self.name, np.append(np.where(absent, np.nan, values), np.nan)[self.codes], kind)

    def _labels(self, absent: Mask, kind: Kind | None = None) -> Named:
        ranks = np.append(np.where(absent, -1, np.cumsum(~absent) - 1), -1).astype(np.int32)
        return Named(self.name, Labels(ranks[self.codes], _Levels(self.texts.filter(~absent))), kind)
