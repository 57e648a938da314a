"""A sample's features as design columns, with what the caller says of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from solvers.design.encoding import Encoding
from solvers.design.inputs import Inputs, SortedInputs
from solvers.design.learning import learn_encoding
from solvers.design.matrix import Design
from solvers.design.moments import typical_values
from solvers.design.terms import Columns, Term
from solvers.path.sample import Sample
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal, quoted
from solvers.types.watch import need_columns, need_memory


@dataclass(frozen=True, eq=False)
class Layout:
    """`design` is unscaled and has every row of the sample."""

    sample: Sample
    encoding: Encoding
    design: Design

    @classmethod
    def learn(
        cls, sample: Sample, features: Sequence[str | Term], weights: Floats, penalized: bool
    ) -> Layout:
        study = sample.study
        free = {name for name, factor in study.penalty_factors.items() if factor == 0} if penalized else None
        encoding = learn_encoding(
            sample.table, features, weights, intercept=study.intercept, unpenalized=free
        )
        need_columns(count := sample.predictors * int(encoding.starts[-1]))
        need_memory(500 * count, "the coefficients", once=True)
        if not sample.family.is_least_squares:
            need_memory(48 * sample.predictors * sample.n, "the rows' weights and curvatures")
        design = encoding.design(sample.table, sample.rows)
        return cls(sample, encoding, design if sample.family.is_least_squares else design.packed())

    @property
    def categories(self) -> list[slice]:
        """The columns of each share a scale."""
        return self.encoding.categories

    @cached_property
    def factors(self) -> Floats:
        """Penalty factors, on the scale of the study's convention."""
        study, factors = self.sample.study, np.ones(self.design.p)
        for span, name in self._spans("penalty_factors"):
            factors[span] = study.penalty_factors[name]
        if study.penalty_factors and study.convention == "glmnet" and factors.any():
            factors /= factors.max()  # so that their sum cannot overflow
            factors /= factors.mean()
        return factors

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """In the data's units."""
        lower, upper = np.full(self.design.p, -np.inf), np.full(self.design.p, np.inf)
        for span, name in self._spans("bounds"):
            low, high = self.sample.study.bounds[name]
            if low is not None and high is not None and low > high:
                raise Refusal(
                    f"The bounds of {quoted([name])} are the wrong way round. Give [low, high].",
                    "bounds",
                    name,
                )
            lower[span], upper[span] = -np.inf if low is None else low, np.inf if high is None else high
        return lower, upper

    @cached_property
    def y(self) -> Floats:
        """The response that least squares fits."""
        sample = self.sample
        return sample.y if sample.offset is None else sample.y - sample.offset

    @cached_property
    def with_response(self) -> Design:
        return self.design.beside(self.y[None])

    @cached_property
    def shift(self) -> Floats:
        return typical_values(self.with_response)

    @cached_property
    def sorted_inputs(self) -> SortedInputs:
        """What trees grow on. Folds share it, and so the sorting."""
        columns = Columns(self.sample.table, self.encoding.fills)
        return SortedInputs.of(Inputs.of(self.encoding.features), columns)

    @cached_property
    def memos(self) -> list[tuple[object, Any]]:
        """What methods have worked out from the columns' names alone, each beside its method."""
        return []

    def shifted(self, shift: Floats) -> Design:
        return self.with_response.standardized(shift, np.ones(len(shift)))

    def _spans(self, field: str) -> list[tuple[slice, str]]:
        """Widest first, so that what is said of one level overrides what is said of its term."""
        spans = [
            (self.encoding.columns_named(name, field, name), name)
            for name in getattr(self.sample.study, field)
        ]
        return sorted(spans, key=lambda pair: pair[0].start - pair[0].stop)
