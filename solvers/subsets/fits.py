"""Fits with no penalty on subsets of a problem's terms. Terms are known by their positions."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from solvers.engines.least_squares import LeastSquares
from solvers.path.problem import Problem
from solvers.subsets.factorization import Factorization, compressed
from solvers.types.arrays import Floats, Ints
from solvers.types.path import Path
from solvers.types.watch import checkpoint

Terms = frozenset[int]

PERFECT = 1e-20  # of the null deviance: closer fits differ only by rounding, so they tie
SEPARATED = 1e-5  # the same for classes, whose deviance only tends to zero


class OutOfTime(Exception):
    """Not a `Refusal`, since that would fail one fold and let the others go on."""


@dataclass(frozen=True)
class Subset:
    """`deviance` is the total, for weights as given. `df` counts the coefficients that are identified."""

    terms: Terms
    deviance: float
    df: int


def tabulated(models: Sequence[Subset]) -> tuple[Floats, Ints]:
    """Their deviances and dfs."""
    return np.array([model.deviance for model in models]), np.array([model.df for model in models], np.int64)


class Fits(ABC):
    """`spans` has each term's columns that are not constant. `deadline` is a time that machines share."""

    def __init__(self, problem: Problem, deadline: float) -> None:
        self.problem, self.deadline = problem, deadline
        varies, starts = (problem.deviations > 0).tolist(), problem.layout.encoding.starts.tolist()
        self.spans = [[j for j in range(*ends) if varies[j]] for ends in pairwise(starts)]
        self.widths = np.array([len(span) for span in self.spans], np.int64)
        self.table = compressed(problem.loss)
        self.null_deviance = float(problem.loss.null.deviance[0] * problem.total_weight)
        # With nothing to explain, models would differ only by rounding.
        self.usable = Terms(np.flatnonzero(self.widths).tolist() if self.null_deviance else ())
        self.floor = max(PERFECT * self.null_deviance, 1e-300)
        self.perfect = SEPARATED * self.null_deviance if problem.sample.classes else self.floor
        self.converged = True
        self._factorization, self._factored = Factorization(self.table), Terms()

    @abstractmethod
    def subset(self, terms: Terms) -> Subset:
        """The fit on these terms."""

    @abstractmethod
    def neighbours(self, terms: Terms, changes: Ints) -> tuple[Floats, Ints]:
        """The deviance and df after each of these terms, alone, is added or, if it is in, dropped."""

    @abstractmethod
    def point(self, terms: Terms) -> Path:
        """The fit's standardized coefficients."""

    def check_time(self) -> None:
        checkpoint()
        if time.time() > self.deadline:
            raise OutOfTime

    def is_perfect(self, model: Subset) -> bool:
        return model.deviance <= self.perfect

    def columns(self, terms: Terms) -> list[int]:
        return [column for term in sorted(terms) for column in self.spans[term]]

    def independent(self, terms: Terms) -> Ints:
        """The terms' columns, without those that earlier ones span."""
        if self.full_rank or not self.factored(terms).aliased:
            return np.array(self.columns(terms), np.int64)
        afresh = Factorization(self.table)
        afresh.add(self.columns(terms))
        return np.array(afresh.basis, np.int64)

    def aliased(self, terms: Terms) -> list[str]:
        """The names of the columns that `independent` leaves out."""
        columns = np.setdiff1d(self.columns(terms), self.independent(terms))
        return [self.problem.names[j] for j in columns.astype(int)]

    @cached_property
    def full_rank(self) -> bool:
        columns = [column for span in self.spans for column in span]
        return len(self.table) > self.problem.p and bool((abs(self.table.diagonal()[columns]) > 1e-6).all())

    @cached_property
    def firsts(self) -> Ints:
        """Each term's first column."""
        return np.array([span[0] if span else 0 for span in self.spans])

    def factored(self, terms: Terms) -> Factorization:
        """The one factorization, moved to these terms."""
        self.check_time()
        leaving = self._factored - terms
        if len(leaving) > len(terms):
            self._factorization, self._factored = Factorization(self.table), Terms()
        elif leaving:
            self._factorization.drop(self.columns(leaving))
        self._factorization.add(self.columns(terms - self._factored))
        self._factored = terms
        return self._factorization


class LeastSquaresFits(Fits):
    def subset(self, terms: Terms) -> Subset:
        factors = self.factored(terms)
        return Subset(
            terms, max(factors.residual * self.problem.total_weight, self.floor), len(factors.basis)
        )

    def neighbours(self, terms: Terms, changes: Ints) -> tuple[Floats, Ints]:
        factors, inside = self.factored(terms), np.zeros(len(self.spans), bool)
        inside[list(terms)] = True
        leaves, single = inside[changes], self.widths[changes] == 1
        moves, ranks = np.zeros(len(changes)), np.ones(len(changes), np.int64)
        if (adds := single & ~leaves).any():
            moves[adds], ranks[adds] = factors.gains(self.firsts[changes[adds]])
        if (drops := single & leaves & (not factors.aliased)).any():
            moves[drops] = factors.costs(self.firsts[changes[drops]])
        for at in np.flatnonzero(~(adds | drops)):
            self.check_time()
            moves[at], ranks[at] = (factors.cost if leaves[at] else factors.gain)(self.spans[changes[at]])
        signs = np.where(leaves, -1, 1)
        deviances = (factors.residual - signs * moves) * self.problem.total_weight
        return np.maximum(deviances, self.floor), len(factors.basis) + signs * ranks

    def point(self, terms: Terms) -> Path:
        factors, loss = self.factored(terms), self.problem.loss
        assert isinstance(loss, LeastSquares)
        order, columns = np.argsort(factors.basis), np.array(sorted(factors.basis), np.int64)
        values = factors.coefficients[order] / loss.spread[columns]
        return replace(loss.null, support=columns, values=values[None], deviance=np.array([factors.residual]))
