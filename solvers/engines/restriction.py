"""A likelihood on a working set, as Newton's method sees it: its values, slopes and curvature."""

from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from solvers.design.curvature import RowCurvature
from solvers.design.matrix import Design
from solvers.engines.quadratic import Quadratic, factored, suits_sweeps, without_intercepts
from solvers.families.base import Curvature
from solvers.kernels import passes
from solvers.kernels.dense import add_contrast
from solvers.kernels.lanes import LANES
from solvers.kernels.parallel import chunks, parallel_map, shares
from solvers.kernels.rounded import add_outer
from solvers.kernels.scores import weigh
from solvers.penalties.base import Penalty
from solvers.types.arrays import Floats, Ints, Mask, read_only
from solvers.types.watch import need_memory, need_square

if TYPE_CHECKING:
    from solvers.engines.likelihood import Likelihood

FEWEST_ROUNDED = 32  # coefficients, below which an exact Hessian costs no more
ROW_WORK = 100  # the loss of a row, as so many multiplications
PASS_ROWS = 6144  # so that the predictors of a window of points stay in the cache
LONGEST_STEP = 1e3  # in its predictor, that a row asks for where it is far off and has lost its curvature
SLIGHT = 1e-100  # a curvature for rows whose own has underflowed: solvers leave a column with none alone

