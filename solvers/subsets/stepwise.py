"""The searches that add or drop one term at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from solvers.subsets.criteria import TESTS, Judge, first_least
from solvers.subsets.fits import LeastSquaresFits, Subset, Terms, tabulated
from solvers.subsets.rules import Rules
from solvers.types.arrays import Floats, Ints

Action = Literal["start", "add", "drop", "keep", "best"]

P_SCREEN = 0.25
CONFOUNDING = 0.2  # the share by which another coefficient must move for a term to be kept
FIRST = 8  # of the most hopeful changes, which show how many others need a fit
SLACK = 1e-6  # of the null deviance: how far a fit under separation may stop short of its limit
GAIN = 1e-10  # a smaller relative gain is rounding


@dataclass(frozen=True)
class Step:
    """`model` is the one after the step, and `p_value` that of the test which decided it."""

    action: Action
    model: Subset
    term: int | None = None
    p_value: float = np.nan


class Walk:
    """A model, and the steps that led to it."""

    def __init__(self, judge: Judge, rules: Rules, start: Terms) -> None:
        self.judge, self.fits, self.rules = judge, judge.fits, rules
        self.steps = [Step("start", self.fits.subset(start))]
        self.visited = {start}
        # No model fits better than one that holds all its terms. So while terms only leave, the deviance
        # that a change last gave is a floor under what it gives now.
        self.floors = np.zeros(len(self.fits.spans))

    @property
    def model(self) -> Subset:
        return self.steps[-1].model

    def take(self, term: int, p_value: float = np.nan) -> None:
        action: Action = "drop" if term in self.model.terms else "add"
        self.floors *= action == "drop"
        self.floors[term] = self.model.deviance * (action == "drop")
        self.steps.append(Step(action, self.fits.subset(self.model.terms ^ {term}), term, p_value))
        self.visited.add(self.model.terms)

    def droppable(self) -> Ints:
        terms = self.model.terms
        return np.array(sorted(terms - self.rules.forced - self.rules.margins_of(terms)), np.int64)

    def addable(self) -> Ints:
        """Terms that bring something new, have their margins in, and leave enough residuals."""
        terms = self.model.terms
        early = {term for term, parents in self.rules.margins if not parents <= terms}
        others = self.fits.usable - terms - early if len(terms) < self.rules.most else ()
        changes = np.array(sorted(others), np.int64)
        if self.fits.full_rank and not self.judge.saturated:
            return changes
        dfs = self.fits.neighbours(terms, changes)[1]
        return changes[(dfs > self.model.df) & (dfs <= self.judge.most_df)]

    def drop_redundant(self) -> None:
        """Drop the terms that the others span, the last first."""
        while not self.fits.full_rank and len(changes := self.droppable()):
            redundant = changes[self.fits.neighbours(self.model.terms, changes)[1] == self.model.df]
            if not len(redundant):
                break
            self.take(int(redundant[-1]))

    def best_of(self, changes: Ints) -> tuple[int, float]:
        """The change that leaves the best model, and that model's badness."""
        judged = (lambda deviances, _: deviances) if self.judge.criterion == "cv" else self.judge.badness
        changes = self._contenders(changes, judged)
        badness = judged(*self.fits.neighbours(self.model.terms, changes))
        at = first_least(badness, GAIN)
        return int(changes[at]), float(badness[at])

    def by_significance(self, changes: Ints) -> list[tuple[int, float]]:
        """These terms with their p-values, the most significant first, even where those underflow."""
        p_values, statistics = self.judge.tests(self.model, changes)
        order = np.lexsort((-statistics, p_values))
        return list(zip(changes[order].tolist(), p_values[order].tolist(), strict=True))

    def weakest(self, drops: Ints) -> tuple[int, float]:
        """The least significant of these terms of the model, and its p-value."""
        model, judge = self.model, self.judge

        def badness(deviances: Floats, dfs: Ints) -> Floats:
            return -judge.by_deviance(model, np.maximum(deviances, model.deviance), dfs)[0]

        return self.by_significance(
            self._contenders(drops, badness) if judge.criterion == "f_test" else drops
        )[-1]

    def _contenders(self, changes: Ints, badness: Callable[[Floats, Ints], Floats]) -> Ints:
        """The changes that their floors do not rule out. Least squares is quicker to fit than to bound."""
        fits, terms = self.fits, self.model.terms
        if isinstance(fits, LeastSquaresFits) or not (fits.full_rank and fits.converged):
            return changes
        widths = fits.widths[changes] * np.where(np.isin(changes, list(terms)), -1, 1)
        floors = np.maximum(self.floors[changes] - SLACK * fits.null_deviance, fits.floor)
        hopes = badness(floors, self.model.df + widths * fits.problem.df_per_column)
        fitted, least = np.zeros(len(changes), bool), np.inf
        due = (hopes <= np.sort(hopes)[:FIRST][-1]) | (self.floors[changes] == 0)
        while due.any():
            deviances, dfs = fits.neighbours(terms, changes[due])
            self.floors[changes[due]], fitted[due] = deviances, True
            least = min(least, badness(deviances, dfs).min())
            due = ~fitted & (hopes <= least + GAIN * abs(least))
        return np.asarray(changes[fitted])


