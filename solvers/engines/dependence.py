"""Whether thousands of sparse columns are independent, without a factor of their Gram matrix."""

import numpy as np

from solvers.design.factored import FactoredGram
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats

SWEPT = 1e-10  # the tolerance of sweeps that stand in for a factor
VANISHED = 1e-5  # what is left of a coefficient that no dependence holds up
LEVEL = 1e-9  # of its sum of squares: a column with less variance may be a constant


def null_combination(gram: FactoredGram, lengths: Floats) -> Floats:
    """Where a fit to a response of zeros ends from a random start, for columns at unit length.

    Only independent columns surely end at zero. Slow sweeps may stop short of it."""
    m, curvatures = len(lengths), gram.diagonal / lengths
    sweeper = ElasticNetPenalty.none(np.full(m, -np.inf), np.full(m, np.inf)).sweeper(gram)
    sweeper.hands_over = False  # The caller has a factor of its own to fall back on.
    b = np.random.default_rng(0).normal(size=(4, m)) / lengths
    level = gram.diagonal <= LEVEL * gram.factors.gross  # Sweeps would take its rounding for a curvature.
    for tolerance in (VANISHED / 30, SWEPT):  # Most are seen to be independent by the first.
        b = sweeper.solve(np.zeros((1, m)), np.zeros(4), np.full(4, tolerance * np.median(curvatures)), b)
        if np.abs(ends := np.where(level, 1.0, b * lengths)).max() < VANISHED:
            break
    return np.asarray(ends[np.linalg.norm(ends, axis=1).argmax()])
