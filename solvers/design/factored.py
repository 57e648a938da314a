"""A Gram matrix that is too large to form densely, kept sparse."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array, csr_array

from solvers.design.blocks import Sparse, in_lanes
from solvers.design.matrix import Design
from solvers.kernels import sweeps
from solvers.kernels.lanes import LANES, aligned_zeros
from solvers.kernels.parallel import chunks
from solvers.types.arrays import Floats, Ints
from solvers.types.watch import need_memory, need_square


@dataclass(frozen=True, eq=False)
class FactoredGram:
    """`A'A - Q Q'`, for `A` in compressed columns; `Q` takes out what the intercepts can fit.

    If it is `square`, the compressed columns are those of `A'A` itself."""

    matrix: csc_array
    factors: sweeps.Factors

    @classmethod
    def of(cls, matrix: csc_array, q: Floats, square: bool = False) -> "FactoredGram":
        indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
        return cls(matrix, sweeps.Factors(*indices, matrix.data, np.ascontiguousarray(q), square))

    def select(self, columns: Ints) -> "FactoredGram":
        part, square = self.matrix[:, columns], self.factors.square
        return FactoredGram.of(part[columns] if square else part, self.factors.q[columns], square)

    def images(self, b: Floats) -> Floats:
        """The compressed columns times `b`, above `Q'b`, for `b` in lanes."""
        out = aligned_zeros(self.matrix.shape[0] + self.factors.q.shape[1], LANES)
        sweeps.scatter(self.factors, b, out)
        return out

    def products(self, images: Floats) -> Floats:
        """The Gram matrix times the coefficients with these images, a row for each lane."""
        out = np.empty((LANES, len(self.factors.q)))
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
            out[part] = self.products(self.images(in_lanes(b[part])))[: part.stop - part.start]
        return out


def has_sparse_gram(design: Design) -> bool:
    """Whether its Gram matrix has hardly more entries than itself, as for categories with many levels."""
    return not design.is_dense and _most_entries(design) <= 4 * design.n * design.entries_per_row


def sparse_gram(design: Design, weights: Floats) -> tuple[csc_array, Floats, Floats]:
    """`A'WA` and `A'w` for the design's `compressed` columns, and what is to be subtracted from those."""
    need_memory(36 * _most_entries(design), "a sparse Gram matrix")
    ((block, at),) = [part for part in design.parts if isinstance(part[0], Sparse)]
    assert isinstance(block, Sparse)
    shift, others = np.zeros(design.p), np.setdiff1d(np.arange(design.p), at)
    shift[at] = block.centre * block.factor
    whole, dense = design.less(-shift), design.select(others)
    mixed = np.zeros((len(others) + 1, design.p))
    for rows in chunks(slice(0, design.n), design.chunk_rows):
        sides = np.vstack([dense.columns(np.arange(rows.start, rows.stop)), np.ones(rows.stop - rows.start)])
        mixed += whole.dots(sides * weights[rows], rows)
        design.release()
    mixed[:-1, others] /= 2
    spread = csc_array((block.factor, (np.arange(len(at)), at)), shape=(len(at), design.p))
    half = csc_array(
        (np.ones(len(others)), (others, np.arange(len(others)))), shape=(design.p, len(others))
    ) @ csc_array(mixed[:-1])
    x = block.entries.by_rows
    weighted = csr_array((x.data * np.repeat(weights, np.diff(x.indptr)), x.indices, x.indptr), shape=x.shape)
    return (
        csc_array(spread.T @ (block.entries.by_columns.T @ weighted) @ spread + half + half.T),
        mixed[-1],
        shift,
    )


def _most_entries(design: Design) -> float:
    """About the most that its Gram matrix can have: a column meets only those that share one of its rows."""
    even = sum(np.minimum(block.lengths * design.entries_per_row, design.p).sum() for block in design.blocks)
    more = sum(block.entries.unevenness for block in design.blocks if isinstance(block, Sparse))
    return float(min(even + more, design.p**2))
