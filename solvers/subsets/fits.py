"""Fits with no penalty on subsets of a problem's terms. Terms are known by their positions."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from solvers.engines.least_squares import LeastSquares
from solvers.engines.likelihood import Likelihood
from solvers.engines.neighbours import neighbouring_deviances
from solvers.engines.separation import refuse_separation
from solvers.kernels.parallel import parallel_map
from solvers.path.problem import Problem
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.selection.summary import covariance_of
from solvers.subsets.factorization import Factorization, compressed
from solvers.types.arrays import Floats, Ints
from solvers.types.lazy import lazy
from solvers.types.path import Path
from solvers.types.watch import checkpoint

Terms = frozenset[int]

PERFECT = 1e-20  # of the null deviance: closer fits differ only by rounding, so they tie
SEPARATED = 1e-5  # the same for classes, whose deviance only tends to zero
TOLERANCE = 1e-7  # on the gradient; the deviance's error is about its square


class OutOfTime(Exception):
    """Not a `Refusal`, since that would fail one fold and let the others go on."""


@dataclass(frozen=True)
class Subset:
    """`deviance` is the total, for weights as given. `df` counts the coefficients that are identified."""

    terms: Terms
    deviance: float
    df: int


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
        self.converged = True
        self._factorization, self._factored = Factorization(self.table), Terms()

    @staticmethod
    def of(problem: Problem, deadline: float) -> "Fits":
        kind = LeastSquaresFits if problem.sample.family.is_least_squares else LikelihoodFits
        return kind(problem, deadline)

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
        return model.deviance <= (
            SEPARATED * self.null_deviance if self.problem.sample.classes else self.floor
        )

    def columns(self, terms: Terms) -> list[int]:
        return [column for term in sorted(terms) for column in self.spans[term]]

    def independent(self, terms: Terms) -> Ints:
        """The terms' columns, without those that earlier ones span."""
        if self.full_rank or not self.factored(terms).aliased:
            return np.array(self.columns(terms), np.int64)
        afresh = Factorization(self.table)
        afresh.add(self.columns(terms))
        return np.array(afresh.basis, np.int64)

    @lazy
    def full_rank(self) -> bool:
        columns = [column for span in self.spans for column in span]
        return len(self.table) > self.problem.p and bool((abs(self.table.diagonal()[columns]) > 1e-6).all())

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
            moves[adds], ranks[adds] = factors.gains(self._firsts[changes[adds]])
        if (drops := single & leaves & (not factors.aliased)).any():
            moves[drops] = factors.costs(self._firsts[changes[drops]])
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

    @lazy
    def _firsts(self) -> Ints:
        return np.array([span[0] if span else 0 for span in self.spans])


