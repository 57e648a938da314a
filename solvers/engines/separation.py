"""Separation: an unpenalized direction along which the loss falls for ever, so that no fit exists.

Newton's method ends far out along such a direction, where the loss is flat. Flat directions are
cheap to find; a linear program then decides whether one of them really separates. With
very many coefficients, the fit itself is first made into such a direction, which needs no Hessian.
"""

from typing import TypeGuard

import numpy as np
from scipy.linalg import lapack

from solvers.engines.dependence import VANISHED, null_combination
from solvers.engines.likelihood import Likelihood
from solvers.engines.loss import Loss
from solvers.engines.restriction import Restriction
from solvers.penalties.base import Penalty
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Refusal, quoted
from solvers.types.path import Path
from solvers.types.watch import checkpoint

FLAT = 1e-4  # curvature, as a share of the null model's
SLACK = 1e-6
MANY = 1000  # free coefficients, whose Hessians take longer than a few hundred products
MOST_TRIED = 300
SURE = 5.0  # the margin, on the predictor's scale, of a row that may be separated


def can_separate(loss: Loss) -> TypeGuard[Likelihood]:
    return isinstance(loss, Likelihood) and (loss.predictors > 1 or bool(loss.family.escape(loss.y).any()))


def refuse_complete_separation(loss: Loss, penalty: Penalty, point: Path) -> None:
    """Refuse if this solution already has every row right, so that any multiple of it is better."""
    if can_separate(loss) and len(free := _free(loss, penalty)):
        _refuse(loss, free, _itself(Restriction(loss, free), penalty, point))


def refuse_separation(loss: Loss, penalty: Penalty, point: Path, thorough: bool = True) -> None:
    """Refuse if the fit at `point` escapes along the coefficients that `penalty` leaves free.

    Unless `thorough`, so many flat ones that the linear program could take minutes are refused untried."""
    if not can_separate(loss):
        return
    free = _free(loss, penalty)
    if not len(free) or ((kept := _kept_curvatures(loss, point))[loss.weights > 0] > 2 * FLAT).all():
        return
    refuse_complete_separation(loss, penalty, point)  # A loose fit may not have gone flat yet.
    suspects = _unheld(loss, free, kept)
    fewer = 0 < len(suspects) < len(free)  # than have just been tried
    direction = _itself(Restriction(loss, suspects), penalty, point) if fewer else None
    if direction is None and len(suspects) > MANY:
        direction = _rectified(Restriction(loss, suspects), penalty, point)
    if direction is None and len(suspects) and len(suspects := _flat_coefficients(loss, suspects, point)):
        if not thorough and len(suspects) > MOST_TRIED:
            raise Refusal(
                f"The fit with no penalty is all but flat in {len(suspects)} coefficients.", "features"
            )
        direction = _separating_direction(Restriction(loss, suspects), penalty, point)
    _refuse(loss, suspects, direction)


def _refuse(loss: Loss, suspects: Ints, direction: Floats | None) -> None:
    if direction is not None:
        moves = np.zeros(loss.size)
        moves[suspects] = direction[: len(suspects)] * loss.spread[suspects]
        # A move that all classes share changes nothing.
        size = np.ptp(moves.reshape(loss.predictors, -1), axis=0) if loss.predictors > 1 else np.abs(moves)
        order = np.argsort(-size)[: int((size > 1e-6 * size.max()).sum())]
        names = list(dict.fromkeys(loss.names[j] for j in order.tolist()))
        raise Refusal(
            f"There is separation along {quoted(names)}: some rows are predicted perfectly, so "
            "unpenalized coefficients would be infinite. Penalize those features, merge thin levels, or "
            "leave them out.",
            "features",
        )


def _free(loss: Loss, penalty: Penalty) -> Ints:
    unbounded = np.isinf(penalty.lower) | np.isinf(penalty.upper)
    return np.flatnonzero(penalty.free & unbounded & (loss.spread > 0))


