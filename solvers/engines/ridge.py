"""Ridge by one decomposition, which serves every lambda.

Only the penalized columns' span matters, and it has at most `n` dimensions, so a wide problem of
any family is first rotated into a square one.
"""

from dataclasses import dataclass, replace

import numpy as np

from solvers.design.matrix import Design
from solvers.engines.continuation import certified, resting_point, solve_path
from solvers.engines.least_squares import LeastSquares
from solvers.engines.loss import MOST_UNSCREENED, Loss
from solvers.kernels.parallel import chunks, parallel_map, shares
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import EPS, Floats, Ints
from solvers.types.lazy import lazy
from solvers.types.path import Path, join, need_path
from solvers.types.watch import checkpoint, need_memory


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
    def of(cls, hessian: Floats, l2: Floats) -> "Spectrum":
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


@dataclass(frozen=True, eq=False)
class Rotation:
    """A wide problem as a square one: the free columns, then principal components of the others."""

    loss: Loss
    l2: Floats
    free: Ints
    duals: Floats  # for each component, the row weights whose product with the design gives its loadings

    @classmethod
    def of(cls, loss: Loss, l2: Floats) -> "Rotation":
        design, weights = loss.design, loss.row_weights()
        rows, free = np.flatnonzero(weights), np.flatnonzero(l2 == 0)
        softness = np.divide(1, np.sqrt(l2), out=np.zeros(len(l2)), where=l2 > 0)

        def kernel(span: slice) -> Floats:
            need_memory(16 * len(rows) * (len(rows) + 1024), "the products of the rows")
            total = np.zeros((len(rows), len(rows)))
            for part in chunks(span, 1024):
                block = design.select(np.arange(part.start, part.stop)).columns(rows)
                block *= softness[part, None]
                total += block.T @ block
            return total

        roots = np.sqrt(weights[rows])
        products = sum(parallel_map(kernel, shares(design.p, design.p * len(rows) ** 2 / 8)))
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

    @property
    def unbounded(self) -> bool:
        return bool(np.isinf(self.penalty.lower).all() and np.isinf(self.penalty.upper).all())

    @lazy
    def rotation(self) -> Rotation | None:
        p = self.loss.design.p
        return Rotation.of(self.loss, self.penalty.l2[:p]) if p > self.loss.n else None

    @lazy
    def spectrum(self) -> Spectrum:
        """Of the curvature at the null model, which for least squares is the curvature everywhere."""
        loss, l2 = (self.rotation.loss, self.rotation.l2) if self.rotation else (self.loss, self.penalty.l2)
        return Spectrum.of(loss.hessian(np.arange(loss.size), loss.null), l2)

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
        return (100 * float(values.sum()), 1e-2 * float(values.min())) if len(values) else (1.0, 1e-4)

    def degrees_of_freedom(self, lambdas: Floats) -> Floats:
        return np.asarray(self.spectrum.inverse(lambdas) @ self.spectrum.values)

    def path(self, lambdas: Floats, tolerance: float, start: Path | None) -> Path:
        loss, penalty = self.loss, self.penalty
        if not (self.decomposable and self.unbounded) or not (
            self.rotation or isinstance(loss, LeastSquares)
        ):
            return solve_path(loss, penalty, lambdas, tolerance, start)
        need_path(len(lambdas), loss.size)
        square = self.rotation.loss if self.rotation else loss
        if isinstance(square, LeastSquares):
            basis = self.spectrum.basis
            values = (self.spectrum.inverse(lambdas) * (basis @ square.null_pull)) @ basis
            values[:, square.spread == 0] = 0
            path = replace(
                square.null[[0] * len(lambdas)],
                lambdas=lambdas,
                support=np.arange(square.size),
                values=values,
            )
        else:
            assert self.rotation
            resting_point(loss, penalty)  # refuses separation in the data's own terms
            l2, infinite = self.rotation.l2, np.full(square.size, np.inf)
            path = solve_path(
                square,
                ElasticNetPenalty(penalty.unit, -infinite, infinite, 0 * l2, l2),
                lambdas,
                tolerance / 4,
            )
        if self.rotation:
            path = self.rotation.back(path, loss.design, penalty.l2[: loss.design.p])
        path = certified(loss, penalty, path)

        # A decomposition cannot resolve columns on wildly different scales; Cholesky's method can.
        stiffness = (loss.spread**2 / np.where(penalty.l2 > 0, penalty.l2, np.inf))[
            (loss.spread * penalty.l2) > 0
        ]
        graded = len(stiffness) > 0 and stiffness.max() > 1e7 * stiffness.min()
        sound = 0 if graded else int(np.append(path.kkt > tolerance, True).argmax())
        if sound == len(path):
            return path
        rest = solve_path(loss, penalty, lambdas[sound:], tolerance, path[sound : sound + 1])
        return join([path[:sound], rest])
