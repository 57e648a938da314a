"""Quantile regression under a lasso penalty, as a linear program."""

from functools import cached_property

import numpy as np

from solvers.engines.least_squares import LeastSquares
from solvers.engines.linear.program import Functions, Points, Program, nudges
from solvers.engines.loss import ROUNDINGS
from solvers.kernels.screening import discount
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import EPS, Floats, Ints
from solvers.types.path import Path

PROBES = 8
NEAR = 0.2  # the share of the residuals whose span gives their density at zero
ROWS_EACH = 25  # to a coefficient: with fewer, the loss is too far from a quadratic


def pinball(residuals: Floats, quantile: float) -> Floats:
    """Twice the pinball loss, which at the median is the absolute value."""
    return np.abs(residuals) if quantile == 0.5 else np.abs(residuals) + (2 * quantile - 1) * residuals


def null_intercept(loss: LeastSquares, quantile: float) -> float:
    if not loss.intercept:
        return 0.0
    y, weights = loss.y[loss.weights > 0], loss.weights[loss.weights > 0]
    order = np.argsort(y)
    reached = weights[order].cumsum()
    return float(y[order[np.searchsorted(reached, quantile * reached[-1] * (1 - 1e-12))]])


class QuantileProgram(Program):
    """The columns are the design's, at unit length, and last the intercept's. The rows are the data's.

    `loss` lends its data; its squares are not used.
    """

    step_ratio = 0.85

    def __init__(self, loss: LeastSquares, penalty: ElasticNetPenalty, quantile: float) -> None:
        self.loss, self.penalty, self.quantile = loss, penalty, quantile
        self.design = loss.design.beside(np.ones((1, loss.design.n)))
        # Cutting columns out of a sparse block that is stored by rows takes longer than a product with all.
        self.by_rows = not (loss.design.is_dense or loss.design.by_columns)
        self.lengths = np.append(np.where(loss.spread > 0, loss.spread, 1.0), 1.0)
        self.rates, self.slope_scale = np.append(penalty.l1, 0.0) / self.lengths, 1.0
        usable = np.append(loss.spread > 0, loss.intercept)
        self.limits = (
            np.where(usable, np.append(penalty.lower, -np.inf), 0.0),
            np.where(usable, np.append(penalty.upper, np.inf), 0.0),
        )
        lower, upper = (limit * self.lengths for limit in self.limits)
        rest = np.clip(0.0, lower, upper)
        below, above = lower < rest, upper > rest
        self.columns = Functions.of(
            (np.where(below, lower, -np.inf), rest, np.where(above, upper, np.inf)),
            (-np.inf, np.where(below, 0.0, -np.inf), np.where(above, 0.0, np.inf), np.inf),
        )

        self.centre, weights = null_intercept(loss, quantile), loss.weights
        self.y = loss.y - self.centre
        sizes = np.abs(self.y[(weights > 0) & (self.y != 0)])
        self.y_scale = float(np.median(sizes)) if len(sizes) else 1.0
        self.rows = Functions.of(
            (-np.inf, np.where(weights > 0, self.y, np.inf), np.inf),
            (-np.inf, -2 * quantile * weights, 2 * (1 - quantile) * weights, np.inf),
        )
        self.nudges = nudges(self.y_scale + np.abs(self.y))[:, None]
        if not loss.design.is_dense:  # A thin level's few rows move far. Random steps show which do.
            steps = np.random.default_rng(0).choice([-1.0, 1.0], (PROBES, len(usable))) * usable
            self.mobility = np.linalg.norm(self.times(np.arange(len(usable)), steps), axis=0) + 1.0

    def x_of(self, point: Path) -> Floats:
        """The program's variables at a path's last solution."""
        b = np.append(point.on(np.arange(self.loss.size))[-1], point.intercepts[-1] - self.centre)
        return np.asarray(np.clip(b, *self.limits) * self.lengths)

    def block(self, columns: Ints, rows: Ints) -> Floats:
        if self.by_rows and self.design.p < 4 * len(columns):
            block = self.design.columns(rows)[columns]
        else:
            block = self.design.select(columns).columns(rows)
        return np.asarray(np.divide(block, self.lengths[columns, None], order="C"))

    def times(self, columns: Ints, x: Floats) -> Floats:
        if self.by_rows:
            b = np.zeros((len(x), self.design.p))
            b[:, columns] = x
            return self.design.times(b / self.lengths)
        return self.design.select(columns).times(x / self.lengths[columns])

    def dots(self, duals: Floats) -> Floats:
        return self.design.dots(duals) / self.lengths

    def guess(self, x: Floats, products: Floats, gradient: Floats, lambda_: float) -> Floats | None:
        """Over many rows the loss is nearly a quadratic: the Gram matrix, times the density of residuals."""
        gram, rows = self.loss.gram, self._sampled
        if gram is None or self.loss.n < ROWS_EACH * self.design.p:
            return None
        sizes, weights = np.abs(self.y[rows] - products[rows]), self.loss.weights[rows]
        width = np.partition(sizes, near := int(NEAR * len(rows)))[near]
        if width < 1e-6 * self.y_scale:  # Ties have no density.
            return None
        softness = width / max(weights @ (sizes <= width) / weights.sum(), NEAR / 4)
        b, pull = x / self.lengths, -softness * gradient * self.lengths
        solver, linear = self.penalty.solver(gram, b[:-1]), b[:-1] @ gram + pull[:-1]
        b[:-1] = solver.solve(linear[None], np.array([softness * lambda_]), np.array([1e-6 * softness]))[0]
        b[-1] += pull[-1]
        return np.asarray(np.clip(b, *self.limits) * self.lengths)

    @cached_property
    def _sampled(self) -> Ints:
        """Enough rows to tell a density."""
        return np.flatnonzero(self.loss.weights)[:: 1 + self.loss.n // 4000]

    def lasso_lambda(self, lambda_: float, lasso: Path) -> float:
        """Residuals take the place of the duals, which are smaller on the rows that the fit meets."""
        square = (
            4 * self.quantile * (1 - self.quantile) * (1 - 2 / 3 * min(len(lasso.support) / self.loss.n, 1))
        )
        return float(lambda_ * np.sqrt(lasso.deviance[0] / square))

    def certified(self, points: Points) -> Path:
        """`kkt` is the larger of the dual's infeasibility, over lambda, and the relative duality gap."""
        loss, penalty, lambdas = self.loss, self.penalty, points.lambdas
        x = np.zeros(points.gradients.shape)
        x[:, points.columns] = points.x
        rounding = ROUNDINGS * EPS * (self.y_scale + np.abs(x).sum(axis=1))
        b = np.where(np.abs(x) > rounding[:, None], x / self.lengths, 0.0)
        for limit in self.limits:  # Rescaling must not move a coefficient off its bound.
            b = np.where(x == limit * self.lengths, limit, b)
        b = np.clip(b, *self.limits)
        b, intercepts = b[:, :-1], b[:, -1:] + self.centre
        residuals, pull = self.y - points.products, -points.gradients * self.lengths
        errors = pinball(residuals, self.quantile) * loss.weights
        deviance, noise = errors.sum(axis=1), np.full(len(b), ROUNDINGS * EPS)

        yardstick = np.where(lambdas > 0, penalty.unit * lambdas, 1.0)
        infeasibility = discount(penalty.violations(pull[:, :-1], b, lambdas), noise, loss.spread, yardstick)
        imbalance = loss.intercept * (np.abs(pull[:, -1]) - noise) / yardstick
        errors *= 1 - ROUNDINGS * EPS
        errors += np.multiply(points.duals, residuals, out=residuals)
        gap = np.maximum(errors, 0.0, out=errors).sum(axis=1) - rounding
        gap /= np.minimum(deviance + penalty.value(b, lambdas) + rounding, self.y_scale)
        kkt = np.maximum(np.maximum(infeasibility, imbalance), gap)
        return Path(lambdas, intercepts, np.arange(loss.size), b, kkt, deviance).trimmed()
