"""A linear program on some of its columns and rows, as the simplex kernel solves it."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from solvers.engines.linear.program import Points, Program, segments
from solvers.kernels import simplex
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.errors import TooLarge
from solvers.types.watch import need_memory

BASIC, RESTING = -1, 3  # the places of a basic variable, and of one on its middle knot
MOST_ENTRIES = 100_000_000
STRETCH = 10_000_000_000  # steps times entries: a few seconds, in which the kernel cannot be stopped


@dataclass(frozen=True, eq=False)
class Vertex:
    """A point on the nudged knots. As many rows are pinned to a knot as columns are basic."""

    lambda_: float
    x: Floats
    column_places: Ints
    products: Floats
    row_places: Ints
    duals: Floats
    gradient: Floats


class Part:
    """The program on some columns and rows, which include all that are basic or pinned at `start`."""

    def __init__(self, program: Program, knots: Floats, columns: Ints, rows: Ints, start: Vertex) -> None:
        if len(columns) * len(rows) > MOST_ENTRIES:
            raise TooLarge(
                f"Below lambda {start.lambda_:.3g}, this linear program passes its limit of {MOST_ENTRIES:,} "
                "entries in use at once. Use larger lambdas, fewer features, or the lasso.",
                "method",
            )
        self.program, self.knots, self.columns, self.rows, self.start = program, knots, columns, rows, start

    def solve(self, lambdas: Floats, flat: float) -> tuple[int, int, float]:
        program, columns, rows, start = self.program, self.columns, self.rows, self.start
        need_memory(32 * len(columns) * len(rows), "the linear program")
        block = program.block(columns, rows)
        # What lies outside adds a constant to the columns' slopes, and to the rows' values.
        outer_slopes = start.gradient[columns] - block @ start.duals[rows]
        resting = start.x.copy()
        resting[columns] = 0
        fixed = np.flatnonzero(resting)
        shift = start.x[fixed] @ program.block(fixed, rows) if len(fixed) else np.zeros(len(rows))
        own = program.columns.knots[columns]
        pieces = simplex.Pieces(
            np.concatenate([own, self.knots[rows] - shift[:, None]]),
            np.concatenate([own, program.rows.knots[rows] - shift[:, None]]),
            np.concatenate(
                [program.columns.slopes[columns] + outer_slopes[:, None], program.rows.slopes[rows]]
            ),
            np.concatenate([program.rates[columns], np.zeros(len(rows))]),
        )
        places = np.concatenate([start.column_places[columns], start.row_places[rows]])
        state = _tableau(pieces, block, places, start.x[columns], lambdas[0])
        shape = len(lambdas), len(places)
        value, exact, dual = np.empty((3, *shape))
        record = simplex.Record(np.empty(shape, np.int64), value, exact, dual, np.zeros(len(places)))
        allowed = min(500 + 5 * len(columns), 50 + STRETCH // (block.size + 1))
        count, status, steps, needed = simplex.solve(pieces, state, lambdas, flat, allowed, record)
        self.lambdas, self.record = lambdas[:count], record
        return status, steps, needed

    def points(self) -> tuple[Points, Floats]:
        """The solutions on the true knots, and `Ax` on the nudged ones."""
        record, count, m = self.record, len(self.lambdas), len(self.columns)
        x = np.tile(self.start.x, (2 * count, 1))
        x[:, self.columns] = np.concatenate([record.exact[:count, :m], record.value[:count, :m]])
        used = np.flatnonzero(x.any(axis=0))
        products = self.program.times(used, x[:, used])
        duals = np.tile(self.start.duals, (count, 1))
        duals[:, self.rows] = record.dual[:count, m:]
        points = Points(
            self.lambdas, used, x[:count, used], products[:count], duals, self.program.dots(duals)
        )
        return points, products[count:]

    @np.errstate(all="ignore")
    def first_met(self, moves: Floats) -> Floats:
        """The share of these moves from the start at which each row outside the part meets a knot."""
        shares = np.full(len(moves), np.inf)
        for knots in self.knots.T[self.program.rows.present]:
            share = (knots - self.start.products) / moves
            np.fmin(shares, share, out=shares, where=share >= 0)
        shares[self.rows] = np.inf
        return shares

    def ray(self) -> Floats:
        """How every row moves along the edge that falls for ever."""
        return np.asarray(self.program.times(self.columns, self.record.ray[None, : len(self.columns)])[0])

    def crossed(self, products: Floats) -> Mask:
        """Which rows outside the part have passed a knot."""
        crossed = np.zeros(products.shape, bool)
        for knots in self.knots.T[self.program.rows.present]:
            crossed |= (products > knots) != (self.start.products > knots)
        crossed[:, self.rows] = False
        return crossed

    def hit_wall(self, rows: Ints, products: Floats) -> bool:
        reached = (products[rows, None] > self.knots[rows]).sum(axis=1)
        return bool(np.isinf(self.program.rows.slopes[rows, reached]).any())

    def vertex(self, at: int, points: Points, products: Floats) -> Vertex:
        start, places, m = self.start, self.record.place[at], len(self.columns)
        x, column_places, row_places = start.x.copy(), start.column_places.copy(), start.row_places.copy()
        x[self.columns] = self.record.value[at, :m]
        column_places[self.columns], row_places[self.rows] = places[:m], places[m:]
        lambda_ = float(self.lambdas[at])
        return Vertex(
            lambda_, x, column_places, products[at], row_places, points.duals[at], points.gradients[at]
        )


def _tableau(
    pieces: simplex.Pieces, block: Floats, places: Ints, x: Floats, lambda_: float
) -> simplex.Tableau:
    """The kernel's state, from a fresh factorization of the basis. Variables are the columns, then rows."""
    m, basic = len(block), places == BASIC
    free, held = np.flatnonzero(basic[:m]), np.flatnonzero(~basic[:m])
    loose, pinned = np.flatnonzero(basic[m:]), np.flatnonzero(~basic[m:])
    outside, inside, k = np.concatenate([held, m + pinned]), np.concatenate([free, m + loose]), len(free)
    values = np.zeros((2, len(places)))
    values[:, :m] = x
    on_knots = outside[places[outside] % 2 == 1]
    for row, knots in zip(values, (pieces.knots, pieces.true_knots), strict=True):
        row[on_knots] = knots[on_knots, places[on_knots] // 2]
    tight, slack = block.take(pinned, axis=1), block.take(loose, axis=1)
    tableau = np.zeros((m, len(inside)))
    if k:
        factors = lapack.dgetrf(tight[free].T)[:2]
        targets = values[:, m + pinned] - values[:, held] @ tight[held]
        moves = lapack.dgetrs(*factors, np.concatenate([targets, -tight[held], np.eye(k)]).T)[0].T
        values[:, free], tableau[:, :k] = moves[:2], moves[2:]
        np.matmul(moves[2:], slack[free], out=tableau[:, k:])
    tableau[: len(held), k:] += slack[held]
    values[:, m + loose] = values[:, :m] @ slack

    within = segments(pieces.knots[inside], pieces.slopes[inside], values[0, inside])
    places[inside] = 2 * within
    slopes = np.zeros(len(places))
    slopes[inside] = pieces.slopes[inside, within] + pieces.rates[inside] * np.where(
        within > 1, lambda_, -lambda_
    )
    pull = slopes[:m] + block @ slopes[m:]
    on_pinned = lapack.dgetrs(*factors, pull[free], trans=1)[0] if k else np.zeros(0)
    gradient = np.concatenate([pull[held] - tight[held] @ on_pinned, on_pinned])
    return simplex.Tableau(tableau, gradient, outside, inside, places, *values)