@np.errstate(all="ignore")
def _kept_curvatures(loss: Likelihood, point: Path) -> Floats:
    """The least share of its curvature at the null model that each row has kept, in any direction."""
    part, curvatures = Restriction(loss, point.support), []
    for each in (point, loss.null):
        eta = part.eta(part.pack(each.intercepts, each.on(point.support))[0])
        curvatures.append(loss.family.mean(eta) if len(eta) > 1 else loss.family.curvature(eta, loss.y)(0, 0))
    shares = np.where(curvatures[0] > 0, curvatures[0] / np.maximum(curvatures[1], 0.0), 0.0)
    return np.asarray(np.fmin(np.atleast_2d(np.nan_to_num(shares)).min(axis=0), 1.0))


def _unheld(loss: Likelihood, free: Ints, kept: Floats) -> Ints:
    """The free coefficients that the rows may leave room to move, if that is far quicker to tell than which
    of them have gone flat."""
    if loss.predictors > 1:  # One Gram matrix bounds the curvature between all classes.
        design, rows = loss.design.select(np.unique(free % loss.design.p)), np.flatnonzero(loss.weights)
        grams = (
            design.gram(rows, each[rows], ones=loss.intercept) for each in (loss.weights, loss.weights * kept)
        )
        return free[:0] if _is_definite(_gap(*grams)) else free
    if len(free) <= MANY or not loss.swept:
        return free
    gram = loss.factored_gram(free, loss.weights * (kept > 2 * FLAT))
    return np.asarray(free[~(np.abs(null_combination(gram, loss.spread[free])) < VANISHED)])


def _flat_coefficients(loss: Likelihood, free: Ints, point: Path) -> Ints:
    """The free coefficients in any direction that has lost its curvature since the null model."""
    working = np.union1d(free, point.trimmed().support)
    at = np.ix_(*[np.searchsorted(working, free)] * 2)
    if _is_definite(gap := _gap(loss.hessian(working, loss.null)[at], loss.hessian(working, point)[at])):
        return free[:0]
    values, vectors = np.linalg.eigh(gap)
    return free[np.abs(vectors[:, values <= 0]).max(axis=1, initial=0.0) > 1e-4]


def _gap(before: Floats, after: Floats) -> Floats:
    """A matrix that is positive along the directions that have not gone flat."""
    scale = 1 / np.sqrt(np.maximum(before.diagonal(), 1e-300))
    # Directions that were flat from the start are collinear, not separating: the ridge keeps them out.
    return np.asarray((after - FLAT * before) * np.outer(scale, scale) + 1e-11 * np.eye(len(scale)))


def _is_definite(matrix: Floats) -> bool:
    return not lapack.dpotrf(matrix.T, clean=False)[1]


def _margins(part: Restriction, direction: Floats, rows: Ints) -> Floats:
    """How a step along `direction` helps each row, as `(constraints, rows)`. Separation has none negative."""
    loss = part.whole
    change = (part.eta(direction) - (0.0 if loss.offset is None else loss.offset))[:, rows]
    if loss.predictors > 1:
        return np.asarray(change[loss.y[rows].astype(int), np.arange(len(rows))] - change)
    escape = loss.family.escape(loss.y[rows])
    return np.concatenate([np.where(escape == 0, sign, escape) * change for sign in (1, -1)])


def _constraints(part: Restriction, rows: Ints, kinds: Ints) -> Floats:
    """The rows of the linear map behind `_margins`, for these pairs of a row and a kind of constraint."""
    loss = part.whole
    distinct, back = np.unique(rows, return_inverse=True)
    columns = part.design.columns(distinct).T[back]
    if loss.predictors > 1:
        classes = np.eye(loss.predictors)
        signs = classes[loss.y[rows].astype(int)] - classes[kinds]
    else:
        escape = loss.family.escape(loss.y[rows])
        signs = np.where(escape == 0, 1 - 2 * kinds, escape)[:, None]
    return part.pack(signs, (signs[:, :, None] * columns[:, None, :]).reshape(len(rows), -1)[:, part.slots])


def _box(part: Restriction, penalty: Penalty) -> tuple[Floats, Floats, Floats]:
    """The size of a unit step in each entry of a point, and how far the bounds let it go each way."""
    reach = part.pack(np.ones((1, part.predictors)), 1 / part.whole.spread[None, part.working])[0]
    low, high = -reach, reach.copy()
    low[: len(part.working)] *= np.isinf(penalty.lower[part.working])
    high[: len(part.working)] *= np.isinf(penalty.upper[part.working])
    return reach, low, high


