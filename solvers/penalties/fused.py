"""The fused lasso on any graph."""

from dataclasses import dataclass

import numpy as np

from solvers.penalties.polyhedral import GROUND, Kind, Polyhedral
from solvers.types.arrays import Floats, Ints, Mask

HOPS = 4  # a run grows at its ends, so neighbours this near are solved for too


@dataclass(frozen=True, eq=False)
class FusedPenalty(Polyhedral):
    """`lambda * (sum(l1 |b|) + sum(weights |b_j - b_k|))` over the `(2, count)` edges.

    `l1` and the weights, which are positive, include `unit`. The bounds allow zero.
    """

    l1: Floats
    edges: Ints
    weights: Floats

    @classmethod
    def of(
        cls, unit: float, lower: Floats, upper: Floats, l1: Floats, edges: Ints, weights: Floats
    ) -> FusedPenalty:
        """From edges whose ends may be `GROUND`, which is a coefficient held at zero."""
        low, high = np.sort(edges, axis=0)
        grounded, inner = (low == GROUND) & (high != GROUND), (low != GROUND) & (weights > 0)
        l1 = l1 + np.bincount(high[grounded], weights[grounded], len(l1))
        return cls(unit, lower, upper, l1, edges[:, inner], weights[inner])

    def kinds(self) -> list[Kind]:
        held = np.flatnonzero(self.l1)
        return [
            (held, GROUND, 0.0, self.l1[held], self.l1[held]),
            (self.edges[0], self.edges[1], 1.0, self.weights, self.weights),
        ]

    @property
    def free(self) -> Mask:
        return np.asarray((self.l1 == 0) & (np.bincount(self.edges.ravel(), minlength=len(self.l1)) == 0))

    def value(self, b: Floats, lambdas: Floats) -> Floats:
        steps = np.abs(b[:, self.edges[0]] - b[:, self.edges[1]])
        return np.asarray(lambdas * (np.abs(b) @ self.l1 + steps @ self.weights))

    def entry(self, pull: Floats) -> Floats:
        """Only the largest is exact. The others are a guess, in proportion to their pulls."""
        alone = np.divide(np.abs(pull), self.l1, out=np.zeros(len(pull)), where=self.l1 > 0)
        shares = np.where(self.l1 > 0, alone / (alone.max(initial=0.0) or 1.0), 1.0)
        # It is at least what holds each coefficient from breaking away by itself.
        holds = self.l1 + np.bincount(self.edges.ravel(), np.tile(self.weights, 2), len(pull))
        outward = np.maximum(pull * (self.upper > 0), -pull * (self.lower < 0))
        floor = float((outward[holds > 0] / holds[holds > 0]).max(initial=0.0))
        return np.asarray(shares * self.threshold(pull, self.rest, floor))

    def closure(self, chosen: Mask) -> Mask:
        chosen = chosen.copy()
        for _ in range(HOPS):
            chosen[self.edges[:, chosen[self.edges].any(axis=0)]] = True
        return chosen

    def select(self, indices: Ints) -> FusedPenalty:
        places = np.full(len(self.l1), GROUND)
        places[indices] = np.arange(len(indices))
        parts = self.lower[indices], self.upper[indices], self.l1[indices]
        return self.of(self.unit, *parts, places[self.edges], self.weights)
