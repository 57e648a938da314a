"""The regularization path, in the caller's terms."""

from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from solvers.engines.loss import needs_screening
from solvers.engines.plain import plain_point, solve_plain
from solvers.engines.separation import can_separate, refuse_complete_separation, refuse_separation
from solvers.families.base import Family, Label
from solvers.kernels.parallel import parallel_map
from solvers.path.identification import complete_categories, identified
from solvers.path.method import PATH_TOLERANCE, Grid, Method
from solvers.path.problem import Problem
from solvers.path.sample import RowCounts, Sample
from solvers.path.study import Study
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.selection.quality import Quality
from solvers.selection.shortfalls import convergence_notices, existing
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Notice, Refusal
from solvers.types.path import Path


@dataclass(frozen=True, eq=False)
class Trace:
    """`names`, `scales` and `coefficients`, `(features, K, L)`, cover the features that are ever non-zero.

    `intercepts` is `(K, L)`. `norm_ratio` is NaN where the fit with no penalty is not unique.
    """

    method: Method
    objective: str
    family: Family
    classes: tuple[Label, ...] | None
    lambdas: Floats
    names: list[str]
    scales: Floats
    intercepts: Floats
    coefficients: Floats
    norm_ratio: Floats
    quality: Quality
    counts: RowCounts
    kkt: Floats
    converged: bool
    notices: list[Notice]


def trace(study: Study, method: Method, grid: Grid, *, tolerance: float | None = None) -> Trace:
    method, tolerance = method.settled(), tolerance or PATH_TOLERANCE
    problem = method.posed(Problem.of(Sample.of(study), method.penalized))
    notices, lambdas, sample = problem.notices(), grid.of(method, problem), problem.sample
    if sample.family.is_least_squares and not method.own_loss:  # It needs no start, so it runs alongside.
        steps: list[Any] = [
            partial(_path, problem, method, lambdas, tolerance),
            partial(unshrunk_norm, problem, method),
        ]
        (path, told), unshrunk = parallel_map(call, steps, problem.p**3 / 10)
    else:
        path, told = _path(problem, method, lambdas, tolerance)
        unshrunk = unshrunk_norm(problem, method, path[-1:])
    path = path.trimmed()
    quality = Quality.of(problem, path, method.degrees_of_freedom(problem, path), method.own_loss)
    if not method.linear:
        path = replace(path, support=path.support[:0], values=path.values[:, :0])
    columns = problem.columns_of(path)
    intercepts, values = problem.in_data_units(path)
    predictor, column = np.divmod(path.support, max(problem.p, 1))
    coefficients = np.zeros((len(columns), problem.predictors, len(path)))
    coefficients[np.searchsorted(columns, column), predictor] = values.T
    missed = convergence_notices(path, tolerance)
    return Trace(
        method,
        method.objective(study.convention, sample.family.is_least_squares),
        sample.family,
        sample.classes,
        path.lambdas,
        list(map(problem.names.__getitem__, columns.tolist())),
        problem.scales[columns],
        np.ascontiguousarray(intercepts.T),
        coefficients,
        np.linalg.norm(path.values, method.ratio_norm, axis=1) / unshrunk,
        quality,
        sample.counts,
        path.kkt,
        not missed and (grid.lambdas is None or len(path) == len(lambdas)),
        notices + told + missed,
    )


def _path(problem: Problem, method: Method, lambdas: Floats, tolerance: float) -> tuple[Path, list[Notice]]:
    if not method.penalized:
        columns = identified(problem, np.arange(problem.p))
        return solve_plain(problem.loss, columns, *problem.bounds, tolerance)[0], []
    path, ended = existing(method.path(problem, lambdas, tolerance))
    if path.lambdas[-1] == 0 and method.linear:
        refuse_separation(problem.loss, ElasticNetPenalty.none(*problem.bounds), path[-1:])
    return path, ended + method.notices(problem, path[-1:])


