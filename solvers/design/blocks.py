"""The two ways that columns are stored. A block presents `(x - centre) * factor` without forming it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array, csr_array

from solvers.design.rounded import Sketch
from solvers.kernels import dense, sparse
from solvers.kernels.lanes import LANES, aligned, aligned_zeros
from solvers.kernels.parallel import chunks, parallel_map, shares
from solvers.types.arrays import Floats, Ints, read_only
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
    def of(cls, values: Floats, picks: Ints | None = None) -> Dense:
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

    def select(self, columns: Ints) -> Dense:
        picks = self.picks[columns]
        return Dense(
            self.values, picks, self.centre[columns], self.factor[columns], Sketch(self.values, picks)
        )

    def take(self, rows: Ints) -> Dense:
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

    @cached_property
    def by_rows(self) -> csr_array:
        return self.matrix.tocsr()

    @cached_property
    def by_columns(self) -> csc_array:
        return self.matrix.tocsc()

    @cached_property
    def lengths(self) -> Ints:
        if isinstance(self.matrix, csc_array):
            return np.diff(self.matrix.indptr)
        return np.bincount(self.matrix.indices, minlength=self.matrix.shape[1])

    @cached_property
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
    def of(cls, matrix: csr_array | csc_array) -> Sparse:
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

    def select(self, columns: Ints) -> Sparse:
        entries = (
            self.entries if len(columns) == len(self.centre) else Entries(self.entries.matrix[:, columns])
        )
        return Sparse(entries, self.centre[columns], self.factor[columns])

    def take(self, rows: Ints) -> Sparse:
        return replace(self, entries=Entries(self.entries.matrix[rows]))

    def columns(self, rows: Ints) -> Floats:
        out = np.asarray(self.entries.by_rows[rows].toarray(order="F")).T
        out -= self.centre[:, None]
        out *= self.factor[:, None]
        return out

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        means, variances = np.empty((2, len(self.centre)))
        sparse.moments(*arrays(self.entries.matrix), not self.by_columns, weights, means, variances)
        return means, variances

    def add_times(self, b: Floats, rows: slice, out: Floats) -> None:
        for part in chunks(slice(0, len(b)), LANES):
            shifts = sparse.rescale(self.centre, self.factor, lanes := in_lanes(b[part]))
            if self._whole(rows):
                products = _scatter(self.entries.matrix, lanes, np.arange(len(lanes)), out.shape[1])
            else:
                products = _collect(self.entries.by_rows, lanes, rows)
            sparse.add_shifted(products, shifts, out[part])

    def dots(self, r: Floats, rows: slice | Ints) -> Floats:
        out = np.empty((len(r), p := len(self.centre)))
        for part in chunks(slice(0, len(r)), LANES):
            if self._whole(rows):
                products = _collect(self.entries.matrix, in_lanes(r[part]), slice(0, p))
            else:
                lines = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
                products = _scatter(self.entries.by_rows, in_lanes(r[part]), lines, p)
            sparse.standardize(products, r[part].sum(axis=1), self.centre, self.factor, out[part])
        return out

    def rough_dots(self, r: Floats) -> tuple[Floats, Floats]:
        return self.dots(r, slice(0, r.shape[1])), np.zeros(len(self.centre))

    def gram(self, rows: Ints, weights: Floats) -> Floats:
        p = len(self.centre)
        half, sums = np.zeros((p, p)), np.zeros(p)
        sparse.add_pairs(*arrays(self.entries.by_rows), rows, weights, half, sums)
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


def arrays(matrix: csr_array | csc_array) -> tuple[Ints, Ints, Floats]:
    return (
        matrix.indptr.astype(np.int32, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data,
    )


def _collect(matrix: csr_array | csc_array, lanes: Floats, lines: slice) -> Floats:
    """The products of the lanes with each of these compressed lines."""
    sparse.collect(*arrays(matrix), lanes, lines.start, out := aligned(lines.stop - lines.start, LANES))
    return out


def _scatter(matrix: csr_array | csc_array, lanes: Floats, lines: Ints, length: int) -> Floats:
    """The combinations of these compressed lines that the lanes give."""
    sparse.scatter(*arrays(matrix), lanes, lines, out := aligned_zeros(length, LANES))
    return out


def in_lanes(vectors: Floats) -> Floats:
    """Up to `LANES` vectors side by side; the last one fills the rest."""
    lanes = aligned(vectors.shape[1], LANES)
    sparse.transpose(np.ascontiguousarray(vectors), lanes)
    return lanes


Block = Dense | Sparse
