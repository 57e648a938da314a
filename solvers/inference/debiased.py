"""The debiased lasso (Zhang and Zhang; van de Geer et al.), for least squares with few rows to a column.

Each coefficient is estimated along a score: what is left of its column after a regression on the others
that a lasso picks for it. The usual form lets shrinkage leak in twice, and so misses large coefficients
too often. Here that regression is refitted with no penalty, and the score is also made orthogonal to
the columns that clearly matter for the response.
"""

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from solvers.design.rounded import Sketch
from solvers.engines.least_squares import LeastSquares
from solvers.engines.plain import COLLINEAR
from solvers.kernels.parallel import chunks, parallel_map
from solvers.path.problem import Problem
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats, Ints, read_only
from solvers.types.errors import Refusal
from solvers.types.path import Path

BLOCK = 64  # columns whose scores are checked with one matrix product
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
    rough = Sketch(read_only(x), np.arange(len(x)))  # enough to find the columns that resemble each other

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


def _scores(x: Floats, rough: Sketch, columns: Ints) -> Floats:
    """Each of these unit columns, less its fit on those that a square-root lasso picks for it."""
    level = np.sqrt(np.log(max(len(x), 2)) / x.shape[1])
    pending = nodes = [_Node(x, column, level) for column in columns.tolist()]
    for _ in range(ROUNDS):
        residuals = np.array([node.residuals for node in pending])
        pulls = rough.dots(residuals, np.zeros(len(x)), np.ones(len(x)))[0]
        pending = [
            node for node, row in zip(pending, np.abs(pulls, out=pulls), strict=True) if node.grow(row)
        ]
        if not pending:
            break
    return np.array([node.score() for node in nodes])


class _Node:
    """One column's lasso on the `working` others, whose lambda is `level` times its residuals' length."""

    def __init__(self, x: Floats, column: int, level: float) -> None:
        self.x, self.column, self.level, self.lambda_ = x, column, level, level
        self.residuals = x[column]
        self.working, self.b, self.gram, self.pull = np.arange(0), np.zeros(0), np.zeros((0, 0)), np.zeros(0)

    def grow(self, pulls: Floats) -> bool:
        """Take in the strongest of these pulls and solve again, unless none is strong."""
        pulls[self.column], limit = 0, self.level * np.sqrt(self.residuals @ self.residuals)
        if not pulls.max() > SLACK * limit:
            return False
        # Of those that the lasso left out, only the ones that nearly enter stay.
        kept = (self.b != 0) | (pulls[self.working] > 0.9 * limit)
        pulls[self.working] = 0
        new = (pulls > 0.9 * limit).nonzero()[0]
        if len(new) > NEWCOMERS:
            new = new[np.argpartition(pulls[new], -NEWCOMERS)[-NEWCOMERS:]]
        self.working = np.concatenate([self.working[kept], new])
        others, y, ones = self.x[self.working], self.x[self.column], np.ones(len(self.working))
        self.gram, self.pull = gram, pull = others @ others.T, others @ y
        lasso = ElasticNetPenalty(1.0, -np.inf * ones, np.inf * ones, ones, 0 * ones)
        solver = lasso.solver(gram, np.concatenate([self.b[kept], np.zeros(len(new))]))
        for _ in range(30):
            self.b = b = solver.solve(pull[None], lambdas := np.array([self.lambda_]), 1e-3 * lambdas)[0]
            wanted = self.level * np.sqrt(max(1 - b @ (2 * pull - gram @ b), COLLINEAR**2))
            if wanted > 0.97 * self.lambda_:
                break
            self.lambda_ = wanted
        self.residuals = y - b @ others
        return bool(self.residuals @ self.residuals > 100 * COLLINEAR**2)

    def score(self) -> Floats:
        """The residuals of the lasso's refit, or zeros if it is perfect."""
        residuals = self.x[self.column]
        if len(used := self.b.nonzero()[0]):
            root, order, rank, _ = lapack.dpstrf(self.gram[used][:, used])
            used = used[order[:rank] - 1]
            residuals = (
                residuals - lapack.dpotrs(root[:rank, :rank], self.pull[used])[0] @ self.x[self.working[used]]
            )
        return np.asarray(residuals * (residuals @ residuals > COLLINEAR**2))
