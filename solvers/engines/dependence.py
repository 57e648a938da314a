"""Whether thousands of sparse columns are independent, without a factor of their Gram matrix."""

import numpy as np

from solvers.design.factored import FactoredGram
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats

SWEPT = 1e-10  # the tolerance of sweeps that stand in for a factor
VANISHED = 1e-5  # what is left of a coefficient that no dependence holds up


def null_combination(gram: FactoredGram, lengths: Floats) -> Floats:
    """Where a fit to a response of zeros ends from a random start, for columns at unit length.

    Only independent columns surely end at zero. Slow sweeps may stop short of it."""
    m, curvatures = len(lengths), gram.diagonal / lengths
    sweeper = ElasticNetPenalty.none(np.full(m, -np.inf), np.full(m, np.inf)).sweeper(gram)
    sweeper.hands_over = False  # The caller has a factor of its own to fall back on.
    starts, aim = np.random.default_rng(0).normal(size=(4, m)) / lengths, SWEPT * np.median(curvatures)
    ends = sweeper.solve(np.zeros((1, m)), np.zeros(4), np.full(4, aim), starts) * lengths
    return np.asarray(ends[np.linalg.norm(ends, axis=1).argmax()])
