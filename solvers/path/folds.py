"""The ways to cut rows into folds."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from solvers.types.arrays import Ints, Mask
from solvers.types.errors import Refusal, quoted
from solvers.types.options import option
from solvers.types.table import Column, Labels

COUNT = "The number of folds."


@dataclass(frozen=True, eq=False)
class Partition:
    """`ids` gives the fold that holds each row out, or -1 for none.

    A fold trains on all other rows or, in time order, on those whose rank is below its cutoff.
    """

    ids: Ints
    count: int
    ranks: Ints | None = None
    cutoffs: Ints | None = None

    def held_out(self, fold: int) -> Ints:
        return np.flatnonzero(self.ids == fold)

    def training(self, *folds: int) -> Mask:
        """The rows that all these folds train on."""
        if self.ranks is None or self.cutoffs is None:
            return np.asarray(np.logical_and.reduce([self.ids != fold for fold in folds]))
        return np.asarray(self.ranks < self.cutoffs[min(folds)])


@dataclass(frozen=True)
class Folds(ABC):
    """`key_field` names the option that holds a column, or an array, with a value for each row."""

    kind: ClassVar[str]
    key_field: ClassVar[str | None] = None

    @abstractmethod
    def split(
        self, n: int, key: Column | None, strata: Ints | None, random: np.random.Generator
    ) -> Partition:
        """Cut `n` rows, so that where it is free to, every fold gets its share of each stratum."""


@dataclass(frozen=True)
class Random(Folds):
    """Rows are dealt at random, evenly within each class. A bare count means this."""

    kind = "random"

    count: int = option(10, description=COUNT, ge=2)

    def split(
        self, n: int, key: Column | None, strata: Ints | None, random: np.random.Generator
    ) -> Partition:
        _require(self.count, n, "rows")
        deck = np.tile(np.arange(self.count, dtype=np.min_scalar_type(-self.count)), -(-n // self.count))[:n]
        if strata is None:
            random.shuffle(deck)
            return Partition(deck, self.count)
        ids, shuffled = np.empty_like(deck), random.permutation(n)
        ids[shuffled[np.argsort(strata[shuffled], kind="stable")]] = deck
        return Partition(ids, self.count)


@dataclass(frozen=True)
class Given(Folds):
    """Your own folds: each distinct value is held out in turn."""

    kind = "given"
    key_field = "ids"

    ids: str | list[float | str | None] = option(
        description="A column name, or an array with a fold for each row."
    )

    def split(
        self, n: int, key: Column | None, strata: Ints | None, random: np.random.Generator
    ) -> Partition:
        ids, count = _ranks(key)
        if count < 2:
            raise Refusal(
                "The ids put every row in one fold. Cross-validation needs two folds or more.", "folds", "ids"
            )
        return Partition(ids, count)


@dataclass(frozen=True)
class Grouped(Folds):
    """Rows that share a value, such as one policy's years, stay in one fold."""

    kind = "grouped"
    key_field = "by"

    by: str = option(description="The column that names each row's group.")
    count: int = option(5, description=COUNT, ge=2)

    def split(
        self, n: int, key: Column | None, strata: Ints | None, random: np.random.Generator
    ) -> Partition:
        groups, size = _ranks(key)
        _require(self.count, size, f"groups in {quoted([self.by])}")
        rarest = np.zeros(size) if strata is None else np.full(size, n)
        if strata is not None:
            np.minimum.at(rarest, groups, np.bincount(strata)[strata])
        # Dealt by rarest class and then by size, to and fro, the folds come out even in both.
        order = np.lexsort((random.permutation(size), -np.bincount(groups), rarest))
        turn, seat = np.divmod(np.arange(size), self.count)
        folds = np.empty(size, np.int32)
        folds[order] = np.where(turn % 2, self.count - 1 - seat, seat)
        return Partition(folds[groups], self.count)


@dataclass(frozen=True)
class Forward(Folds):
    """For time series: distinct times are cut into `count + 1` blocks, each predicted from the past."""

    kind = "forward"
    key_field = "by"

    by: str = option(description="The column of dates or numbers that orders the rows.")
    count: int = option(5, description=COUNT, ge=2)
    gap: int = option(0, description="How many distinct times before each held-out block go unused.", ge=0)

    def split(
        self, n: int, key: Column | None, strata: Ints | None, random: np.random.Generator
    ) -> Partition:
        if isinstance(key, Labels) and not _sorts_by_time(key):
            raise Refusal(
                f"Column {quoted([self.by])} holds text whose order in time is not clear. "
                "Use dates such as 2024-01-31, periods such as 2024Q1, or numbers.",
                "folds",
                "by",
            )
        ranks, size = _ranks(key)
        _require(self.count + 1, size, f"distinct values in {quoted([self.by])}")
        # As numpy's array_split cuts: the first blocks take the remainder.
        blocks = np.arange(1, self.count + 1)
        starts = blocks * (size // (self.count + 1)) + np.minimum(blocks, size % (self.count + 1))
        if self.gap >= starts[0]:
            message = (
                f"A gap of {self.gap} leaves the first fold nothing to train on. Keep it below {starts[0]}."
            )
            raise Refusal(message, "folds", "gap")
        return Partition(
            np.searchsorted(starts, ranks, side="right") - 1, self.count, ranks, starts - self.gap
        )


@dataclass(frozen=True)
class LeaveOneOut(Folds):
    """Each row is a fold."""

    kind = "leave_one_out"

    def split(
        self, n: int, key: Column | None, strata: Ints | None, random: np.random.Generator
    ) -> Partition:
        _require(2, n, "rows")
        return Partition(np.arange(n), n)


def _ranks(key: Column | None) -> tuple[Ints, int]:
    """Each row's position among the distinct values, and their count."""
    assert key is not None
    values = key.codes if isinstance(key, Labels) else key
    distinct = np.unique(values)
    return np.searchsorted(distinct, values).astype(np.min_scalar_type(-len(distinct) - 1)), len(distinct)


def _sorts_by_time(key: Labels) -> bool:
    """Whether all labels start with a year and differ only in digits, as 2024Q1 and 2024Q2 do."""
    shapes = {re.sub(r"\d", "0", level) for level in key.levels}
    return len(shapes) == 1 and shapes.pop().startswith("0000")


def _require(needed: int, available: int, what: str) -> None:
    if needed > available:
        raise Refusal(
            f"These folds need at least {needed} {what}, and there are {available}. Use fewer folds.", "folds"
        )


FOLDS: dict[str, type[Folds]] = {
    folds.kind: folds for folds in (Random, Given, Grouped, Forward, LeaveOneOut)
}
