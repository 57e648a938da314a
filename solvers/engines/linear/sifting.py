"""A linear program along decreasing lambdas, each solved from the last one's vertex.

The simplex kernel sees only the rows near a knot and the columns near entering. Every other row keeps
its slope and every other column its value; one product each way checks that they may. Where the
program can guess a solution, a long step starts from there instead.
"""

from functools import reduce

import numpy as np

from solvers.engines.continuation import with_waypoints
from solvers.engines.linear.foresight import MOST_COEFFICIENTS, STILL_QUICK, require_small
from solvers.engines.linear.part import BASIC, RESTING, Part, Vertex
from solvers.engines.linear.program import Program, segments
from solvers.kernels import simplex
from solvers.types.arrays import Floats, Mask
from solvers.types.path import Path, join
from solvers.types.watch import checkpoint

FLAT = 1e-13  # of a large slope: a gentler fall is not followed
SMALL = 20_000  # entries in a program that is solved whole
SPARE = 25  # the fewest idle rows, and idle columns, in a part
MOST_LEAPS = 8
FAR = 3  # times the usual room: with more rows to pass, a leap is worth giving up the basis
OVERSHOOT = 2.5  # of a guessed move: a level whose rows lie far from the fit goes further
POLISHES = 3  # fresh starts, with ever smaller nudges, for a vertex that misses its tolerance


class Unbounded(Exception):
    """The program has no minimum at lambdas below `needed`."""

    def __init__(self, needed: float) -> None:
        self.needed = needed


