"""CART: a tree grown greedily on the family's deviance, with the price at which each split is pruned."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit, ndtri

from solvers.design.inputs import Branches, SortedInputs
from solvers.design.regions import Node, Regions
from solvers.families import Family
from solvers.kernels.branches import weakest_links
from solvers.kernels.growth import SHARE, grow
from solvers.types.arrays import EPS, Floats, Ints, Mask
from solvers.types.errors import Refusal
from solvers.types.watch import checkpoint, need_memory

_POWERS = {
    "gaussian": 0.0,
    "binomial": SHARE,
    "multinomial": 1.0,
    "poisson": 1.0,
    "gamma": 2.0,
    "inverse_gaussian": 3.0,
}
_LINKS = {
    "identity": np.asarray,
    "log": np.log,
    "logit": logit,
    "probit": ndtri,
    "cloglog": lambda p: np.log(-np.log1p(-p)),
}


@dataclass(frozen=True, eq=False)
class Target:
    """Responses and weights whose weighted mean is the best constant for any region, offset and all."""

    family: Family
    power: float
    classes: int
    y: Floats
    weights: Floats

    @classmethod
    def of(cls, family: Family, classes: int, y: Floats, weights: Floats, offset: Floats | None) -> Target:
        power = _POWERS.get(family.name, getattr(family, "power", None))
        shares = family.name in ("binomial", "multinomial")
        if power is None or not (shares or family.link_name == ("log" if power else "identity")):
            raise Refusal(
                f"A tree does not take the {family.name} family with the {family.link_name} link. It takes "
                "binomial and, each with its default link, gaussian, multinomial, poisson, gamma, tweedie "
                "and inverse_gaussian.",
                "family",
            )
        if offset is None:
            return cls(family, power, classes, y, weights)
        if shares:
            raise Refusal(
                "A tree of classes predicts their shares, so it takes no offset or exposure.", "offset"
            )
        if not power:
            return cls(family, power, classes, y - offset, weights)
        if np.abs(offset).max() > 100:
            raise Refusal(
                "The offset is past 100 on the log scale. Did you mean it as an exposure?", "offset"
            )
        return cls(family, power, classes, y * np.exp(-offset), weights * np.exp((2 - power) * offset))


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in preorder, with `means` as `(nodes, K)`. It is whole for any price of a leaf from `floor` up.

    At a price, a node is split if its strength is greater, and is there if `above`, its parent's, is.
    """

    family: Family
    data: SortedInputs
    floor: float
    branches: Branches
    above: Floats
    rows: Ints
    deviances: Floats
    gains: Floats
    means: Floats

    @classmethod
    def grown(
        cls,
        data: SortedInputs,
        target: Target,
        training: Mask,
        least: int,
        depth: int,
        unit: float,
        floor: float,
    ) -> Tree:
        """A price times `unit` is a deviance. A node with less than a leaf's price is never worth a split."""
        n = int(training.sum())
        need_memory(8 * n * len(data.order) + 16 * (n // least) * (7 + target.classes), "growing a tree")
        ranks, rows = np.empty((2, len(data.order), n), np.int32)
        numbers = np.where(training, np.cumsum(training, dtype=np.int32) - 1, -1)
        # Of two equal splits the first wins, and that must not depend on the order of the features.
        by_name = sorted(range(len(ranks)), key=data.inputs.names.__getitem__)
        for at, j in enumerate(by_name):
            checkpoint()
            own = numbers.take(data.order[j])
            ranks[at], rows[at] = data.ranks[j].compress(own >= 0), own.compress(own >= 0)
        categorical = np.array([levels is not None for levels in data.inputs.levels], bool)
        # Weights of mean 1 keep products of sums in range.
        scale = target.weights[training].mean()
        pairs, room = (
            np.column_stack([target.y[training], target.weights[training] / scale]),
            2 * (n // least) + 1,
        )
        links, sizes, means = (
            np.empty((room, 4), np.int64),
            np.empty((room, 3)),
            np.empty((room, target.classes)),
        )
        count, marks = grow(
            ranks,
            rows,
            categorical[by_name],
            pairs,
            target.power,
            least,
            depth,
            floor * unit / scale,
            links,
            sizes,
            means,
        )
        inputs, right, counts, ends = links[:count].T.copy()
        inputs = np.array([*by_name, -1])[inputs]
        _, deviances, gains = sizes[:count].T.copy() * scale
        strength, above, starts = np.empty(count), np.empty(count), np.append(0, ends)
        weakest_links(right, gains / unit, strength, above)

        owners = np.repeat(inputs, np.diff(starts))
        marked = data.values[owners, data.order[owners, np.array(marks, np.int64)]]
        numeric, cuts = np.flatnonzero(right)[~categorical[inputs[right > 0]]], np.full(count, np.nan)
        cuts[numeric] = _between(marked[starts[numeric]], marked[starts[numeric] + 1])
        members = np.where(categorical[owners], marked, 0).astype(np.int64)
        branches = Branches(inputs, right, cuts, starts, members, strength)
        return cls(
            target.family, data, floor, branches, above, counts, deviances, gains, means[:count].copy()
        )

    def splits(self, price: float) -> Mask:
        return self.branches.strength > price

    def leaves(self, price: float) -> Mask:
        return (self.above > price) & ~self.splits(price)

    def links(self, least: float) -> Floats:
        """Each node's linear predictors. Zero has none, so a mean is at least this share of the root's."""
        if self.family.is_least_squares:
            return self.means
        root = self.means[0]
        means = np.where(self.means > 0, self.means, np.maximum(least * root, 1e-300))
        if self.family.name == "multinomial":
            return np.log(means) - np.log(means).mean(axis=1, keepdims=True)
        if self.family.name == "binomial":
            means = np.where(means < 1, means, 1 - np.maximum(least * (1 - root), EPS))
        return np.asarray(_LINKS[self.family.link_name](means))

    def regions(self, price: float) -> Regions:
        branches, inputs, splits = self.branches, self.data.inputs, self.splits(price)

        def node(at: int) -> Node:
            j = branches.inputs[at]
            if (levels := inputs.levels[j]) is None:
                return inputs.names[j], float(branches.cuts[at])
            return inputs.names[j], tuple(
                levels[k] for k in branches.members[slice(*branches.starts[at : at + 2])]
            )

        features: list = [inputs.features[at] for at in np.unique(inputs.owners[branches.inputs[splits]])]
        kept = np.flatnonzero(self.above > price).tolist()
        return Regions(tuple(features), tuple(node(at) if splits[at] else None for at in kept))


def _between(low: Floats, high: Floats) -> Floats:
    """Midpoints, without the stray last digit that would show in a rule, and always above `low`."""
    middle = low / 2 + high / 2
    with np.errstate(all="ignore"):
        scale = 10 ** (14 - np.floor(np.log10(np.maximum(-low, high)))).clip(0, 22)
        tidy = np.round(middle * scale) / scale
    return np.where(np.abs(tidy - middle) < 1e-3 * (high - low), tidy, np.where(middle > low, middle, high))
