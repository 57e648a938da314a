"""One answer where the lasso has many.

Adding a constant to all of a category's levels changes no prediction. With as many levels above zero
as not, it does not change the lasso's penalty either, until the nearest of them reaches zero. Which end
of that stretch a solver finds depends on where it came from, so the end of least squared norm is chosen.
"""

from dataclasses import replace

import numpy as np

from solvers.engines.continuation import certified, solve_path
from solvers.path.identification import complete_categories
from solvers.path.problem import Problem
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats
from solvers.types.path import Path, join


def untied(problem: Problem, penalty: ElasticNetPenalty, path: Path, tolerance: float) -> Path:
    """A lasso path on all rows. Folds are left alone: only their predictions count."""
    study = problem.sample.study
    if not problem.layout.categories or problem.get_training or study.bounds or not study.intercept:
        return path
    everything = np.arange(problem.loss.size)
    found = path.on(everything)
    b = found.copy()
    for levels in complete_categories(problem, problem.deviations > 0):
        for first in range(0, len(everything), problem.p):
            span = slice(first + levels.start, first + levels.stop)
            b[:, span] = _shortest_end(b[:, span], problem.scales[levels], penalty.l1[span])
    if not len(changed := np.flatnonzero((b != found).any(axis=1))):
        return path
    moved = certified(problem.loss, penalty, replace(path[changed], support=everything, values=b[changed]))
    # The level that leaves zero inherits the sum of the others' errors.
    if len(path) == 1 and moved.kkt[0] > tolerance:
        return solve_path(problem.loss, penalty, path.lambdas, tolerance, moved)
    rows, sound = np.arange(len(path)), np.flatnonzero(moved.kkt <= tolerance)
    rows[changed[sound]] = len(path) + sound
    return join([path, moved])[rows]


def _shortest_end(b: Floats, scales: Floats, l1: Floats) -> Floats:
    effects, costs = b / scales, l1 * scales
    best, least, total = b, None, costs.sum()
    for sign in (1, -1):
        ahead = sign * effects > 0
        if not (tied := np.abs(2 * (ahead @ costs) - total) < 1e-12 * total).any():
            continue
        if least is None:
            least = np.where((b == 0).any(axis=1), (1 - 1e-9) * (b * b).sum(axis=1), np.inf)
        step = sign * np.where(ahead, sign * effects, np.inf).min(axis=1, keepdims=True)
        end = (effects - np.where(tied[:, None], step, 0.0)) * scales
        shorter = tied & ((norms := (end * end).sum(axis=1)) < least)
        best, least = np.where(shorter[:, None], end, best), np.where(shorter, norms, least)
    return best
