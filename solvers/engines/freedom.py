"""Ridge's effective degrees of freedom, without a decomposition.

Where one category has most of the columns, its levels are eliminated at once, since they share no rows.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csc_array, hstack

from solvers.design.blocks import Sparse
from solvers.design.factored import FactoredGram
from solvers.design.matrix import Design
from solvers.kernels.parallel import parallel_map
from solvers.types.arrays import Floats

LEAST = 1e-8  # lambda, as a share of the softest level's curvature; lower ones leave the same freedom


def freedom_by_elimination(
    gram: FactoredGram, l2: Floats, lambdas: Floats, most_work: float
) -> Floats | None:
    """The count of coefficients, less the trace of `(gram + penalty)^-1 penalty`, if that is worth trying."""
    runs = [np.arange(first, last) for first, last, _ in gram.categories if l2[first:last].all()]
    levels = max(runs, key=len, default=np.arange(0))
    rest, q = np.delete(np.arange(len(l2)), levels), gram.factors.q
    if not runs or len(lambdas) * len(rest) ** 3 > most_work:
        return None
    # The intercept is the last of the rest.
    border, own = hstack([gram.matrix[:, rest], csc_array(q)], format="csr"), np.append(l2[rest], 0.0)
    corner = np.vstack([border[rest].toarray(), np.append(q[rest], 1.0)])
    corner += 1e-12 * np.diag(corner.diagonal() * (own == 0))  # Unpenalized columns may be collinear.
    rows = np.arange(len(levels))
    across = Design(len(levels), [Sparse.of(border[levels])], [np.arange(len(own))])
    if across.entries_per_row > across.p / 6:
        across = Design.of(across.columns(rows))
    stiffness = gram.factors.gross[levels] / l2[levels]

    def freedom(lambda_: float) -> float:
        shares = 1 / (stiffness + lambda_)
        once, twice = (across.gram(rows, shares**power / l2[levels], ones=False) for power in (1, 2))
        root, failed = lapack.dpotrf((corner + np.diag(lambda_ * own) - once).T, overwrite_a=True)
        half = lapack.dpotri(root, overwrite_c=True)[0].T  # of the inverse, with its whole diagonal
        trace = 2 * np.vdot(half, twice) + half.diagonal() @ (own - twice.diagonal())
        return np.nan if failed else float(len(l2) - lambda_ * (shares.sum() + trace))

    floored = np.maximum(lambdas, LEAST * stiffness.min()).tolist()
    return np.array(parallel_map(freedom, floored, len(lambdas) * len(rest) ** 3 / 100))


def freedom_by_inverse(gram: Floats, l2: Floats, lambdas: Floats) -> Floats:
    """The same from a dense matrix. It is NaN where rounding could show, as with collinear columns."""
    out = np.full(len(lambdas), np.nan)
    for k, lambda_ in enumerate(lambdas):
        matrix = gram.copy()
        np.fill_diagonal(matrix, diagonal := gram.diagonal() + lambda_ * l2)
        root, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
        if not failed:
            inverse = lapack.dtrtri(root, overwrite_c=True)[0]
            variances = np.einsum("ij,ij->i", inverse, inverse)
            lost = lambda_ * l2 @ variances
            # Variance inflation costs the inverse digits, and a difference near zero would lose more.
            if diagonal @ variances < 1e8 and lost < len(l2) - 1e-3:
                out[k] = len(l2) - lost
    return out
