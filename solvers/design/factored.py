"""A Gram matrix that is too large to form densely, kept sparse."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from scipy.sparse import csc_array

from solvers.design.blocks import arrays, in_lanes
from solvers.kernels import sweeps
from solvers.kernels.lanes import LANES, aligned, aligned_zeros
from solvers.kernels.parallel import chunks
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.watch import need_square

FEWEST_LEVELS, MOST_CATEGORIES = 30, 8
LEADING = 0.3  # the most of its variance that a category may leave unexplained, for a column to lead it


class Category(NamedTuple):
    """Its levels' columns, and the `leaders`: other columns that those nearly span."""

    first: int
    last: int
    leaders: Ints


@dataclass(frozen=True, eq=False)
class FactoredGram:
    """`A'A - Q Q'`, for `A` in compressed columns; `Q` takes out what the intercepts can fit.

    If it is `square`, the compressed columns are those of `A'A` itself. Each row of `siblings` has
    a column's coefficients in all of a multinomial's classes, to which one number can be added for free."""

    matrix: csc_array
    factors: sweeps.Factors
    siblings: Ints = field(default_factory=lambda: np.zeros((0, 0), np.int64))

    @classmethod
    def of(cls, matrix: csc_array, q: Floats, square: bool = False) -> FactoredGram:
        if square:
            matrix.sort_indices()
        starts, places, data, gross = sweeps.padded(*arrays(matrix), square)
        return cls(matrix, sweeps.Factors(starts, places, data, np.ascontiguousarray(q), square, gross))

    @cached_property
    def diagonal(self) -> Floats:
        """Exactly zero for a column that the intercepts fit."""
        net = self.factors.gross - np.einsum("jk,jk->j", self.factors.q, self.factors.q)
        return np.where(net > 1e-13 * self.factors.gross, net, 0.0)

    @cached_property
    def in_single(self) -> FactoredGram:
        data, q = (cast(Floats, part.astype(np.float32)) for part in (self.factors.data, self.factors.q))
        return replace(self, factors=self.factors._replace(data=data, q=q))

    @cached_property
    def common_factor(self) -> float:
        """The variance of the standardized columns' sum, over that of independent ones; or 1 if `square`."""
        if self.factors.square:
            return 1.0
        shares = 1 / np.sqrt(np.where(self.diagonal > 0, self.diagonal, np.inf))
        whole, fitted = self.matrix @ shares, shares @ self.factors.q
        return float((whole @ whole - fitted @ fitted) / max(len(shares), 1))

    @cached_property
    def categories(self) -> list[Category]:
        """In a `square` one with an intercept, the longest runs of columns that share no rows, in order."""
        if not (self.factors.square and self.factors.q.size):
            return []
        starts, found = sweeps.run_starts(self.factors), []
        for _ in range(MOST_CATEGORIES):
            last = int((np.arange(len(starts)) - starts).argmax()) + 1
            if last - (first := int(starts[last - 1])) < FEWEST_LEVELS:
                break
            starts[first:] = np.maximum(starts[first:], last)
            unspanned = self.factors.gross - sweeps.spanned(self.factors, first, last)
            unspanned[first:last] = np.inf
            found.append(Category(first, last, np.flatnonzero(unspanned < LEADING * self.diagonal)))
        return sorted(found, key=lambda category: category.first)

    @cached_property
    def slides(self) -> tuple[Ints, Mask] | None:
        """The `categories` as kernels take them."""
        leading = np.zeros((len(self.categories), len(self.factors.q)), bool)
        for row, category in zip(leading, self.categories, strict=True):
            row[category.leaders] = True
        return (
            (np.array([category[:2] for category in self.categories]), leading) if self.categories else None
        )

    def select(self, columns: Ints) -> FactoredGram:
        if len(columns) == len(self.factors.q):
            return self
        part, square = self.matrix[:, columns], self.factors.square
        return FactoredGram.of(part[columns] if square else part, self.factors.q[columns], square)

    def images(self, b: Floats) -> Floats:
        """What `products` takes, for `b` in lanes."""
        out = aligned_zeros(self.matrix.shape[0] + self.factors.q.shape[1], LANES, self.factors.data.dtype)
        sweeps.scatter(self.factors, b, out)
        return out

    def products(self, images: Floats) -> Floats:
        """The Gram matrix times the coefficients with these images, in lanes."""
        out = aligned(len(self.factors.q), LANES)
        sweeps.collect(self.factors, images, out)
        return out

    def formed(self) -> Floats:
        a, q = self.matrix, self.factors.q
        need_square(len(q))
        if self.factors.square:
            return np.asarray(a.toarray(order="C") - q @ q.T)
        if a.nnz > 0.05 * a.shape[0] * len(q):
            dense = a.toarray()
            return np.asarray(dense.T @ dense - q @ q.T)
        return np.asarray((a.T @ a).toarray() - q @ q.T)

    def times(self, b: Floats) -> Floats:
        out = np.empty(b.shape)
        for part in chunks(slice(0, len(b)), LANES):
            out[part] = self.products(self.images(in_lanes(b[part]))).T[: part.stop - part.start]
        return out
