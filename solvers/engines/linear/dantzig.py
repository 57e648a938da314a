"""The Dantzig selector, through its dual, in which lambda moves only the costs.

With `G = Z'WZ` and `c = Z'Wy`, the dual minimizes `lambda sum v |u| - c'u + sum h((Gu)_j)`, where `h` is
the conjugate of `v |b|` within the bounds. The coefficient `b_j` is the slope of `h` there.
"""

from dataclasses import replace

import numpy as np

from solvers.design.matrix import Design
from solvers.engines.least_squares import LeastSquares
from solvers.engines.linear.program import Functions, Points, Program, nudges
from solvers.engines.loss import ROUNDINGS
from solvers.kernels.screening import discount
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import EPS, Floats, Ints
from solvers.types.path import Path


class DantzigProgram(Program):
    """Features are taken at unit length. A wide problem's `G` is never formed."""

    step_ratio = 0.95

    def __init__(self, loss: LeastSquares, penalty: ElasticNetPenalty) -> None:
        self.loss, self.penalty = loss, penalty
        usable = loss.spread > 0
        self.lengths = np.where(usable, loss.spread, 1.0)
        self.rates, self.slope_scale = penalty.l1 / self.lengths, loss.y_spread
        c = loss.null_pull / self.lengths
        self.columns = Functions.of(
            (-np.inf, np.zeros(loss.size), np.inf),
            (-np.inf, np.where(usable, -c, -np.inf), np.where(usable, -c, np.inf), np.inf),
        )
        costs = np.where(usable, self.rates / penalty.unit, np.inf)
        lower, rest, upper = (b * self.lengths for b in (penalty.lower, penalty.rest, penalty.upper))
        self.rows = Functions.of((-costs, costs, np.inf), (lower, rest, upper, np.inf))
        least = costs[costs > 0].min(initial=np.inf)
        sizes = np.where(usable, np.maximum(costs, least if least < np.inf else 1.0), 0.0)
        self.nudges = nudges(sizes)[:, None] * np.array([-1.0, 1.0, 0.0])
        self._last: tuple[Ints, Ints, Floats] = np.arange(0), np.arange(0), np.zeros((0, 0))

    def block(self, columns: Ints, rows: Ints) -> Floats:
        """Most of it was in the last block too."""
        if self.loss.dense_gram is not None:
            return (
                self.loss.dense_gram[np.ix_(columns, rows)] / self.lengths[columns, None] / self.lengths[rows]
            )
        (last_columns, last_rows, last), block = self._last, np.empty((len(columns), len(rows)))
        old_columns, old_rows = np.isin(columns, last_columns), np.isin(rows, last_rows)
        kept = last[np.isin(last_columns, columns)].compress(np.isin(last_rows, rows), axis=1)
        block[np.ix_(old_columns, old_rows)] = kept
        block[~old_columns] = self._products(columns[~old_columns], rows)
        block[np.ix_(old_columns, ~old_rows)] = self._products(rows[~old_rows], columns[old_columns]).T
        self._last = columns, rows, block
        return block

    def times(self, columns: Ints, x: Floats) -> Floats:
        loss, x = self.loss, x / self.lengths[columns]
        if loss.dense_gram is not None:
            return Design.of(loss.dense_gram).select(columns).times(x) / self.lengths
        return loss.design.dots(loss.design.select(columns).times(x) * loss.weights) / self.lengths

    def dots(self, duals: Floats) -> Floats:
        used = np.flatnonzero(duals.any(axis=0))
        return self.times(used, duals[:, used])

    def lasso_lambda(self, lambda_: float, lasso: Path) -> float:
        return lambda_

    def certified(self, points: Points) -> Path:
        """`kkt` is the worst of the constraints and of the dual's, each taken as tight where its partner is
        not zero. That closes the duality gap term by term."""
        loss, penalty, lambdas = self.loss, self.penalty, points.lambdas
        b = points.duals / self.lengths
        for bound in (penalty.lower, penalty.upper):  # Rescaling must not move a coefficient off its bound.
            b = np.where(points.duals == bound * self.lengths, bound, b)
        u = np.zeros(b.shape)
        u[:, points.columns] = points.x
        intercepts, open_ = np.full((len(b), 1), loss.y_centre), np.full(loss.size, np.inf)
        support = np.flatnonzero(b.any(axis=0))
        found = loss.evaluate(support, intercepts, b[:, support])
        primal = replace(penalty, lower=-open_, upper=open_).violations(found.pull, u, lambdas)
        noise = loss.noise(support, intercepts, b[:, support])
        kkt = discount(primal, noise, loss.spread, loss.yardstick(penalty, lambdas))
        ones = np.ones(len(b))
        dual = penalty.violations(points.products * self.lengths, b, ones / penalty.unit)
        kkt = np.maximum(kkt, discount(dual, ROUNDINGS * EPS * np.abs(u).sum(axis=1), loss.spread, ones))
        return Path(lambdas, intercepts, support, b[:, support], kkt, found.deviance)

    def _products(self, few: Ints, others: Ints) -> Floats:
        design = self.loss.design
        if not len(few) * len(others):
            return np.zeros((len(few), len(others)))
        weighted = design.select(few).columns(np.arange(design.n)) * self.loss.weights
        return np.asarray(
            design.select(others).dots(weighted) / self.lengths[few, None] / self.lengths[others]
        )
