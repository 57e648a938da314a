"""The group lasso, and composite absolute penalties."""

from dataclasses import dataclass, replace
from itertools import chain, combinations
from typing import Literal

import numpy as np

from solvers.methods.structured import Structured, columns_of
from solvers.path.problem import Problem
from solvers.path.study import Convention
from solvers.penalties.base import Penalty
from solvers.penalties.groups import Groups
from solvers.penalties.maxima import MaximumPenalty
from solvers.penalties.norms import NormPenalty
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal, nearest, quoted
from solvers.types.options import option
from solvers.types.path import Path

Named = list[tuple[str, list[int]]]


@dataclass(frozen=True)
class GroupReport:
    selected_groups: list[str] = option(
        description="For group_lasso and cap: the groups, named or not, with a coefficient that is not zero."
    )


@dataclass(frozen=True)
class Grouped(Structured):
    report_type = GroupReport

    groups: dict[str, list[str]] | None = option(
        None, description="Named lists of features. Each term that is left out is a group of its own."
    )
    group_weights: dict[str, float] | None = option(
        None, description="By a group's or a term's name: the weight to use in place of its usual one.", ge=0
    )

    def named(self, problem: Problem) -> Named:
        """The caller's groups, and then what is left of each term."""
        encoding, left = problem.layout.encoding, np.ones(problem.p, bool)
        groups = []
        for name, features in (self.groups or {}).items():
            if not features:
                raise Refusal(
                    f"The group {quoted([name])} is empty. List its features.", "method", "groups", name
                )
            groups.append((name, sorted(set(columns_of(problem, features, "groups", name)))))
        left[list(chain.from_iterable(columns for _, columns in groups))] = False
        terms: dict[int, list[int]] = {}
        for term, j in zip(_terms_of(problem)[left].tolist(), np.flatnonzero(left).tolist(), strict=True):
            terms.setdefault(term, []).append(j)
        return groups + [(encoding.term_names[term], columns) for term, columns in terms.items()]

    def weighed(self, problem: Problem, named: Named, power: float, share: float) -> Groups:
        """A group weighs its size to this power, times its members' mean penalty factor.

        A member whose factor is zero is left out."""
        members = np.fromiter(chain.from_iterable(columns for _, columns in named), np.int64)
        given = Groups.of(problem.p, members, [len(columns) for _, columns in named], np.ones(len(named)))
        sizes, names = given.sums(problem.factors > 0), [name for name, _ in named]
        weights = sizes**power
        if chosen := self.group_weights:
            for name in chosen.keys() - set(names):
                message = f"There is no group {quoted([name])}.{nearest(name, names)}"
                raise Refusal(message, "method", "group_weights", name)
            weights = np.array([chosen.get(name, usual) for name, usual in zip(names, weights, strict=True)])
        weights = weights * share * problem.unit * given.sums(problem.factors) / np.maximum(sizes, 1)
        return Groups.of(problem.p, members[problem.factors[members] > 0], sizes, weights)

    def report(self, problem: Problem, point: Path) -> GroupReport:
        used = set(point.trimmed().support.tolist())
        return GroupReport([name for name, columns in self.named(problem) if not used.isdisjoint(columns)])


@dataclass(frozen=True)
class GroupLasso(Grouped):
    """Selects whole groups, which by default are the terms. A group weighs the root of its size."""

    name = "group_lasso"

    l1_ratio: float = option(
        0.0, description="The lasso's share of the penalty, which also selects within groups.", ge=0, le=1
    )

    def penalty(self, problem: Problem) -> Penalty:
        bounds, named = self.bounds(problem), self.named(problem)
        if sum(len(columns) for _, columns in named) > problem.p:
            twice = int(np.bincount([j for _, columns in named for j in columns]).argmax())
            holders = [name for name, columns in named if twice in columns]
            raise Refusal(
                f"The groups {quoted(holders)} overlap in {quoted([problem.names[twice]])}. Put it in one, "
                "or use the cap method, whose groups may overlap.",
                "method",
                "groups",
            )
        groups, lasso = self.weighed(problem, named, 0.5, 1 - self.l1_ratio), problem.elastic_net(1.0)
        if len(groups.members) > len(groups.weights):
            return NormPenalty(problem.unit, *bounds, groups, 2.0, self.l1_ratio * lasso.l1)
        return replace(lasso, l1=self.l1_ratio * lasso.l1 + _spread(groups))

    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        norms = "sum_g v_g " + ("weight_g" if self.group_weights else "sqrt(size_g)") + " ||b_g||_2"
        mixed = f"({self.l1_ratio:g} sum_j v_j |b_j| + {1 - self.l1_ratio:g} {norms})"
        return "lambda " + (mixed if self.l1_ratio else norms)


@dataclass(frozen=True)
class Cap(Grouped):
    """Composite absolute penalties: a sum of norms over groups. Overlapping groups set an order of entry."""

    name = "cap"

    norm: float | Literal["inf"] = option(
        "inf", description="The norm of each group. A larger one pulls its members closer in size.", gt=1
    )
    hierarchy: bool = option(
        False, description="Add each interaction to its parents' groups, so that it enters only after them."
    )

    def named(self, problem: Problem) -> Named:
        groups = super().named(problem)
        if not self.hierarchy:
            return groups
        terms, heirs = _terms_of(problem).tolist(), _descendants(problem)
        return [
            (name, sorted(set(columns).union(*(heirs[term] for term in {terms[j] for j in columns}))))
            for name, columns in groups
        ]

    def penalty(self, problem: Problem) -> Penalty:
        bounds, groups = self.bounds(problem), self.weighed(problem, self.named(problem), 0.0, 1.0)
        if len(groups.members) == len(groups.weights):
            return replace(problem.elastic_net(1.0), l1=_spread(groups))
        if self.norm == "inf":
            return MaximumPenalty(problem.unit, *bounds, groups)
        return NormPenalty(problem.unit, *bounds, groups, self.norm, np.zeros(problem.p))

    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        return f"lambda sum_g v_g {'weight_g ' * bool(self.group_weights)}||b_g||_{float(self.norm):g}"


def _spread(groups: Groups) -> Floats:
    """The lasso weights that groups of one amount to."""
    return np.bincount(groups.members, groups.weights, groups.size).astype(np.float64)


def _terms_of(problem: Problem) -> np.ndarray:
    """The position of each column's term."""
    widths = np.diff(problem.layout.encoding.starts)
    return np.repeat(np.arange(len(widths)), widths)


def _descendants(problem: Problem) -> list[list[int]]:
    """For each term, the columns of the interactions that hold all its factors and more."""
    encoding = problem.layout.encoding
    terms: dict[frozenset[str], list[int]] = {}
    factors = [
        frozenset(getattr(feature, "parents", [name]))
        for feature, name in zip(encoding.features, encoding.term_names, strict=True)
    ]
    for term, own in enumerate(factors):
        terms.setdefault(own, []).append(term)
    heirs: list[list[int]] = [[] for _ in factors]
    for term, own in enumerate(factors):
        if missing := sorted(name for name in own if frozenset([name]) not in terms):
            raise Refusal(
                f"The interaction {quoted([encoding.term_names[term]])} cannot enter after "
                f"{quoted(missing)}, which is not a feature. Add it to features, or leave out hierarchy.",
                "method",
                "hierarchy",
            )
        for some in chain.from_iterable(combinations(own, count) for count in range(1, len(own))):
            for ancestor in terms.get(frozenset(some), []):
                heirs[ancestor] += range(encoding.starts[term], encoding.starts[term + 1])
    return heirs
