"""Ridge's leave-one-out residuals, from the one decomposition of all rows.

Without a row, the Gram matrix changes by rank one, and lambda by a factor: a formula follows both. If
columns are standardized, each one's penalty also changes by that row's small share of its variance.
A geometric series in those shares follows that. What a row's own penalty changes is smooth in lambda,
so it is found at a dozen or two, which give the others.
"""

from collections.abc import Iterator
from itertools import count, takewhile

import numpy as np
from scipy.linalg import qr, solve_triangular

from solvers.engines.least_squares import LeastSquares
from solvers.engines.ridge import Spectrum
from solvers.kernels.parallel import chunks, parallel_map, shares
from solvers.path.problem import Problem
from solvers.types.arrays import Floats, Ints
from solvers.types.watch import need_memory

LEAST_LEFT = 1e-7  # of a row's leverage or a variance: less has lost its digits
LARGEST_SHARE = 0.5  # past this, the series is slower than a refit
NEGLIGIBLE = 1e-5  # the series' first term to be left out
MISSED = 1e-7  # the share of that change that interpolation may miss
MOST_GRADING = 1e10  # between two columns' variances: past this, a decomposition loses the smaller
FEW = 12  # lambdas, which are not worth interpolating
CELLS = 60_000  # rows times columns in a chunk, which then stays in the cache


