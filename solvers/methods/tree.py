"""A regression or classification tree, pruned by lambda."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from solvers.design.encoding import Encoding
from solvers.engines import tree as cart
from solvers.path.method import Method, span_below
from solvers.path.problem import Problem
from solvers.path.study import Convention
from solvers.types.arrays import EPS, Floats, Ints
from solvers.types.errors import Refusal
from solvers.types.options import option
from solvers.types.path import Path
from solvers.types.table import label_of

# A leaf that lacks a class would give one held-out row of it an infinite deviance, and so decide a whole
# cross-validation. It is scored with this much of the overall share instead, much as glmnet clips.
LEAST_SCORED = 1e-5


@dataclass(frozen=True)
class Region:
    """A leaf of the tree."""

    name: str = option(description="The name of its coefficient.")
    rule: str = option(description="What puts a row in it.")
    rows: int = option(description="How many training rows it holds.")
    prediction: float | dict[str, float] = option(
        description="Their mean, before any offset and for an exposure of 1. For multinomial, each label's."
    )


@dataclass(frozen=True)
class TreeReport:
    regions: list[Region] = option(description="For a tree: its leaves, from left to right.")
    importance: dict[str, float] = option(
        description="For a tree: the share of the explained deviance that is due to each feature's splits."
    )


@dataclass(frozen=True, eq=False)
class _Pruned:
    """The shape of a path: one tree, pruned at each lambda."""

    tree: cart.Tree

    def predict(self, lambdas: Floats, rows: Ints) -> Floats:
        leaves = self.tree.branches.leaves(self.tree.data.values.take(rows, axis=1), lambdas)
        return self._scored.take(leaves, axis=1).swapaxes(0, 1)

    def linearized(self, lambda_: float) -> tuple[list, Floats]:
        return [self.tree.regions(lambda_)], self.tree.links(EPS)[self.tree.leaves(lambda_)].T

    @cached_property
    def _scored(self) -> Floats:
        return self.tree.links(LEAST_SCORED).T.copy()


@dataclass(frozen=True)
class Tree(Method):
    """CART: a constant on each region, grown greedily and pruned with a penalty of lambda for each leaf."""

    name = "tree"
    linear = False
    report_type = TreeReport

    min_leaf: int = option(5, description="The fewest training rows in a leaf.", ge=1, le=10**9)
    max_depth: int = option(100, description="The most splits on the way to a leaf.", ge=1, le=1000)

    @property
    def certificate(self) -> Literal["stationarity"]:
        return "stationarity"

    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        return "lambda * (number of leaves)"

    def span(self, problem: Problem) -> tuple[float, float]:
        # The root falls no sooner than its own gain says, so nothing weaker need be grown.
        first = self._grow(problem, 0.0, 1).branches.strength[0]
        return span_below(problem, float(self._grow(problem, first).branches.strength[0]))

    def path(self, problem: Problem, lambdas: Floats, tolerance: float, start: Path | None = None) -> Path:
        tree = None if start is None else _tree_of(start)
        if tree is None or tree.floor > lambdas[-1]:
            # Cross-validation may extend a grid, and a few more levels cost far less than a second tree.
            tree = self._grow(problem, lambdas[-1] / (1 if len(lambdas) == 1 else 200))
        return _path(problem, tree, lambdas)

    def spend(self, problem: Problem, budget: float, tolerance: float) -> Path:
        """The budget is a number of leaves."""
        if budget < 1:
            raise Refusal("A tree's budget is its most leaves, so it is 1 or more.", "budget")
        tree = self._grow(problem, 0.0)
        prices = np.append(np.sort(tree.branches.strength)[::-1], 0.0)
        return _path(problem, tree, prices[[min(int(budget), len(prices)) - 1]])

    def degrees_of_freedom(self, problem: Problem, path: Path) -> Floats:
        splits = [_tree_of(path).splits(lambda_).sum() for lambda_ in path.lambdas]
        return np.array(splits, np.float64) * problem.df_per_column

    def report(self, problem: Problem, point: Path) -> TreeReport:
        tree, lambda_ = _tree_of(point), point.lambdas[0]
        regions, leaves = tree.regions(lambda_), tree.leaves(lambda_)
        labels = [label_of(label) for label in problem.sample.classes or ()]
        means = [
            m[0] if len(m) == 1 else dict(zip(labels, m, strict=True)) for m in tree.means[leaves].tolist()
        ]
        gains, names, shares = _gains(tree, lambda_), problem.layout.encoding.term_names, Counter[str]()
        for j in np.flatnonzero(gains):
            shares[names[tree.data.inputs.owners[j]]] += gains[j] / gains.sum()
        rules = regions.rules(problem.sample.study.dates)
        listed = map(Region, regions.names, rules, tree.rows[leaves].tolist(), means, strict=True)
        return TreeReport(list(listed), dict(shares.most_common()))

    def _grow(self, problem: Problem, floor: float, depth: int | None = None) -> cart.Tree:
        sample, study = problem.sample, problem.sample.study
        unusable = {
            "penalty_factors": study.penalty_factors,
            "bounds": study.bounds,
            "intercept": not study.intercept,
        }
        for field in (field for field, given in unusable.items() if given):
            raise Refusal(f"A tree has no slopes and no intercept to constrain. Leave out `{field}`.", field)
        target = cart.Target.of(sample.family, problem.predictors, sample.y, sample.weights, sample.offset)
        unit = 2 * problem.total_weight * problem.unit
        data = problem.layout.sorted_inputs
        return cart.Tree.grown(
            data, target, problem.training, self.min_leaf, depth or self.max_depth, unit, floor
        )


def _tree_of(path: Path) -> cart.Tree:
    assert isinstance(path.shape, _Pruned)
    return path.shape.tree


def _gains(tree: cart.Tree, lambda_: float) -> Floats:
    splits = tree.splits(lambda_)
    gains = np.bincount(tree.branches.inputs[splits], tree.gains[splits], len(tree.data.values))
    return gains.astype(np.float64)


def _path(problem: Problem, tree: cart.Tree, lambdas: Floats) -> Path:
    gains = np.array([_gains(tree, lambda_) for lambda_ in lambdas])
    values = gains[:, _input_of_each_column(problem.layout.encoding, tree)] / problem.total_weight
    deviance = np.array([tree.deviances @ tree.leaves(lambda_) for lambda_ in lambdas]) / problem.total_weight
    intercepts = np.tile(tree.links(EPS)[0], (len(lambdas), 1))
    path = Path(
        lambdas, intercepts, np.arange(problem.p), values, np.zeros(len(lambdas)), deviance, _Pruned(tree)
    )
    return path.trimmed()


def _input_of_each_column(encoding: Encoding, tree: cart.Tree) -> Ints:
    inputs, widths = tree.data.inputs, np.diff(encoding.starts)
    counts = [
        1 if levels is None else widths[at] for at, levels in zip(inputs.owners, inputs.levels, strict=True)
    ]
    return np.repeat(np.arange(len(counts)), np.array(counts, np.int64))
