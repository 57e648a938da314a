"""The largest absolute coefficient of each group: the composite penalty with the infinity norm."""

from dataclasses import dataclass

import numpy as np

from solvers.kernels.hinges import Face
from solvers.penalties.groups import GroupedPenalty
from solvers.penalties.polyhedral import GROUND, Kind, Polyhedral
from solvers.types.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class MaximumPenalty(GroupedPenalty, Polyhedral):
    """`lambda * sum(weights max|b_g|)`. Each group has a helper node that its members cannot pass."""

    def kinds(self) -> list[Kind]:
        groups = self.groups
        helpers = groups.size + np.arange(len(groups.weights))
        return [
            (groups.members, helpers[groups.owners], 1.0, np.inf, 0.0),
            (groups.members, helpers[groups.owners], -1.0, 0.0, np.inf),
            (helpers, GROUND, 0.0, groups.weights, groups.weights),
        ]

    def helpers(self, b: Floats) -> Floats:
        return np.asarray(
            np.maximum.reduceat(np.abs(b[..., self.groups.members]), self.groups.starts[:-1], -1)
        )

    def facing(self, face: Face) -> Floats:
        return np.where(np.where(face.x == 0, face.force, face.x) < 0, -1.0, 1.0)

    def value(self, b: Floats, lambdas: Floats) -> Floats:
        return np.asarray(lambdas * (self.helpers(b) @ self.groups.weights))

    def entry(self, pull: Floats) -> Floats:
        """Where groups overlap, only the largest is exact, and the others may be too high."""
        groups, outward = self.groups, np.maximum(pull * (self.upper > 0), -pull * (self.lower < 0))
        alone = groups.least(groups.sums(outward) / groups.weights)
        return np.minimum(alone, self.threshold(pull, self.rest)) if groups.overlap else alone

    def select(self, indices: Ints) -> MaximumPenalty:
        return MaximumPenalty(
            self.unit, self.lower[indices], self.upper[indices], self.groups.select(indices)
        )