def ridge_residuals(problem: Problem, lambdas: Floats) -> Floats | None:
    """Each row's residual in the fit without it, as `(lambdas, rows)`. NaN for a row that needs refitting."""
    ridge = problem.ridge
    rescaled = bool(problem.sample.study.standardize and lambdas.any())
    if not (ridge.decomposable and ridge.unbounded) or (rescaled and ridge.rotation):
        return None
    if ridge.grading > MOST_GRADING and (lambdas.any() or ridge.rotation):
        return None
    loss = ridge.rotation.loss if ridge.rotation else problem.loss
    assert isinstance(loss, LeastSquares)
    need_memory(8 * len(lambdas) * (loss.n + 64 * loss.size), "the held-out residuals")
    spectrum, out = ridge.spectrum, np.empty((len(lambdas), loss.n))
    if ridge.grading > MOST_GRADING:  # With no penalty, the columns may be put on one scale.
        spectrum = Spectrum.of(loss.gram_of(np.arange(loss.size)), np.zeros(loss.size))
    stretch = _stretch(problem, loss) if lambdas.any() else np.ones(loss.n)
    basis, pulls = spectrum.basis, spectrum.basis @ loss.null_pull
    inverse, (nodes, interpolation) = spectrum.inverse(lambdas), _skeleton(spectrum, lambdas, stretch)
    images = loss.gram_of(np.arange(loss.size)) @ basis.T if rescaled else basis.T
    fitted = inverse[nodes] * pulls @ basis

    def series(scores: Floats, lost: Floats) -> Iterator[Floats]:
        """At each node, the change in lengths and fits where each row's penalties lose these shares."""
        sizes, weighted = np.abs(lost).max(axis=1, initial=0.0), lost * ridge.penalty.l2
        sizes[sizes > LARGEST_SHARE] = np.nan
        further = list(takewhile(len, (np.flatnonzero(sizes**k > NEGLIGIBLE) for k in count(2))))
        for node, b in zip(nodes, fitted, strict=True):
            first = scores @ (inverse[node, :, None] * basis)
            u = first.copy()
            for rows in reversed(further):  # A row with small shares takes only the last rounds, or none.
                moved = u[rows] * lost[rows]
                u[rows] = first[rows] + moved - moved @ images * inverse[node] @ basis
            u *= weighted
            yield np.where(sizes >= 0, lambdas[node] * np.stack([np.vecdot(u, first), u @ b]), np.nan)

    @np.errstate(all="ignore")
    def solve(span: slice) -> None:
        for chunk in chunks(span, max(256, CELLS // (loss.size + 1))):
            rows = np.arange(chunk.start, chunk.stop)
            scores = loss.design.columns(rows).T @ basis.T
            # For `u` = `(G + penalty)^-1 z`: the length `z'u` and the fit `c'u`, at each lambda and row.
            terms = np.stack([scores * scores, scores * pulls])
            found = inverse @ terms.mT
            if rescaled:
                kept = (1 - _lost_shares(problem, rows)) * (stretch[rows] / (1 - loss.weights[rows]))[:, None]
                found += interpolation @ np.stack(list(series(scores, 1 - kept)), axis=1)
            elif (stretch[rows] != 1).any():
                changes = (spectrum.inverse(lambdas[node] * stretch[rows]) - inverse[node] for node in nodes)
                found += interpolation @ np.stack([np.vecdot(terms, each) for each in changes], axis=1)
            left = 1 - loss.weights[chunk] * (loss.intercept + found[0])
            left[~(left > LEAST_LEFT)] = np.nan
            out[:, chunk] = (loss.y[chunk] - loss.y_centre - found[1]) / left

    parallel_map(solve, shares(loss.n, 10.0 * out.size * loss.size))
    return out


def _skeleton(spectrum: Spectrum, lambdas: Floats, stretch: Floats) -> tuple[Ints, Floats]:
    """The positions of a few lambdas, and the matrix that gives all the changes from those at these few.

    A change of penalties moves the eigenvalues, so its effect is a mixture of `lambda v / (lambda + v)^2`
    over the `v` that they pass. Pivoting finds the lambdas that span those functions."""
    values = spectrum.values[spectrum.penalized > 0]
    if len(lambdas) < FEW or not len(values):
        return np.arange(len(lambdas)), np.eye(len(lambdas))
    reach = np.fmax.reduce(np.abs(np.log(stretch.clip(1e-16))), initial=np.log(2)) + 0.2
    poles = np.exp(np.arange(np.log(values.min()) - reach, np.log(values.max()) + reach, 0.2))[:, None]
    samples = lambdas / (lambdas + poles) * (poles / (lambdas + poles))
    sizes = np.maximum(samples.max(axis=0), np.finfo(float).smallest_subnormal)
    triangle, order = qr(samples / sizes, mode="r", pivoting=True)
    rank = int((np.abs(triangle.diagonal()) > MISSED).sum())
    if not rank:
        return order[:1], np.zeros((len(lambdas), 1))
    nodes = order[:rank]
    shares = solve_triangular(triangle[:rank, :rank], triangle[:rank, np.argsort(order)])
    return nodes, shares.T * sizes[:, None] / sizes[nodes]


@np.errstate(all="ignore")
def _stretch(problem: Problem, loss: LeastSquares) -> Floats:
    """Without a row, the same lambda weighs this many times as much against the rows that are left."""
    study, weights = problem.sample.study, loss.weights
    if study.convention != "glmnet":
        return np.ones(loss.n) if study.convention == "rss" else 1 - weights
    kept = 1 - weights * ((loss.y - loss.y_centre) / loss.y_spread) ** 2 / (1 - weights * study.intercept)
    return np.asarray((1 - weights) ** 1.5 / np.sqrt(np.where(kept > 1e-3, kept, np.nan)))


def _lost_shares(problem: Problem, rows: Ints) -> Floats:
    """The share of each column's sum of squares that goes with each row; NaN if it is all of it."""
    weights, variances = problem.weights[rows, None], problem.deviations**2
    lost = weights / (1 - weights) * (problem.layout.design.columns(rows).T - problem.means) ** 2
    lost[:, variances == 0] = 0
    lost[lost > (1 - LEAST_LEFT) * variances] = np.nan  # The column becomes a constant.
    for levels in problem.layout.categories if problem.sample.study.standardize is True else []:
        lost[:, levels] = lost[:, levels].sum(axis=1)[:, None] / (np.count_nonzero(variances[levels]) or 1)
    return np.asarray(lost * problem.factor**2)
