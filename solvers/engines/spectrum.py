"""Decompositions of a curvature matrix beside ridge's penalty."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orth

from solvers.design.matrix import Design
from solvers.design.root import Root
from solvers.design.row_products import row_products
from solvers.engines.loss import Loss
from solvers.types.arrays import EPS, Floats, Ints, Mask
from solvers.types.path import Path
from solvers.types.watch import checkpoint, need_memory

COLLINEAR = 1e-13  # the least share of their variance that a direction among free columns must have


@dataclass(frozen=True, eq=False)
class Curvatures:
    """A curvature matrix in the coordinates where it and the penalty are both diagonal.

    Each direction has the curvature `values` and the penalty `penalized`: 1, or 0 for the directions of the
    free coefficients. They take a third of the time that the directions themselves do.
    """

    values: Floats
    penalized: Floats

    @staticmethod
    def of_matrix(hessian: Floats, l2: Floats) -> Curvatures:
        free_values, _, _, left = _without_free(hessian, l2)
        return Curvatures(*_listed(free_values, _eigenvalues(left)))

    @staticmethod
    def of_rows(root: Root, l2: Floats) -> Curvatures:
        """For far more columns than rows."""
        products = root.products(np.divide(1, l2, out=np.zeros(len(l2)), where=l2 > 0))
        free = root.rows_of(np.flatnonzero(l2 == 0)).T
        plane = orth(free / (np.linalg.norm(free, axis=0) + 1e-300), COLLINEAR**0.5)
        for _ in range(2 * bool(plane.size)):
            products = (products - plane @ (plane.T @ products)).T
        return Curvatures(*_listed(np.ones(plane.shape[1]), _eigenvalues(products)))

    def for_classes(self, shares: Floats) -> Curvatures:
        """From those of the columns, a multinomial's where all rows have these probabilities."""
        between = np.linalg.eigvalsh(np.diag(shares) - np.outer(shares, shares))[1:]
        return Curvatures(np.outer(between, self.values).ravel(), np.tile(self.penalized, len(between)))

    def inverse(self, lambdas: Floats) -> Floats:
        return 1 / (self.values + lambdas[:, None] * self.penalized)


@dataclass(frozen=True, eq=False)
class Spectrum(Curvatures):
    """Each row of `basis` is one of the directions, in the coefficients."""

    basis: Floats

    @classmethod
    def of(cls, hessian: Floats, l2: Floats) -> Spectrum:
        free, rest = np.flatnonzero(l2 == 0), np.flatnonzero(l2)
        free_values, free_basis, coupling, left = _without_free(hessian, l2)
        values, directions = _eigen(left)
        directions /= np.sqrt(l2[rest])
        basis = np.zeros((len(free_values) + len(values), len(l2)))
        basis[: len(free_values), free] = free_basis
        basis[len(free_values) :, rest], basis[len(free_values) :, free] = (
            directions,
            -directions @ coupling.T,
        )
        return cls(*_listed(free_values, values), basis)


def _without_free(hessian: Floats, l2: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The free coefficients' curvatures and directions, how they follow the others, and the curvature that
    is then left to those, over their penalty."""
    free, rest = np.flatnonzero(l2 == 0), np.flatnonzero(l2)
    lengths = 1 / np.sqrt(np.where(hessian.diagonal()[free] > 0, hessian.diagonal()[free], np.inf))
    values, basis = _eigen(hessian[np.ix_(free, free)] * np.outer(lengths, lengths), COLLINEAR)
    basis *= lengths
    coupling = basis.T @ (basis @ hessian[np.ix_(free, rest)] / values[:, None])
    left = hessian[np.ix_(rest, rest)] - hessian[np.ix_(rest, free)] @ coupling if len(free) else hessian
    return values, basis, coupling, left / np.sqrt(np.outer(l2[rest], l2[rest]))


def _listed(free: Floats, penalized: Floats) -> tuple[Floats, Floats]:
    return np.append(free, penalized), np.repeat([0.0, 1.0], [len(free), len(penalized)])


def _eigen(matrix: Floats, floor: float = 0.0) -> tuple[Floats, Floats]:
    """The eigenvalues that stand above rounding, and their vectors as rows."""
    need_memory(48 * matrix.size, "a decomposition of the Gram matrix")
    values, vectors = np.linalg.eigh(matrix)
    return values[(kept := _stand_out(values, floor))], vectors.T[kept]


def _eigenvalues(matrix: Floats) -> Floats:
    need_memory(24 * matrix.size, "a decomposition of the Gram matrix")
    return (values := np.linalg.eigvalsh(matrix))[_stand_out(values)]


def _stand_out(values: Floats, floor: float = 0.0) -> Mask:
    checkpoint()
    return np.asarray(values > max(floor, 4 * np.sqrt(len(values)) * EPS) * values.max(initial=0.0))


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
