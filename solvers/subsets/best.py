"""The exact best subset, by branch and bound: no model fits better than one that holds all its terms."""

from dataclasses import replace
from math import comb

import numpy as np

from solvers.kernels import subsets
from solvers.subsets.criteria import TESTS, Judge
from solvers.subsets.factorization import Factorization
from solvers.subsets.fits import Fits, LeastSquaresFits, Subset, Terms
from solvers.subsets.likelihood import LikelihoodFits
from solvers.subsets.stepwise import Rules
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal

# Up to so many free terms are searched. More are if the limit on a model's terms leaves so few subsets.
LEAST_SQUARES_REACH = 55, 200_000_000
LIKELIHOOD_REACH = 30, 20_000
MOST_CELLS = 50_000_000  # in the tables of all the nodes from the root down
EFFORT = 20_000_000  # multiplications between looks at the clock


def require_feasible(free: int, most: int, least_squares: bool, wide: bool) -> None:
    """Refuse to choose up to `most` of `free` terms if that is hopeless. Wide models give no bounds."""
    terms, count = LEAST_SQUARES_REACH if least_squares else LIKELIHOOD_REACH
    if free <= terms and not wide:
        return
    total = 0
    for size in range(1, min(most, free) + 1):
        if (total := total + comb(free, size)) > count:
            limit = f"{terms} terms{'' if least_squares else ' of a GLM'}, given more rows than columns"
            raise Refusal(
                f"Best subset over {free} terms is too large to finish: the search takes up to {limit}. "
                f"Use a forward or stepwise search or the lasso, or set max_terms so that at most {size - 1} "
                "are chosen.",
                "search",
            )


def best_of_each_size(judge: Judge, rules: Rules) -> list[Subset]:
    """The models of least deviance, from the forced terms alone up, as far as a term adds any rank."""
    fits = judge.fits
    found = {len(terms): terms for terms in _search(judge, rules)}
    models = [fits.subset(rules.forced)]
    while len(terms := models[-1].terms) < rules.most:
        # A size is missing where no term gains anything, and then any new one will do.
        if (larger := found.get(len(terms) + 1)) is None:
            others = np.array(sorted(fits.usable - terms), np.int64)
            new = others[fits.neighbours(terms, others)[1] > models[-1].df]
            if not len(new):
                break
            larger = terms | {int(new[0])}
        if (model := fits.subset(larger)).df > judge.most_df:
            break
        models.append(model)
    return models


def winner(judge: Judge, rules: Rules, models: list[Subset]) -> Subset:
    """The criterion's choice. By a test, the largest of these models whose free terms all pass it."""
    fits = judge.fits
    if judge.criterion in TESTS:
        return next(
            model
            for model in reversed(models)
            if (
                judge.tests(model, np.array(sorted(model.terms - rules.forced), int))[0] <= rules.p_remove
            ).all()
        )
    best = _least_bad(judge, models)
    # Where terms differ in width, the best model for its df may not be the best for its count of terms.
    widths = set(fits.widths[list(fits.usable - rules.forced)].tolist())
    if max(widths, default=1) == 1 or (len(widths) == 1 and fits.full_rank):
        return best
    others = map(fits.subset, _search(judge, rules, _ceilings(judge, models[0], best)))
    return _least_bad(judge, [best, *(model for model in others if model.df <= judge.most_df)])


def _least_bad(judge: Judge, models: list[Subset]) -> Subset:
    badness = judge.badness(np.array([m.deviance for m in models]), np.array([m.df for m in models]))
    return models[int((badness <= badness.min() + 1e-12 * abs(badness.min())).argmax())]


def _ceilings(judge: Judge, base: Subset, rival: Subset) -> Floats:
    """For each rank added to the base, a deviance above which no model beats the rival."""
    fits, ways = judge.fits, 32
    ranks = np.arange(fits.widths[list(fits.usable - base.terms)].sum() + 1)
    dfs = np.repeat(base.df + ranks * max(fits.problem.predictors - 1, 1), ways)
    target = judge.badness(np.array([rival.deviance]), np.array([rival.df]))
    high, span = np.full(len(ranks), base.deviance), np.log(base.deviance / fits.floor)
    for _ in range(6):  # Every criterion grows with the deviance, so each round narrows it down.
        span /= ways
        tried = high[:, None] * np.exp(-span * np.arange(ways))
        worse = (judge.badness(tried.ravel(), dfs).reshape(tried.shape) > target).sum(axis=1)
        high = tried[ranks, np.maximum(worse - 1, 0)]
    return np.minimum.accumulate(high)


