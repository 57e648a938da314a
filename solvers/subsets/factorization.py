"""One orthogonal factorization of `[Z y]`, updated as columns enter and leave a least-squares model.

Each change is one reflection, so its cost is quadratic and its error grows with the columns'
condition, not with the square of it.
"""

import numpy as np
from scipy.linalg import blas, lapack

from solvers.engines.least_squares import LeastSquares
from solvers.engines.loss import Loss
from solvers.engines.plain import COLLINEAR, triangle_from_rows
from solvers.types.arrays import Floats, Ints


def compressed(loss: Loss) -> Floats:
    """Few rows with the mean products of `[Z y]`, each `z` at unit length; `y` is zero for a GLM."""
    p = loss.design.p
    lengths = np.where(loss.spread[:p] > 0, loss.spread[:p], np.inf)
    if p < loss.n:
        gram = np.eye(p + 1)
        gram[:p, :p] = loss.gram_of(np.arange(p)) / np.outer(lengths, lengths)
        np.fill_diagonal(gram, 1.0)
        size = loss.y_spread if isinstance(loss, LeastSquares) else 0.0
        if size:
            gram[p, :p] = gram[:p, p] = loss.null_pull / lengths / size
        root, failed = lapack.dpotrf(gram, clean=True)
        if not failed and lapack.dpocon(root, np.abs(gram).sum(axis=0).max())[0] > 1e-7:
            return np.ascontiguousarray(root * np.append(np.isfinite(lengths), size))
    y = loss.y - loss.y_centre if isinstance(loss, LeastSquares) else np.zeros(loss.design.n)
    design, weights = loss.design.beside(y[None]), loss.row_weights()
    if p < loss.n:
        rows = triangle_from_rows(design, weights)
    else:
        rows = (design.columns(np.flatnonzero(weights)) * np.sqrt(weights[weights > 0])).T
    return np.ascontiguousarray(rows / np.append(lengths, 1.0))


class Factorization:
    """The first rows of `table` span the model's columns, and the others hold what is left of each column.

    Row `i` of `duals` is the direction that only column `basis[i]` brings: together they invert the
    model's part of the table. `aliased` are the model's columns that the others already span.
    """

    def __init__(self, table: Floats) -> None:
        self.table = table.copy()
        self.basis: list[int] = []
        self.aliased: list[int] = []
        self.duals = np.zeros((0, 0))

    @property
    def residual(self) -> float:
        left = self.table[len(self.basis) :, -1]
        return float(left @ left)

    @property
    def coefficients(self) -> Floats:
        return self.duals @ self.table[: len(self.basis), -1]

    def add(self, columns: list[int]) -> None:
        if not self.basis and self._is_triangle(columns):
            self.basis = list(columns)
            self.duals = np.ascontiguousarray(lapack.dtrtri(self.table[: len(columns), : len(columns)])[0])
            return
        for column in columns:
            k = len(self.basis)
            left = self.table[k:, column]
            if np.linalg.norm(left) < COLLINEAR:
                self.aliased.append(column)
                continue
            _reflect(self.table[k:], _mirror(left, 0))
            duals = np.zeros((k + 1, k + 1))
            duals[:k, :k] = self.duals
            duals[:, k] = np.append(-self.duals @ self.table[:k, column], 1.0) / self.table[k, column]
            self.duals = duals
            self.basis.append(column)

    def drop(self, columns: list[int]) -> None:
        for column in (column for column in columns if column not in self.aliased):
            at, k = self.basis.index(column), len(self.basis)
            mirror = _mirror(self.duals[at], k - 1)
            _reflect(self.table[:k], mirror)
            blas.dger(-1.0, mirror, self.duals @ mirror, a=self.duals.T, overwrite_a=True)
            self.duals = np.delete(self.duals[:, :-1], at, axis=0)
            del self.basis[at]
        freed, self.aliased = [column for column in self.aliased if column not in columns], []
        self.add(freed)

    def gains(self, columns: Ints) -> tuple[Floats, Ints]:
        """For each column by itself: by how much it would lower the residual, and raise the rank."""
        left = self.table[len(self.basis) :]
        squares = np.einsum("ij,ij->j", left, left)[columns]
        new = squares >= COLLINEAR**2
        return (left[:, -1] @ left)[columns] ** 2 / np.where(new, squares, np.inf), 1 * new

    def costs(self, columns: Ints) -> Floats:
        """What dropping each column by itself adds to the residual, if none is aliased."""
        costs = np.zeros(self.table.shape[1])
        costs[self.basis] = self.coefficients**2 / np.einsum("ij,ij->i", self.duals, self.duals)
        return costs[columns]

    def gain(self, columns: list[int]) -> tuple[float, int]:
        """`gains`, for these columns together."""
        left = self.table[len(self.basis) :]
        span = _span(left[:, columns])
        return float(((left[:, -1] @ span) ** 2).sum()), span.shape[1]

    def cost(self, columns: list[int]) -> tuple[float, int]:
        """What dropping these columns adds to the residual, and takes from the rank."""
        own = np.linalg.qr(self.duals[np.isin(self.basis, columns)].T)[0].T
        lost = own @ self.table[: len(self.basis), [*(j for j in self.aliased if j not in columns), -1]]
        kept = _span(lost[:, :-1])  # Aliased columns of other terms take over what they can.
        y = lost[:, -1] - kept @ (lost[:, -1] @ kept)
        return float(y @ y), len(own) - kept.shape[1]

    def _is_triangle(self, columns: list[int]) -> bool:
        """Whether these are the first columns of an untouched triangle, and so are factored already."""
        k = len(columns)
        if not 0 < k <= len(self.table) or columns != list(range(k)):
            return False
        part = self.table[:, :k]
        return bool((np.abs(part.diagonal()) >= COLLINEAR).all() and not np.tril(part, -1).any())


def _span(columns: Floats) -> Floats:
    """An orthonormal basis of what is not rounding error in these columns."""
    basis = np.zeros((len(columns), 0))
    if len(columns) >= columns.shape[1] > 0:
        whole, root = np.linalg.qr(columns)
        if np.abs(root.diagonal()).min() >= COLLINEAR:
            return np.asarray(whole)
    for column in columns.T:
        for _ in range(2):
            column = column - basis @ (column @ basis)
        if (length := np.linalg.norm(column)) >= COLLINEAR:
            basis = np.column_stack([basis, column / length])
    return basis


def _mirror(vector: Floats, axis: int) -> Floats:
    """The `v` for which `I - v v'` turns this vector onto an axis."""
    v = vector / np.linalg.norm(vector)
    v[axis] += np.copysign(1.0, v[axis])
    return np.asarray(v / np.sqrt(abs(v[axis])))


def _reflect(rows: Floats, mirror: Floats) -> None:
    blas.dger(-1.0, mirror @ rows, mirror, a=rows.T, overwrite_a=True)
