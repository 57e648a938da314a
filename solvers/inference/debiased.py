"""The debiased lasso (Zhang and Zhang; van de Geer et al.), for least squares with few rows to a column.

Each coefficient is estimated along a score: what is left of its column after a regression on the others
that a lasso picks for it. The usual form lets shrinkage leak in twice, and so misses large coefficients
too often. Here that regression is refitted with no penalty, and the score is also made orthogonal to
the columns that clearly matter for the response.
"""

import numpy as np
from scipy.linalg import lstsq, qr, solve_triangular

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
    roots, rows = np.sqrt(problem.weights), problem.n - loss.intercept
    x = problem.design.select(varying).columns(np.arange(problem.n))
    x *= roots
    x /= loss.spread[varying, None]
    y = (loss.y - loss.y_centre) * roots

    # A column that noise brought in would take some of the noise with it, so only clear ones count.
    selected, _, own = _orthogonalized(x, np.searchsorted(varying, point.trimmed().support))
    noise = point.deviance[0] / max(rows - len(selected), 1)
    clear, basis, own = _orthogonalized(x, selected[(own @ y) ** 2 > 2 * np.log(len(x) or 1) * noise])
    if (df := rows - len(clear)) < 2:
        raise Refusal("The lasso leaves no rows to measure the noise by. Give a larger lambda.", "lambda")
    variance = float(((y - basis @ y @ basis) ** 2).sum()) / df
    rough = x.astype(np.float32)  # enough to find the columns that resemble each other, at twice the speed

    def estimate(block: slice) -> Floats:
        scores = _scores(x, rough, np.arange(block.start, block.stop))
        here = np.flatnonzero((block.start <= clear) & (clear < block.stop))
        at = clear[here] - block.start
        kept = own[here] * np.vecdot(own[here], scores[at])[:, None]
        scores -= scores @ basis.T @ basis
        scores[at] += kept
        slopes = np.vecdot(scores, x[block])
        slopes[np.abs(slopes) < 10 * COLLINEAR**2] = np.nan
        return np.array([scores @ y / slopes, np.sqrt(variance * np.vecdot(scores, scores)) / np.abs(slopes)])

    table = np.full((2, problem.p), np.nan)
    table[:, varying] = np.hstack(parallel_map(estimate, chunks(slice(0, len(x)), BLOCK), x.size * 2.0))
    table[:, varying] /= (loss.spread * problem.scales)[varying]
    return table[0], table[1], df, variance * problem.total_weight


def _orthogonalized(x: Floats, columns: Ints) -> tuple[Ints, Floats, Floats]:
    """Independent ones among these columns, a basis of their span, and the direction that each alone has."""
    vectors, root, order = qr(x[columns].T, mode="economic", pivoting=True)
    rank = int((np.abs(root.diagonal()) > COLLINEAR).sum())
    basis = vectors[:, :rank].T
    own = solve_triangular(root[:rank, :rank], basis)
    return columns[order[:rank]], basis, own / np.linalg.norm(own, axis=1, keepdims=True)


def _scores(x: Floats, rough: np.ndarray, columns: Ints) -> Floats:
    """Each of these unit columns, less its fit on those that a square-root lasso picks for it."""
    level = np.sqrt(np.log(max(len(x), 2)) / x.shape[1])
    scores, residuals, working = x[columns], x[columns], [np.arange(0)] * len(columns)
    pending = np.arange(len(columns))
    for _ in range(ROUNDS):
        pulls = np.abs(residuals[pending].astype(np.float32) @ rough.T)
        pulls[np.arange(len(pending)), columns[pending]] = 0
        limits = level * np.linalg.norm(residuals[pending], axis=1)
        unsettled = np.flatnonzero(pulls.max(axis=1) > SLACK * limits)
        pending = pending[unsettled]
        for row, at in zip(unsettled, pending, strict=True):
            passing = np.flatnonzero(pulls[row] > 0.9 * limits[row])
            working[at] = np.union1d(working[at], passing[np.argsort(-pulls[row, passing])[:NEWCOMERS]])
            residuals[at], scores[at] = _left_over(x[working[at]], x[columns[at]], level)
    return scores


def _left_over(x: Floats, y: Floats, level: float) -> Floats:
    """The residuals of the lasso whose lambda is `level` times their length, and those of its refit."""
    gram, pull, ones = x @ x.T, x @ y, np.ones(len(x))
    solver = ElasticNetPenalty(1.0, -np.inf * ones, np.inf * ones, ones, 0 * ones).solver(gram, 0 * ones)
    lambdas = np.array([level])
    for _ in range(30):
        b = solver.solve(pull[None], lambdas, 1e-3 * lambdas)[0]
        length = np.sqrt(max(1 - b @ (2 * pull - gram @ b), COLLINEAR**2))
        if level * length > 0.97 * lambdas[0]:
            break
        lambdas[0] = level * length
    fits, used = np.array([b, 0 * b]), np.flatnonzero(b)
    fits[1, used] = lstsq(gram[used][:, used], pull[used], lapack_driver="gelsy", check_finite=False)[0]
    residuals = y - fits @ x
    return np.asarray(residuals * (np.linalg.norm(residuals[1]) > COLLINEAR))