class LikelihoodFits(Fits):
    """Each subset is fitted once, from the coefficients of one near it. The factorization gives its rank."""

    def __init__(self, problem: Problem, deadline: float) -> None:
        super().__init__(problem, deadline)
        self._points = {Terms(): problem.loss.null}
        self._latest = problem.loss.null
        self._subsets: dict[Terms, Subset] = {}

    def subset(self, terms: Terms) -> Subset:
        if terms not in self._subsets:
            point = self.point(terms)
            self._keep(terms, point.deviance[0], len(point.support) // self.problem.predictors)
        return self._subsets[terms]

    def neighbours(self, terms: Terms, changes: Ints) -> tuple[Floats, Ints]:
        others = {term: terms ^ {term} for term in changes.tolist()}
        if new := [term for term, other in others.items() if other not in self._subsets]:
            self._fit_together(terms, new)
            start, alone = (
                self.point(terms),
                [other for other in others.values() if other not in self._subsets],
            )
            work = 10.0 * self.problem.n * len(start.support)
            points = parallel_map(partial(self._solve, near=start), list(map(self.independent, alone)), work)
            self._points.update(zip(alone, points, strict=True))
        subsets = [self.subset(other) for other in others.values()]
        return np.array([s.deviance for s in subsets]), np.array([s.df for s in subsets], np.int64)

    def point(self, terms: Terms) -> Path:
        if terms not in self._points:
            self._points[terms] = self._solve(self.independent(terms), self._latest)
        self._latest = self._points[terms]
        return self._latest

    @np.errstate(all="ignore")
    def walds(self, terms: Terms, tested: list[int]) -> tuple[Floats, float]:
        """Wald's statistic for each tested term of this model, at unit dispersion; and Pearson's."""
        loss, point, weight = self.problem.loss, self.point(terms), self.problem.total_weight
        assert isinstance(loss, Likelihood)
        self.check_time()
        covariance, pearson = covariance_of(loss, point)
        owners = np.searchsorted(self.problem.layout.encoding.starts, point.support % self.problem.p, "right")
        statistics = np.zeros(len(tested))
        for at, term in enumerate(tested):
            own = np.flatnonzero(owners == term + 1)
            b, block = point.values[0, own], covariance[own[:, None], own]
            inverse = 1 / np.maximum(block, 1e-300) if len(own) == 1 else np.linalg.pinv(block, 1e-12)
            statistics[at] = b @ inverse @ b
        return statistics * weight, pearson * weight

    def require_finite(self, terms: Terms) -> None:
        """Refuse a model under separation."""
        point, loss = self.point(terms), self.problem.loss
        reach = np.where(np.isin(np.arange(loss.size), point.support), np.inf, 0.0)
        refuse_separation(loss, ElasticNetPenalty.none(-reach, reach), point)

    def _keep(self, terms: Terms, deviance: float, rank: int) -> None:
        total = max(float(deviance * self.problem.total_weight), self.floor)
        self._subsets[terms] = Subset(terms, total, rank * max(self.problem.predictors - 1, 1))

    def _fit_together(self, terms: Terms, changes: list[int]) -> None:
        """Find the deviances of those neighbours whose rank is plain to see, and that settle quickly."""
        self.check_time()
        start, rank = self.point(terms), len(self.columns(terms))
        if len(start.support) < rank * self.problem.predictors:
            return
        changes = [term for term in changes if self.spans[term]]
        found = neighbouring_deviances(self.problem.loss, start, [np.array(self.spans[t]) for t in changes])
        for term, deviance in zip(changes, found.tolist(), strict=True):
            if deviance >= 0:
                self._keep(
                    terms ^ {term}, deviance, rank + len(self.spans[term]) * (-1 if term in terms else 1)
                )

    def _solve(self, columns: Ints, near: Path) -> Path:
        """Under separation there is no fit, but this still approaches the deviance's lower limit."""
        self.check_time()
        loss = self.problem.loss
        if not len(columns):
            return loss.null
        working, zero = loss.indices(columns), np.zeros(1)
        none = ElasticNetPenalty.none(np.full(len(working), -np.inf), np.full(len(working), np.inf))
        aim, shared = TOLERANCE * loss.pull_scale, np.isin(near.support, working)
        warm = replace(near, support=near.support[shared], values=near.values[:, shared])
        for start in (warm, loss.null):
            # Part of another fit's coefficients may predict far worse than none, or be out of range.
            if start is warm and not shared.all() and not self._beats_null(warm):
                continue
            found = loss.minimize(none, working, zero, np.array([0.5 * aim]), start)
            there = found.evaluation or loss.evaluate(working, found.intercepts, found.values)
            noise = loss.noise(working, found.intercepts, found.values)[0] * loss.spread[working]
            if (np.abs(there.pull) <= aim + noise).all():
                break
        else:
            self.converged = False
        return Path(zero, found.intercepts, working, found.values, zero, there.deviance)

    def _beats_null(self, point: Path) -> bool:
        loss = self.problem.loss
        return bool(
            loss.evaluate(point.support, point.intercepts, point.values).deviance < loss.null.deviance
        )
