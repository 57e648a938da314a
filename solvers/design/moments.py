"""All that least squares needs of a tall table: the Gram matrix of `[X, y, 1]`, kept by fold.

Columns are first shifted by a typical value of their own, so that centring afterwards loses no digits.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solvers.design.blocks import Dense
from solvers.design.matrix import Design
from solvers.kernels import squares
from solvers.kernels.parallel import chunks
from solvers.kernels.spreading import spread_rows
from solvers.types.arrays import Floats, Ints
from solvers.types.watch import need_memory


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted sums of products of the shifted columns and, last, a column of ones.

    `gross` is the diagonal before anything was subtracted, which sets the rounding error.
    """

    shift: Floats
    sums: Floats
    gross: Floats

    @classmethod
    def of(cls, shift: Floats, sums: Floats) -> Moments:
        return cls(shift, sums, sums.diagonal()[:-1].copy())

    def without(self, part: Floats) -> Moments:
        return Moments(self.shift, self.sums - part, self.gross)

    @cached_property
    def weight(self) -> float:
        return float(self.sums[-1, -1])

    def statistics(self) -> tuple[Floats, Floats, Ints]:
        """Means and variances, and the doubtful columns: those constant here, or short of digits."""
        return squares.statistics(self.sums, self.shift, self.gross)

    def products(self, centred: bool, factor: Floats) -> tuple[Floats, Floats]:
        """The columns' mean products with one another and with the response, each times its factor."""
        gram = np.empty((len(factor), len(factor)))
        return gram, squares.mean_products(self.sums, self.shift, centred, factor, gram)


def typical_values(design: Design) -> Floats:
    """Each dense column's median over a few rows: one of its values, so a constant cancels exactly."""
    count = min(design.n, 15)
    rows = np.array([k * (design.n - 1) // max(count - 1, 1) for k in range(count)])
    values = np.zeros((design.p, count))
    # Reading one cell of a streamed table may map megabytes around it, so those go a row at a time.
    for some in chunks(slice(0, count), 1 if design.n > 1 << 20 else count):
        for block, at in design.parts:
            if isinstance(block, Dense):
                values[at, some] = block.columns(rows[some])
                block.release()
    values.sort()
    return values[:, count // 2].copy()


def sums_by_fold(shifted: Design, weights: Floats, folds: Ints | None = None, count: int = 1) -> list[Floats]:
    """The sums of products for the rows of each fold, in one pass that keeps only a chunk in memory."""
    entries = shifted.entries_per_row + 1
    # Folds interleave, so their chunk must stay in the cache while each takes its rows from it.
    interleaved = count > 1 and not shifted.by_columns
    least = max(shifted.chunk_rows, 1_000_000 / entries) if interleaved else 4_000_000 / entries
    size = int(max(least, count * 50 * (shifted.p / entries) ** 2))

    def sweep(span: slice) -> list[Floats]:
        need_memory(8 * (count - 1) * shifted.p**2, "the folds' Gram matrices")
        sums: list[Floats] = []
        for chunk in chunks(span, size):
            for fold in range(count):
                rows = (
                    np.arange(chunk.start, chunk.stop)
                    if folds is None
                    else chunk.start + (folds[chunk] == fold).nonzero()[0]
                )
                gram = shifted.gram(rows, weights[rows])
                if len(sums) > fold:
                    sums[fold] += gram
                else:
                    sums.append(gram)
            shifted.release()
        return sums

    first, *others = spread_rows(sweep, shifted.n, shifted.n * entries**2 / 8)
    for other in others:
        for total, part in zip(first, other, strict=True):
            total += part
    return first
