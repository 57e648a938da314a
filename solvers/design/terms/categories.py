"""Terms that put each row in one level: categories, and steps of a number."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from solvers.design.spellings import respelled
from solvers.design.terms.base import (
    Basis,
    Coding,
    Columns,
    Encoder,
    Indicators,
    OfColumn,
    Term,
    quantiles,
    range_of,
    require_one,
    require_rising,
    training_values,
)
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.errors import Notice, Refusal, quoted
from solvers.types.options import option
from solvers.types.table import Labels, as_labels, label_of

MOST_CUTS = 1000

_FIRST_ROWS = 2048  # They mostly show every level, and then the others need not be read.


@dataclass(frozen=True)
class Category(OfColumn, Encoder):
    @property
    @abstractmethod
    def coded(self) -> list[str]:
        """The levels that have a column."""

    @property
    def names(self) -> list[str]:
        return [f"{self.column}[{level}]" for level in self.coded]

    @property
    def width(self) -> int:
        return len(self.coded)

    @property
    @abstractmethod
    def level_names(self) -> list[str]:
        """A name for every level, in order, whether it has a column or not."""

    @property
    def coded_in_full(self) -> bool:
        return len(self.coded) == len(self.level_names)

    @property
    def is_category(self) -> bool:
        return True

    @property
    def values_per_row(self) -> int:
        return 1

    @abstractmethod
    def encode(self, columns: Columns) -> Indicators: ...


@dataclass(frozen=True)
class Levels(Category):
    """A category: one column for each level but the reference."""

    basis = "categorical"

    levels: tuple[str, ...] = option(description="The levels seen in training, in order.")
    reference: str | None = option(None, description="The level with no column of its own, if any.")

    def __post_init__(self) -> None:
        if not self.levels or len(set(self.levels)) < len(self.levels):
            raise Refusal("`levels` must name each level once.", "levels")
        if self.reference not in (None, *self.levels):
            raise Refusal("`reference` must be one of the levels.", "reference")

    @cached_property
    def coded(self) -> list[str]:
        return [level for level in self.levels if level != self.reference]

    @property
    def level_names(self) -> list[str]:
        return [f"{self.column}[{level}]" for level in self.levels]

    def encode(self, columns: Columns) -> Indicators:
        return Indicators(_positions(as_labels(columns(self.column)), self.coded))

    def doubts(self) -> list[Notice]:
        twins = respelled(self.levels)
        return [Notice("similar_levels", f"Column {quoted([self.column])} has {twins}.")] if twins else []

    def unseen(self, columns: Columns) -> dict[str, Mask]:
        return {self.column: _positions(as_labels(columns(self.column)), self.levels) < 0}


@dataclass(frozen=True)
class Categorical(OfColumn, Term):
    """Treat a column as a category, as text columns always are."""

    basis = "categorical"
    has_levels = True

    reference: str | float | None = option(
        None,
        description="The level that gets no coefficient, so that the others are measured from it. Left "
        "out, it is the first level, but under a penalty three or more levels all get one.",
    )

    @property
    def learned_in_folds(self) -> bool:
        return False  # a level that a fold lacks is constant there, and so has no effect

    def learn(self, columns: Columns, weights: Floats, coding: Coding) -> Levels:
        labels = as_labels(columns(self.column))
        for codes in (labels.codes[:_FIRST_ROWS], labels.codes):
            if all(counts := np.bincount(codes, minlength=len(labels.levels)).tolist()):
                break
        levels = tuple(compress(labels.levels, counts))
        reference = None if self.reference is None else label_of(self.reference)
        if reference is not None and reference not in levels:
            raise Refusal(
                f"Column '{self.column}' has no level {quoted([reference])} to be its reference. "
                f"Choose one of {quoted(levels)}.",
                "features",
            )
        if coding.replaces_intercept or len(levels) == 1:
            reference = None
        elif reference is None and not coding.keeps_all(len(levels)):
            reference = levels[0]
        return Levels(self.column, levels, reference)


@dataclass(frozen=True)
class Intervals(Category, Basis):
    """Steps: a category of intervals, numbered from 1. A value on a cut belongs to the interval above."""

    basis = "steps"

    cuts: tuple[float, ...] = option(description="Where each interval but the first starts.")
    drops_first: bool = option(description="Whether the first interval has no column of its own.")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_rising(self.cuts, MOST_CUTS, "cuts")

    @property
    def coded(self) -> list[str]:
        return [str(k + 1) for k in range(self.drops_first, len(self.cuts) + 1)]

    @property
    def level_names(self) -> list[str]:
        return self.numbered(len(self.cuts) + 1)

    def encode(self, columns: Columns) -> Indicators:
        return Indicators(
            np.searchsorted(self.cuts, columns.numeric(self.column), "right") - self.drops_first
        )


@dataclass(frozen=True)
class Steps(OfColumn, Term):
    """A constant on each interval of a numeric column, coded as a category."""

    basis = "steps"
    has_levels = True

    cuts: tuple[float, ...] | None = option(
        None, description="Rising values. Each starts an interval, and belongs to it."
    )
    bins: int | None = option(
        None, description="In place of `cuts`: so many intervals, cut at quantiles.", ge=2, le=MOST_CUTS
    )

    def __post_init__(self) -> None:
        require_one(self, "cuts", "bins")
        if self.cuts == ():
            raise Refusal("`cuts` needs at least one value.", "cuts")
        require_rising(self.cuts or (), MOST_CUTS, "cuts")

    @property
    def learned_in_folds(self) -> bool:
        return self.cuts is None

    def learn(self, columns: Columns, weights: Floats, coding: Coding) -> Intervals:
        x = training_values(columns, self.column, weights)
        cuts = self.cuts or _cuts_at_quantiles(x, self.bins or 0)
        return Intervals(self.column, range_of(x), cuts, not coding.keeps_all(len(cuts) + 1))

    def notices(self, learned: Encoder) -> list[Notice]:
        assert isinstance(learned, Intervals)
        if (count := len(learned.cuts) + 1) >= (self.bins or 0):
            return []
        message = f"Column {quoted([self.column])} has tied values, so {count} intervals, not {self.bins}."
        return [Notice("basis_reduced", message)]


def _cuts_at_quantiles(x: Floats, bins: int) -> tuple[float, ...]:
    """Ties may leave fewer, but never an empty interval: many rows at the least value get their own."""
    ordered = np.sort(x)
    cuts = quantiles(ordered, bins - 1)
    cuts[cuts == ordered[0]] = ordered[(ordered > ordered[0]).argmax()]
    below, first = np.unique(np.searchsorted(ordered, cuts), return_index=True)
    return tuple(cuts[first[below > 0]].tolist())


def _positions(labels: Labels, levels: Sequence[str]) -> Ints:
    """Where each row's level stands among `levels`, or -1."""
    if list(levels) == list(labels.levels):
        return labels.codes
    position = {level: index for index, level in enumerate(levels)}
    return np.array([position.get(level, -1) for level in labels.levels], np.int32)[labels.codes]
