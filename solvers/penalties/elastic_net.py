"""The elastic net, which includes the lasso, ridge and no penalty at all."""

from dataclasses import dataclass

import numpy as np

from solvers.design.factored import FactoredGram
from solvers.design.matrix import Design
from solvers.kernels import active_set, net
from solvers.kernels.parallel import chunks
from solvers.penalties.base import Penalty
from solvers.penalties.sweeper import Sweeper
from solvers.types.arrays import Floats, Ints, Mask

_STRETCH = 120_000_000  # lambdas times entries of the Gram matrix: about a second's work


@dataclass(frozen=True, eq=False)
class ElasticNetPenalty(Penalty):
    """`lambda * sum(l1 |b| + l2 b^2 / 2)`; `l1` and `l2` already include `unit`."""

    sweeps = True

    l1: Floats
    l2: Floats

    @classmethod
    def none(cls, lower: Floats, upper: Floats) -> ElasticNetPenalty:
        return cls(1.0, lower, upper, np.zeros(len(lower)), np.zeros(len(lower)))

    @property
    def terms(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.l1, self.l2, self.lower, self.upper

    @property
    def free(self) -> Mask:
        return np.asarray((self.l1 == 0) & (self.l2 == 0))

    def value(self, b: Floats, lambdas: Floats) -> Floats:
        return net.values(np.ascontiguousarray(b), self.l1, self.l2, lambdas)

    def violations(self, pull: Floats, b: Floats, lambdas: Floats) -> Floats:
        return net.violations(np.ascontiguousarray(pull), np.ascontiguousarray(b), *self.terms, lambdas)

    def entry(self, pull: Floats) -> Floats:
        return net.entries(np.ascontiguousarray(pull), *self.terms)

    def holds(self, low: Floats, high: Floats) -> Mask:
        return np.asarray(np.maximum(self.entry(low), self.entry(high)) <= 1)

    def select(self, indices: Ints) -> ElasticNetPenalty:
        return ElasticNetPenalty(
            self.unit, self.lower[indices], self.upper[indices], self.l1[indices], self.l2[indices]
        )

    def solver(self, gram: Floats, start: Floats) -> ActiveSetSolver:
        return ActiveSetSolver(self, gram, start)

    def sweeper(self, gram: FactoredGram, rough: bool = True) -> Sweeper:
        return Sweeper(gram, self.terms, self.select, rough)


class ActiveSetSolver:
    """Keeps its solution and Cholesky factor from one call to the next."""

    def __init__(self, penalty: ElasticNetPenalty, gram: Floats, start: Floats) -> None:
        self.terms = penalty.terms
        self.gram = np.ascontiguousarray(gram)
        self.b = np.clip(start, penalty.lower, penalty.upper)
        self.active = active_set.empty_set(len(start))
        self.last = np.empty(0), np.empty(0)

    def times(self, b: Floats) -> Floats:
        """Products with the Gram matrix, which are known already for the last solutions."""
        solutions, products = self.last
        return products if np.array_equal(b, solutions) else Design.of(self.gram).times(b)

    def solve(self, linear: Floats, lambdas: Floats, aims: Floats) -> Floats:
        out = np.empty((len(lambdas), len(self.b)))
        linear = np.require(linear, requirements=["C", "W"])  # A read-only one would compile anew.
        # A kernel cannot be stopped, so a large one gets a few lambdas at a time.
        for part in chunks(slice(0, len(lambdas)), max(4, _STRETCH // (self.gram.size + 1))):
            own = linear[part] if len(linear) > 1 else linear, *self.terms, lambdas[part], aims[part]
            self.last = out[part], active_set.solve(self.gram, *own, self.b, self.active, out[part])
        return out
