"""What a term and its encoder must say."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import ClassVar

import numpy as np

from solvers.design.checks import numbers
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.errors import Notice, Refusal, quoted
from solvers.types.options import option
from solvers.types.table import Column, Labels, Table, as_labels, is_missing, label_of

Fills = Mapping[str, float | str]


@dataclass(frozen=True, eq=False)
class Columns:
    """A table's columns with their gaps filled. `rows` are the caller's numbers for its rows."""

    table: Table
    fills: Fills
    rows: Ints | None = None

    def __call__(self, name: str) -> Column:
        column = self.table[name]
        if name not in self.table.incomplete:
            return column
        fill, missing = self.fills[name], is_missing(column)
        if not isinstance(fill, str) and not isinstance(column, Labels):
            return np.where(missing, fill, column)
        codes = np.zeros(len(column), np.int64)
        known = as_labels(column[~missing])
        codes[~missing] = known.codes
        levels = list(dict.fromkeys([*known.levels, label_of(fill)]))
        codes[missing] = levels.index(label_of(fill))
        return Labels(codes, levels)

    def numeric(self, name: str) -> Floats:
        return numbers(self(name), f"Column {quoted([name])}", "data")


@dataclass(frozen=True, eq=False)
class Indicators:
    """Columns with at most one 1 in each row: its column, or -1 for none.

    With `values`, `(k, n)`, each code stands for `k` neighbouring columns, which hold the row's values.
    """

    codes: Ints
    values: Floats | None = None

    def dense(self, width: int) -> Floats:
        """All its `width` columns, one row of the array for each."""
        if self.values is None:
            return np.asarray(self.codes == np.arange(width)[:, None], np.float64)
        chosen = self.codes == np.arange(width // len(self.values))[:, None, None]
        return np.where(chosen, self.values, 0.0).reshape(width, len(self.codes))


@dataclass(frozen=True)
class Feature(ABC):
    basis: ClassVar[str]

    @property
    @abstractmethod
    def name(self) -> str:
        """The name that stands for all its columns."""

    @property
    @abstractmethod
    def sources(self) -> tuple[str, ...]:
        """The table's columns that it reads."""


@dataclass(frozen=True)
class OfColumn(Feature):
    column: str = option(description="The column that it reads.")

    @property
    def name(self) -> str:
        return self.column

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.column,)


@dataclass(frozen=True)
class Encoder(Feature):
    """A term with all that it learned. Its fields are what the model document stores."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The names of its coefficients."""

    @property
    def width(self) -> int:
        """How many coefficients it has."""
        return len(self.names)

    @property
    def parents(self) -> tuple[str, ...]:
        """The names of the terms that it is an interaction of."""
        return ()

    @property
    def is_category(self) -> bool:
        """Whether each of its columns is a level's indicator."""
        return False

    @property
    def values_per_row(self) -> int:
        """How many numbers it computes for each row."""
        return len(self.names)

    @abstractmethod
    def encode(self, columns: Columns) -> Floats | Indicators:
        """Its columns, one row of the array for each."""

    def doubts(self) -> list[Notice]:
        """What it learned that may be a mistake in the data."""
        return []

    def unseen(self, columns: Columns) -> dict[str, Mask]:
        """For each source, the rows that hold a level it was not trained on."""
        return {}

    def outside(self, columns: Columns) -> dict[str, Mask]:
        """By the name of a source or its own, the rows that lie beyond the values it was trained on."""
        return {}


@dataclass(frozen=True)
class Basis(OfColumn, Encoder):
    """Functions of one numeric column."""

    range: tuple[float, float] = option(description="The column's least and greatest value in training.")

    def __post_init__(self) -> None:
        if self.range[0] > self.range[1]:
            raise Refusal("`range` must be [least, greatest].", "range")

    def numbered(self, count: int) -> list[str]:
        return [f"{self.column}[{k + 1}]" for k in range(count)]

    def outside(self, columns: Columns) -> dict[str, Mask]:
        x = columns.numeric(self.column)
        return {self.column: (x < self.range[0]) | (x > self.range[1])}


@dataclass(frozen=True)
class Compound(Encoder):
    """An encoder that is built on other features. A bare name is a numeric column."""

    @property
    @abstractmethod
    def parts(self) -> tuple[str | Encoder, ...]: ...

    @property
    def sources(self) -> tuple[str, ...]:
        names = ((part,) if isinstance(part, str) else part.sources for part in self.parts)
        return tuple(dict.fromkeys(chain.from_iterable(names)))

    def unseen(self, columns: Columns) -> dict[str, Mask]:
        encoders = (part for part in self.parts if not isinstance(part, str))
        return {name: rows for part in encoders for name, rows in part.unseen(columns).items()}

    def outside(self, columns: Columns) -> dict[str, Mask]:
        encoders = (part for part in self.parts if not isinstance(part, str))
        return {name: rows for part in encoders for name, rows in part.outside(columns).items()}


@dataclass(frozen=True)
class Coding:
    """What decides whether a category keeps a column for every level.

    It does if it `replaces_intercept`, or in an interaction, the term that is left without it.
    """

    penalized: bool
    replaces_intercept: bool

    def keeps_all(self, levels: int) -> bool:
        return self.replaces_intercept or levels == 1 or (self.penalized and levels > 2)


@dataclass(frozen=True)
class Term(Feature):
    """A feature that is more than a numeric column."""

    has_levels: ClassVar[bool] = False

    @property
    def learned_in_folds(self) -> bool:
        """Whether its columns depend on the training rows."""
        return True

    @abstractmethod
    def learn(self, columns: Columns, weights: Floats, coding: Coding) -> Encoder:
        """Learn from the rows of positive weight."""

    def notices(self, learned: Encoder) -> list[Notice]:
        """Where the data gave it less than was asked for."""
        return []


def name_of(feature: str | Feature) -> str:
    return feature if isinstance(feature, str) else feature.name


def names_of(feature: str | Encoder) -> list[str]:
    return [feature] if isinstance(feature, str) else feature.names


def training_values(columns: Columns, name: str, weights: Floats) -> Floats:
    x = columns.numeric(name)
    return x if weights.all() else x[weights > 0]


def range_of(x: Floats) -> tuple[float, float]:
    return float(x.min()), float(x.max())


def quantiles(ordered: Floats, count: int) -> Floats:
    """The distinct ones of `count` evenly spaced quantiles, of R's type 7.

    Places are found in whole numbers, so that rounding never moves a cut past the value it should equal.
    """
    below, share = np.divmod(np.arange(1, count + 1) * (len(ordered) - 1), count + 1)
    low, high = ordered[below], ordered[below + (share > 0)]
    return np.unique(low + (high - low) * (share / (count + 1)))


def require_rising(values: Sequence[float], most: int, field: str) -> None:
    if len(values) > most or not all(low < high for low, high in pairwise(values)):
        raise Refusal(f"`{field}` takes up to {most} values, each greater than the one before.", field)


def require_one(term: Term, first: str, second: str) -> None:
    if (getattr(term, first) is None) == (getattr(term, second) is None):
        raise Refusal(f"A {term.basis} term takes either `{first}` or `{second}`.", first)
