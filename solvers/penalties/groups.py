"""Weighted groups of coefficients, which may overlap, and what all penalties on them share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from solvers.penalties.base import Penalty
from solvers.types.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Groups:
    """Group `g` holds `members[starts[g]:starts[g + 1]]`, out of `size` coefficients. None is empty."""

    size: int
    starts: Ints
    members: Ints
    weights: Floats

    @classmethod
    def of(cls, size: int, members: Ints, counts: ArrayLike, weights: Floats) -> Groups:
        """From the members in order of their groups. Groups with no member or no weight are left out."""
        counts = np.asarray(counts, np.int64)
        kept = (counts > 0) & (weights > 0)
        starts = np.concatenate([[0], counts[kept].cumsum()])
        return cls(size, starts, members[np.repeat(kept, counts)], weights[kept])

    @cached_property
    def owners(self) -> Ints:
        """The group of each entry of `members`."""
        return np.repeat(np.arange(len(self.weights)), np.diff(self.starts))

    @cached_property
    def memberships(self) -> Ints:
        """How many groups each coefficient is in."""
        return np.bincount(self.members, minlength=self.size)

    @cached_property
    def overlap(self) -> bool:
        return bool(self.memberships.max(initial=0) > 1)

    def sums(self, values: Floats | Mask) -> Floats:
        """For each group, the sum of its members' values."""
        return np.bincount(self.owners, values[self.members], len(self.weights)).astype(np.float64)

    def touched(self, chosen: Mask) -> Mask:
        """The groups that have a chosen member."""
        found = np.zeros(len(self.weights), bool)
        found[self.owners[chosen[self.members]]] = True
        return found

    def least(self, values: Floats) -> Floats:
        """For each coefficient, the least of its groups' values; infinite if it has none."""
        out = np.full(self.size, np.inf)
        np.minimum.at(out, self.members, values[self.owners])
        return out

    def select(self, indices: Ints) -> Groups:
        places = np.full(self.size, -1)
        places[indices] = np.arange(len(indices))
        kept = ((members := places[self.members]) >= 0).nonzero()[0]
        counts = np.bincount(self.owners[kept], minlength=len(self.weights))
        return Groups.of(len(indices), members[kept], counts, self.weights)


@dataclass(frozen=True, eq=False)
class GroupedPenalty(Penalty):
    """A weighted sum of one norm over groups. The weights include `unit`, and the bounds allow zero."""

    groups: Groups

    @property
    def free(self) -> Mask:
        return np.asarray(self.groups.memberships == 0)

    def closure(self, chosen: Mask) -> Mask:
        """A coefficient is released once all its groups are."""
        groups, released = self.groups, ~self.free
        released[groups.members[~groups.touched(chosen)[groups.owners]]] = False
        return np.asarray(chosen | released)
