"""Ridge by one decomposition, which serves every lambda.

Only the penalized columns' span matters, and it has at most `n` dimensions, so a wide problem of
any family is first rotated into a square one.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from solvers.design.matrix import Design
from solvers.design.row_products import row_products
from solvers.engines.continuation import certified, resting_point, solve_path
from solvers.engines.dual import solve_by_dual
from solvers.engines.freedom import freedom_by_elimination
from solvers.engines.least_squares import LeastSquares
from solvers.engines.loss import MOST_UNSCREENED, Loss
from solvers.kernels.curved import POWER
from solvers.penalties.dual import DualPenalty
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import EPS, Floats, Ints
from solvers.types.path import Path, join, need_path
from solvers.types.watch import checkpoint, need_memory

MOST_WORK = 2e10  # for degrees of freedom that no decomposition could give: about half a second


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A curvature matrix in the coordinates where it and the penalty are both diagonal.

    Each row of `basis` is a direction in the coefficients with curvature `values` and penalty
    `penalized`: 1, or 0 for the directions of the free coefficients.
    """

    values: Floats
    penalized: Floats
    basis: Floats

    @classmethod
    def of(cls, hessian: Floats, l2: Floats) -> Spectrum:
        free, rest = np.flatnonzero(l2 == 0), np.flatnonzero(l2)
        lengths = 1 / np.sqrt(np.where(hessian.diagonal()[free] > 0, hessian.diagonal()[free], np.inf))
        free_values, free_basis = _eigen(hessian[np.ix_(free, free)] * np.outer(lengths, lengths), 1e-13)
        free_basis *= lengths
        coupling = free_basis.T @ (free_basis @ hessian[np.ix_(free, rest)] / free_values[:, None])
        left = hessian[np.ix_(rest, rest)] - hessian[np.ix_(rest, free)] @ coupling if len(free) else hessian
        values, directions = _eigen(left / np.sqrt(np.outer(l2[rest], l2[rest])))
        directions /= np.sqrt(l2[rest])
        basis = np.zeros((len(free_values) + len(values), len(l2)))
        basis[: len(free_values), free] = free_basis
        basis[len(free_values) :, rest], basis[len(free_values) :, free] = (
            directions,
            -directions @ coupling.T,
        )
        return cls(
            np.append(free_values, values), np.repeat([0.0, 1.0], [len(free_values), len(values)]), basis
        )

    def inverse(self, lambdas: Floats) -> Floats:
        return 1 / (self.values + lambdas[:, None] * self.penalized)


def _eigen(matrix: Floats, floor: float = 0.0) -> tuple[Floats, Floats]:
    """The eigenvalues that stand above rounding, and their vectors as rows."""
    need_memory(48 * matrix.size, "a decomposition of the Gram matrix")
    values, vectors = np.linalg.eigh(matrix)
    checkpoint()
    kept = values > max(floor, 4 * np.sqrt(len(values)) * EPS) * values.max(initial=0.0)
    return values[kept], vectors.T[kept]


def _is_diagonal(matrix: Floats) -> bool:
    roots = np.sqrt(np.abs(matrix.diagonal()))
    return bool((np.abs(np.triu(matrix, 1)) < 1e-9 * np.outer(roots, roots)).all())


