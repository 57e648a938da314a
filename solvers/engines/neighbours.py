"""The deviances of the many unpenalized models that differ from a fitted one by a few columns.

They share each pass over the rows, and the fitted model's Hessian. A neighbour's inverse Hessian is a
change of low rank to the shared one, and BFGS makes up for how it varies. A neighbour that is nearly
collinear, or slow to settle, is left to a fit of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from solvers.engines.bfgs import MOST_PASSES, batch_size, descend
from solvers.engines.likelihood import Likelihood
from solvers.engines.loss import Loss
from solvers.engines.restriction import Restriction
from solvers.kernels.parallel import parallel_map
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.path import Path
from solvers.types.watch import need_memory

NEWCOMERS = 48  # columns that may join the fitted model's in one Hessian
SINGULAR = 1e-9  # of a column's own curvature


def neighbouring_deviances(loss: Loss, fitted: Path, changes: Sequence[Ints]) -> Floats:
    """With each change's columns added to those of `fitted`, or dropped from them. NaN where it is unsure."""
    deviances, inside = np.full(len(changes), np.nan), np.unique(fitted.support % loss.design.p)
    for members, columns in _sharing(inside, changes):
        if (shared := _Shared.of(loss, fitted, columns)) is None:
            break
        size = batch_size(loss)
        alike = (list(group) for _, group in groupby(members, lambda at: len(changes[at])))
        batches = [group[start : start + size] for group in alike for start in range(0, len(group), size)]
        blocks = [np.array([changes[at] for at in batch]) for batch in batches]
        found = parallel_map(shared.deviances, blocks, 100.0 * loss.n * len(members))
        deviances[np.concatenate(batches)] = np.concatenate(found)
    return deviances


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
    def of(cls, loss: Loss, fitted: Path, columns: Ints) -> "_Shared | None":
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
        [inverse[own]], [least] = _inverses(hessian[own][None], hessian.diagonal()[None, inside])
        if not least > SINGULAR:
            return None
        left = (np.eye(len(hessian)) - hessian @ inverse) * ~inside[:, None]
        ways, middle = left + inverse, left @ hessian - inverse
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
        values = np.where(drops, np.inf, self.value)
        return descend(self.part, metric, used, points, values, pulls, steps * regular[:, None], regular)


def _inverses(matrices: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Of a stack of symmetric matrices; and their least eigenvalues, on the scale of these diagonals."""
    with np.errstate(all="ignore"):
        scales = 1 / np.sqrt(sizes[:, :, None] * sizes[:, None])
        scaled = np.nan_to_num(matrices * scales, posinf=0.0, neginf=0.0)
    least = np.linalg.eigvalsh(scaled).min(axis=1, initial=1.0)
    scaled[least <= SINGULAR], scales[least <= SINGULAR] = np.eye(sizes.shape[1]), 0.0
    return np.linalg.inv(scaled) * scales, least
