"""A least-squares problem boiled down to what its posterior depends on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from solvers.engines.least_squares import LeastSquares
from solvers.engines.loss import MOST_UNSCREENED
from solvers.engines.plain import triangle
from solvers.path.problem import Problem
from solvers.types.arrays import EPS, Floats, Ints
from solvers.types.errors import Refusal, TooLarge
from solvers.types.watch import checkpoint, need_memory

MOST_ENTRIES = 50_000_000


@dataclass(frozen=True, eq=False)
class Regression:
    """The columns with a prior, once those with a flat one are integrated out.

    In unknowns `u` that share one prior, the residual sum of squares is `floor + |y - x u|^2`, with `df`
    rows to spare. `x` has no more rows than columns. `u * units` are the coefficients of the `shrunk`
    columns in the data's units. Those of the `flat` columns, and last any intercept, are
    `base - coupling @ u + sigma * spread @ z`, for standard normal `z`.
    """

    x: Floats
    y: Floats
    floor: float
    df: int
    shrunk: Ints
    units: Floats
    flat: Ints
    base: Floats
    coupling: Floats
    spread: Floats

    @classmethod
    def of(cls, problem: Problem, stiffness: Floats) -> Regression:
        """Each standardized coefficient times its `stiffness` has the common prior."""
        loss, varying = problem.loss, problem.deviations > 0
        assert isinstance(loss, LeastSquares)
        shrunk, flat = np.flatnonzero(varying & (stiffness > 0)), np.flatnonzero(varying & (stiffness == 0))
        df = problem.n - len(flat) - loss.intercept
        if not len(shrunk):
            raise Refusal("No penalized column varies, so there is no prior. Use /v1/fit.", "features")
        if df < 3 or not loss.y_spread:
            cause = "The response is constant" if df >= 3 else "Fewer than 3 rows are left over"
            raise Refusal(f"{cause}, so the noise has no posterior to report.", "data")
        triangle(loss, flat)  # refuses collinear ones
        x, y, floor = _compress(problem, loss)
        checkpoint()
        basis, root = np.linalg.qr(x[:, flat])
        x = x[:, shrunk] / stiffness[shrunk]
        shared, explained = basis.T @ x, basis.T @ y
        x -= basis @ shared
        y = y - basis @ explained
        if len(x) > len(shrunk):
            square = np.asarray(np.linalg.qr(np.column_stack([x, y]), mode="r"))
            x, y, floor = square[:-1, :-1], square[:-1, -1], floor + square[-1, -1] ** 2
        spread = solve_triangular(root, np.eye(len(flat))) / problem.scales[flat, None]
        base, coupling, units = spread @ explained, spread @ shared, 1 / (stiffness * problem.scales)[shrunk]
        if loss.intercept:
            centre = problem.centre[flat]
            base = np.append(base, loss.y_centre - centre @ base)
            coupling = np.vstack([coupling, problem.centre[shrunk] * units - centre @ coupling])
            spread = np.pad(np.vstack([spread, -centre @ spread]), ((0, 0), (0, 1)))
            spread[-1, -1] = problem.total_weight**-0.5
        x, y = np.ascontiguousarray(x), np.ascontiguousarray(y)
        return cls(x, y, float(floor), df, shrunk, units, flat, base, coupling, spread)

    @property
    def columns(self) -> Ints:
        return np.append(self.shrunk, self.flat)

    @cached_property
    def svd(self) -> tuple[Floats, Floats, Floats]:
        """`y` along the left vectors of `x`, the singular values, and the right vectors as rows."""
        right, values, left = np.linalg.svd(self.x.T, full_matrices=False)
        values[values < 1e3 * EPS * values[0]] = 0
        return left @ self.y, values, right.T

    def sum_of_squares(self, precision: Floats) -> Floats:
        """The least `RSS + precision * |u|^2`, for each precision."""
        along, values, _ = self.svd
        return np.asarray(self.floor + precision * ((1 / np.add.outer(precision, values**2)) @ along**2))


def _compress(problem: Problem, loss: LeastSquares) -> tuple[Floats, Floats, float]:
    """At most `min(n, p)` rows with the same residual sum of squares, up to a constant."""
    n, p, weight = problem.n, problem.p, problem.total_weight
    if min(n, p) > MOST_UNSCREENED or min(n, p) * p > MOST_ENTRIES:
        raise TooLarge(
            f"A posterior takes up to {MOST_UNSCREENED} columns or, with fewer rows than that, up to "
            f"{MOST_ENTRIES:,} cells. Use fewer features.",
            "features",
        )
    need_memory(56 * min(n, p) * p, "a decomposition of the design")
    if p >= n:
        roots = np.sqrt(problem.sample.weights)
        return (problem.design.columns(np.arange(n)) * roots).T, (loss.y - loss.y_centre) * roots, 0.0
    lengths = np.where(loss.spread > 0, loss.spread, 1.0)
    values, vectors = np.linalg.eigh(loss.gram_of(np.arange(p)) / np.outer(lengths, lengths))
    kept = values > 4 * np.sqrt(p) * EPS * values[-1]
    roots, vectors = np.sqrt(values[kept]), vectors[:, kept]
    y = loss.null_pull / lengths @ vectors / roots
    best = vectors @ (y / roots) / lengths
    floor = loss.evaluate(np.arange(p), loss.null.intercepts, best[None]).deviance[0]
    return (vectors * roots).T * lengths * np.sqrt(weight), y * np.sqrt(weight), float(floor * weight)