@dataclass(frozen=True, eq=False)
class Rotation:
    """A wide problem as a square one: the free columns, then principal components of the others."""

    loss: Loss
    l2: Floats
    free: Ints
    duals: Floats  # for each component, the row weights whose product with the design gives its loadings

    @classmethod
    def of(cls, loss: Loss, l2: Floats) -> Rotation:
        design, weights = loss.design, loss.row_weights()
        rows, free = np.flatnonzero(weights), np.flatnonzero(l2 == 0)
        roots = np.sqrt(weights[rows])
        products = row_products(design, rows, np.divide(1, l2, out=np.zeros(len(l2)), where=l2 > 0))
        values, vectors = _eigen(products * np.outer(roots, roots))
        columns, duals = np.zeros((len(free) + len(values), design.n)), np.zeros((len(values), design.n))
        columns[: len(free), rows] = design.select(free).columns(rows)
        columns[len(free) :, rows] = vectors * np.sqrt(values)[:, None] / roots
        duals[:, rows] = vectors * roots / np.sqrt(values)[:, None]
        names = [loss.names[j] for j in free.tolist()] + [""] * len(values)
        square = loss.on(Design.of(columns), names, np.append(loss.spread[free], np.sqrt(values)))
        return cls(
            square, np.tile(np.repeat([0.0, 1.0], [len(free), len(values)]), loss.predictors), free, duals
        )

    def back(self, path: Path, design: Design, l2: Floats) -> Path:
        b = path.on(np.arange(self.loss.size)).reshape(len(path) * self.loss.predictors, -1)
        values = design.dots(b[:, len(self.free) :] @ self.duals)
        values /= np.where(l2 > 0, l2, 1.0)
        values[:, self.free] = b[:, : len(self.free)]
        values = values.reshape(len(path), -1)
        return replace(path, support=np.arange(values.shape[1]), values=values)


