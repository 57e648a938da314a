"""Features as a tree sees them: each numeric column by itself, and a category as one input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from solvers.design.terms.base import Columns, Encoder, Indicators, names_of
from solvers.design.terms.categories import Levels
from solvers.kernels.branches import descend
from solvers.kernels.parallel import parallel_map
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Refusal, TooLarge, quoted
from solvers.types.watch import need_memory

MOST_VALUES = 100_000_000


@dataclass(frozen=True, eq=False)
class Inputs:
    """Its categories have a code for every level."""

    features: Sequence[str | Encoder]

    def __post_init__(self) -> None:
        if len(set(self.names)) < len(self.names):
            raise Refusal("A tree takes a column as a number or as a category, not as both.", "features")

    @classmethod
    def of(cls, features: Sequence[str | Encoder]) -> Inputs:
        return cls([replace(f, reference=None) if isinstance(f, Levels) else f for f in features])

    @cached_property
    def names(self) -> list[str]:
        return [name for feature in self.features for name in _names(feature)]

    @cached_property
    def owners(self) -> Ints:
        """Each input's position among the features."""
        return np.repeat(np.arange(len(self.features)), [len(_names(feature)) for feature in self.features])

    @cached_property
    def levels(self) -> list[list[str] | None]:
        """Each input's levels, or None if it is numeric."""
        return [f.coded if isinstance(f, Levels) else None for f in self.features for _ in _names(f)]

    def values(self, columns: Columns) -> Floats:
        """A row for each input. A category's holds its levels' positions, and -1 for an unseen one."""
        n = columns.table.n_rows
        if n * len(self.names) > MOST_VALUES:
            message = f"A tree takes up to {MOST_VALUES:,} values: rows times columns. Use fewer of either."
            raise TooLarge(message, "features")
        need_memory(16 * n * len(self.names), "the inputs of a tree")
        values, first = np.zeros((len(self.names), n)), 0
        for feature in self.features:
            own = values[first : (first := first + len(_names(feature)))]
            with np.errstate(all="ignore"):
                part = columns.numeric(feature) if isinstance(feature, str) else feature.encode(columns)
            if not isinstance(part, Indicators):
                own[:] = part
            elif isinstance(feature, Levels):
                own[:] = part.codes
            else:
                own[:] = part.dense(len(own))
            if not np.isfinite(own).all():
                raise Refusal(f"The values of {quoted(_names(feature))} overflow. Rescale the data.", "data")
        return values


@dataclass(frozen=True, eq=False)
class SortedInputs:
    """`order` sorts each input's values. Beside it, `ranks` has the first place there of an equal value."""

    inputs: Inputs
    values: Floats
    order: Ints
    ranks: Ints

    @classmethod
    def of(cls, inputs: Inputs, columns: Columns) -> SortedInputs:
        values = inputs.values(columns)
        order, ranks = np.zeros((2, *values.shape), np.int32)

        def sort(j: int) -> None:
            order[j] = np.argsort(values[j])
            rises = np.flatnonzero(np.diff(values[j][order[j]])) + 1
            ranks[j][rises] = rises
            np.maximum.accumulate(ranks[j], out=ranks[j])

        parallel_map(sort, range(len(values)), 50.0 * values.size)
        return cls(inputs, values, order, ranks)


@dataclass(frozen=True, eq=False)
class Branches:
    """A binary tree in preorder, in the arrays that `descend` reads."""

    inputs: Ints
    right: Ints
    cuts: Floats
    starts: Ints
    members: Ints
    strength: Floats

    def leaves(self, values: Floats, prices: Floats) -> Ints:
        """`(len(prices), rows)`: each row's node in the tree pruned at each of these falling prices."""
        out = np.empty((values.shape[1], len(prices)), np.int32)
        nodes = (self.inputs, self.right, self.cuts, self.starts, self.members, self.strength)
        descend(np.ascontiguousarray(values), *nodes, np.array(prices), out)
        return out.T


def _names(feature: str | Encoder) -> list[str]:
    return [feature.name] if isinstance(feature, Levels) else names_of(feature)
