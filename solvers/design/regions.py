"""A tree as an encoder: a column for each leaf, so that its model is scored and stored as any other."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solvers.design.inputs import Branches, Inputs
from solvers.design.terms.base import Columns, Compound, Encoder, Indicators
from solvers.design.terms.interactions import LearnedFactor, Product
from solvers.types.errors import Refusal, quoted
from solvers.types.options import option
from solvers.types.table import label_of

Node = tuple[str, float | tuple[str, ...]] | None


@dataclass(frozen=True)
class Between:
    low: float = -np.inf
    high: float = np.inf

    def split(self, cut: float) -> tuple[Between, Between]:
        return Between(self.low, min(cut, self.high)), Between(max(cut, self.low), self.high)

    def text(self, name: str, dates: Collection[str]) -> str:
        written = _date_of if name in dates else label_of
        if self.high == np.inf:
            return f"{name} >= {written(self.low)}"
        low = "" if self.low == -np.inf else f"{written(self.low)} <= "
        return f"{low}{name} < {written(self.high)}"


def _date_of(days: float) -> str:
    """Days since 1970 as a date, with its time unless that is midnight."""
    if not abs(days) < 1e7:
        return label_of(days)
    return str(np.datetime_as_string(np.datetime64(round(days * 86_400_000), "ms"), "auto"))


@dataclass(frozen=True)
class Among:
    """One of these levels or, if `excluded`, any other."""

    levels: frozenset[str] = frozenset()
    excluded: bool = True

    def split(self, left: tuple[str, ...]) -> tuple[Among, Among]:
        if self.excluded:
            return Among(frozenset(left) - self.levels, False), Among(self.levels.union(left))
        return Among(self.levels.intersection(left), False), Among(self.levels.difference(left), False)


@dataclass(frozen=True)
class Regions(Compound):
    """The leaves of a tree, numbered from left to right."""

    basis = "tree"

    features: tuple[LearnedFactor | Product, ...] = option(description="The features that it splits on.")
    nodes: tuple[Node, ...] = option(
        description="Each node, then its left branch, then its right. Null is a leaf. A split is a name and "
        "what goes left: values below a number, or a list of levels."
    )

    def __post_init__(self) -> None:
        unfilled = 1 + np.cumsum([1 if node else -1 for node in self.nodes])
        if not len(unfilled) or unfilled[-1] or not unfilled[:-1].all():
            raise Refusal("`nodes` must be one whole tree, with two branches after each split.", "nodes")
        for at, node in enumerate(self.nodes):
            if node and not self._suits(*node):
                raise Refusal(f"The split on {quoted(node[:1])} suits none of the features.", "nodes", at)

    @property
    def name(self) -> str:
        return "region"

    @property
    def parts(self) -> tuple[str | Encoder, ...]:
        return self.features

    @property
    def names(self) -> list[str]:
        return [f"region[{k + 1}]" for k in range(len(self.nodes) // 2 + 1)]

    @property
    def values_per_row(self) -> int:
        return 1

    def encode(self, columns: Columns) -> Indicators:
        branches = self._branches()
        leaves = branches.leaves(self._inputs.values(columns), np.zeros(1))[0]
        return Indicators((np.cumsum(branches.right == 0) - 1)[leaves])

    def conditions(self) -> Iterator[dict[str, Between | Among]]:
        """For each region, what its rows have in common, by the input's name."""
        waiting: list[dict] = [{}]
        for node in self.nodes:
            known = waiting.pop()
            if node is None:
                yield known
                continue
            name, test = node
            left, right = known.get(name, Among() if isinstance(test, tuple) else Between()).split(test)
            waiting += [known | {name: right}, known | {name: left}]

    def rules(self, dates: Collection[str]) -> list[str]:
        """`dates` names the columns that hold dates."""
        return [
            " and ".join(self._text(*condition, dates) for condition in each.items()) or "every row"
            for each in self.conditions()
        ]

    def _text(self, name: str, condition: Between | Among, dates: Collection[str]) -> str:
        if isinstance(condition, Between):
            return condition.text(name, dates)
        codes, levels, excluded = self._codes[name], condition.levels, condition.excluded
        if excluded and len(codes) <= 2 * len(levels) + 3:
            levels, excluded = frozenset(codes) - levels, False
        listed = ", ".join(f"'{level}'" for level in sorted(levels, key=codes.__getitem__))
        return f"{name} {'not ' * excluded}in ({listed})"

    @cached_property
    def _inputs(self) -> Inputs:
        return Inputs.of(self.features)

    @cached_property
    def _codes(self) -> dict[str, dict[str, int]]:
        pairs = zip(self._inputs.names, self._inputs.levels, strict=True)
        return {name: {level: k for k, level in enumerate(levels or ())} for name, levels in pairs}

    def _suits(self, name: str, test: float | tuple[str, ...]) -> bool:
        if name not in self._codes:
            return False
        codes = self._codes[name]
        return bool(test) and all(level in codes for level in test) if isinstance(test, tuple) else not codes

    def _branches(self) -> Branches:
        count, places = len(self.nodes), {name: j for j, name in enumerate(self._inputs.names)}
        inputs, right, starts = (
            np.zeros(count, np.int64),
            np.zeros(count, np.int64),
            np.zeros(count + 1, np.int64),
        )
        cuts, members, unfinished = np.full(count, np.nan), list[int](), []
        for at, node in enumerate(self.nodes):
            if node:
                name, test = node
                inputs[at] = places[name]
                unfinished.append(at)
                if isinstance(test, tuple):
                    members += sorted(self._codes[name][level] for level in test)
                else:
                    cuts[at] = test
            elif unfinished:
                right[unfinished.pop()] = at + 1
            starts[at + 1] = len(members)
        return Branches(inputs, right, cuts, starts, np.array(members, np.int64), np.where(right, 1.0, 0.0))
