"""A lasso whose weights and bounds change with lambda: the second stage of VISA and the relaxed lasso."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from solvers.kernels import active_set
from solvers.penalties.base import Penalty
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.watch import checkpoint


@dataclass(frozen=True, eq=False)
class ReweightedPenalty(Penalty):
    """At each of the decreasing `stations`, the coefficients in that row of `eased` have `share` of
    their weight `l1`. The others have all of it or, if `closed`, are held at zero."""

    proportional = False

    l1: Floats
    stations: Floats
    eased: Mask
    share: float
    closed: bool

    @cached_property
    def plain(self) -> ElasticNetPenalty:
        return ElasticNetPenalty(self.unit, self.lower, self.upper, self.l1, 0 * self.l1)

    @property
    def free(self) -> Mask:
        return self.closure(self.plain.free) if self.closed else self.plain.free

    def eased_at(self, lambdas: Floats) -> Mask:
        """A waypoint takes the row of the station that it leads to."""
        return np.asarray(self.eased[np.searchsorted(-self.stations, -lambdas)])

    def at(self, lambdas: Floats) -> tuple[Floats, Floats, Floats]:
        """The weights, and the lower and upper bounds, with a row for each lambda."""
        eased = self.eased_at(lambdas)
        movable = eased | (not self.closed)
        weights = np.where(eased, self.share * self.l1, self.l1)
        return weights, np.where(movable, self.lower, 0.0), np.where(movable, self.upper, 0.0)

    def value(self, b: Floats, lambdas: Floats) -> Floats:
        weights, lower, upper = self.at(lambdas)
        outside = ((b < lower) | (b > upper)).any(axis=1) & self.closed
        return np.where(outside, np.inf, lambdas * (np.abs(b) * weights).sum(axis=1))

    def violations(self, pull: Floats, b: Floats, lambdas: Floats) -> Floats:
        out = np.zeros(pull.shape) if self.closed else self.plain.violations(pull, b, lambdas)
        used = np.flatnonzero(self.eased.any(axis=0))
        eased = self.plain.select(used).violations(pull[:, used], b[:, used], self.share * lambdas)
        out[:, used] = np.where(self.eased_at(lambdas)[:, used], eased, out[:, used])
        return out

    def entry(self, pull: Floats) -> Floats:
        return np.zeros(len(pull)) if self.closed else self.plain.entry(pull)

    def holds(self, low: Floats, high: Floats) -> Mask:
        return np.asarray(self.plain.holds(low, high) | self.closed)

    def closure(self, chosen: Mask) -> Mask:
        return np.asarray(chosen | self.eased.any(axis=0))

    def select(self, indices: Ints) -> ReweightedPenalty:
        lower, upper, l1 = (part[indices] for part in (self.lower, self.upper, self.l1))
        return replace(self, lower=lower, upper=upper, l1=l1, eased=self.eased[:, indices])

    def solver(self, gram: Floats, start: Floats) -> ReweightedSolver:
        return ReweightedSolver(self, gram, start)


class ReweightedSolver:
    """One Cholesky factor serves all lambdas, and is updated as the support changes."""

    def __init__(self, penalty: ReweightedPenalty, gram: Floats, start: Floats) -> None:
        self.penalty, self.gram = penalty, np.ascontiguousarray(gram)
        self.b, self.active = start.copy(), active_set.empty_set(len(start))

    def solve(self, linear: Floats, lambdas: Floats, aims: Floats) -> Floats:
        out, l2 = np.empty((len(lambdas), len(self.b))), np.zeros(len(self.b))
        linear, (l1, lower, upper) = np.ascontiguousarray(linear), self.penalty.at(lambdas)
        for k in range(len(lambdas)):
            checkpoint()
            at, c = slice(k, k + 1), linear[min(k, len(linear) - 1), None]
            active_set.confine(lower[k], upper[k], self.b, self.active)
            terms = (l1[k], l2, lower[k], upper[k], lambdas[at], aims[at])
            active_set.solve(self.gram, c, *terms, self.b, self.active, out[at])
        return out
