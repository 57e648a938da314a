"""Terms that a request may name, and the encoders that they become once they have seen the data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.errors import Refusal, quoted
from solvers.types.options import option
from solvers.types.table import Column, Labels, as_labels, label_of

Columns = Callable[[str], Column]


@dataclass(frozen=True, eq=False)
class Indicators:
    """Columns with at most one 1 in each row: its column, or -1 for none."""

    codes: Ints


@dataclass(frozen=True)
class Encoder(ABC):
    """A term with all that it learned. Its fields are what the model document stores."""

    basis: ClassVar[str]

    @property
    @abstractmethod
    def name(self) -> str:
        """The name that stands for all its columns."""

    @property
    @abstractmethod
    def sources(self) -> tuple[str, ...]:
        """The table's columns that it reads."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The names of its coefficients."""

    @abstractmethod
    def encode(self, columns: Columns) -> Floats | Indicators:
        """Its columns, one row of the array for each."""

    def unseen(self, columns: Columns) -> dict[str, Mask]:
        """For each source, the rows that hold a level it was not trained on."""
        return {}


@dataclass(frozen=True)
class Coding:
    """What decides whether a category keeps a column for every level."""

    penalized: bool
    replaces_intercept: bool


@dataclass(frozen=True)
class Term(ABC):
    """A feature that is more than a numeric column."""

    basis: ClassVar[str]
    learned_in_folds: ClassVar[bool] = True
    has_levels: ClassVar[bool] = False

    @property
    @abstractmethod
    def name(self) -> str:
        """The name that stands for all its columns."""

    @property
    @abstractmethod
    def sources(self) -> tuple[str, ...]:
        """The table's columns that it reads."""

    @abstractmethod
    def learn(self, columns: Columns, weights: Floats, coding: Coding) -> Encoder:
        """Learn from the rows of positive weight."""


@dataclass(frozen=True)
class Levels(Encoder):
    """A category: one column for each level but the reference."""

    basis = "categorical"

    column: str = option(description="The column that holds the category.")
    levels: tuple[str, ...] = option(description="The levels seen in training, in order.")
    reference: str | None = option(None, description="The level with no column of its own, if any.")

    @property
    def name(self) -> str:
        return self.column

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def names(self) -> list[str]:
        return [f"{self.column}[{level}]" for level in self._coded]

    def encode(self, columns: Columns) -> Indicators:
        return Indicators(_positions(as_labels(columns(self.column)), self._coded))

    def unseen(self, columns: Columns) -> dict[str, Mask]:
        return {self.column: _positions(as_labels(columns(self.column)), self.levels) < 0}

    @property
    def _coded(self) -> list[str]:
        return [level for level in self.levels if level != self.reference]


@dataclass(frozen=True)
class Categorical(Term):
    """Treat a column as a category, as text columns always are."""

    basis = "categorical"
    learned_in_folds = False  # a level that a fold lacks is constant there, and so has no effect
    has_levels = True

    column: str = option(description="The column that holds the category.")
    reference: str | float | None = option(
        None,
        description="The level that gets no coefficient, so that the others are measured from it. Left "
        "out, it is the first level, but under a penalty three or more levels all get one.",
    )

    @property
    def name(self) -> str:
        return self.column

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.column,)

    def learn(self, columns: Columns, weights: Floats, coding: Coding) -> Levels:
        labels = as_labels(columns(self.column))
        present = np.flatnonzero(np.bincount(labels.codes, minlength=len(labels.levels)))
        levels = tuple(labels.levels[code] for code in present.tolist())
        reference = None if self.reference is None else label_of(self.reference)
        if reference is not None and reference not in levels:
            raise Refusal(
                f"Column '{self.column}' has no level {quoted([reference])} to be its reference. "
                f"Choose one of {quoted(levels)}.",
                "features",
            )
        if coding.replaces_intercept or len(levels) == 1:
            reference = None
        elif reference is None and (len(levels) == 2 or not coding.penalized):
            reference = levels[0]
        return Levels(self.column, levels, reference)


def _positions(labels: Labels, levels: Sequence[str]) -> Ints:
    """Where each row's level stands among `levels`, or -1."""
    position = {level: index for index, level in enumerate(levels)}
    return np.array([position.get(level, -1) for level in labels.levels], np.int32)[labels.codes]


TERMS: dict[str, type[Term]] = {term.basis: term for term in (Categorical,)}
ENCODERS: dict[str, type[Encoder]] = {encoder.basis: encoder for encoder in (Levels,)}
