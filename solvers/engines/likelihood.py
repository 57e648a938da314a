"""The loss of any family, evaluated from the rows, for several points in each pass over them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from solvers.design.matrix import Design
from solvers.engines.loss import NO_HINTS, Evaluation, Hints, Loss, Solutions
from solvers.engines.newton import Newton
from solvers.engines.quadratic import MOST_COMPILED, without_intercepts
from solvers.engines.restriction import Restriction
from solvers.families.base import Family
from solvers.penalties.base import Penalty
from solvers.penalties.conjugate import FEWEST_PRODUCTS, worth_in_products
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Refusal
from solvers.types.path import Path


@dataclass(frozen=True, eq=False)
class Likelihood(Loss):
    """`weights` sum to 1, and are zero on rows that are held out. While the null model is still sought,
    rounding error is judged at the intercepts `so_far`."""

    design: Design
    names: Sequence[str]
    n: int
    intercept: bool
    spread: Floats
    family: Family
    y: Floats
    weights: Floats
    offset: Floats | None
    so_far: Floats | None = None

    @cached_property
    def guess(self) -> Floats:
        return self.family.start(self.y, self.weights, self.offset) * self.intercept

    @property
    def predictors(self) -> int:
        return len(self.guess)

    @property
    def curvature(self) -> float:
        return self._typical[1]

    @cached_property
    def saturated(self) -> float:
        return float(self.weights @ self.family.saturated(self.y))

    @cached_property
    def is_constant(self) -> bool:
        """Whether the intercept alone fits every row, so that any pull is rounding error."""
        if not self.intercept or self.offset is not None:
            return False
        return not self.weights @ (self.y != self.y[self.weights.argmax()])

    @cached_property
    def at_null(self) -> Evaluation:
        found = self.evaluate(np.arange(0), self.null_intercepts[None], np.zeros((1, 0)))
        return Evaluation(*map(np.zeros_like, vars(found).values())) if self.is_constant else found

    def on(self, design: Design, names: Sequence[str], spread: Floats) -> Likelihood:
        return replace(self, design=design, names=names, spread=np.tile(spread, self.predictors))

    def row_weights(self) -> Floats:
        return self.weights

    def null_curvatures(self) -> Floats:
        eta = Restriction(self, np.arange(0)).eta(self.null_intercepts[: self.predictors * self.intercept])
        return self.weights * self.family.curvature(eta, self.y)(0, 0)

    def evaluate(self, support: Ints, intercepts: Floats, values: Floats) -> Evaluation:
        part = Restriction(self, support)
        return self._everywhere(part, part.pack(intercepts, values))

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
        self,
        penalty: Penalty,
        working: Ints,
        lambdas: Floats,
        aims: Floats,
        start: Path,
        hints: Hints = NO_HINTS,
    ) -> Solutions:
        part = Restriction(self, working)
        if self.is_constant and not penalty.rest.any():
            null = self.null[[0] * len(lambdas)]
            points = part.pack(null.intercepts, null.on(working))
            return Solutions(*part.unpack(points), None, partial(self._everywhere, part, points))
        known = part.pack(start.intercepts, start.on(working))
        steps, aims = np.append(start.lambdas, lambdas), np.append(np.zeros(len(start)), aims)
        met = None
        if there := hints.there:
            met = (
                there.deviance / 2 + self.saturated,
                part.pack(there.intercept_pull, there.pull.take(working, axis=1)),
            )
        return self._solved(part, Newton(part, penalty, steps, aims, known, met), len(start), hints.pause)

    def hessian(self, working: Ints, point: Path) -> Floats:
        part = Restriction(self, working)
        hessian = part.hessian(part.eta(part.pack(point.intercepts, point.on(working))[0]))
        return without_intercepts(part.anchored(hessian, np.zeros(len(working), bool)), len(working))[0]

    @property
    def null_intercepts(self) -> Floats:
        return cast(Floats, self._at_rest.so_far)

    @cached_property
    def _at_rest(self) -> Likelihood:
        """A copy whose intercepts `so_far` are the null model's."""
        nothing, here = np.arange(0), replace(self, so_far=self.guess)
        part = Restriction(self, nothing)
        point = part.pack(self.guess[None], np.zeros((1, 0)))
        if not np.isfinite(part.evaluate(point)[0]).all():
            raise Refusal(
                f"With the {self.family.link_name} link, the model with no features gives a mean that is out "
                "of range. Use the log link with an intercept, and check the offset's scale.",
                "family",
            )
        if not self.intercept or self.offset is None:
            return here
        none = ElasticNetPenalty.none(np.zeros(0), np.zeros(0))
        # A wide offset can put the guess far off, where the scores are huge, and so is their rounding error.
        while True:
            newton = Newton(Restriction(here, nothing), none, np.zeros(2), np.zeros(2), point)
            newton.run()
            point, before = newton.state.points[1:], here._typical[0]
            if not (here := replace(self, so_far=point[0]))._typical[0] < before / 100:
                return here

    def magnitude(self, intercepts: Floats, effects: Floats) -> Floats:
        """The coefficients' roundings add up as independent errors do. Those of a sum over them mostly
        average out over the rows."""
        score, curvature = self._typical
        reach = np.sqrt(np.vecdot(effects, effects)) + effects.sum(axis=1) / 8
        return np.asarray(score + curvature * (np.abs(intercepts).max(axis=1, initial=0.0) + reach))

    def _solved(
        self, part: Restriction, newton: Newton, first: int, pause: Floats | None = None
    ) -> Solutions:
        newton.run(pause)
        state, resume = newton.state, None
        if pause is not None and not state.finished.all():
            resume, first = partial(self._solved, part, newton, first), -len(pause)
        points = state.points[first:].copy()  # Newton may run on, in another thread.
        found = self.evaluation(state.losses[first:], state.pulls[first:])
        return Solutions(*part.unpack(points), found, partial(self._everywhere, part, points), resume)

    def _everywhere(self, part: Restriction, points: Floats) -> Evaluation:
        return self.evaluation(*part.evaluate(points, self.design))

    def _deviance(self, loss: Floats) -> Floats:
        return np.maximum(2 * (loss - self.saturated), 0.0)

    @cached_property
    def _typical(self) -> tuple[float, float]:
        """The size of a row's score, and of its change with the predictor, at the null model."""
        if self.so_far is None:
            return self._at_rest._typical
        eta = self.so_far[:, None] + (np.zeros(self.design.n) if self.offset is None else self.offset)
        with np.errstate(all="ignore"):
            score = np.sqrt(self.weights @ np.nan_to_num(self.family.loss(eta, self.y)[1][0] ** 2))
            curvature = self.weights @ self.family.information(eta)(0, 0)
        offset = 0.0 if self.offset is None else self.weights @ np.abs(self.offset)
        return float(score + curvature * offset), float(curvature)


def suits_products(loss: Loss, columns: int) -> bool:
    """Whether a `ConjugatePenalty` on so many of its columns would be quicker than a plain one."""
    classes = loss.predictors
    large = classes > 1 and classes * columns > MOST_COMPILED
    large &= worth_in_products(loss.n, columns, classes) >= FEWEST_PRODUCTS
    return large and loss.design.entries_per_row > loss.design.p / 4
