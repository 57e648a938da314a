"""A user's table, held in the layout that the solvers read without copying."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from solvers.types.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Labels:
    """A text column: an index into the sorted `levels` for each row, or -1 where it is missing."""

    codes: Ints
    levels: Sequence[str]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Ints | Mask | slice) -> "Labels":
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

    def __contains__(self, name: str) -> bool:
        return name in self.labels or name in self.positions

    def __getitem__(self, name: str) -> Column:
        if name in self.labels:
            return self.labels[name]
        if isinstance(self.numbers, csr_array):
            return np.asarray(self.numbers[[self.positions[name]]].toarray()[0])
        return np.asarray(self.numbers[self.positions[name]])

    def take(self, rows: Ints) -> "Table":
        """A copy that holds only these rows."""
        sparse = isinstance(self.numbers, csr_array)
        numbers = self.numbers[:, rows] if sparse else np.take(self.numbers, rows, axis=1)
        labels = {name: column[rows] for name, column in self.labels.items()}
        taken = Table(self.names, numbers, self.numeric_names, labels)
        incomplete = frozenset(name for name in self.incomplete if is_missing(taken[name]).any())
        return Table(self.names, numbers, self.numeric_names, labels, incomplete)


def is_missing(column: Column) -> Mask:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)
