"""The loss of any family, evaluated from the rows, for several points in each pass over them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations

import numpy as np

from solvers.design.matrix import Design
from solvers.engines.loss import Evaluation, Loss, Solutions
from solvers.engines.newton import Newton
from solvers.engines.quadratic import Quadratic, factored, suits_sweeps, without_intercepts
from solvers.families.base import Family
from solvers.kernels.dense import add_contrast
from solvers.kernels.parallel import chunks, parallel_map, shares
from solvers.kernels.scores import weigh
from solvers.penalties.base import Penalty
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.errors import Refusal
from solvers.types.lazy import lazy
from solvers.types.path import Path
from solvers.types.watch import need_memory, need_square

PASS_ROWS = 6144  # so that the predictors of a window of points stay in the cache


@dataclass(frozen=True, eq=False)
class Likelihood(Loss):
    """`weights` sum to 1, and are zero on rows that are held out."""

    design: Design
    names: Sequence[str]
    n: int
    intercept: bool
    spread: Floats
    family: Family
    y: Floats
    weights: Floats
    offset: Floats | None

    @lazy
    def guess(self) -> Floats:
        return self.family.start(self.y, self.weights, self.offset) * self.intercept

    @property
    def predictors(self) -> int:
        return len(self.guess)

    @property
    def curvature(self) -> float:
        return self._typical[1]

    @lazy
    def saturated(self) -> float:
        return float(self.weights @ self.family.saturated(self.y))

    @lazy
    def is_constant(self) -> bool:
        """Whether the intercept alone fits every row, so that any pull is rounding error."""
        if not self.intercept or self.offset is not None:
            return False
        return not self.weights @ (self.y != self.y[self.weights.argmax()])

    @lazy
    def at_null(self) -> Evaluation:
        found = self.evaluate(np.arange(0), self.null_intercepts[None], np.zeros((1, 0)))
        return Evaluation(*map(np.zeros_like, vars(found).values())) if self.is_constant else found

    def on(self, design: Design, names: Sequence[str], spread: Floats) -> "Likelihood":
        return replace(self, design=design, names=names, spread=np.tile(spread, self.predictors))

    def row_weights(self) -> Floats:
        return self.weights

    def evaluate(self, support: Ints, intercepts: Floats, values: Floats) -> Evaluation:
        part = Restriction(self, support)
        loss, pull = part.evaluate(part.pack(intercepts, values), self.design)
        return self.evaluation(loss, pull)

    def scores(self, path: Path) -> tuple[Floats, Floats, Floats]:
        part = Restriction(self, path.support)
        with np.errstate(all="ignore"):
            loss, scores, sums = part.scores(
                path.intercepts, part.by_predictor(path.values), slice(0, self.design.n)
            )
        return self._deviance(loss), scores, sums[:, : self.predictors * self.intercept]

    def evaluation(self, loss: Floats, pull: Floats) -> Evaluation:
        m = pull.shape[1] - self.predictors * self.intercept
        return Evaluation(self._deviance(loss), np.ascontiguousarray(pull[:, :m]), pull[:, m:])

    def minimize(
        self, penalty: Penalty, working: Ints, lambdas: Floats, aims: Floats, start: Path
    ) -> Solutions:
        if self.is_constant and not penalty.rest.any():
            null = self.null[[0] * len(lambdas)]
            return Solutions(null.intercepts, null.on(working), None)
        part = Restriction(self, working)
        known = part.pack(start.intercepts, start.on(working))
        steps, aims = np.append(start.lambdas, lambdas), np.append(np.zeros(len(start)), aims)
        newton = Newton(part, penalty, steps, aims, known)
        newton.run()
        state, new = newton.state, slice(len(start), None)
        return Solutions(
            *part.unpack(state.points[new]), self.evaluation(state.losses[new], state.pulls[new])
        )

    def hessian(self, working: Ints, point: Path) -> Floats:
        part = Restriction(self, working)
        hessian = part.hessian(part.eta(part.pack(point.intercepts, point.on(working))[0]))
        return without_intercepts(part.anchored(hessian, np.zeros(len(working), bool)), len(working))[0]

    @lazy
    def null_intercepts(self) -> Floats:
        nothing = np.arange(0)
        part = Restriction(self, nothing)
        point = part.pack(self.guess[None], np.zeros((1, 0)))
        if not np.isfinite(part.evaluate(point)[0]).all():
            raise Refusal(
                f"With the {self.family.link_name} link, the model with no features gives a mean that is out "
                "of range. Use the log link with an intercept, and check the offset's scale.",
                "family",
            )
        if not self.intercept or self.offset is None:
            return self.guess
        none = ElasticNetPenalty.none(np.zeros(0), np.zeros(0))
        newton = Newton(part, none, np.zeros(2), np.zeros(2), point)
        newton.run()
        return np.asarray(newton.state.points[1])

    def magnitude(self, intercepts: Floats, reach: Floats) -> Floats:
        score, curvature = self._typical
        return np.asarray(score + curvature * (np.abs(intercepts).max(axis=1, initial=0.0) + reach))

    def _deviance(self, loss: Floats) -> Floats:
        return np.maximum(2 * (loss - self.saturated), 0.0)

    @lazy
    def _typical(self) -> tuple[float, float]:
        """The size of a row's score, and of its change with the predictor, near the null model."""
        eta = self.guess[:, None] + (np.zeros(self.design.n) if self.offset is None else self.offset)
        with np.errstate(all="ignore"):
            score = np.sqrt(self.weights @ np.nan_to_num(self.family.loss(eta, self.y)[1][0] ** 2))
            curvature = self.weights @ self.family.information(eta)(0, 0)
        offset = 0.0 if self.offset is None else self.weights @ np.abs(self.offset)
        return float(score + curvature * offset), float(curvature)