def _within(direction: Floats, reach: Floats, low: Floats, high: Floats) -> Floats:
    return np.clip(direction / max(np.abs(direction / reach).max(), 1e-300), low, high)


def _as_direction(part: Restriction, point: Path) -> Floats:
    return np.asarray(part.pack(point.intercepts, point.on(np.arange(part.whole.size))[:, part.working])[0])


def _itself(part: Restriction, penalty: Penalty, point: Path) -> Floats | None:
    """Under complete separation, the fit itself is a separating direction."""
    direction = _within(_as_direction(part, point), *_box(part, penalty))
    margins = _margins(part, direction, np.flatnonzero(part.whole.weights))
    return direction if margins.min() >= 0 and margins.max() > 1e-4 else None


def _rectified(part: Restriction, penalty: Penalty, point: Path) -> Floats | None:
    """The fit, less the least change that leaves it no effect on the rows that it is not sure of; if that
    separates."""
    from scipy.sparse.linalg import LinearOperator, lsqr  # slow to import, and rarely needed

    rows, box, direction = np.flatnonzero(part.whole.weights), _box(part, penalty), _as_direction(part, point)
    margins, reach = _margins(part, direction, rows), box[0]
    held = (margins < SURE) & (margins != 0)

    def forward(step: Floats) -> Floats:
        checkpoint()
        return (_margins(part, step * reach, rows) * held).ravel()

    def backward(shares: Floats) -> Floats:
        return _total_margin(part, rows, shares.reshape(held.shape) * held) * reach

    operator = LinearOperator((held.size, len(reach)), forward, backward, dtype=np.float64)
    for _ in range(6):
        change = lsqr(operator, (margins * held).ravel(), atol=1e-11, btol=1e-11, iter_lim=500)[0]
        margins = _margins(part, direction := direction - change * reach, rows)
        if margins.max() < 1:
            break
        scaled = _margins(part, found := _within(direction, *box), rows)
        if scaled.min() >= -SLACK and scaled.max() > 1e-2:
            return found
        if not (margins[~held] < 0).any():
            break
        held |= margins < 0.1
    return None


def _separating_direction(part: Restriction, penalty: Penalty, point: Path) -> Floats | None:
    from scipy.optimize import linprog  # slow to import, and rarely needed

    rows, (reach, low, high) = np.flatnonzero(part.whole.weights), _box(part, penalty)

    margins = _margins(part, _within(_as_direction(part, point), reach, low, high), rows)

    # Maximize the sum of all margins, adding the constraints that each answer breaks.
    total = _total_margin(part, rows, np.full(margins.shape, 1 if part.predictors > 1 else 0.5))
    constraints = np.empty((0, len(reach)))
    for _ in range(100):
        checkpoint()
        kinds, at = np.unravel_index(np.argsort(margins, axis=None)[: 100 + 2 * len(reach)], margins.shape)
        constraints = np.concatenate([constraints, _constraints(part, rows[at], kinds)])
        found = linprog(-total, -constraints, np.zeros(len(constraints)), bounds=np.column_stack([low, high]))
        if found.x is None or -found.fun < 1e-4:
            return None
        margins = _margins(part, found.x, rows)
        if margins.min() >= -SLACK:
            return np.asarray(found.x)
    return None


def _total_margin(part: Restriction, rows: Ints, shares: Floats) -> Floats:
    """The gradient of the sum of the margins, each times its share."""
    loss = part.whole
    signs = np.zeros((loss.predictors, loss.design.n))
    if loss.predictors > 1:
        signs[:, rows] = shares.sum(axis=0) * (loss.y[rows] == np.arange(loss.predictors)[:, None]) - shares
    else:
        escape = loss.family.escape(loss.y[rows])
        signs[0, rows] = np.where(escape == 0, shares[0] - shares[1], escape * shares.sum(axis=0))
    return np.asarray(
        part.pack(signs.sum(axis=1)[None], part.design.dots(signs).reshape(1, -1)[:, part.slots])[0]
    )
