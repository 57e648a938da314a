"""What a method solves: a sample's training rows, standardized, in the one form that engines know."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from solvers.design.encoding import Encoding
from solvers.design.matrix import Design
from solvers.design.moments import Moments, sums_by_fold
from solvers.design.sparsity import ALONG_A_PATH, dwarfed_by_gram
from solvers.engines.least_squares import LeastSquares
from solvers.engines.likelihood import Likelihood
from solvers.engines.loss import Loss, needs_screening
from solvers.engines.ridge import RidgeSystem
from solvers.path.layout import Layout
from solvers.path.powers import Features, with_searched_powers
from solvers.path.sample import Sample
from solvers.penalties.elastic_net import ElasticNetPenalty
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.errors import Notice, Refusal, quoted
from solvers.types.path import Path


@dataclass(frozen=True, eq=False)
class Problem:
    """Held-out rows stay in the design with no weight, so a fold copies nothing.

    `get_training` gives the rows in use, or is None for all; it is called only if the rows are needed.
    `known_moments` spares a tall least-squares problem its pass over them.
    Columns with the same number in `ties` share a scale.
    """

    layout: Layout
    n: int
    get_training: Callable[[], Mask] | None = None
    known_moments: Moments | None = None
    ties: Ints | None = None

    @classmethod
    def of(cls, sample: Sample, penalized: bool = True) -> Problem:
        return cls.learn(sample, penalized, sample.n)

    @classmethod
    def learn(
        cls, sample: Sample, penalized: bool, n: int, get_training: Callable[[], Mask] | None = None
    ) -> Problem:
        """The problem whose terms are learned from these `n` training rows alone."""
        weights = sample.weights if get_training is None else sample.weights * get_training()

        def on(features: Features, penalized: bool = False) -> Problem:
            return cls(Layout.learn(sample, features, weights, penalized), n, get_training)

        return on(with_searched_powers(sample.study.features, lambda features: on(features).loss), penalized)

    @classmethod
    def encoded(cls, sample: Sample, encoding: Encoding) -> Problem:
        """The problem whose terms were learned from other rows."""
        return cls(Layout(sample, encoding, encoding.design(sample.table, sample.rows)), sample.n)

    def tied(self, ties: Ints) -> Problem:
        """The same problem, with these columns sharing scales."""
        if self.ties is not None and np.array_equal(ties, self.ties):
            return self
        return replace(self, known_moments=self._moments[0] if self.by_moments else None, ties=ties)

    @property
    def sample(self) -> Sample:
        return self.layout.sample

    @property
    def names(self) -> list[str]:
        return self.layout.encoding.names

    @property
    def p(self) -> int:
        return self.layout.design.p

    @property
    def predictors(self) -> int:
        return self.sample.predictors

    @property
    def df_per_column(self) -> int:
        """Adding one number in all of a multinomial's classes changes nothing, so one of them is not free."""
        return max(self.predictors - 1, 1)

    @property
    def null_df_residual(self) -> int:
        """The residual degrees of freedom of the model with no features."""
        return (self.n - self.sample.study.intercept) * self.df_per_column

    @cached_property
    def is_tall_least_squares(self) -> bool:
        return self.sample.family.is_least_squares and not needs_screening(self.p, self.sample.n)

    @cached_property
    def by_moments(self) -> bool:
        return self.is_tall_least_squares and not dwarfed_by_gram(self.layout.design, ALONG_A_PATH)

    @cached_property
    def shared(self) -> dict[Hashable, Path]:
        """Work that candidates have in common, kept while they take turns on this problem."""
        return {}

    @cached_property
    def learned(self) -> dict[Hashable, Path]:
        """Single solutions that methods build on. Cross-validation keeps a fold's for its next visit."""
        return {}

    @cached_property
    def training(self) -> Mask:
        return np.ones(self.sample.n, bool) if self.get_training is None else self.get_training()

    @cached_property
    def total_weight(self) -> float:
        if self.by_moments:
            return self._moments[0].weight
        return float(self.sample.weights @ self.training)

    @cached_property
    def weights(self) -> Floats:
        """They sum to 1, and are zero on held-out rows."""
        weights = self.sample.weights * self.training
        weights /= weights.sum()
        return weights

    @cached_property
    def means(self) -> Floats:
        return np.asarray(self._statistics[0][: self.p])

    @cached_property
    def deviations(self) -> Floats:
        """Each column's standard deviation; exactly zero for a constant."""
        return np.sqrt(self._statistics[1][: self.p])

    @cached_property
    def scales(self) -> Floats:
        """A coefficient in the data's units, times this, is the standardized one that penalties act on."""
        standardize = self.sample.study.standardize
        scales = self.deviations.copy() if standardize else np.ones(self.p)
        for levels in self.layout.categories if standardize is True else []:
            scales[levels] = np.sqrt((scales[levels] ** 2).sum() / (np.count_nonzero(scales[levels]) or 1))
        if self.ties is not None:
            counts = np.maximum(np.bincount(self.ties, scales > 0), 1)
            scales = np.sqrt(np.bincount(self.ties, scales**2) / counts)[self.ties]
        return np.where(scales > 0, scales, 1.0)

    @cached_property
    def centre(self) -> Floats:
        return self.means * self.sample.study.intercept

    @cached_property
    def factor(self) -> Floats:
        """One over the scale; zero for a constant column, which so has no effect."""
        return np.asarray((self.deviations > 0) / self.scales)

    @cached_property
    def design(self) -> Design:
        return self.layout.design.standardized(self.centre, self.factor)

    @cached_property
    def loss(self) -> Loss:
        sample, intercept = self.sample, self.sample.study.intercept
        spread = np.hypot(self.deviations, self.means - self.centre) * self.factor
        shared = (self.design, self.names, self.n, intercept, self._per_predictor(spread))
        if not sample.family.is_least_squares:
            return Likelihood(*shared, sample.family, np.array(sample.y), self.weights, sample.offset)
        mean, variance = (float(statistic[-1]) for statistic in self._statistics)
        response = (
            self.layout.y,
            mean * intercept,
            float(np.hypot(np.sqrt(variance), mean * (not intercept))),
        )
        if not self.by_moments:
            weights = self.weights
            return LeastSquares(*shared, *response, lambda: weights)
        gram, correlations = self._moments[0].products(intercept, self.factor)
        if not response[2]:
            correlations[:] = 0
        lean = Problem(self.layout, self.n, self.get_training)  # A cycle through self would delay freeing.
        return LeastSquares(*shared, *response, lambda: lean.weights, gram, correlations)

    @cached_property
    def unit(self) -> float:
        """A caller's lambda times this multiplies the penalty beside a loss whose weights sum to 1."""
        return 0.5 / self.total_weight if self.sample.study.convention == "rss" else 1.0

    @cached_property
    def ridge_unit(self) -> float:
        """The same for the penalty `b^2 / 2`."""
        if self.sample.study.convention == "glmnet" and isinstance(self.loss, LeastSquares):
            return 1 / (self.loss.y_spread or 1.0)
        return 2 * self.unit if self.sample.study.convention == "rss" else 1.0

    @cached_property
    def factors(self) -> Floats:
        """The penalty factor of each coefficient."""
        return self._per_predictor(self.layout.factors)

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lower and upper bound of each standardized coefficient."""
        lower, upper = self.layout.bounds
        if self.sample.study.bounds:
            constant = self.deviations == 0
            lower, upper = np.where(constant, -np.inf, lower), np.where(constant, np.inf, upper)
        return self._per_predictor(lower * self.scales), self._per_predictor(upper * self.scales)

    def elastic_net(self, l1_ratio: float) -> ElasticNetPenalty:
        l1, l2 = self.unit * l1_ratio, self.ridge_unit * (1 - l1_ratio)
        return ElasticNetPenalty(self.unit, *self.bounds, l1 * self.factors, l2 * self.factors)

    @cached_property
    def ridge(self) -> RidgeSystem:
        return RidgeSystem(self.loss, self.elastic_net(0.0))

    def columns_of(self, path: Path) -> Ints:
        """The columns that its coefficients belong to, in any predictor."""
        return np.unique(path.support % max(self.p, 1)) if self.predictors > 1 else path.support

    def predict(self, path: Path, rows: Ints) -> Floats:
        """The `(L, K, len(rows))` linear predictors of these sorted rows."""
        if path.shape:
            eta = path.shape.predict(path.lambdas, rows)
        else:
            columns = self.columns_of(path)
            b = path.on(self.loss.indices(columns)).reshape(len(path) * self.predictors, len(columns))
            eta = (
                self.design.select(columns).take(rows).times(b).reshape(len(path), self.predictors, len(rows))
            )
            eta += path.intercepts[:, :, None]
        return eta if self.sample.offset is None else eta + self.sample.offset[rows]

    def in_data_units(self, path: Path) -> tuple[Floats, Floats]:
        """The path's intercepts, and its values, for the columns as the caller gave them."""
        predictor, column = np.divmod(path.support, max(self.p, 1))
        values = path.values / self.scales[column]
        if self.sample.study.bounds:  # Rescaling must not move a coefficient off its bound.
            for standardized, given in zip(self.bounds, self.layout.bounds, strict=True):
                values = np.where(path.values == standardized[path.support], given[column], values)
        moved = values @ (self.centre[column, None] * (predictor[:, None] == np.arange(self.predictors)))
        values += 0.0  # No zero keeps a sign.
        return path.intercepts - moved, values

    def notices(self) -> list[Notice]:
        """What to tell the caller about the data. Refuses a constant that stands in for the intercept."""
        notices, constant = self.sample.notices(), (self.deviations == 0).nonzero()[0]
        if len(hidden := constant[self.means[constant] != self.centre[constant]]):
            raise Refusal(
                f"Column {quoted([self.names[j] for j in hidden])} is a non-zero constant, which is an "
                "intercept. Leave it out, and set intercept to true.",
                "intercept",
            )
        for at, encoder in self.layout.encoding.encoders.items():
            if not isinstance(term := self.sample.study.features[at], str):
                notices += term.notices(encoder)
            notices += encoder.doubts()
        if len(constant):
            names = quoted([self.names[j] for j in constant])
            notices.append(Notice("constant_column", f"Constant, so given coefficient 0: {names}."))
        if self.sample.study.intercept and self.loss.null.deviance[0] == 0:
            notices.append(
                Notice("constant_response", "The response is constant, so the model is its intercept.")
            )
        return notices

    def _per_predictor(self, values: Floats) -> Floats:
        return values if self.predictors == 1 else np.tile(values, self.predictors)

    @cached_property
    def _statistics(self) -> tuple[Floats, Floats]:
        """Means and variances of the columns and, for least squares, last, of the response."""
        design = self.layout.with_response if self.sample.family.is_least_squares else self.layout.design
        means, variances = self._moments[1:] if self.by_moments else design.moments(self.weights)
        for j in (~(variances < 1e200) | ((variances > 0) & (variances < 1e-200))).nonzero()[0][:1]:
            title = f"Column {quoted([self.names[j]])}" if j < self.p else "The response"
            raise Refusal(
                f"{title} varies by over 1e100 or under 1e-100, past what is safe to square. Rescale it.",
                "data",
            )
        return means, variances

    @cached_property
    def _moments(self) -> tuple[Moments, Floats, Floats]:
        moments = self.known_moments or self._measure(self.layout.shift)
        means, variances, doubtful = moments.statistics()
        if len(doubtful):
            means[doubtful], variances[doubtful] = self.layout.with_response.select(doubtful).moments(
                self.weights
            )
            if variances[doubtful].any() or not self.sample.study.intercept:
                moments = self._measure(means)
                means, measured, _ = moments.statistics()
                variances = np.where(variances == 0, 0.0, measured)
        return moments, means, variances

    def _measure(self, shift: Floats) -> Moments:
        folds = None if self.get_training is None else (~self.training).view(np.int8)
        with np.errstate(all="ignore"):
            return Moments.of(shift, sums_by_fold(self.layout.shifted(shift), self.sample.weights, folds)[0])
