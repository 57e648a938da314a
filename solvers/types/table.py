"""A user's table, held in the layout that the solvers read without copying."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.mapped import copy_rows, release

_MOST_SEARCHES = 8


@dataclass(frozen=True, eq=False)
class Labels:
    """A text column: an index into the sorted `levels` for each row, or -1 where it is missing."""

    codes: Ints
    levels: Sequence[str]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Ints | Mask | slice) -> Labels:
        return Labels(self.codes[rows], self.levels)


Column = Floats | Labels


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of equal length.

    `numbers` has one C-contiguous float64 row for each numeric column, in the order of
    `numeric_names`, and may be sparse or a read-only memory map. NaN marks a missing value, and
    `incomplete` names the columns, of either kind, that have one. No value is infinite.
    """

    names: Sequence[str]
    numbers: Floats | csr_array
    numeric_names: Sequence[str]
    labels: Mapping[str, Labels] = field(default_factory=dict)
    incomplete: frozenset[str] = frozenset()

    @property
    def n_rows(self) -> int:
        return int(self.numbers.shape[1])

    @cached_property
    def positions(self) -> dict[str, int]:
        """Where each numeric column stands in `numbers`."""
        return dict(zip(self.numeric_names, range(len(self.numeric_names)), strict=True))

    def position(self, name: str) -> int | None:
        """Most requests name a few columns, and searching for those is far quicker than indexing all."""
        if len(self._searched) >= _MOST_SEARCHES:
            return self.positions.get(name)
        if name not in self._searched:
            try:
                self._searched[name] = self.numeric_names.index(name)
            except ValueError:
                self._searched[name] = None
        return self._searched[name]

    def run_of(self, names: Sequence[object]) -> range | None:
        """Their positions, if they name consecutive numeric columns, as default features mostly do.

        That is known some thirty times sooner than by looking each one up.
        """
        if not names or not isinstance(names[0], str) or (start := self.position(names[0])) is None:
            return None
        run = range(start, start + len(names))
        if names != self.numeric_names[run.start : run.stop]:
            return None
        return None if any(self.positions.get(name, -1) in run for name in self.labels) else run

    def places(self, names: Sequence[str]) -> Ints:
        """The positions of these numeric columns."""
        if run := self.run_of(names):
            return np.arange(run.start, run.stop)
        return np.fromiter(map(self.positions.__getitem__, names), np.int64, len(names))

    def __contains__(self, name: str) -> bool:
        return name in self.labels or self.position(name) is not None

    def __getitem__(self, name: str) -> Column:
        if name in self.labels:
            return self.labels[name]
        if (at := self.position(name)) is None:
            raise KeyError(name)
        if isinstance(self.numbers, csr_array):
            return np.asarray(self.numbers[[at]].toarray()[0])
        return np.asarray(self.numbers[at])

    def take(self, rows: Ints, names: Sequence[str]) -> Table:
        """A copy that holds only these rows of these columns."""
        numeric = [name for name in names if name not in self.labels]
        picks = [self.positions[name] for name in numeric]
        if isinstance(self.numbers, csr_array):
            numbers = self.numbers[picks][:, rows]
        else:
            numbers = copy_rows(self.numbers, picks, rows)
        labels = {name: self.labels[name][rows] for name in names if name in self.labels}
        taken = Table(names, numbers, numeric, labels)
        gappy = self.incomplete.intersection(names)
        return replace(taken, incomplete=frozenset(name for name in gappy if is_missing(taken[name]).any()))

    @cached_property
    def _searched(self) -> dict[str, int | None]:
        return {}


def rows_of(column: Column, rows: Ints) -> Column:
    return column[rows] if isinstance(column, Labels) else np.asarray(copy_rows(column[None], [0], rows)[0])


def is_missing(column: Column) -> Mask:
    if isinstance(column, Labels):
        return column.codes < 0
    missing = np.isnan(column)
    release(column)
    return missing


def label_of(value: str | float) -> str:
    """A level's name. A whole number has no decimals, so that 4 and 4.0 are one level."""
    if isinstance(value, str):
        return value
    return str(int(value)) if float(value).is_integer() and abs(value) < 1e16 else repr(float(value))


def as_labels(column: Column) -> Labels:
    """A column with no missing value as a category; numbers keep their numeric order."""
    if isinstance(column, Labels):
        return column
    values = np.unique(column)
    return Labels(np.searchsorted(values, column), [label_of(value) for value in values.tolist()])
