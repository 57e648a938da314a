"""The two ways that columns are stored. A block presents `(x - centre) * factor` without forming it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csc_array, csr_array

from solvers.design.rounded import Sketch
from solvers.kernels import dense, sparse
from solvers.kernels.lanes import LANES, aligned_zeros
from solvers.kernels.parallel import chunks, parallel_map, shares
from solvers.types.arrays import Floats, Ints, read_only
from solvers.types.lazy import lazy
from solvers.types.mapped import release


@dataclass(frozen=True, eq=False)
class Dense:
    """The rows of `values` named by `picks`, each a column of the design."""

    values: Floats
    picks: Ints
    centre: Floats
    factor: Floats
    sketch: Sketch

    @classmethod
    def of(cls, values: Floats, picks: Ints | None = None) -> "Dense":
        view = read_only(values)
        picks = np.arange(len(view)) if picks is None else picks
        return cls(view, picks, np.zeros(len(picks)), np.ones(len(picks)), Sketch(view, picks))

    @property
    def entries_per_row(self) -> float:
        return len(self.picks)

    @property
    def by_columns(self) -> bool:
        return False

    @property
    def lengths(self) -> Ints:
        """How many entries each column has."""
        return np.full(len(self.picks), self.values.shape[1])

    def select(self, columns: Ints) -> "Dense":
        picks = self.picks[columns]
        return Dense(
            self.values, picks, self.centre[columns], self.factor[columns], Sketch(self.values, picks)
        )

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

    def rough_dots(self, r: Floats) -> tuple[Floats, Floats]:
        return self.sketch.dots(r, self.centre, self.factor)

    def compressed(self) -> tuple[csc_array, Floats]:
        """Its columns in compressed form, and what is still to be subtracted from each."""
        return csc_array(self.columns(np.arange(self.values.shape[1])).T), np.zeros(len(self.picks))

    def release(self) -> None:
        release(self.values)


@dataclass(frozen=True, eq=False)
class Entries:
    """A sparse matrix as it came, and by rows or columns for the products that need it so."""

    matrix: csr_array | csc_array

    @lazy
    def by_rows(self) -> csr_array:
        return self.matrix.tocsr()

    @lazy
    def by_columns(self) -> csc_array:
        return self.matrix.tocsc()

    @lazy
    def lengths(self) -> Ints:
        if isinstance(self.matrix, csc_array):
            return np.diff(self.matrix.indptr)
        return np.bincount(self.matrix.indices, minlength=self.matrix.shape[1])

    @lazy
    def unevenness(self) -> float:
        """How many more pairs of entries share a row than if all rows were equally long."""
        matrix, n = self.matrix, self.matrix.shape[0]
        lengths = np.bincount(matrix.indices) if isinstance(matrix, csc_array) else np.diff(matrix.indptr)
        return float(np.einsum("i,i", lengths, lengths, dtype=np.int64) - matrix.nnz**2 / max(n, 1))


@dataclass(frozen=True, eq=False)
class Sparse:
    """A sparse `X`, or the indicators of categories' levels.

    A tall one is stored by rows, and read a chunk at a time. A wide one is stored by columns, so that
    a working set is cheap to cut out, and is read whole. The same two kernels serve both, transposed.
    """

    entries: Entries
    centre: Floats
    factor: Floats

    @classmethod
    def of(cls, matrix: csr_array | csc_array) -> "Sparse":
        n, p = matrix.shape
        return cls(Entries(matrix.tocsc() if 8 * p > n else matrix.tocsr()), np.zeros(p), np.ones(p))

    @property
    def by_columns(self) -> bool:
        return isinstance(self.entries.matrix, csc_array)

    @property
    def entries_per_row(self) -> float:
        return float(self.entries.matrix.nnz / max(self.entries.matrix.shape[0], 1))

    @property
    def lengths(self) -> Ints:
        return self.entries.lengths

    def select(self, columns: Ints) -> "Sparse":
        entries = (
            self.entries if len(columns) == len(self.centre) else Entries(self.entries.matrix[:, columns])
        )
        return Sparse(entries, self.centre[columns], self.factor[columns])

    def take(self, rows: Ints) -> "Sparse":
        return replace(self, entries=Entries(self.entries.matrix[rows]))

    def columns(self, rows: Ints) -> Floats:
        return np.asarray((self.entries.by_rows[rows].toarray() - self.centre) * self.factor).T

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        means, variances = np.empty((2, len(self.centre)))
        sparse.moments(*_arrays(self.entries.matrix), not self.by_columns, weights, means, variances)
        return means, variances

    def add_times(self, b: Floats, rows: slice, out: Floats) -> None:
        scaled = b * self.factor
        out -= (scaled @ self.centre)[:, None]
        if self._whole(rows):
            _scatter(self.entries.matrix, scaled, np.arange(b.shape[1]), out)
        else:
            _collect(self.entries.by_rows, scaled, rows.start, out)

    def dots(self, r: Floats, rows: slice | Ints) -> Floats:
        out = np.multiply.outer(-r.sum(axis=1), self.centre)
        if self._whole(rows):
            _collect(self.entries.matrix, r, 0, out)
        else:
            _scatter(
                self.entries.by_rows,
                r,
                np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows,
                out,
            )
        return np.multiply(out, self.factor, out=out)

    def rough_dots(self, r: Floats) -> tuple[Floats, Floats]:
        return self.dots(r, slice(0, r.shape[1])), np.zeros(len(self.centre))

    def gram(self, rows: Ints, weights: Floats) -> Floats:
        p = len(self.centre)
        half, sums = np.zeros((p, p)), np.zeros(p)
        sparse.add_pairs(*_arrays(self.entries.by_rows), rows, weights, half, sums)
        sparse.complete_gram(half, self.centre, sums - self.centre * weights.sum() / 2, self.factor)
        return half

    def compressed(self) -> tuple[csc_array, Floats]:
        matrix = self.entries.by_columns
        data = matrix.data * np.repeat(self.factor, np.diff(matrix.indptr))
        return csc_array((data, matrix.indices, matrix.indptr), shape=matrix.shape), self.centre * self.factor

    def release(self) -> None:
        """Nothing is mapped."""

    def _whole(self, rows: slice | Ints) -> bool:
        return self.by_columns and isinstance(rows, slice) and rows == slice(0, self.entries.matrix.shape[0])


def _arrays(matrix: csr_array | csc_array) -> tuple[Ints, Ints, Floats]:
    return (
        matrix.indptr.astype(np.int32, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data,
    )


def _collect(matrix: csr_array | csc_array, vectors: Floats, first: int, out: Floats) -> None:
    """Add the products of the vectors with each compressed line from `first` on."""
    for part in chunks(slice(0, len(vectors)), LANES):
        sparse.collect(*_arrays(matrix), in_lanes(vectors[part]), first, out[part])


def _scatter(matrix: csr_array | csc_array, vectors: Floats, lines: Ints, out: Floats) -> None:
    """Add the combinations of these compressed lines that the vectors give."""
    for part in chunks(slice(0, len(vectors)), LANES):
        lanes = aligned_zeros(out.shape[1], LANES)
        sparse.scatter(*_arrays(matrix), vectors[part], lines, lanes)
        sparse.add_transposed(lanes, out[part])


def in_lanes(vectors: Floats) -> Floats:
    """Up to `LANES` vectors side by side; the last one fills the rest."""
    lanes = aligned_zeros(vectors.shape[1], LANES)
    sparse.transpose(np.ascontiguousarray(vectors), lanes)
    return lanes


Block = Dense | Sparse
