"""The two ways that columns are stored. A block presents `(x - centre) * factor` without forming it."""

import mmap
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from solvers.kernels import dense, sparse
from solvers.kernels.lanes import LANES, aligned_zeros
from solvers.kernels.parallel import chunks, parallel_map, shares
from solvers.types.arrays import Floats, Ints
from solvers.types.lazy import lazy

# A mapped table larger than this is streamed: its pages are given back as the rows go by.
STREAMED_BYTES = 512 << 20


@dataclass(frozen=True, eq=False)
class Dense:
    """The rows of `values` named by `picks`, each a column of the design."""

    values: Floats
    picks: Ints
    centre: Floats
    factor: Floats

    @classmethod
    def of(cls, values: Floats, picks: Ints | None = None) -> "Dense":
        view = np.ascontiguousarray(values, dtype=np.float64).view()
        view.flags.writeable = False  # as a memory map is, so that one compiled kernel serves both
        picks = np.arange(len(view)) if picks is None else picks
        return cls(view, picks, np.zeros(len(picks)), np.ones(len(picks)))

    @property
    def entries_per_row(self) -> float:
        return len(self.picks)

    def select(self, columns: Ints) -> "Dense":
        return Dense(self.values, self.picks[columns], self.centre[columns], self.factor[columns])

    def take(self, rows: Ints) -> "Dense":
        return Dense.of(self.columns(rows))

    def columns(self, rows: Ints) -> Floats:
        out = np.empty((len(self.picks), len(rows)))
        self.gather(rows, np.ones(len(rows)), out)
        return out

    def gather(self, rows: Ints, roots: Floats, out: Floats) -> None:
        dense.gather(self.values, self.picks, self.centre, self.factor, rows, roots, out)

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        means, variances = np.empty((2, len(self.picks)))

        def measure(part: slice) -> None:
            dense.moments(self.values, self.picks[part], weights, means[part], variances[part])

        parallel_map(measure, shares(len(means), len(means) * len(weights)))
        return means, variances

    def add_times(self, b: Floats, rows: slice, out: Floats) -> None:
        dense.add_times(self.values, self.picks, self.centre, self.factor, b, rows.start, out)

    def dots(self, r: Floats, rows: slice) -> Floats:
        def share(part: slice) -> Floats:
            out = np.zeros((len(r), part.stop - part.start))
            dense.add_dots(
                self.values, self.picks[part], self.centre[part], self.factor[part], r, rows.start, out
            )
            return out

        parts = parallel_map(share, shares(len(self.picks), len(self.picks) * r.size / 4))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def release(self) -> None:
        release(self.values)


@dataclass(frozen=True, eq=False)
class Sparse:
    """A sparse `X`, or the indicators of categories' levels, in compressed rows."""

    matrix: csr_array
    centre: Floats
    factor: Floats

    @classmethod
    def of(cls, matrix: csr_array) -> "Sparse":
        return cls(matrix, np.zeros(matrix.shape[1]), np.ones(matrix.shape[1]))

    @lazy
    def arrays(self) -> tuple[Ints, Ints, Floats]:
        matrix = self.matrix
        return (
            matrix.indptr.astype(np.int32, copy=False),
            matrix.indices.astype(np.int32, copy=False),
            matrix.data,
        )

    @property
    def entries_per_row(self) -> float:
        return float(self.matrix.nnz / max(self.matrix.shape[0], 1))

    def select(self, columns: Ints) -> "Sparse":
        whole = np.array_equal(columns, np.arange(len(self.centre)))
        return Sparse(
            self.matrix if whole else self.matrix[:, columns], self.centre[columns], self.factor[columns]
        )

    def take(self, rows: Ints) -> "Sparse":
        return replace(self, matrix=self.matrix[rows])

    def columns(self, rows: Ints) -> Floats:
        return np.asarray((self.matrix[rows].toarray() - self.centre) * self.factor).T

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        means, variances = np.empty((2, len(self.centre)))
        sparse.moments(*self.arrays, weights, means, variances)
        return means, variances

    def add_times(self, b: Floats, rows: slice, out: Floats) -> None:
        scaled = b * self.factor
        out -= (scaled @ self.centre)[:, None]
        for part in chunks(slice(0, len(b)), LANES):
            lanes = aligned_zeros(len(self.centre), LANES)
            lanes[:, : part.stop - part.start] = scaled[part].T
            sparse.add_times(*self.arrays, lanes, rows.start, out[part])

    def dots(self, r: Floats, rows: slice | Ints) -> Floats:
        indices = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        out = np.multiply.outer(-r.sum(axis=1), self.centre)
        for part in chunks(slice(0, len(r)), LANES):
            lanes = aligned_zeros(len(self.centre), LANES)
            sparse.add_dots(*self.arrays, r[part], indices, lanes)
            out[part] += lanes.T[: part.stop - part.start]
        return np.multiply(out, self.factor, out=out)

    def gram(self, rows: Ints, weights: Floats) -> Floats:
        half = np.zeros((len(self.centre), len(self.centre)))
        sparse.add_pairs(*self.arrays, rows, weights, half)
        sums = Sparse.of(self.matrix).dots(weights[None], rows)[0]
        sparse.complete_gram(half, self.centre, sums - self.centre * weights.sum() / 2, self.factor)
        return half

    def release(self) -> None:
        """Nothing is mapped."""


Block = Dense | Sparse


def release(values: Floats) -> None:
    """Give back the resident pages of a large memory-mapped array; reading brings them in again."""
    owner: object = values
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap) and len(owner) > STREAMED_BYTES and hasattr(mmap, "MADV_DONTNEED"):
        owner.madvise(mmap.MADV_DONTNEED)
