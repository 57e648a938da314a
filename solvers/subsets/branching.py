"""Branch and bound: no model fits better than one that holds all its terms."""

from dataclasses import replace

import numpy as np

from solvers.kernels import subsets
from solvers.subsets.criteria import Judge
from solvers.subsets.factorization import Factorization
from solvers.subsets.feasibility import LEAST_SQUARES_REACH
from solvers.subsets.fits import Fits, LeastSquaresFits, Subset, Terms
from solvers.subsets.likelihood import LikelihoodFits
from solvers.subsets.rules import Rules
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal

MOST_CELLS = 50_000_000  # in the tables of all the nodes from the root down
EFFORT = 20_000_000  # multiplications between looks at the clock


def least_deviances(judge: Judge, rules: Rules, ceilings: Floats | None = None) -> list[Terms]:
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
    each, base = fits.problem.df_per_column, fits.subset(forced)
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
