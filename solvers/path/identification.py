"""With no penalty, a category's levels and a multinomial's classes are only determined up to a constant."""

from dataclasses import replace

import numpy as np

from solvers.path.problem import Problem
from solvers.types.arrays import Ints
from solvers.types.path import Path


def identified(problem: Problem, columns: Ints) -> Ints:
    """These columns without constants, and without the first level of each category that is there in full."""
    keep = np.isin(np.arange(problem.p), columns) & (problem.deviations > 0)
    for levels in complete_categories(problem, keep)[not problem.sample.study.intercept :]:
        keep[levels.start + keep[levels].argmax()] = False
    return np.flatnonzero(keep)


def complete_categories(problem: Problem, kept: np.ndarray) -> list[slice]:
    """The categories whose kept levels cover every row, and so add up to a constant."""
    categories = problem.layout.categories
    return [levels for levels in categories if abs(problem.means[levels] @ kept[levels] - 1) < 1e-10]


def centred_over_classes(problem: Problem, path: Path) -> Path:
    """The same unpenalized fits, with each column's coefficients summing to zero over the classes."""
    if problem.predictors == 1 or problem.sample.study.bounds:
        return path
    columns = np.unique(path.support % max(problem.p, 1))
    support = problem.loss.indices(columns)
    values = path.on(support).reshape(len(path), problem.predictors, len(columns))
    values -= values.mean(axis=1, keepdims=True)
    return replace(path, support=support, values=values.reshape(len(path), len(support)))
