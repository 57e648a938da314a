"""The design: blocks of columns side by side, seen through their products."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.sparse import csc_array, hstack

from solvers.design import rounded
from solvers.design.blocks import Block, Dense, Sparse, arrays
from solvers.kernels.dense import TILE, add_gram, mirror
from solvers.kernels.lanes import LANES, aligned_zeros
from solvers.kernels.parallel import chunks, parallel_map, shares
from solvers.kernels.passes import Columns
from solvers.types.arrays import Floats, Ints
from solvers.types.watch import need_memory, need_square

MOST_PACKED = 4_000_000  # entries of a dense copy that is made for speed
MOST_ZEROS = 30  # in each of its rows: about what a sparse block costs

_NO_COLUMNS = Dense.of(np.zeros((0, 0)))
_NO_ENTRIES = np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0)


@dataclass(frozen=True, eq=False)
class Design:
    """`n` rows by `p` columns. Each block has its columns at the sorted `places`; at most one is sparse.

    Vectors are rows throughout: coefficients come as `(k, p)` and per-row values as `(k, n)`.
    """

    n: int
    blocks: Sequence[Block]
    places: Sequence[Ints]

    @classmethod
    def of(cls, columns: Floats) -> Design:
        """The design whose columns are the rows of this array."""
        return cls(columns.shape[1], [Dense.of(columns)], [np.arange(len(columns))])

    @cached_property
    def p(self) -> int:
        return sum(map(len, self.places))

    @cached_property
    def entries_per_row(self) -> float:
        return sum(block.entries_per_row for block in self.blocks)

    @property
    def is_dense(self) -> bool:
        return all(isinstance(block, Dense) for block in self.blocks)

    @property
    def by_columns(self) -> bool:
        """Whether its products are quickest over all rows at once."""
        return any(block.by_columns for block in self.blocks)

    @cached_property
    def chunk_rows(self) -> int:
        """How many rows fit in the processor's cache, yet outweigh the work done for each column."""
        if self.by_columns:
            return self.n
        entries = self.entries_per_row + 1
        return int(max(min(max(1_000_000 / entries, 2048), 16384), 32 * self.p / entries))

    def beside(self, columns: Floats) -> Design:
        """This design with more dense columns on its right."""
        place = self.p + np.arange(len(columns))
        return Design(self.n, [*self.blocks, Dense.of(columns)], [*self.places, place])

    def standardized(self, centre: Floats, factor: Floats) -> Design:
        """The stored columns as `(x - centre) * factor`."""
        blocks = [replace(block, centre=centre[at], factor=factor[at]) for block, at in self.parts]
        return Design(self.n, blocks, self.places)

    def less(self, means: Floats) -> Design:
        """Each column less its entry of `means`, which is zero for a column that is."""
        blocks = [
            replace(block, centre=block.centre + means[at] / np.where(block.factor, block.factor, 1.0))
            for block, at in self.parts
        ]
        return Design(self.n, blocks, self.places)

    def select(self, columns: Ints) -> Design:
        """The design of these sorted columns."""
        if len(columns) == self.p:
            return self
        if len(self.blocks) == 1 and len(columns):
            return Design(self.n, [self.blocks[0].select(columns)], [np.arange(len(columns))])
        blocks, places = [], []
        for block, at in self.parts:
            found = np.searchsorted(at, columns).clip(max=len(at) - 1)
            mine = np.flatnonzero(at[found] == columns)
            if len(mine):
                blocks.append(block.select(found[mine]))
                places.append(mine)
        return Design(self.n, blocks, places)

    def packed(self) -> Design:
        """For many passes over a small design: one dense copy, where that is quicker than its blocks."""
        small = self.n * self.p <= MOST_PACKED and self.p < self.entries_per_row + MOST_ZEROS
        if small and (len(self.blocks) > 1 or not self.is_dense):
            return Design.of(self.columns(np.arange(self.n)))
        return self

    def take(self, rows: Ints) -> Design:
        """A copy of these sorted rows."""
        return Design(len(rows), [block.take(rows) for block in self.blocks], self.places)

    def columns(self, rows: Ints) -> Floats:
        """These sorted rows as a dense `(p, len(rows))` array."""
        need_memory(24 * self.p * len(rows), "a dense copy of the design")
        if len(self.blocks) == 1:
            return self.blocks[0].columns(rows)
        out = np.empty((self.p, len(rows)))
        for block, at in self.parts:
            out[at] = block.columns(rows)
        return out

    def root(self, weights: Floats) -> Floats:
        """The columns at the rows of positive weight, each row times the root of its weight."""
        rows = np.flatnonzero(weights > 0)
        if len(self.blocks) > 1 or not isinstance(block := self.blocks[0], Dense):
            return np.asarray(self.columns(rows) * np.sqrt(weights[rows]))
        out = np.empty((self.p, len(rows)))
        block.gather(rows, np.sqrt(weights[rows]), out)
        return out

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """Means and variances of the stored columns, for weights that sum to 1."""
        means, variances = np.empty((2, self.p))
        for block, at in self.parts:
            means[at], variances[at] = block.moments(weights)
        return means, variances

    def times(self, b: Floats, rows: slice | None = None, start: Floats | float = 0.0) -> Floats:
        """`start + b @ Z.T`."""
        rows = rows or slice(0, self.n)
        need_memory(32 * len(b) * (rows.stop - rows.start), "the linear predictors")
        out = np.empty((len(b), rows.stop - rows.start))
        out[:] = start
        for block, at in self.parts:
            block.add_times(np.ascontiguousarray(b) if len(at) == self.p else b.take(at, axis=1), rows, out)
        return out

    def dots(self, r: Floats, rows: slice | None = None) -> Floats:
        """`r @ Z`."""
        rows, r = rows or slice(0, self.n), np.ascontiguousarray(r)
        if len(self.blocks) == 1:
            return self.blocks[0].dots(r, rows)
        out = np.empty((len(r), self.p))
        for block, at in self.parts:
            out[:, at] = block.dots(r, rows)
        return out

    @property
    def rounds_well(self) -> bool:
        """Whether `rough_dots` is much quicker than `dots`, and close enough to be of use."""
        return (
            self.n <= rounded.MOST_ROWS
            and self.n * self.entries_per_row > 100_000
            and self.entries_per_row > self.p / 2
        )

    @property
    def is_roundable(self) -> bool:
        return len(self.blocks) == 1 and type(self.blocks[0]) is Dense

    def rough_dots(self, r: Floats) -> tuple[Floats, Floats, Floats]:
        """About `r @ Z`, and a number for each row and each column: their product bounds the error."""
        norms = np.sqrt(np.einsum("ki,ki->k", r, r))
        if len(self.blocks) == 1:
            out, errors = self.blocks[0].rough_dots(r)
            return out, norms, errors
        out, errors = np.empty((len(r), self.p)), np.empty(self.p)
        for block, at in self.parts:
            out[:, at], errors[at] = block.rough_dots(r)
        return out, norms, errors

    def rough_moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """If it `is_roundable`: the columns' weighted means, and about their Gram matrix around those."""
        (block,), total = self.blocks, weights.sum() + 1e-300
        assert isinstance(block, Dense)
        need_square(self.p)
        means, gram = rounded.moments(block.values, block.picks, weights / total, block.factor * total**0.5)
        return (means - block.centre) * block.factor, gram

    def gram(self, rows: Ints, weights: Floats, *, ones: bool = True) -> Floats:
        """`[Z 1]' W [Z 1]`, or `Z'WZ`, over these sorted rows, with a weight for each of them."""
        # Each share of rows has a matrix of its own, so with few rows the matrix is shared out instead.
        entries = self.entries_per_row + 1
        parts = shares(len(rows), len(rows) * entries**2 / 8 * (len(rows) > 8 * self.p))
        grams = parallel_map(lambda part: self._gram(rows[part], weights[part], ones), parts)
        for gram in grams[1:]:
            grams[0] += gram
        return grams[0]

    @cached_property
    def compressed(self) -> tuple[csc_array, Floats]:
        """The design as compressed columns, less a constant for each."""
        matrices, shifts = zip(*(block.compressed() for block in self.blocks), strict=True)
        if len(matrices) == 1:
            return matrices[0], shifts[0]
        order = np.argsort(np.concatenate(self.places))
        return hstack(matrices, format="csc")[:, order], np.concatenate(shifts)[order]

    @cached_property
    def for_passes(self) -> Columns | None:
        """Its arrays, unless a pass has to read its blocks one by one."""
        dense = [(block, at) for block, at in self.parts if type(block) is Dense]
        sparse = [(block, at) for block, at in self.parts if isinstance(block, Sparse)]
        wide = self.by_columns and 3 * self.p > self.n
        if wide or len(dense) > 1 or len(dense) + len(sparse) < len(self.blocks):
            return None
        first, none = dense[0][0] if dense else _NO_COLUMNS, _NO_COLUMNS.picks
        blocks: list[Block] = [first, *(block for block, _ in sparse)]
        starts, indices, data = arrays(sparse[0][0].entries.by_rows) if sparse else _NO_ENTRIES
        return Columns(
            first.values,
            first.picks,
            starts,
            indices,
            data,
            np.concatenate([block.centre for block in blocks]),
            np.concatenate([block.factor for block in blocks]),
            np.concatenate([none, *(at for _, at in dense + sparse)]).argsort(),
        )

    def release(self) -> None:
        """Give back the pages of a streamed table."""
        for block in self.blocks:
            block.release()

    @cached_property
    def parts(self) -> list[tuple[Block, Ints]]:
        return list(zip(self.blocks, self.places, strict=True))

    def _gram(self, rows: Ints, weights: Floats, ones: bool) -> Floats:
        dense = [(block, at) for block, at in self.parts if isinstance(block, Dense)]
        sparse = [(block, at) for block, at in self.parts if isinstance(block, Sparse)]
        width = self.p + ones
        need_square(width)
        places = np.concatenate([*(at for _, at in dense), np.arange(self.p, width)])
        # Narrow designs take more rows at once. The padding keeps columns from sharing cache sets.
        size = min(max(TILE, 60_000 // (len(places) + 1) // 16 * 16), -(-len(rows) // 16) * 16 or 16)
        chunk, square = aligned_zeros(len(places), size + LANES), np.zeros((len(places), len(places)))
        mixed, roots = np.zeros((len(places), width - len(places))), np.sqrt(weights)
        for part in chunks(slice(0, len(rows)), size):
            filled, length = 0, part.stop - part.start
            for block, at in dense:
                block.gather(rows[part], roots[part], chunk[filled : filled + len(at)])
                filled += len(at)
            chunk[filled:, :length] = roots[part]
            chunk[:, length : length + LANES] = 0
            bands = len(shares(len(places), length * len(places) ** 2 / 8 * (len(rows) <= 8 * self.p)))
            parallel_map(partial(add_gram, chunk, -(-length // LANES) * LANES, square, bands), range(bands))
            for levels, _ in sparse:
                mixed += levels.dots(chunk[:, :length] * roots[part], rows[part])
        mirror(square)
        if np.array_equal(places, np.arange(width)):
            return square
        gram = np.empty((width, width))
        gram[np.ix_(places, places)] = square
        for levels, at in sparse:
            gram[np.ix_(places, at)], gram[np.ix_(at, places)] = mixed, mixed.T
            run = slice(at[0], at[-1] + 1)
            gram[(run, run) if run.stop - run.start == len(at) else np.ix_(at, at)] = levels.gram(
                rows, weights
            )
        return gram
