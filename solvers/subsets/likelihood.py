"""Fits of a GLM on subsets of its terms, which unlike least squares need passes over the rows."""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from solvers.engines.likelihood import Likelihood
from solvers.engines.neighbours import Neighbourhood
from solvers.engines.separation import refuse_separation
from solvers.engines.submodels import Submodels
from solvers.kernels.parallel import parallel_map
from solvers.kernels.subsets import unspanned
from solvers.path.problem import Problem
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.selection.summary import covariance_of
from solvers.subsets.fits import Fits, Subset, Terms, tabulated
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.path import Path

TOLERANCE = 1e-7  # on the gradient; the deviance's error is about its square


class _Around(NamedTuple):
    """A model, and for each term what is known of the neighbour with or without it."""

    terms: Terms
    near: Neighbourhood
    deviances: Floats
    dfs: Ints


class LikelihoodFits(Fits):
    """Each subset is fitted once, from the coefficients of one near it. The factorization gives its rank."""

    def __init__(self, problem: Problem, deadline: float) -> None:
        super().__init__(problem, deadline)
        self._points = {Terms(): problem.loss.null}
        self._latest = problem.loss.null
        self._subsets: dict[Terms, Subset] = {}
        self._around: _Around | None = None

    def subset(self, terms: Terms) -> Subset:
        if terms not in self._subsets:
            point = self.point(terms)
            self._keep(terms, point.deviance[0], len(point.support) // self.problem.predictors)
        return self._subsets[terms]

    def neighbours(self, terms: Terms, changes: Ints) -> tuple[Floats, Ints]:
        if self._around is None or self._around.terms != terms:
            nothing = np.full(len(self.spans), np.nan), np.zeros(len(self.spans), np.int64)
            self._around = _Around(terms, Neighbourhood(self.problem.loss, self.point(terms)), *nothing)
        _, near, deviances, dfs = self._around
        if len(new := changes[np.isnan(deviances[changes])]):
            self._fit_together(self._around, np.sort(new))
            new = new[np.isnan(deviances[new])]
            others = [terms ^ {term} for term in new.tolist()]
            alone = [each for each in others if each not in self._points]
            work = 10.0 * self.problem.n * len(near.fitted.support)
            points = parallel_map(
                partial(self._solve, near=near.fitted), list(map(self.independent, alone)), work
            )
            self._points.update(zip(alone, points, strict=True))
            deviances[new], dfs[new] = tabulated(list(map(self.subset, others)))
        return deviances[changes], dfs[changes]

    def subsets(self, many: list[Terms]) -> list[Subset]:
        """The fits on each of these, which are quicker together."""
        if new := list(dict.fromkeys(terms for terms in many if terms not in self._subsets)):
            self.check_time()
            marks = self._marks(new)
            if not self.full_rank:
                marks = unspanned(np.ascontiguousarray(self.table.T[self.columns(self.usable)]), marks)
            for terms, deviance, rank in zip(
                new, self._submodels.deviances(marks), marks.sum(axis=1), strict=True
            ):
                if deviance >= 0:
                    self._keep(terms, deviance, int(rank))
        return list(map(self.subset, many))

    def costs(self, many: list[Terms]) -> Floats:
        """For each of these models, about what it would lose with each term."""
        return self._submodels.costs(self._marks(many)) @ (
            self._owners[:, None] == np.arange(len(self.spans))
        )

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

    @cached_property
    def _submodels(self) -> Submodels:
        """From the model with all terms, unless that comes too near to a perfect fit to tell of others."""
        loss, columns = self.problem.loss, np.array(self.columns(self.usable))
        assert isinstance(loss, Likelihood)
        typical = 2 * len(columns) < loss.n and not self.is_perfect(self.subset(self.usable))
        return Submodels(
            loss,
            self.point(self.usable if typical else Terms()),
            columns,
            self.perfect / self.problem.total_weight,
        )

    @cached_property
    def _owners(self) -> Ints:
        """The term of each column that varies."""
        return np.repeat(np.arange(len(self.spans)), self.widths)

    def _marks(self, many: list[Terms]) -> Mask:
        marks = np.zeros((len(many), len(self.spans)), bool)
        for row, terms in zip(marks, many, strict=True):
            row[list(terms)] = True
        return marks.take(self._owners, axis=1)

    def _keep(self, terms: Terms, deviance: float, rank: int) -> None:
        total = max(float(deviance * self.problem.total_weight), self.floor)
        self._subsets[terms] = Subset(terms, total, rank * self.problem.df_per_column)

    def _fit_together(self, around: _Around, changes: Ints) -> None:
        """Find the deviances of those neighbours whose rank is plain to see, and that settle quickly."""
        self.check_time()
        terms, near, deviances, dfs = around
        rank, widths = len(self.columns(terms)), self.widths[changes]
        if len(near.fitted.support) < rank * self.problem.predictors:
            return
        leaves, found = np.isin(changes, list(terms)), np.full(len(changes), np.nan)
        singles = (widths == 1) & ~leaves
        others = (widths > 0) & ~singles
        found[singles] = near.with_each(self.firsts[changes[singles]])
        found[others] = near.deviances([np.array(self.spans[term]) for term in changes[others]])
        deviances[changes] = np.maximum(found * self.problem.total_weight, self.floor)
        dfs[changes] = (rank + np.where(leaves, -widths, widths)) * self.problem.df_per_column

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
