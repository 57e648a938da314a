"""Vectors rounded to about four digits, for products that need not be exact."""

from dataclasses import dataclass
from functools import cached_property
from threading import Lock

import numpy as np

from solvers.kernels import rounded
from solvers.kernels.lanes import LANES, aligned
from solvers.kernels.parallel import chunks, parallel_map, shares
from solvers.types.arrays import Floats, Ints, Shorts, read_only
from solvers.types.watch import need_memory

MOST_ROWS = 8192  # The error of a product grows with the root of this, while real products shrink with it.
STRETCH = 2048  # rows of a longer table that are rounded together


@dataclass(frozen=True, eq=False)
class Rounded:
    """Each vector is its mean, plus its unit times its `digits` over the roots of the weights."""

    digits: Shorts
    means: Floats
    units: Floats

    @classmethod
    def of(cls, values: Floats, picks: Ints, weights: Floats | None = None, start: int = 0) -> Rounded:
        """The picked rows of `values`, for weights that sum to 1, and cover their entries from `start` on."""
        m, n = len(picks), values.shape[1] if weights is None else len(weights)
        digits, (means, units) = aligned(m, -(-n // rounded.RUN) * LANES).view(np.int16), np.empty((2, m))
        weights = np.full(n, 1 / n) if weights is None else weights

        def round_off(part: slice) -> None:
            rounded.round_off(values, picks[part], start, weights, digits[part], means[part], units[part])

        parallel_map(round_off, shares(m, m * n))
        return cls(digits, means, units)

    def covariances(self, scales: Floats) -> Floats:
        """Those of the vectors times `scales`. The rounded ones' are exact, so stay positive semidefinite."""
        out, units = np.empty((len(scales), len(scales))), self.units * scales
        rounded.products(self.digits, units, self.digits, units, (0, len(scales)), out)
        return out


def moments(values: Floats, picks: Ints, weights: Floats, scales: Floats) -> tuple[Floats, Floats]:
    """The picked rows' means, and about their covariances times `scales`, for weights that sum to 1."""
    n, m = len(weights), len(picks)
    if n <= MOST_ROWS:
        return (whole := Rounded.of(values, picks, weights)).means, whole.covariances(scales)

    def within(span: slice) -> Floats:
        total = np.zeros((m, m))
        for at in chunks(span, 1):
            own = weights[(start := at.start * STRETCH) : start + STRETCH]
            sizes[at] = size = own.sum()
            if size > 0:
                centres[at] = (part := Rounded.of(values, picks, own / size, start)).means
                total += part.covariances(scales * size**0.5)
        return total

    count = -(-n // STRETCH)
    sizes, centres = np.zeros(count), np.zeros((count, m))
    totals = parallel_map(within, shares(count, n * m * m / 32))
    first = centres[sizes.argmax()]  # From one of them, so that a constant is its own mean.
    means = first + sizes @ (centres - first)
    between = (centres - means) * scales * np.sqrt(sizes)[:, None]
    return means, sum(totals, between.T @ between)


@dataclass(frozen=True, eq=False)
class Sketch:
    """Columns that are rounded on first use, once for all the folds that centre and scale them anew."""

    values: Floats
    picks: Ints

    @cached_property
    def columns(self) -> Rounded:
        need_memory(2 * len(self.picks) * self.values.shape[1], "a rounded copy of the columns", once=True)
        return Rounded.of(self.values, self.picks)

    @cached_property
    def _lock(self) -> Lock:
        return Lock()

    def dots(self, r: Floats, centre: Floats, factor: Floats) -> tuple[Floats, Floats]:
        """About `r @ Z`, and the most that each column is off by, for a row of `r` of unit length."""
        with self._lock:  # Folds start together, and would each make a copy.
            columns = self.columns
        sides, n = Rounded.of(read_only(r), np.arange(len(r))), r.shape[1]
        out, units = np.empty((len(r), len(factor))), columns.units * factor

        def multiply(part: slice) -> None:
            rounded.products(
                sides.digits, n * sides.units, columns.digits, units, (part.start, part.stop), out
            )

        parallel_map(multiply, shares(len(units), out.size * n / 8))
        rounded.add_outer(n * sides.means, (columns.means - centre) * factor, out)
        # Each of two vectors moves by at most a half in each of n digits.
        return out, 1.01 * n * units
