"""The debiased lasso (Zhang and Zhang; van de Geer et al.), for least squares with few rows to a column.

Each coefficient is estimated along a score: the part of its column that a lasso on the other columns
leaves over. The score is also made orthogonal to the other selected columns, so that none of their
shrinkage leaks in, which is what makes the usual form miss large coefficients.
"""

import numpy as np
from scipy.linalg import qr, solve_triangular

from solvers.engines.least_squares import LeastSquares
from solvers.engines.plain import COLLINEAR
from solvers.kernels.parallel import chunks, parallel_map
from solvers.path.problem import Problem
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Refusal
from solvers.types.path import Path

BLOCK = 128  # columns whose scores are checked with one matrix product
NEWCOMERS = 40
ROUNDS = 6
SLACK = 1.1  # The bias grows with a score's largest correlation, so the last tenth of it is not chased.


def debias(problem: Problem, point: Path) -> tuple[Floats, Floats, int, float]:
    """Estimates and standard errors in the data's units, their degrees of freedom, and the dispersion.

    They are NaN for a column that is constant, or that a few others reproduce.
    """
    loss, varying = problem.loss, np.flatnonzero(problem.deviations)
    assert isinstance(loss, LeastSquares)
    roots = np.sqrt(problem.weights)
    x = problem.design.select(varying).columns(np.arange(problem.n))
    x *= roots
    x /= loss.spread[varying, None]
    y = (loss.y - loss.y_centre) * roots

    selected = np.searchsorted(varying, point.trimmed().support)
    basis, root, order = qr(x[selected].T, mode="economic", pivoting=True)
    rank = int((np.abs(root.diagonal()) > COLLINEAR).sum())
    selected, basis = selected[order[:rank]], basis[:, :rank].T
    if (df := problem.n - rank - loss.intercept) < 1:
        raise Refusal("The lasso leaves no rows to measure the noise by. Give a larger lambda.", "lambda")
    # What each selected column has that the other selected ones lack.
    own = solve_triangular(root[:rank, :rank], basis)
    own /= np.linalg.norm(own, axis=1, keepdims=True)
    variance = float(point.deviance[0]) / df

    def estimate(block: slice) -> Floats:
        scores = _scores(x, np.arange(block.start, block.stop))
        here = np.flatnonzero((block.start <= selected) & (selected < block.stop))
        at = selected[here] - block.start
        kept = own[here] * np.vecdot(own[here], scores[at])[:, None]
        scores -= scores @ basis.T @ basis
        scores[at] += kept
        slopes = np.vecdot(scores, x[block])
        slopes[np.abs(slopes) < COLLINEAR**2] = np.nan
        return np.array([scores @ y / slopes, np.sqrt(variance * np.vecdot(scores, scores)) / np.abs(slopes)])

    table = np.full((2, problem.p), np.nan)
    table[:, varying] = np.hstack(parallel_map(estimate, chunks(slice(0, len(x)), BLOCK), x.size * 20.0))
    table[:, varying] /= (loss.spread * problem.scales)[varying]
    return table[0], table[1], df, variance * problem.total_weight


def _scores(x: Floats, columns: Ints) -> Floats:
    """What a square-root lasso on the other unit columns leaves of each of these."""
    level = np.sqrt(np.log(max(len(x), 2)) / x.shape[1])
    scores, working = x[columns], [np.arange(0)] * len(columns)
    pending = np.arange(len(columns))
    for _ in range(ROUNDS):
        pulls = np.abs(scores[pending] @ x.T)
        pulls[np.arange(len(pending)), columns[pending]] = 0
        limits = level * np.linalg.norm(scores[pending], axis=1)
        unsettled = np.flatnonzero(pulls.max(axis=1) > SLACK * limits)
        for row, at in zip(unsettled, pending := pending[unsettled], strict=True):
            passing = np.flatnonzero(pulls[row] > 0.9 * limits[row])
            others = np.union1d(working[at], passing[np.argsort(-pulls[row, passing])[:NEWCOMERS]])
            b = _square_root_lasso(x[others], x[columns[at]], level)
            scores[at], working[at] = (0 if b is None else x[columns[at]] - b @ x[others]), others
    return scores


def _square_root_lasso(x: Floats, y: Floats, level: float) -> Floats | None:
    """The lasso whose lambda is `level` times its own residual's length; None if that vanishes."""
    gram, pull, ones = x @ x.T, (x @ y)[None], np.ones(len(x))
    solver = ElasticNetPenalty(1.0, -np.inf * ones, np.inf * ones, ones, 0 * ones).solver(gram, 0 * ones)
    lambdas = np.array([level])
    for _ in range(100):
        b = solver.solve(pull, lambdas, 1e-3 * lambdas)[0]
        length = np.sqrt(max(1 - b @ (2 * pull[0] - gram @ b), 0.0))
        if length < 10 * COLLINEAR:
            return None
        if level * length > 0.97 * lambdas[0]:
            break
        lambdas[0] = level * length
    return np.asarray(b)
