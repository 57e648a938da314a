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
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Refusal, nearest, quoted
from solvers.types.options import option
from solvers.types.path import Path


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

    def named(self, problem: Problem) -> tuple[list[str], Groups]:
        """The caller's groups, and then what is left of each term; and their names. Folds share them."""
        found: tuple[list[str], Groups]
        for method, found in problem.layout.memos:
            if method is self:
                return found
        problem.layout.memos.append((self, found := self._named(problem)))
        return found

    def _named(self, problem: Problem) -> tuple[list[str], Groups]:
        given, encoding = self.groups or {}, problem.layout.encoding
        for name in (name for name, features in given.items() if not features):
            raise Refusal(
                f"The group {quoted([name])} is empty. List its features.", "method", "groups", name
            )
        owners = np.repeat(np.arange(len(given)), list(map(len, given.values())))
        members = list(map(encoding.positions.get, chain.from_iterable(given.values())))
        if None in members:  # Some name a term, or nothing.
            lists = [
                [
                    j
                    for k, feature in enumerate(features)
                    for j in columns_of(problem, feature, "groups", name, k)
                ]
                for name, features in given.items()
            ]
            owners, members = np.repeat(np.arange(len(lists)), list(map(len, lists))), [*chain(*lists)]
        left = np.flatnonzero(np.bincount(columns := np.array(members, np.int64), minlength=problem.p) == 0)
        terms, others = np.unique(_terms_of(problem)[left], return_inverse=True)
        names = [*given, *map(encoding.term_names.__getitem__, terms.tolist())]
        return names, _groups(problem.p, np.append(owners, len(given) + others), np.append(columns, left))

    def weighed(
        self, problem: Problem, names: list[str], given: Groups, power: float, share: float
    ) -> Groups:
        """A group weighs its size to this power, times its members' mean penalty factor.

        A member whose factor is zero is left out."""
        sizes = given.sums(problem.factors > 0)
        weights = sizes**power
        if chosen := self.group_weights:
            for name in sorted(chosen.keys() - set(names)):
                message = f"There is no group {quoted([name])}.{nearest(name, names)}"
                raise Refusal(message, "method", "group_weights", name)
            weights = np.array([chosen.get(name, usual) for name, usual in zip(names, weights, strict=True)])
        weights = weights * share * problem.unit * given.sums(problem.factors) / np.maximum(sizes, 1)
        return Groups.of(problem.p, given.members[problem.factors[given.members] > 0], sizes, weights)

    def report(self, problem: Problem, point: Path) -> GroupReport:
        names, groups = self.named(problem)
        used = groups.sums(point.on(np.arange(problem.p))[0] != 0)
        return GroupReport([names[g] for g in np.flatnonzero(used)])


@dataclass(frozen=True)
class GroupLasso(Grouped):
    """Selects whole groups, which by default are the terms. A group weighs the root of its size."""

    name = "group_lasso"

    l1_ratio: float = option(
        0.0, description="The lasso's share of the penalty, which also selects within groups.", ge=0, le=1
    )

    def penalty(self, problem: Problem) -> Penalty:
        bounds, (names, given) = self.bounds(problem), self.named(problem)
        if given.overlap:
            twice = int(given.memberships.argmax())
            holders = [names[g] for g in given.owners[given.members == twice]]
            raise Refusal(
                f"The groups {quoted(holders)} overlap in {quoted([problem.names[twice]])}. Put it in one, "
                "or use the cap method, whose groups may overlap.",
                "method",
                "groups",
            )
        groups, lasso = self.weighed(problem, names, given, 0.5, 1 - self.l1_ratio), problem.elastic_net(1.0)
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

    def _named(self, problem: Problem) -> tuple[list[str], Groups]:
        names, groups = super()._named(problem)
        if not self.hierarchy:
            return names, groups
        heirs, terms = _descendants(problem), _terms_of(problem)[groups.members]
        pairs = sorted(set(zip(groups.owners.tolist(), terms.tolist(), strict=True)))
        owners, members = (
            np.array([(g, j) for g, term in pairs for j in heirs[term]], np.int64).reshape(-1, 2).T
        )
        return names, _groups(problem.p, np.append(groups.owners, owners), np.append(groups.members, members))

    def penalty(self, problem: Problem) -> Penalty:
        bounds, groups = self.bounds(problem), self.weighed(problem, *self.named(problem), 0.0, 1.0)
        if len(groups.members) == len(groups.weights):
            return replace(problem.elastic_net(1.0), l1=_spread(groups))
        if self.norm == "inf":
            return MaximumPenalty(problem.unit, *bounds, groups)
        return NormPenalty(problem.unit, *bounds, groups, self.norm, np.zeros(problem.p))

    def penalty_text(self, convention: Convention, least_squares: bool) -> str:
        return f"lambda sum_g v_g {'weight_g ' * bool(self.group_weights)}||b_g||_{float(self.norm):g}"


def _groups(size: int, owners: Ints, members: Ints) -> Groups:
    """From pairs of a group and a member, in any order and with repeats."""
    keys = np.sort(owners * size + members)
    owners, members = np.divmod(keys[np.diff(keys, prepend=-1) > 0], size)
    return Groups.of(size, members, counts := np.bincount(owners), np.ones(len(counts)))


def _spread(groups: Groups) -> Floats:
    """The lasso weights that groups of one amount to."""
    return np.bincount(groups.members, groups.weights, groups.size).astype(np.float64)


def _terms_of(problem: Problem) -> Ints:
    """The position of each column's term."""
    widths = np.diff(problem.layout.encoding.starts)
    return np.repeat(np.arange(len(widths)), widths)


def _descendants(problem: Problem) -> list[list[int]]:
    """For each term, the columns of the interactions that hold all its factors and more."""
    encoding = problem.layout.encoding
    terms: dict[frozenset[str], list[int]] = {}
    factors = [
        frozenset([name] if isinstance(feature, str) else feature.parents or [name])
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
