"""The fit with no penalty: least squares, or the plain generalized linear model."""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve, lapack, solve_triangular

from solvers.design.matrix import Design
from solvers.engines.continuation import certified
from solvers.engines.dependence import VANISHED, null_combination
from solvers.engines.least_squares import LeastSquares
from solvers.engines.likelihood import suits_products
from solvers.engines.loss import Loss
from solvers.engines.separation import MANY, can_separate, refuse_complete_separation, refuse_separation
from solvers.kernels.parallel import chunks
from solvers.penalties.conjugate import ConjugatePenalty
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Refusal, TooLarge, quoted
from solvers.types.path import Path

COLLINEAR = 1e-7  # the least share of a column's length that the earlier ones must leave over, as in R
MOST_COLUMNS = 12_000


def solve_plain(
    loss: Loss,
    columns: Ints,
    lower: Floats,
    upper: Floats,
    tolerance: float,
    start: Path | None = None,
    thorough: bool = True,
) -> tuple[Path, Floats]:
    """The fit on these non-constant columns, and their `triangle`. Refuses if it is not unique or finite."""
    require_rows(loss, columns)
    penalty, point = _unpenalized(loss, columns, lower, upper)
    if len(columns) > MANY and not loss.design.is_dense and can_separate(loss):
        # Sweeps find a separation long before the dense Gram matrix is factored.
        return _descended(loss, penalty, point, tolerance, start, thorough), triangle(loss, columns)[0]
    root, condition = triangle(loss, columns)
    if not len(columns):
        return point, root
    if isinstance(loss, LeastSquares):
        b = lapack.dpotrs(root, loss.null_pull[columns])[0]
        # The residuals bring back the digits that the Gram matrix lost.
        for _ in range(0 if condition < 1e5 else 2):
            b += lapack.dpotrs(root, loss.evaluate_rows(columns, b[None]).pull[0, columns])[0]
        if ((lower[columns] <= b) & (b <= upper[columns])).all():
            return certified(loss, penalty, replace(point, values=b[None])), root
    if suits_products(loss, len(columns)) and condition < 1e10 and np.isinf([lower, upper]).all():
        start = _by_products(loss, penalty, point, tolerance, start, root)
        if start.meets(tolerance):
            refuse_separation(loss, penalty, start, thorough)
            return start, root
    return _descended(loss, penalty, point, tolerance, start, thorough), root


def plain_point(
    loss: Loss, columns: Ints, lower: Floats, upper: Floats, tolerance: float, start: Path | None = None
) -> Path:
    """The same fit alone, unless it is hard to tell from a separation. For thousands of levels, its triangle
    would be nearly all of the work."""
    require_rows(loss, columns)
    if not (loss.swept and _are_independent(loss, columns)):
        return solve_plain(loss, columns, lower, upper, tolerance, start, thorough=False)[0]
    return _descended(loss, *_unpenalized(loss, columns, lower, upper), tolerance, start, thorough=False)


def _unpenalized(loss: Loss, columns: Ints, lower: Floats, upper: Floats) -> tuple[ElasticNetPenalty, Path]:
    """The bounds that hold all other columns at zero, and the null model on these."""
    working = loss.indices(columns)
    used = np.zeros(loss.size, bool)
    used[working] = True
    point = replace(loss.null, lambdas=np.zeros(1), support=working, values=np.zeros((1, len(working))))
    return ElasticNetPenalty.none(np.where(used, lower, 0.0), np.where(used, upper, 0.0)), point


def _descended(
    loss: Loss, penalty: ElasticNetPenalty, point: Path, tolerance: float, start: Path | None, thorough: bool
) -> Path:
    working, aims = point.support, np.array([0.5 * tolerance * loss.pull_scale])
    start = start or replace(point, values=penalty.rest[None, working])
    found = loss.minimize(penalty.select(working), working, point.lambdas, aims, start)
    point = replace(point, intercepts=found.intercepts, values=found.values)
    refuse_separation(loss, penalty, point, thorough)
    return certified(loss, penalty, point)


