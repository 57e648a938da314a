"""Ridge's leave-one-out residuals, from the one decomposition of all rows.

Without a row, the Gram matrix changes by rank one, and lambda by a factor: a formula follows both. If
columns are standardized, each one's penalty also shrinks by that row's small share of its variance.
A geometric series in those shares follows that.
"""

import numpy as np

from solvers.engines.least_squares import LeastSquares
from solvers.kernels.parallel import chunks, parallel_map, shares
from solvers.path.problem import Problem
from solvers.types.arrays import Floats, Ints
from solvers.types.watch import need_memory

LEAST_LEFT = 1e-7  # of a row's leverage or a variance: less has lost its digits
LARGEST_SHARE = 0.5  # past this, the series is slower than a refit
NEGLIGIBLE = 1e-5  # the series' first term to be left out


def ridge_residuals(problem: Problem, lambdas: Floats) -> Floats | None:
    """Each row's residual in the fit without it, as `(lambdas, rows)`. NaN for a row that needs refitting."""
    ridge = problem.ridge
    rescaled = bool(problem.sample.study.standardize and lambdas.any())
    if not (ridge.decomposable and ridge.unbounded) or (rescaled and ridge.rotation):
        return None
    loss = ridge.rotation.loss if ridge.rotation else problem.loss
    assert isinstance(loss, LeastSquares)
    need_memory(8 * len(lambdas) * (loss.n + 64 * loss.size), "the held-out residuals")
    spectrum, out = ridge.spectrum, np.empty((len(lambdas), loss.n))
    stretch = _stretch(problem, loss) if lambdas.any() else np.ones(loss.n)
    basis, pulls = spectrum.basis, spectrum.basis @ loss.null_pull
    images = loss.gram_of(np.arange(loss.size)) @ basis.T if rescaled else basis.T

    def series(rows: Ints) -> tuple[Floats, Floats]:
        """For `u` = `(G + penalty)^-1 z`: `z'u` and the fit `c'u`, at each row and lambda."""
        z, scales = loss.design.columns(rows).T, lambdas * stretch[rows, None]
        scores, terms = (z @ basis.T)[:, None], 0
        if rescaled:
            lost = _lost_shares(problem, rows)
            scales /= 1 - loss.weights[rows, None]
            terms = int(np.log(NEGLIGIBLE) / np.log(np.nan_to_num(lost).max(initial=NEGLIGIBLE)))  # 1 or more
        inverse = spectrum.inverse(scales.ravel()).reshape(*scales.shape, len(basis))
        # `u` is `shrunk @ basis + extra`, which is only formed to find the next term.
        shrunk, extra = scores * inverse, np.zeros((1, 1, loss.size))
        for _ in range(terms):
            extra = (np.tensordot(shrunk, basis, 1) + extra) * lost[:, None]
            shrunk = (scores - np.tensordot(extra, images, 1)) * inverse
        return np.vecdot(shrunk, scores) + np.vecdot(
            extra, z[:, None]
        ), shrunk @ pulls + extra @ loss.null_pull

    @np.errstate(all="ignore")
    def solve(span: slice) -> None:
        for chunk in chunks(span, max(4, 60_000 // (len(lambdas) * loss.size + 1))):
            lengths, fits = series(np.arange(chunk.start, chunk.stop))
            left = 1 - loss.weights[chunk] * (loss.intercept + lengths.T)
            out[:, chunk] = (loss.y[chunk] - loss.y_centre - fits.T) / np.where(
                left > LEAST_LEFT, left, np.nan
            )

    parallel_map(solve, shares(loss.n, 10.0 * out.size * loss.size))
    return out


@np.errstate(all="ignore")
def _stretch(problem: Problem, loss: LeastSquares) -> Floats:
    """Without a row, the same lambda weighs this many times as much against the rows that are left."""
    study, weights = problem.sample.study, loss.weights
    if study.convention != "glmnet":
        return np.ones(loss.n) if study.convention == "rss" else 1 - weights
    kept = 1 - weights * ((loss.y - loss.y_centre) / loss.y_spread) ** 2 / (1 - weights * study.intercept)
    return np.asarray((1 - weights) ** 1.5 / np.sqrt(np.where(kept > 1e-3, kept, np.nan)))


def _lost_shares(problem: Problem, rows: Ints) -> Floats:
    """The share of each column's sum of squares that goes with each row; NaN if it is too much."""
    weights, variances = problem.weights[rows, None], problem.deviations**2
    lost = weights / (1 - weights) * (problem.layout.design.columns(rows).T - problem.means) ** 2
    lost[:, variances == 0] = 0
    lost[lost > (1 - LEAST_LEFT) * variances] = np.nan  # The column becomes a constant.
    for levels in problem.layout.categories if problem.sample.study.standardize is True else []:
        lost[:, levels] = lost[:, levels].sum(axis=1)[:, None] / max(np.count_nonzero(variances[levels]), 1)
    lost *= problem.factor**2
    return np.where(lost > LARGEST_SHARE, np.nan, lost)