Sums = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False)
class Restriction:
    """A likelihood as a function of the `working` coefficients. A point is those, then the intercepts."""

    whole: Likelihood
    working: Ints

    @cached_property
    def columns(self) -> Ints:
        single = self.whole.predictors == 1
        return self.working if single else np.unique(self.working % self.whole.design.p)

    @cached_property
    def design(self) -> Design:
        return self.whole.design.select(self.columns)

    @cached_property
    def slots(self) -> Ints:
        """Where each working coefficient stands in a flattened `(K, len(columns))` array."""
        if self.predictors == 1:
            return np.arange(len(self.working))
        predictor, column = np.divmod(self.working, max(self.whole.design.p, 1))
        return np.asarray(predictor * len(self.columns) + np.searchsorted(self.columns, column))

    @property
    def predictors(self) -> int:
        return self.whole.predictors

    @property
    def pull_scale(self) -> float:
        return self.whole.pull_scale

    @property
    def hessian_cost(self) -> int:
        """As so many evaluations at one point: more with more coefficients, unless a row has few entries."""
        breadth = min(len(self.working), 40 + self.predictors * self.design.entries_per_row)
        return int(min(12 + breadth / 4, 48))

    def pack(self, intercepts: Floats, values: Floats) -> Floats:
        return np.concatenate([values, intercepts], axis=1) if self.whole.intercept else values

    def unpack(self, points: Floats) -> tuple[Floats, Floats]:
        m = len(self.working)
        intercepts = points[:, m:] if self.whole.intercept else np.zeros((len(points), self.predictors))
        return intercepts, points[:, :m]

    def null_point(self, values: Floats) -> Floats:
        """These coefficients, with about the intercepts of the model with no features."""
        return self.pack(self.whole.guess[None], values[None])

    def noise(self, points: Floats) -> Floats:
        """The rounding error in each entry of the pull at these points."""
        return np.multiply.outer(self.whole.noise(self.working, *self.unpack(points)), self._spread)

    @cached_property
    def brief_pass(self) -> passes.Rows | None:
        """The likelihood as kernels take it, if a pass is so brief that it keeps to one core."""
        return self._rows if len(self._shares(self.design, LANES)) == 1 else None

    @np.errstate(all="ignore")
    def evaluate(self, points: Floats, against: Design | None = None) -> Sums:
        """The loss and the pull at each point: on its own entries, or on all coefficients of `against`."""
        design = against or self.design
        if against is None and (compiled := self._rows):
            sums = partial(_compiled_sums, compiled, np.ascontiguousarray(points))
            size = 8 * design.chunk_rows
        else:
            intercepts, values = self.unpack(points)
            sums = partial(self._sums, intercepts, self.by_predictor(values), against)
            size = max(min(design.chunk_rows, PASS_ROWS) // self.predictors, 1024, 2 * design.p)
            if design.by_columns or design.n <= size:  # Wide designs share out their columns instead.
                return sums(slice(0, design.n))

        def sweep(span: slice) -> Sums:
            return reduce(_added, map(sums, chunks(span, size)))

        return reduce(_added, parallel_map(sweep, self._shares(design, len(points) * self.predictors)))

    def _sums(self, intercepts: Floats, b: Floats, against: Design | None, rows: slice) -> Sums:
        """These rows' share of `evaluate`, from the design's products."""
        loss, scores, intercept_pull = self.scores(intercepts, b, rows)
        pull = (against or self.design).dots(scores.reshape(len(b), -1), rows).reshape(len(intercepts), -1)
        if against is None and self.predictors > 1:
            pull = pull.take(self.slots, axis=1)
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
        losses, scores = whole.family.loss(eta[None], whole.y)
        if not np.isfinite(weigh(losses, scores, whole.weights)[0][0]):
            eta, scores = self.eta(start), np.zeros_like(scores)
        if self.predictors == 1:
            weights = whole.weights * whole.family.curvature(eta, whole.y)(0, 0)
            weights[~np.isfinite(weights)] = 0
            weights = np.fmax(weights, np.abs(scores[0, 0]) / LONGEST_STEP + SLIGHT * whole.weights)
            if penalty.matrix_free:
                return Quadratic.matrix_free(RowCurvature(design, whole.intercept, weights), penalty)
            if design.is_dense and penalty.prefers_root(whole.n):
                return Quadratic.rooted(design, weights, whole.intercept, penalty)
            if suits_sweeps(design, penalty):
                curvature = RowCurvature(design, whole.intercept, weights)
                return Quadratic.implicit(*factored(curvature, self.slots), penalty, rough)
            if rough and whole.intercept and m > FEWEST_ROUNDED and design.is_roundable:
                means, gram = design.rough_moments(weights)
                corner = np.array([[weights.sum() + 1e-300]])
                return Quadratic.explicit(gram, corner, means[None], penalty, start[:m], rough)
        elif penalty.matrix_free:
            return Quadratic.matrix_free(self._among_classes(eta), penalty)
        elif suits_sweeps(design, penalty, terms := np.log2(2 * self.predictors)):
            entries = design.n * (terms * m * design.entries_per_row / design.p + len(eta) ** 2)
            need_memory(32 * entries, "the curvature between each two classes")
            return Quadratic.implicit(*factored(self._among_classes(eta), self.slots), penalty, rough)
        loose = penalty.free & np.isinf(penalty.lower) & np.isinf(penalty.upper)
        return Quadratic.explicit(
            *without_intercepts(self.anchored(self.hessian(eta, rough=rough), loose), m),
            penalty,
            start[:m],
            rough,
        )

    def _among_classes(self, eta: Floats) -> RowCurvature:
        probabilities = np.maximum(self.whole.family.mean(eta), 1e-100)
        return RowCurvature(self.design, self.whole.intercept, self.whole.weights, probabilities)

    def anchored(self, hessian: Floats, loose: Mask) -> Floats:
        """Adding one number to a column's coefficients in all classes changes nothing. Where no penalty
        holds that direction, as for intercepts and `loose` coefficients, curvature keeps steps out of it."""
        if self.predictors == 1:
            return hessian
        columns = self.slots % max(len(self.columns), 1)
        whole = np.bincount(columns, loose)[columns] == self.predictors
        entries = (np.flatnonzero(whole), np.arange(len(loose), len(hessian)))
        groups = np.hstack([each.reshape(self.predictors, -1) for each in entries])  # a column for each
        hessian[groups[:, None], groups] += hessian.diagonal()[groups].mean(axis=0)
        return hessian

    def hessian(self, eta: Floats, *, expected: bool = False, rough: bool = False) -> Floats:
        whole, m = self.whole, len(self.working)
        rows = np.flatnonzero(whole.weights)
        eta = eta[:, rows]
        with np.errstate(all="ignore"):
            curvature = (
                whole.family.information(eta) if expected else whole.family.curvature(eta, whole.y[rows])
            )
        if self.predictors == 1:
            return self.design.gram(rows, whole.weights[rows] * curvature(0, 0), ones=whole.intercept)
        hessian = self._between_classes(rows, curvature, bool((eta == eta[:, :1]).all()), rough)
        return hessian if whole.intercept else hessian[:m, :m].copy()

    def _between_classes(self, rows: Ints, curvature: Curvature, level: bool, rough: bool) -> Floats:
        """Each two classes have a Gram matrix, which adds to the block of each and is taken from those
        between them. If the predictors are `level`, all weigh the rows alike."""
        m, weights = len(self.working), self.whole.weights[rows]
        predictor, column = np.divmod(self.slots, max(len(self.columns), 1))
        need_square(m + self.predictors)
        hessian = np.zeros((m + self.predictors, m + self.predictors))
        alike = self.design.gram(rows, weights) if level else None
        owned = [np.flatnonzero(predictor == k) for k in range(self.predictors)]

        def contrast(pair: tuple[int, int]) -> tuple[Floats, Ints, int, Ints]:
            """What `add_contrast` takes."""
            columns, between = [column[owned[k]] for k in pair], -curvature(*pair)
            if alike is None:
                used = np.union1d(*columns)
                gram = _gram(self.design.select(used), rows, weights * between, rough)
            else:
                used, gram = np.arange(len(self.columns)), alike * between[0]
            within = np.concatenate([np.append(np.searchsorted(used, own), len(used)) for own in columns])
            at = np.concatenate([np.append(owned[k], m + k) for k in pair])
            return gram, within, len(columns[0]) + 1, at

        pairs = list(combinations(range(self.predictors), 2))
        work = len(rows) * self.design.entries_per_row * (m / self.predictors) / 4  # of each pair
        for some in chunks(slice(0, len(pairs)), self.predictors):  # All at once would outgrow the Hessian.
            for found in parallel_map(contrast, pairs[some], work):
                add_contrast(*found, hessian)
        return hessian

    @cached_property
    def _rows(self) -> passes.Rows | None:
        whole, form = self.whole, self.whole.family.form
        if not (form and (columns := self.design.for_passes)):
            return None
        y, offset = read_only(whole.y), read_only(np.zeros(0) if whole.offset is None else whole.offset)
        return passes.Rows(columns, form, y, whole.weights, offset, self.slots, self.predictors)

    @staticmethod
    def _shares(design: Design, sides: int) -> list[slice]:
        return shares(design.n, design.n * sides * (design.entries_per_row + ROW_WORK) / 4)

    @cached_property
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
        eta = self.design.times(b, rows, intercepts.reshape(-1, 1))
        if self.whole.offset is not None:
            eta += self.whole.offset[rows]
        return eta.reshape(*intercepts.shape, -1)


def _gram(design: Design, rows: Ints, weights: Floats, rough: bool) -> Floats:
    """`Design.gram`, to four digits if that is allowed and quicker."""
    if not (rough and design.p > FEWEST_ROUNDED and design.is_roundable):
        return design.gram(rows, weights)
    everyone, gram = np.zeros(design.n), np.zeros((design.p + 1, design.p + 1))
    everyone[rows] = weights
    means, gram[:-1, :-1] = design.rough_moments(everyone)
    add_outer(weights.sum() * (means := np.append(means, 1.0)), means, gram)
    return gram


def _compiled_sums(likelihood: passes.Rows, points: Floats, rows: slice) -> Sums:
    return passes.evaluate(likelihood, points, rows.start, rows.stop)


def _added(sums: Sums, more: Sums) -> Sums:
    return sums[0] + more[0], sums[1] + more[1]
