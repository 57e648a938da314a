"""Branch and bound: no model fits better than one that holds all its terms."""

from dataclasses import replace
from typing import NamedTuple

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
TOGETHER = 64  # nodes of a likelihood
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


class _Node(NamedTuple):
    """The models that add some `candidates` to this one, of which none has a deviance under `bound`."""

    model: Subset
    measure: int  # its count of free terms or, with a stride, its rank
    candidates: list[int]
    bound: float


def _by_fitting(
    fits: Fits, forced: Terms, free: list[int], depth: int, stride: int, ceilings: Floats
) -> list[Terms]:
    """The same tree as the kernel's, with a fit for each bound. Many nodes branch at once."""
    assert isinstance(fits, LikelihoodFits)
    base = fits.subset(forced)
    best = [replace(base, deviance=ceiling) for ceiling in ceilings.tolist()]
    waiting = [_Node(base, 0, free, 0.0)]

    def promising(node: _Node) -> bool:
        next_ = node.measure + max(stride, 1)
        open_ = bool(node.candidates) and next_ < len(best) and not fits.is_perfect(best[next_])
        return open_ and node.bound < best[next_].deviance

    def is_worth_bounds(node: _Node) -> bool:
        """A bound is a large fit, so it must save more small ones than that."""
        columns = fits.columns(node.model.terms.union(node.candidates))
        return len(node.model.terms - forced) + 1 < depth and 2 * len(columns) < fits.problem.n

    def grow(node: _Node, child: Subset, rest: list[int]) -> None:
        if child.df > node.model.df:
            reached = (child.df - base.df) // fits.problem.df_per_column if stride else node.measure + 1
            best[reached:] = [child if child.deviance < old.deviance else old for old in best[reached:]]
            if len(child.terms - forced) < depth:
                waiting.append(_Node(child, reached, rest, node.bound))

    while waiting:
        nodes: list[_Node] = []
        while waiting and len(nodes) < TOGETHER:
            if not promising(node := waiting.pop()):
                continue
            if is_worth_bounds(node):
                nodes.append(node)
                continue
            deviances, dfs = fits.neighbours(node.model.terms, np.array(node.candidates))
            for at, term in enumerate(node.candidates):
                child = Subset(node.model.terms | {term}, float(deviances[at]), int(dfs[at]))
                grow(node, child, node.candidates[at + 1 :])
        for node, (child, rest, bound) in reversed(list(zip(nodes, _branches(fits, nodes), strict=True))):
            waiting.append(node._replace(candidates=rest, bound=bound))
            grow(node, child, rest)
    return [model.terms for model in best]


def _branches(fits: LikelihoodFits, nodes: list[_Node]) -> list[tuple[Subset, list[int], float]]:
    """For each node, the model with its strongest candidate; the others; and the bound with those alone."""
    if not nodes:
        return []
    costs = fits.costs([node.model.terms.union(node.candidates) for node in nodes])
    orders = [sorted(node.candidates, key=(-own).__getitem__) for node, own in zip(nodes, costs, strict=True)]
    sides = (
        node.model.terms.union(side)
        for node, order in zip(nodes, orders, strict=True)
        for side in (order[:1], order[1:])
    )
    found = fits.subsets(list(sides))
    return [(found[2 * at], order[1:], found[2 * at + 1].deviance) for at, order in enumerate(orders)]
