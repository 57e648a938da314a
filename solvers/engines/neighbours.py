"""The deviances of the many unpenalized models that differ from a fitted one by a few columns.

They share each pass over the rows, and the fitted model's Hessian. A neighbour's inverse Hessian is a
change of low rank to the shared one, and BFGS makes up for how it varies. A neighbour that is nearly
collinear, or slow to settle, is left to a fit of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
from scipy.linalg import lapack

from solvers.engines.bfgs import MOST_PASSES, batch_size, descend, spreads_of
from solvers.engines.likelihood import Likelihood
from solvers.engines.loss import Loss
from solvers.engines.restriction import Restriction
from solvers.kernels.parallel import chunks, parallel_map
from solvers.kernels.scores import weigh
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.path import Path
from solvers.types.watch import need_memory

NEWCOMERS = 48  # columns that may join the fitted model's in one Hessian
FEW_ROWS = 6000  # whose predictors stay in the cache, for a whole batch of fits
SINGULAR = 1e-9  # of a column's own curvature


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    loss: Loss
    fitted: Path

    def deviances(self, changes: Sequence[Ints]) -> Floats:
        """With each change's columns added to the fitted model's, or dropped. NaN where it is unsure."""
        loss, size, deviances = self.loss, batch_size(self.loss), np.full(len(changes), np.nan)
        for members, columns in _sharing(self._inside, changes):
            shared = (
                self._own if len(columns) == len(self._inside) else _Shared.of(loss, self.fitted, columns)
            )
            if shared is None:
                break
            alike = (list(group) for _, group in groupby(members, lambda at: len(changes[at])))
            batches = [group[start : start + size] for group in alike for start in range(0, len(group), size)]
            blocks = [np.array([changes[at] for at in batch]) for batch in batches]
            found = parallel_map(shared.deviances, blocks, 100.0 * loss.n * len(members))
            deviances[np.concatenate(batches)] = np.concatenate(found)
        return deviances

    def with_each(self, columns: Ints) -> Floats:
        """The same for adding any one of these sorted columns to a likelihood."""
        if self.loss.design.n > FEW_ROWS:
            return self.deviances(list(columns[:, None]))
        if self._own is None or not len(columns):
            return np.full(len(columns), np.nan)
        batches = [columns[some] for some in chunks(slice(0, len(columns)), batch_size(self.loss))]
        return np.concatenate(parallel_map(self._own.with_each, batches, 100.0 * self.loss.n * len(columns)))

    @cached_property
    def _inside(self) -> Ints:
        return np.unique(self.fitted.support % self.loss.design.p)

    @cached_property
    def _own(self) -> _Shared | None:
        return _Shared.of(self.loss, self.fitted, self._inside)


def _sharing(inside: Ints, changes: Sequence[Ints]) -> Iterator[tuple[list[int], Ints]]:
    """The changes in groups, narrowest first, each with the columns that its Hessian covers."""
    members: list[int] = []
    columns = set(inside.tolist())
    for at in sorted(range(len(changes)), key=lambda at: len(changes[at])):
        if len(columns) - len(inside) >= max(NEWCOMERS, len(inside) // 2):
            yield members, np.array(sorted(columns))
            members, columns = [], set(inside.tolist())
        members.append(at)
        columns.update(changes[at].tolist())
    if members:
        yield members, np.array(sorted(columns))


@dataclass(frozen=True, eq=False)
class _Shared:
    """A point has the `columns`' coefficients and then any intercepts. `inverse` is that of the fitted
    model's Hessian, padded with zeros. A change of the entries `J` adds `ways[J]' middle[J, J]^-1 ways[J]`.
    """

    loss: Loss
    part: Restriction | None  # none for least squares, where the first step is exact
    columns: Ints
    point: Floats
    inside: Mask
    value: float
    pull: Floats
    curvatures: Floats
    least: float  # eigenvalue of the fitted model's Hessian, at a unit diagonal
    inverse: Floats
    ways: Floats
    middle: Floats

    @classmethod
    def of(cls, loss: Loss, fitted: Path, columns: Ints) -> _Shared | None:
        """None if the fitted model's own Hessian is nearly singular."""
        working, part = loss.indices(columns), None
        point, inside = fitted.on(working), np.isin(working, fitted.support)
        if isinstance(loss, Likelihood):
            part = Restriction(loss, working)
            point = part.pack(fitted.intercepts, point)
            inside = np.append(inside, np.ones(point.size - len(inside), bool))
            hessian = part.anchored(part.hessian(part.eta(point[0])), np.ones(len(working), bool))
            [value], [pull] = part.evaluate(point)
        else:
            hessian, value = loss.gram_of(columns), fitted.deviance[0] / 2
            pull = loss.null_pull[columns] - hessian @ point[0]
        own, inverse = np.ix_(inside, inside), np.zeros(hessian.shape)
        inverse[own], least = _inverse(hessian[own])
        if not least > SINGULAR:
            return None
        ways, middle = inverse.copy(), -inverse
        ways[~inside] = np.eye(len(hessian))[~inside] - hessian[~inside] @ inverse
        middle[~inside] = ways[~inside] @ hessian
        return cls(
            loss,
            part,
            columns,
            point[0],
            inside,
            value,
            pull,
            hessian.diagonal(),
            least,
            inverse,
            ways,
            middle,
        )

    @np.errstate(all="ignore")
    def deviances(self, changes: Ints) -> Floats:
        """For a row of columns each."""
        loss, count = self.loss, len(changes)
        need_memory(8 * count * len(self.point) * (2 * MOST_PASSES + 3 * changes.shape[1]), "a search's fits")
        offsets = len(self.columns) * np.arange(loss.predictors)[:, None]
        own = (np.searchsorted(self.columns, changes)[:, None] + offsets).reshape(count, -1)
        drops, middle = self.inside[own[:, 0]], self.middle[own[:, :, None], own[:, None]]
        signs, used = np.where(drops, -1, 1)[:, None, None], np.tile(self.inside, (count, 1))
        used[np.arange(count)[:, None], own] = ~drops[:, None]
        sizes = np.where(drops[:, None], self.inverse.diagonal()[own], self.curvatures[own])
        inverses, least = _inverses(signs * middle, sizes)
        ways, regular = self.ways[own], least * self.least > SINGULAR
        weighted = signs * inverses @ ways

        def metric(pulls: Floats) -> Floats:
            change = np.einsum("cj,cjm->cm", np.vecdot(ways, pulls[:, None]), weighted)
            return np.asarray((pulls @ self.inverse + change) * used)

        # The first step goes to the minimum of the fitted model's quadratic.
        pulls, points = np.tile(self.pull, (count, 1)), self.point * used
        steps = metric(pulls) + np.einsum("cj,cjm->cm", self.point[own], weighted) * used
        if self.part is None:
            costs = np.einsum("ci,cij,cj->c", self.point[own], inverses, self.point[own])
            return np.where(regular, 2 * self.value + costs - np.vecdot(steps, pulls), np.nan)
        part, start = self.part, (points, np.where(drops, np.inf, self.value), pulls)
        spreads, steps = spreads_of(part, used), steps * regular[:, None]
        return descend(part.whole, lambda at, _: part.evaluate(at), metric, spreads, start, steps, regular)

    @np.errstate(all="ignore")
    def with_each(self, columns: Ints) -> Floats:
        """A point is the fitted model's, and then its own column's coefficients. So none of the work is
        spent on the others' columns."""
        assert self.part is not None
        part, loss, count, m = self.part, self.part.whole, len(columns), len(self.point)
        k, n = loss.predictors, loss.design.n
        z = loss.design.select(columns).columns(np.arange(n))[:, None]

        def inner_pulls(scores: Floats) -> Floats:
            pulls = part.design.dots(scores.reshape(-1, n)).reshape(len(scores), k * part.design.p)
            return part.pack(scores.sum(axis=2), pulls)

        def evaluate(points: Floats, live: Mask) -> tuple[Floats, Floats]:
            (intercepts, b), own = part.unpack(points[:, :m]), z[live]
            eta = part.design.times(part.by_predictor(b)).reshape(-1, k, n)
            eta += points[:, m:, None] * own
            eta += intercepts[:, :, None] + (0.0 if loss.offset is None else loss.offset)
            losses, scores = loss.family.loss(eta, loss.y)
            values = weigh(losses, scores, loss.weights)[0]
            return values, np.hstack([inner_pulls(scores), np.vecdot(scores, own)])

        curvature = loss.family.curvature(eta := part.eta(self.point), loss.y)
        weights = np.nan_to_num([[curvature(i, j) * loss.weights for j in range(k)] for i in range(k)])
        cross = inner_pulls((z[:, None] * weights).reshape(-1, k, n)).reshape(count, k, m)
        blocks = (z[:, 0] ** 2 @ weights.reshape(-1, n).T).reshape(count, k, k)
        blocks += (k > 1) * np.einsum("ckk->c", blocks)[:, None, None] / k  # as `anchored` does
        coupling = cross @ self.inverse
        inverses, least = _inverses(blocks - coupling @ cross.mT, np.einsum("ckk->ck", blocks))

        def metric(pulls: Floats) -> Floats:
            own = np.vecdot(inverses, (pulls[:, m:] - np.vecdot(coupling, pulls[:, None, :m]))[:, None])
            return np.hstack([pulls[:, :m] @ self.inverse - np.einsum("ck,ckm->cm", own, coupling), own])

        points, regular = (
            np.tile(np.append(self.point, np.zeros(k)), (count, 1)),
            least * self.least > SINGULAR,
        )
        scores = np.nan_to_num(loss.family.loss(eta[None], loss.y)[1][0] * loss.weights)
        pulls = np.hstack([np.tile(self.pull, (count, 1)), z[:, 0] @ scores.T])
        spreads = np.hstack(
            [spreads_of(part, np.ones((count, m), bool)), np.tile(loss.spread[columns, None], k)]
        )
        start, steps = (points, np.full(count, self.value), pulls), metric(pulls) * regular[:, None]
        return descend(loss, evaluate, metric, spreads, start, steps, regular)


@np.errstate(all="ignore")
def _inverse(matrix: Floats) -> tuple[Floats, float]:
    """Of a symmetric matrix; and about its least eigenvalue at a unit diagonal, or 0 if it is singular."""
    if not len(matrix):
        return matrix, 1.0
    scales = np.outer(*[1 / np.sqrt(matrix.diagonal())] * 2)
    root, failed = lapack.dpotrf(np.nan_to_num(matrix * scales))
    if failed:
        return matrix, 0.0
    upper = lapack.dpotri(root)[0]
    return (upper + np.triu(upper, 1).T) * scales, 1 / upper.diagonal().max()


def _inverses(matrices: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Of a stack of symmetric matrices; and their least eigenvalues, on the scale of these diagonals."""
    with np.errstate(all="ignore"):
        scales = 1 / np.sqrt(sizes[:, :, None] * sizes[:, None])
        scaled = np.nan_to_num(matrices * scales, posinf=0.0, neginf=0.0)
    least = np.linalg.eigvalsh(scaled).min(axis=1, initial=1.0)
    scaled[least <= SINGULAR], scales[least <= SINGULAR] = np.eye(sizes.shape[1]), 0.0
    return np.linalg.inv(scaled) * scales, least