def _by_products(
    loss: Loss, penalty: ElasticNetPenalty, point: Path, tolerance: float, start: Path | None, root: Floats
) -> Path:
    """By conjugate gradients, a few digits at a time, since a separation shows long before the last.

    It stops short where Hessians would be quicker."""
    basis, working = lapack.dtrtri(root)[0].T, point.support
    conjugate = ConjugatePenalty.of(penalty.select(working), basis, np.ones(len(root)), np.zeros(len(root)))
    for aim in (*(loose for loose in (1e-2, 1e-3, 1e-4) if loose > tolerance), tolerance):
        found = loss.minimize(
            conjugate, working, point.lambdas, np.array([0.5 * aim * loss.pull_scale]), start or point
        )
        point = start = certified(
            loss, penalty, replace(point, intercepts=found.intercepts, values=found.values)
        )
        refuse_complete_separation(loss, penalty, point)
        if not point.meets(aim):
            break
    return point


def _are_independent(loss: Loss, columns: Ints) -> bool:
    """Whether sweeps show that they are. Refuses a combination that the rows show to be nothing."""
    end = null_combination(loss.null_hessian(columns), loss.spread[columns])
    if np.abs(end).max() < VANISHED:
        return True
    order = np.argsort(np.abs(end))
    _refuse_if_spanned(loss, columns[order], -end[order[:-1]] / end[order[-1]])
    return False


def require_rows(loss: Loss, columns: Ints) -> None:
    """Refuse, from their count alone, columns that have no fit without a penalty."""
    count = len(columns) + loss.intercept
    if count > loss.n:
        raise Refusal(
            f"With no penalty, {count} coefficients need at least as many rows, and there are {loss.n}: "
            "the columns are collinear. Use ridge or the lasso with a positive lambda, or fewer features.",
            "features",
        )
    if count > MOST_COLUMNS:
        raise TooLarge(f"A fit with no penalty takes up to {MOST_COLUMNS} columns, not {count}.", "features")


def triangle(loss: Loss, columns: Ints) -> tuple[Floats, float]:
    """The upper triangle `R` with `R'R = Z'WZ`, and that matrix's condition. Refuses collinear columns."""
    require_rows(loss, columns)
    if not len(columns):
        return np.zeros((0, 0)), 1.0
    lengths = loss.spread[columns]
    gram = loss.gram_of(columns) / lengths
    gram /= lengths[:, None]
    norm = np.abs(gram).sum(axis=0).max()
    root, failed = lapack.dpotrf(gram.T, clean=True)
    weak = np.flatnonzero(root.diagonal()[: failed - 1 if failed else None] < 10 * COLLINEAR)
    if len(weak) or failed:
        last = int(weak[0]) if len(weak) else failed - 1
        _refuse_if_spanned(
            loss, columns[: last + 1], cho_solve((root[:last, :last], False), gram[:last, last])
        )
    elif (inverse_condition := lapack.dpocon(root, norm)[0]) > 1e-10:
        return root * lengths, 1 / inverse_condition

    root = triangle_from_rows(loss.design.select(columns), loss.row_weights()) / lengths
    for last in np.flatnonzero(np.abs(root.diagonal()) < COLLINEAR)[:1]:
        _refuse_if_spanned(loss, columns[: last + 1], solve_triangular(root[:last, :last], root[:last, last]))
    return root * lengths, np.inf


def triangle_from_rows(design: Design, weights: Floats) -> Floats:
    """By QR, a chunk of rows at a time: slower than from the Gram matrix, with twice its digits."""
    rows, root = np.flatnonzero(weights), np.zeros((design.p, design.p))
    for chunk in chunks(slice(0, len(rows)), max(4 * design.p, 2048)):
        block = design.columns(rows[chunk]) * np.sqrt(weights[rows[chunk]])
        root = np.asarray(np.linalg.qr(np.concatenate([root, block.T]), mode="r"))
        design.release()
    return root


def _refuse_if_spanned(loss: Loss, columns: Ints, shares: Floats) -> None:
    """Refuse if the last column is this combination of the others, all at unit length."""
    combination = np.append(shares, -1.0) / loss.spread[columns]
    order = np.argsort(columns)
    left = loss.design.select(columns[order]).times(combination[None, order])[0]
    if np.sqrt(loss.row_weights() @ (left * left)) < 2 * COLLINEAR:
        partners = [loss.names[j] for j in columns[:-1][np.abs(shares) > 1e-6]]
        raise Refusal(
            f"Column {quoted([loss.names[columns[-1]]])} is collinear with {quoted(partners)}, so the fit "
            "with no penalty is not unique. Leave one of them out, or use ridge with a positive lambda.",
            "features",
        )