def unshrunk_norm(problem: Problem, method: Method, near: Path | None = None) -> float:
    """The norm of the coefficients with no penalty, or NaN if they are not unique.

    Adding a constant to all of a category's levels, or to all of a column's classes, changes no
    prediction. The path tends to the constant that makes the norm least, so that is the one used.
    """
    loss, norm, columns = problem.loss, method.ratio_norm, identified(problem, np.arange(problem.p))
    if not method.linear or needs_screening(
        len(columns) * problem.predictors, problem.n * problem.predictors
    ):
        return np.nan
    if not method.own_loss and _has_pure_level(problem, columns):
        return np.nan
    start = near and _without_first_levels(problem, near, columns)
    try:
        if near and near.deviance[0] < loss.null.deviance[0] / 10:
            refuse_complete_separation(loss, ElasticNetPenalty.none(*problem.bounds), near)
        if method.own_loss:
            point = method.own_loss.plain(problem, columns, start)
        else:
            # A separation among light rows pulls so little that a looser fit would stop short of it.
            weights = problem.sample.weights
            lightest = max(weights.min() / weights.mean(), 1e-6) if can_separate(loss) else 1.0
            # Nearly equal columns, or an outlier, leave directions that pull as little.
            point = plain_point(loss, columns, *problem.bounds, min(1e-6 * lightest, 1e-10), start)
            if not point.meets(1e-9):
                return np.nan
    except Refusal:
        return np.nan
    b = point.on(np.arange(loss.size)).reshape(problem.predictors, problem.p)
    middle = np.median if norm == 1 else np.mean
    if not problem.sample.study.bounds:
        if problem.predictors > 1:
            b -= middle(b, axis=0)
        for levels in complete_categories(problem, problem.deviations > 0) if loss.intercept else []:
            b[:, levels] -= _least_shift(b[:, levels], problem.scales[levels], norm)
    return float(np.linalg.norm(b.ravel(), norm)) or np.nan


def _has_pure_level(problem: Problem, columns: Ints) -> bool:
    """Whether a level lacks an outcome. That is the usual separation, and takes no fit to find."""
    if not (problem.layout.categories and can_separate(problem.loss)):
        return False
    sample, (lower, upper) = problem.sample, problem.layout.bounds
    if problem.predictors > 1:
        outcomes, open_ = sample.y == np.arange(problem.predictors)[:, None], np.isinf(lower)
    else:
        outcomes, open_ = sample.family.escape(sample.y) != np.array([[1], [-1]]), np.isinf([upper, lower])
    # A first level has no column, and escapes by way of all the others.
    movable = np.isin(np.arange(problem.p), columns) if sample.study.bounds else problem.deviations > 0
    lacking = ((problem.layout.design.dots(1.0 * outcomes) == 0) & open_).any(axis=0) & movable
    return any(lacking[levels].any() for levels in problem.layout.categories)


def _least_shift(b: Floats, scales: Floats, norm: int) -> Floats:
    """The multiple of `scales`, for each row of `b`, whose removal leaves the least norm."""
    if norm == 2:
        return np.outer(b @ scales / (scales @ scales), scales)
    effects = b / scales
    below = scales[effects.argsort(axis=1)].cumsum(axis=1)
    medians = (below < below[:, -1:] / 2).sum(axis=1)  # weighted by the scales
    return np.sort(effects, axis=1)[np.arange(len(b)), medians, None] * scales


def _without_first_levels(problem: Problem, point: Path, columns: np.ndarray) -> Path | None:
    """The same predictions from only these columns, as a warm start."""
    if problem.sample.study.bounds or not problem.loss.intercept:
        return None
    b = point.on(np.arange(problem.loss.size)).reshape(problem.predictors, problem.p)
    for levels in complete_categories(problem, problem.deviations > 0):
        scales = problem.scales[levels]
        b[:, levels] -= np.outer(b[:, levels.start] / scales[0], scales)
    return replace(point, support=problem.loss.indices(columns), values=b[:, columns].reshape(1, -1))