class Sifter:
    """Keeps its vertex from one call to the next. It starts at `x`, or with columns on their middle knots."""

    def __init__(
        self, program: Program, tolerance: float, x: Floats | None = None, top: float = np.inf
    ) -> None:
        self.program, self.tolerance = program, tolerance
        columns, rows = program.columns, program.rows
        self.knots = rows.knots + program.nudges
        self.movable = (columns.slopes[:, 1] > -np.inf) | (columns.slopes[:, 2] < np.inf)
        self.live = np.asarray(np.isfinite(rows.knots).any(axis=1))
        self.previous = self.vertex = self._standing(columns.knots[:, 1].copy() if x is None else x, top)
        self.stride, self.generosity, self.guessing = 1, 1.0, False
        self.foreseen = np.inf  # the least lambda at which the program is known to stay small enough

    def at(self, lambda_: float) -> Path:
        return self.path(np.array([lambda_]))

    def entry(self) -> float:
        """With every penalized column on its middle knot, the least lambda at which these duals hold them."""
        rates = self.program.rates
        return float((self._pressure(self.vertex.gradient)[rates > 0] / rates[rates > 0]).max(initial=0.0))

    def path(self, lambdas: Floats) -> Path:
        top = self.vertex.lambda_ if np.isfinite(self.vertex.lambda_) else self.entry()
        whole = bool(self.movable.sum() * self.live.sum() <= SMALL)
        steps = (
            lambdas if whole or top <= lambdas[0] else with_waypoints(top, lambdas, self.program.step_ratio)
        )
        asked = np.flatnonzero(np.isin(steps, lambdas))
        parts, done, tried = [], 0, len(steps) if whole else -1
        while done < len(steps):
            if (goal := int(asked[np.searchsorted(asked, done)])) > tried:
                self.guessing, tried = self._leap(steps[goal]), goal
                done = goal if self.guessing else done
            count = _loose(self.vertex)
            if lambdas[-1] < self.foreseen and count > STILL_QUICK:
                require_small(self.program, float(lambdas[-1]), self.vertex.lambda_, count)
                self.foreseen = lambdas[-1]
            parts.append(self._advance(steps[done : done + (len(steps) if whole else self.stride)], whole))
            done += len(parts[-1])
        path = join(parts)
        return (
            path
            if len(path) == len(lambdas)
            else path[np.flatnonzero(np.isin(path.lambdas, lambdas))].trimmed()
        )

    def _standing(self, x: Floats, lambda_: float) -> Vertex:
        """At any point, with no row pinned."""
        program, columns, rows = self.program, self.program.columns, self.program.rows
        places = np.where(x == columns.knots[:, 1], RESTING, 2 * segments(columns.knots, columns.slopes, x))
        products = self._products(x)
        duals = rows.slopes[np.arange(len(products)), segments(self.knots, rows.slopes, products)]
        gradient = program.dots(duals[None])[0]
        return Vertex(lambda_, x, places, products, np.full(len(products), BASIC), duals, gradient)

    def _products(self, x: Floats) -> Floats:
        return np.asarray(self.program.times(np.flatnonzero(x), x[None, x != 0])[0])

    def _leap(self, lambda_: float) -> bool:
        """Follow the program's guesses until few rows lie between here and the solution, if that happens."""
        point, knots = self.vertex, self.knots.T[self.program.rows.present]
        for _ in range(MOST_LEAPS):
            checkpoint()
            if (x := self.program.guess(point.x, point.products, point.gradient, lambda_)) is None:
                break
            crossed = np.count_nonzero((self._products(x) > knots) != (point.products > knots))
            if crossed <= (FAR if point is self.vertex else 1) * _room(point):
                if point is not self.vertex:
                    self.previous, self.vertex, self.stride = point, point, 1
                return True
            point = self._standing(x, lambda_)
        return False

    def _advance(self, lambdas: Floats, whole: bool) -> Path:
        """Solve at the first lambda, and at as many more as the same rows and columns serve."""
        program, start = self.program, self.vertex
        columns, rows = (self.movable, self.live.copy()) if whole else self._promising(lambdas[-1])
        patience, polishes = 1000 + 100 * min(len(start.x), len(start.duals), MOST_COEFFICIENTS), 0
        while True:
            checkpoint()
            fineness = 0.02**polishes
            knots = program.rows.knots + fineness * program.nudges if polishes else self.knots
            part = Part(program, knots, np.flatnonzero(columns), np.flatnonzero(rows), start)
            status, steps, needed = part.solve(lambdas, flat := FLAT * fineness * program.slope_scale)
            patience -= steps
            if status == simplex.UNBOUNDED and len(part.lambdas) == 1:
                if not (self.live & ~rows).any():
                    raise Unbounded(needed)
                self.generosity *= 1.2
                met = _least(part.first_met(part.ray()), int(rows.sum()))
                rows = rows | met if met.any() else self.live.copy()
                continue

            points, products = part.points()
            path, crossed = program.certified(points), part.crossed(products)
            wanted = self._pressure(points.gradients) - points.lambdas[:, None] * program.rates
            wanted[:, columns] = 0
            settled = np.asarray(~crossed.any(axis=1) & (wanted.max(axis=1, initial=0.0) <= flat))
            settled[-1] &= status == simplex.SOLVED
            good = settled & ((path.kkt <= self.tolerance) | (polishes == POLISHES))
            good[0] |= patience <= 0
            if count := len(good) if good.all() else int(good.argmin()):
                self.previous, self.vertex = self.vertex, part.vertex(count - 1, points, products)
                light = steps * columns.sum() * rows.sum() < 100 * SMALL  # less than setting a part up
                easy = count == len(lambdas) and (steps <= columns.sum() or light)
                self.stride = min(2 * count if easy else count, 1 + 500_000 // (len(rows) + len(columns)))
                if count > 1 and steps > 3 * columns.sum() and not light:
                    self.stride = count // 2
                self.generosity = max(0.9 * self.generosity, 1.0)
                return path[:count]

            polishes += int(settled[0])
            patience -= 1
            columns = columns | (wanted[0] > flat) & _least(-wanted[0], max(int(columns.sum()) // 2, 50))
            astray = np.flatnonzero(crossed[0])
            if len(astray) > rows.sum() or part.hit_wall(astray, products[0]):
                # Back to the start, with the rows that would have been met first.
                astray = np.flatnonzero(
                    _least(part.first_met(products[0] - start.products), int(rows.sum()) + 1)
                )
                self.generosity *= 1.2
            else:
                start = part.vertex(0, points, products)
            rows[astray] = True

    def _pressure(self, gradients: Floats) -> Floats:
        """How steeply each column would fall from its middle knot, leaving lambda aside."""
        slopes = self.program.columns.slopes
        return np.asarray(np.maximum(-gradients - slopes[:, 2], gradients + slopes[:, 1]))

    def _promising(self, lambda_: float) -> tuple[Mask, Mask]:
        """The columns and rows that are in use, or likely to be by this lambda."""
        now, before, rates = self.vertex, self.previous, self.program.rates
        used = self.movable & ((now.column_places != RESTING) | (rates == 0))
        gone = before.lambda_ - now.lambda_
        ahead = min((now.lambda_ - lambda_) / gone, 2.0) if 0 < gone < np.inf else 0.0
        with np.errstate(all="ignore"):
            entry = np.where(used, -np.inf, self._pressure(now.gradient) / rates)
        columns = used | _least(-entry, SPARE + _loose(now) // 2)

        x = self.program.guess(now.x, now.products, now.gradient, lambda_) if self.guessing else None
        ends = [now.products, now.products + ahead * (now.products - before.products)]
        if x is not None:
            columns |= self.movable & (x != now.x)
            ends.append(self._products(now.x + OVERSHOOT * (x - now.x)))
        distances = self._distances(reduce(np.minimum, ends), reduce(np.maximum, ends))
        pinned = now.row_places != BASIC
        distances[pinned] = -1
        # So few rows cost less than a second try.
        room = max(self.generosity * _room(now), SMALL / (2 * columns.sum() + 1))
        return columns, _least(distances, int(np.count_nonzero(distances <= 0) + room))

    def _distances(self, low: Floats, high: Floats) -> Floats:
        """How near each row comes to a knot between these values."""
        distances = np.full(len(low), np.inf)
        for knots in self.knots.T[self.program.rows.present]:
            np.minimum(distances, np.maximum(knots - high, low - knots), out=distances)
        return np.maximum(distances, 0.0) / self.program.mobility


def _loose(vertex: Vertex) -> int:
    """How many columns are on no knot."""
    return int(((vertex.column_places == BASIC) | (vertex.column_places % 2 == 0)).sum())


def _room(vertex: Vertex) -> float:
    """About how many rows chance alone brings to a knot."""
    return float(SPARE + 0.3 * np.sqrt(len(vertex.products) * (_loose(vertex) + 1)))


def _least(scores: Floats, count: int) -> Mask:
    """About `count` of the least scores, but no infinite one."""
    limit = np.partition(scores, count)[count] if count < len(scores) else np.inf
    return np.asarray((scores <= limit) & (scores < np.inf))
