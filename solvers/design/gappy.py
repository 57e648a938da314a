"""Columns of a streamed table that are imputed as they are read, since each fold has its own fills."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from solvers.design.blocks import Dense
from solvers.kernels.gaps import fill
from solvers.kernels.parallel import chunks
from solvers.types.arrays import Floats, Ints

_HELD = 1 << 16  # values that are filled in at a time, so that they stay in the cache
_FEWEST_ROWS = 512


@dataclass(frozen=True, eq=False)
class Gappy(Dense):
    """A missing value reads as its column's entry of `fills`. Each product is that of filled copies.

    It must have more rows than are ever rounded, since rounding reads `values` as they are.
    """

    fills: Floats

    @classmethod
    def filled(cls, block: Dense, fills: Floats) -> Gappy:
        return cls(block.values, block.picks, block.centre, block.factor, block.sketch, fills)

    def select(self, columns: Ints) -> Gappy:
        return Gappy.filled(super().select(columns), self.fills[columns])

    def gather(self, rows: Ints, roots: Floats, out: Floats) -> None:
        super().gather(rows, roots, out)
        fill((self.fills - self.centre) * self.factor, roots, out)

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        means, variances = np.empty((2, len(self.picks)))
        for j, pick in enumerate(self.picks):
            column = np.where(np.isnan(self.values[pick]), self.fills[j], self.values[pick])
            (means[j],), (variances[j],) = Dense.of(column[None]).moments(weights)
            self.release()
        return means, variances

    def add_times(self, b: Floats, rows: slice, out: Floats) -> None:
        for part, copy in self._copies(rows):
            out[:, part] += b @ copy

    def dots(self, r: Floats, rows: slice) -> Floats:
        return sum(
            (r[:, part] @ copy.T for part, copy in self._copies(rows)), np.zeros((len(r), len(self.picks)))
        )

    def rough_dots(self, r: Floats) -> tuple[Floats, Floats]:
        return self.dots(r, slice(0, r.shape[1])), np.zeros(len(self.picks))

    def _copies(self, rows: slice) -> Iterator[tuple[slice, Floats]]:
        """Stretches of these rows, counted from their first, each with its columns."""
        for part in chunks(slice(0, rows.stop - rows.start), max(_HELD // len(self.picks), _FEWEST_ROWS)):
            yield part, self.columns(rows.start + np.arange(part.start, part.stop))