def greedy(walk: Walk, adds: bool, drops: bool) -> list[Step]:
    """Take the best step for as long as one gains. A model over the limit of terms must drop one."""
    advance = _step_by_test if walk.judge.criterion in TESTS else _step_by_score
    nothing = np.arange(0)
    while advance(walk, walk.addable() if adds else nothing, walk.droppable() if drops else nothing):
        pass
    return walk.steps


def _step_by_score(walk: Walk, adds: Ints, drops: Ints) -> bool:
    model, changes = walk.model, np.concatenate([drops, adds])
    now = walk.judge.badness(*tabulated([model]))[0]
    if not len(changes):
        return False
    term, badness = walk.best_of(changes)
    gains = badness < now - GAIN * abs(now) and model.terms ^ {term} not in walk.visited
    if moves := gains or len(model.terms) > walk.rules.most:
        walk.take(term)
    return bool(moves)


def _step_by_test(walk: Walk, adds: Ints, drops: Ints) -> bool:
    terms, rules = walk.model.terms, walk.rules
    if len(drops):
        term, p_value = walk.weakest(drops)
        if p_value > rules.p_remove or len(terms) > rules.most:
            walk.take(term, p_value)
            return True
    for term, p_value in walk.by_significance(adds)[:1]:
        if p_value < rules.p_enter and terms | {term} not in walk.visited:
            walk.take(term, p_value)
            return True
    return False


def through_sizes(walk: Walk, adds: bool, drops: bool) -> list[Step]:
    """Walk to the far end by deviance alone, so that cross-validation can choose where to stop.

    Going both ways, a term comes back whenever that beats the best model so far of that size.
    """
    least = {len(walk.model.terms): walk.model.deviance}
    while len(changes := walk.droppable() if drops else walk.addable()):
        walk.take(walk.best_of(changes)[0])
        size = len(walk.model.terms)
        least[size] = min(walk.model.deviance, least.get(size, np.inf))
        if not drops and walk.fits.is_perfect(walk.model):
            break
        while adds and drops and len(changes := walk.addable()):
            term, deviance = walk.best_of(changes)
            if not deviance < least.get(size := size + 1, 0.0) * (1 - 1e3 * GAIN):
                break
            walk.take(term)
            least[size] = deviance
    return walk.steps


def purposeful(judge: Judge, rules: Rules) -> list[Step]:
    """Hosmer and Lemeshow's: screen singly, drop what neither matters nor confounds, retry the rest."""
    fits, screen = judge.fits, Walk(judge, rules, rules.forced)
    singly = screen.by_significance(np.array(sorted(fits.usable - rules.forced), np.int64))
    promising = rules.closed(rules.forced.union(term for term, p_value in singly if p_value < P_SCREEN))
    judge.require_room(promising, "The terms that pass the screen")
    walk = Walk(judge, rules, promising)
    confounders: list[int] = []
    walk.drop_redundant()
    while len(changes := np.setdiff1d(walk.droppable(), confounders)):
        term, p_value = walk.weakest(changes)
        if p_value <= rules.p_remove:
            break
        if _confounds(walk, term):
            confounders.append(term)
            walk.steps.append(Step("keep", walk.model, term, p_value))
        else:
            walk.take(term, p_value)
    while len(changes := np.setdiff1d(walk.addable(), list(promising))):
        term, p_value = walk.by_significance(changes)[0]
        if p_value > rules.p_remove:
            break
        walk.take(term, p_value)
    return walk.steps


def _confounds(walk: Walk, term: int) -> bool:
    fits = walk.fits
    before, after = fits.point(walk.model.terms), fits.point(walk.model.terms - {term})
    _, old, new = np.intersect1d(before.support, after.support, return_indices=True)
    b = np.stack([before.values[0, old], after.values[0, new]])
    if (count := fits.problem.predictors) > 1:  # Only differences between classes are identified.
        b = b.reshape(2, count, -1) - b.reshape(2, count, -1).mean(axis=1, keepdims=True)
    return bool((np.abs(b[1] - b[0]) > CONFOUNDING * np.abs(b[0])).any())