@dataclass(frozen=True, eq=False)
class RidgeSystem:
    loss: Loss
    penalty: ElasticNetPenalty

    @property
    def decomposable(self) -> bool:
        return min(self.loss.n, self.loss.design.p) * self.loss.predictors <= MOST_UNSCREENED

    @cached_property
    def swept(self) -> bool:
        """Whether it is tall, with so many levels that sweeps beat a decomposition."""
        return self.loss.design.p <= self.loss.n and self.loss.swept

    @property
    def unbounded(self) -> bool:
        return bool(np.isinf(self.penalty.lower).all() and np.isinf(self.penalty.upper).all())

    @cached_property
    def rotation(self) -> Rotation | None:
        p = self.loss.design.p
        return Rotation.of(self.loss, self.penalty.l2[:p]) if p > self.loss.n else None

    @cached_property
    def spectrum(self) -> Spectrum:
        """Of the curvature at the null model, which for least squares is the curvature everywhere."""
        loss, l2 = (self.rotation.loss, self.rotation.l2) if self.rotation else (self.loss, self.penalty.l2)
        if self.rotation and isinstance(loss, LeastSquares) and l2.all():  # The components are orthogonal.
            return Spectrum(loss.spread**2, l2, np.eye(loss.size))
        hessian = loss.hessian(np.arange(loss.size), loss.null)
        if self.rotation and l2.all() and _is_diagonal(hessian):  # So they stay, if all rows curve alike.
            return Spectrum(hessian.diagonal().copy(), l2, np.eye(loss.size))
        return Spectrum.of(hessian, l2)

    def span(self) -> tuple[float, float]:
        """Lambdas at which the degrees of freedom are within 0.01 of none, and within 1% of the rank."""
        if self.decomposable:
            values = self.spectrum.values[self.spectrum.penalized > 0]
        else:  # Each column's own curvature gives the sum exactly, and a guess at the least.
            used = np.flatnonzero(self.penalty.l2 * self.loss.spread)
            first = (
                self.loss.hessian(used[:1], self.loss.null).sum() / (self.loss.spread[used[:1]] ** 2).sum()
            )
            values = first * self.loss.spread[used] ** 2 / self.penalty.l2[used]
        values = values[values > 1e-11 * values.max(initial=0.0)]
        if not len(values):
            return 1.0, 1e-4
        top, end = 100 * float(values.sum()), 1e-2 * float(values.min())
        if self.decomposable:
            return top, end
        # Past its softest direction, each decade gains a tenth of the last. Collinear columns gain more.
        gains = np.diff(self.freedom(end * 10.0 ** -np.arange(-1, 7)))
        decades = np.flatnonzero(gains[1:] > 0.12 * gains[:-1] + 0.05).max(initial=-2) + 2
        return top, end * 10.0 ** -int(decades)

    def freedom(self, lambdas: Floats) -> Floats:
        """The effective degrees of freedom, or NaN where they are out of reach."""
        loss, used = self.loss, np.flatnonzero(self.loss.spread)
        if self.swept and loss.predictors == 1 and len(used):
            gram, most_work = loss.null_hessian(used), 4 * len(used) ** 3 if self.decomposable else MOST_WORK
            if (found := freedom_by_elimination(gram, self.penalty.l2[used], lambdas, most_work)) is not None:
                return found
        return self.shrinkage_factors(lambdas).sum(axis=1) if self.decomposable else lambdas * np.nan

    def shrinkage_factors(self, lambdas: Floats) -> Floats:
        """For each lambda, the share of each direction that it keeps. They sum to the degrees of freedom."""
        return np.asarray(self.spectrum.inverse(lambdas) * self.spectrum.values)

    def path(self, lambdas: Floats, tolerance: float, start: Path | None, *, reported: bool = True) -> Path:
        """Unless the path is `reported`, only the smallest lambda is checked on a wide problem's own columns:
        rounding in the rotation matters most there."""
        loss, penalty = self.loss, self.penalty

        def iterated(lambdas: Floats, start: Path | None) -> Path:
            return solve_path(loss, penalty, lambdas, tolerance, start)

        if not self.unbounded:
            bounds, curvatures = (penalty.lower, penalty.upper), loss.curvature * loss.spread**2
            dual = DualPenalty(penalty.unit, *bounds, POWER, 2.0, penalty.l2 / 2, curvatures, False)
            return solve_by_dual(loss, dual, lambdas, tolerance, start, iterated)
        if self.swept or not (self.decomposable and (self.rotation or isinstance(loss, LeastSquares))):
            return iterated(lambdas, start)
        need_path(len(lambdas), loss.size)
        path = self._square_path(lambdas, tolerance)
        if self.rotation:
            path = self.rotation.back(path, loss.design, penalty.l2[: loss.design.p])
        if self.grading > 1e7:
            return iterated(lambdas, path[:1])
        if (
            self.rotation
            and not reported
            and (last := certified(loss, penalty, path[-1:]).kkt[0]) <= tolerance
        ):
            return replace(path, kkt=np.maximum(path.kkt, last))
        path = certified(loss, penalty, path) if self.rotation else path
        sound = int(np.append(path.kkt > tolerance, True).argmax())
        return path if sound == len(path) else join([path[:sound], iterated(lambdas[sound:], path[[sound]])])

    def _square_path(self, lambdas: Floats, tolerance: float) -> Path:
        """On the problem's own columns or, if it is wide, on its components."""
        square, penalty = self.loss, self.penalty
        if self.rotation:
            square, l2, infinite = (
                self.rotation.loss,
                self.rotation.l2,
                np.full(len(self.rotation.l2), np.inf),
            )
            penalty = ElasticNetPenalty(penalty.unit, -infinite, infinite, 0 * l2, l2)
        if not isinstance(square, LeastSquares):
            resting_point(self.loss, self.penalty)  # refuses separation in the data's own terms
            return solve_path(square, penalty, lambdas, tolerance / 4)
        basis = self.spectrum.basis
        values = (self.spectrum.inverse(lambdas) * (basis @ square.null_pull)) @ basis
        values[:, square.spread == 0] = 0
        null = square.null[[0] * len(lambdas)]
        return certified(
            square, penalty, replace(null, lambdas=lambdas, support=np.arange(square.size), values=values)
        )

    @cached_property
    def grading(self) -> float:
        """The ratio of the stiffest column to the softest. A decomposition cannot resolve columns on wildly
        different scales; Cholesky's method can.

        Where enough of a wide problem's large columns span all its rows, the small ones do not matter."""
        loss, l2 = self.loss, self.penalty.l2
        used = loss.spread * l2 > 0
        stiffness = np.sort(loss.spread[used] ** 2 / l2[used])[-2 * loss.n * loss.predictors :]
        return float(stiffness[-1] / stiffness[0]) if len(stiffness) else 1.0