def _search(judge: Judge, rules: Rules, ceilings: Floats | None = None) -> list[Terms]:
    """For each count of terms, the model of least deviance that has no more; with ceilings, for each rank."""
    fits, forced = judge.fits, rules.forced
    free = _without_copies(fits, sorted(fits.usable - forced))
    depth = min(min(rules.most, judge.most_df) - len(forced), len(free))
    if depth <= 0:
        return []
    if ceilings is None:
        ceilings, stride = np.full(depth + 1, fits.subset(forced).deviance), 0
    else:
        stride = int(fits.widths[free].min()) if fits.full_rank else 1  # the least rank that a term adds
    search = _by_factoring if isinstance(fits, LeastSquaresFits) else _by_fitting
    return list(dict.fromkeys(search(fits, forced, free, depth, stride, ceilings)))


def _without_copies(fits: Fits, terms: list[int]) -> list[int]:
    """Of single columns that are multiples of each other, the first stands for all."""
    if fits.full_rank or len(terms) > LEAST_SQUARES_REACH[0]:
        return terms
    singles = [term for term in terms if fits.widths[term] == 1]
    columns = fits.table[:, fits.columns(Terms(singles))]
    repeats = np.triu(np.abs(columns.T @ columns) > 1 - subsets.SPANNED / 2, 1).any(axis=0)
    return sorted(set(terms).difference(singles[at] for at in np.flatnonzero(repeats)))


def _by_factoring(
    fits: Fits, forced: Terms, free: list[int], depth: int, stride: int, ceilings: Floats
) -> list[Terms]:
    base = Factorization(fits.table)
    base.add(fits.columns(forced))
    root = base.table[len(base.basis) :, [*fits.columns(Terms(free)), -1]].T
    levels, (width, height) = depth + 1, root.shape
    if levels * width * (height + 2) > MOST_CELLS:
        raise Refusal(
            f"Best subset over {width - 1} columns is too large to finish. Use a forward or stepwise search.",
            "search",
        )
    branch = subsets.Branch(
        np.zeros((levels, width, height + 2)),
        np.tile(np.arange(len(free)), (levels, 1)),
        np.zeros((levels, len(free)), np.int64),
        np.zeros((levels, len(free))),
        np.full((levels, len(free)), -1.0),
        np.full(levels, height),
        np.full(levels, len(free)),
        np.zeros(levels, np.int64),
        ceilings / fits.problem.total_weight,
        np.zeros((len(ceilings), len(free)), bool),
    )
    branch.tables[0, :, :height] = root
    starts, floor, at = np.append(0, fits.widths[free].cumsum()), fits.floor / fits.problem.total_weight, 0
    while (at := subsets.search(branch, at, starts, stride, floor, EFFORT)) >= 0:
        fits.check_time()
    return [forced.union(np.array(free)[members].tolist()) for members in branch.members]


def _by_fitting(
    fits: Fits, forced: Terms, free: list[int], depth: int, stride: int, ceilings: Floats
) -> list[Terms]:
    """The same tree as the kernel's, with a fit for each bound."""
    each, base = max(fits.problem.predictors - 1, 1), fits.subset(forced)
    best = [replace(base, deviance=ceiling) for ceiling in ceilings.tolist()]
    step = max(stride, 1)

    def promising(measure: int, bound: float) -> bool:
        return measure < len(best) and bound < best[measure].deviance

    def explore(model: Subset, measure: int, candidates: list[int], bound: float) -> None:
        levels = depth - len(model.terms - forced)
        # A bound is a large fit, so it must save more small ones than that.
        bounded = levels > 1 and 2 * len(fits.columns(model.terms.union(candidates))) < fits.problem.n
        if bounded and len(candidates) > 2 and promising(measure + 3 * step, bound):
            candidates = _by_importance(fits, model.terms, candidates)
        for at, term in enumerate(candidates):
            if bounded:
                bound = fits.subset(model.terms.union(candidates[at:])).deviance
            if not promising(measure + step, bound):
                return
            child = fits.subset(model.terms | {term})
            if child.df == model.df:
                continue
            reached = (child.df - base.df) // each if stride else measure + 1
            best[reached:] = [child if child.deviance < old.deviance else old for old in best[reached:]]
            if levels > 1 and promising(reached + step, bound):
                explore(child, reached, candidates[at + 1 :], bound)

    explore(base, 0, free, 0.0)
    return [model.terms for model in best]


def _by_importance(fits: Fits, terms: Terms, candidates: list[int]) -> list[int]:
    """The candidates, first those whose loss would cost the model with all of them most."""
    assert isinstance(fits, LikelihoodFits)
    return [candidates[at] for at in np.argsort(-fits.walds(terms.union(candidates), candidates)[0])]
