"""One answer where the lasso has many.

Adding a constant to all of a category's levels changes no prediction. With as many levels above zero
as not, it does not change the lasso's penalty either, until the nearest of them reaches zero. Which end
of that stretch a solver finds depends on where it came from, so the end of least squared norm is chosen.
"""

from dataclasses import replace

import numpy as np

from solvers.engines.continuation import certified, solve_path
from solvers.kernels.ties import shorten
from solvers.path.identification import complete_categories
from solvers.path.problem import Problem
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.path import Path, join


def untied(problem: Problem, penalty: ElasticNetPenalty, path: Path, tolerance: float) -> Path:
    """A lasso path on all rows. Folds are left alone: only their predictions count."""
    study = problem.sample.study
    if not problem.layout.categories or problem.get_training or study.bounds or not study.intercept:
        return path
    everything = np.arange(problem.loss.size)
    b, shifted = path.on(everything), np.zeros(len(path), bool)
    for levels in complete_categories(problem, problem.deviations > 0):
        for first in range(levels.start, len(everything), problem.p):
            shorten(b, first, problem.scales[levels], penalty.l1, shifted)
    if not len(changed := shifted.nonzero()[0]):
        return path
    moved = certified(problem.loss, penalty, replace(path[changed], support=everything, values=b[changed]))
    # The level that leaves zero inherits the sum of the others' errors.
    if len(path) == 1 and moved.kkt[0] > tolerance:
        return solve_path(problem.loss, penalty, path.lambdas, tolerance, moved)
    rows, sound = np.arange(len(path)), np.flatnonzero(moved.kkt <= tolerance)
    rows[changed[sound]] = len(path) + sound
    return join([path, moved])[rows]