@dataclass(frozen=True, eq=False)
class Restriction:
    """A likelihood as a function of the `working` coefficients. A point is those, then the intercepts."""

    whole: Likelihood
    working: Ints

    @lazy
    def columns(self) -> Ints:
        single = self.whole.predictors == 1
        return self.working if single else np.unique(self.working % self.whole.design.p)

    @lazy
    def design(self) -> Design:
        return self.whole.design.select(self.columns)

    @lazy
    def slots(self) -> Ints:
        """Where each working coefficient stands in a flattened `(K, len(columns))` array."""
        predictor, column = np.divmod(self.working, max(self.whole.design.p, 1))
        return np.asarray(predictor * len(self.columns) + np.searchsorted(self.columns, column))

    @property
    def predictors(self) -> int:
        return self.whole.predictors

    def pack(self, intercepts: Floats, values: Floats) -> Floats:
        return np.concatenate([values, intercepts], axis=1) if self.whole.intercept else values

    def unpack(self, points: Floats) -> tuple[Floats, Floats]:
        m = len(self.working)
        return points[:, m:] if self.whole.intercept else np.zeros((len(points), self.predictors)), points[
            :, :m
        ]

    def noise(self, points: Floats) -> Floats:
        """The rounding error in each entry of the pull at these points."""
        return np.multiply.outer(self.whole.noise(self.working, *self.unpack(points)), self._spread)

    def evaluate(self, points: Floats, against: Design | None = None) -> tuple[Floats, Floats]:
        """The loss and the pull at each point: on its own entries, or on all coefficients of `against`."""
        intercepts, values = self.unpack(points)
        design, b = against or self.design, self.by_predictor(values)

        def sums(rows: slice) -> tuple[Floats, Floats, Floats]:
            loss, scores, intercept_pull = self.scores(intercepts, b, rows)
            return loss, design.dots(scores.reshape(len(b), -1), rows), intercept_pull

        def sweep(span: slice) -> tuple[Floats, Floats, Floats]:
            return reduce(_added, map(sums, chunks(span, size)))

        size = max(min(design.chunk_rows, PASS_ROWS) // self.predictors, 1024, 2 * design.p)
        with np.errstate(all="ignore"):
            if design.by_columns or design.n <= size:  # Wide designs share out their columns instead.
                loss, pull, intercept_pull = sums(slice(0, design.n))
            else:
                work = design.n * len(b) * (design.entries_per_row + 100) / 4
                loss, pull, intercept_pull = reduce(_added, parallel_map(sweep, shares(design.n, work)))
        pull = pull.reshape(len(points), -1)
        if against is None and self.predictors > 1:
            pull = pull[:, self.slots]
        return loss, self.pack(intercept_pull, pull)

    def scores(self, intercepts: Floats, b: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        """These rows' share of the loss at each point, their weighted scores, and the sums of those."""
        losses, scores = self.whole.family.loss(self._eta(intercepts, b, rows), self.whole.y[rows])
        loss, sums = weigh(losses, scores, self.whole.weights[rows])
        return loss, scores, sums

    def eta(self, point: Floats) -> Floats:
        """The `(K, n)` linear predictors at one point."""
        intercepts, values = self.unpack(point[None])
        return np.asarray(self._eta(intercepts, self.by_predictor(values), slice(0, self.design.n))[0])

    @np.errstate(all="ignore")
    def quadratic(self, penalty: Penalty, centre: Floats, start: Floats, rough: bool) -> Quadratic:
        """The second-order model around `centre`, or around `start` if that is out of range."""
        whole, design, m = self.whole, self.design, len(self.working)
        eta = self.eta(centre)
        if not np.isfinite(weigh(*whole.family.loss(eta[None], whole.y), whole.weights)[0][0]):
            eta = self.eta(start)
        if self.predictors == 1:
            weights = whole.weights * whole.family.curvature(eta, whole.y)(0, 0)
            weights[~np.isfinite(weights)] = 0
            if design.is_dense and penalty.prefers_root(whole.n):
                return Quadratic.rooted(design, weights, whole.intercept, penalty)
            if suits_sweeps(design, penalty):
                roots = np.sqrt(weights)[None, None]
                return Quadratic.implicit(*factored(design, self.slots, roots, whole.intercept), penalty)
            if rough and whole.intercept and m > 64 and design.is_roundable:
                means, gram = design.rough_moments(weights)
                corner = np.array([[weights.sum() + 1e-300]])
                return Quadratic.explicit(gram, corner, means[None], penalty, start[:m], rough)
        elif suits_sweeps(design, penalty):
            entries = design.n * (m * design.entries_per_row / design.p + len(eta))
            need_memory(32 * len(eta) * entries, "the curvature between each two classes")
            shares = whole.family.mean(eta)
            roots = np.sqrt(whole.weights * shares) * (np.eye(len(eta))[:, :, None] - shares[:, None])
            return Quadratic.implicit(*factored(design, self.slots, roots, whole.intercept), penalty)
        loose = penalty.free & np.isinf(penalty.lower) & np.isinf(penalty.upper)
        return Quadratic.explicit(
            *without_intercepts(self.anchored(self.hessian(eta), loose), m), penalty, start[:m], rough
        )

    def anchored(self, hessian: Floats, loose: Mask) -> Floats:
        """Adding one number to a column's coefficients in all classes changes nothing. Where no penalty
        holds that direction, as for intercepts and `loose` coefficients, curvature keeps steps out of it."""
        if self.predictors == 1:
            return hessian
        columns = np.where(loose, self.slots % max(len(self.columns), 1), -1)
        groups = [np.flatnonzero(columns == column) for column in np.unique(columns[loose])]
        for group in [*groups, np.arange(len(loose), len(hessian))]:
            if len(group) == self.predictors:
                hessian[np.ix_(group, group)] += hessian[group, group].mean()
        return hessian

    def hessian(self, eta: Floats, *, expected: bool = False) -> Floats:
        whole, m = self.whole, len(self.working)
        rows = np.flatnonzero(whole.weights)
        eta = eta[:, rows]
        with np.errstate(all="ignore"):
            curvature = (
                whole.family.information(eta) if expected else whole.family.curvature(eta, whole.y[rows])
            )
        if self.predictors == 1:
            return self.design.gram(rows, whole.weights[rows] * curvature(0, 0), ones=whole.intercept)

        # Each two classes have a Gram matrix, which adds to the blocks of both and is taken from theirs.
        predictor, column = np.divmod(self.slots, max(len(self.columns), 1))
        need_square(m + self.predictors)
        hessian = np.zeros((m + self.predictors, m + self.predictors))
        alike = None  # With no features, all pairs weigh the rows alike.
        if (eta == eta[:, :1]).all():
            alike = self.design.gram(rows, whole.weights[rows])
        for pair in combinations(range(self.predictors), 2):
            owned, between = [np.flatnonzero(predictor == k) for k in pair], -curvature(*pair)
            if alike is None:
                used = np.union1d(*(column[own] for own in owned))
                gram = self.design.select(used).gram(rows, whole.weights[rows] * between)
            else:
                used, gram = np.arange(len(self.columns)), alike * between[0]
            at = np.concatenate([np.append(own, m + k) for k, own in zip(pair, owned, strict=True)])
            within = np.concatenate(
                [np.append(np.searchsorted(used, column[own]), len(used)) for own in owned]
            )
            add_contrast(gram, within, len(owned[0]) + 1, at, hessian)
        return hessian if whole.intercept else hessian[:m, :m]

    @lazy
    def _spread(self) -> Floats:
        return np.asarray(self.pack(np.ones((1, self.predictors)), self.whole.spread[None, self.working])[0])

    def by_predictor(self, values: Floats) -> Floats:
        """The coefficients of the design's columns, with a row for each point and predictor."""
        if self.predictors == 1:
            return np.ascontiguousarray(values)
        b = np.zeros((len(values), self.predictors * len(self.columns)))
        b[:, self.slots] = values
        return b.reshape(len(values) * self.predictors, -1)

    def _eta(self, intercepts: Floats, b: Floats, rows: slice) -> Floats:
        eta = self.design.times(b, rows).reshape(*intercepts.shape, -1)
        eta += intercepts[:, :, None]
        if self.whole.offset is not None:
            eta += self.whole.offset[rows]
        return eta


def _added(
    sums: tuple[Floats, Floats, Floats], more: tuple[Floats, Floats, Floats]
) -> tuple[Floats, Floats, Floats]:
    return sums[0] + more[0], sums[1] + more[1], sums[2] + more[2]
