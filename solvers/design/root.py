"""A square root of a loss's curvature, seen through the design's own products."""

from dataclasses import dataclass

import numpy as np

from solvers.design.matrix import Design
from solvers.design.row_products import row_products
from solvers.types.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Root:
    """The `R` for which `R R'` is the curvature of all coefficients, with any intercepts free to adjust.

    At each of the `rows`, predictors `k` and `j` have the curvature `sum_l roots[k, l] roots[j, l]`. The
    orthonormal rows of `plane` are what the intercepts can fit.
    """

    design: Design
    rows: Ints
    roots: Floats
    plane: Floats

    @classmethod
    def of(cls, design: Design, roots: Floats, intercept: bool) -> Root:
        rows = np.flatnonzero(roots.any(axis=(0, 1)))
        roots = roots.take(rows, axis=2)
        # As many intercepts are free as there are roots to a row.
        plane = np.linalg.qr(roots.reshape(len(roots), -1)[: roots.shape[1] * intercept].T)[0].T
        return cls(design, rows, roots, plane)

    @property
    def n(self) -> int:
        return self.plane.shape[1]

    def times(self, b: Floats) -> Floats:
        """`b @ R`."""
        eta = self.design.times(b.reshape(-1, self.design.p)).reshape(len(b), len(self.roots), self.design.n)
        u = np.einsum("aki,kli->ali", eta[..., self.rows], self.roots)
        return self._off_plane(u.reshape(len(b), self.n))

    def dots(self, u: Floats) -> Floats:
        """`u @ R.T`."""
        design, (predictors, *each) = self.design, self.roots.shape
        scores = np.zeros((len(u), predictors, design.n))
        scores[..., self.rows] = np.einsum(
            "ali,kli->aki", self._off_plane(u).reshape(len(u), *each), self.roots
        )
        return design.dots(scores.reshape(-1, design.n)).reshape(len(u), predictors * design.p)

    def rows_of(self, coefficients: Ints) -> Floats:
        """These rows of `R`."""
        predictors, columns = np.divmod(coefficients, self.design.p)
        distinct, places = np.unique(columns, return_inverse=True)
        values = self.design.select(distinct).columns(self.rows)[places, None] * self.roots[predictors]
        return self._off_plane(values.reshape(len(coefficients), self.n))

    def products(self, weights: Floats) -> Floats:
        """`R' diag(weights) R`."""
        total, copies = np.zeros((self.n, self.n)), (self.roots.shape[1],) * 2
        for roots, own in zip(self.roots, weights.reshape(len(self.roots), -1), strict=True):
            total += np.tile(row_products(self.design, self.rows, own), copies) * np.outer(roots, roots)
        return self._off_plane(self._off_plane(total).T)

    def _off_plane(self, u: Floats) -> Floats:
        return np.asarray(u - u @ self.plane.T @ self.plane)
