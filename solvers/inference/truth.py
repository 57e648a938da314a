"""A stated or fitted truth, and responses drawn from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from solvers.design.checks import numbers, require_length, row_of
from solvers.families import NegativeBinomial, Tweedie
from solvers.inference.pilot import pearson_dispersion, pilot_fit
from solvers.methods import Lasso
from solvers.model import Model
from solvers.path.method import FIT_TOLERANCE
from solvers.path.problem import Problem
from solvers.path.sample import Sample
from solvers.selection.fit import Fit, plain_fit
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal, quoted
from solvers.types.table import Column


@dataclass(frozen=True, eq=False)
class Claim:
    """What a caller says is true: coefficients in the data's units, or each row's mean."""

    coefficients: Mapping[str, float] | None = None
    intercept: float = 0.0
    mean: Column | None = None
    sigma: float | None = None


@dataclass(frozen=True, eq=False)
class Truth:
    """A row's response has this `mean`, and variance `sigma^2 V(mean) / weight`."""

    source: Literal["given", "ols", "lasso"]
    sample: Sample
    model: Model | None
    mean: Floats
    sigma: float

    @classmethod
    def of(cls, problem: Problem, claim: Claim) -> Truth:
        sample, family = problem.sample, problem.sample.family
        if claim.sigma is not None and not family.estimates_dispersion:
            raise Refusal(f"The {family.name} family fixes its own noise. Leave it out.", "truth", "sigma")
        if family.name == "binomial" and (sample.weights % 1).any():
            raise Refusal("To simulate binomial rows, weights must be whole numbers of trials.", "weights")
        stated = claim.coefficients is not None or claim.mean is not None
        sigma, model = claim.sigma if family.estimates_dispersion else 1.0, None
        source: Literal["given", "ols", "lasso"] = "given"
        if not stated or sigma is None:
            fit = _best_guess(problem)
            mean = fit.model.predict(sample.table, sample.offset).mean[0]
            if not stated:
                source, model = "lasso" if fit.method.penalized else "ols", fit.model
            if sigma is None:
                sigma = float(np.sqrt(pearson_dispersion(sample, mean, fit.quality.df[0])))
            if not sigma > 0:
                raise Refusal(
                    "The data leaves no residuals to measure the noise by. Give it.", "truth", "sigma"
                )
        if claim.coefficients is not None:
            model = _model(problem, claim.coefficients, claim.intercept)
            try:
                mean = model.predict(sample.table, sample.offset).mean[0]
            except Refusal:
                mean = np.full(sample.n, np.nan)
        elif claim.mean is not None:
            require_length(claim.mean, sample.study.table.n_rows, "truth")
            mean = numbers(
                claim.mean if sample.rows is None else claim.mean[sample.rows], "The mean", "truth"
            )
        with np.errstate(all="ignore"):
            possible = (np.abs(mean) < 1e100) & (family.variance(mean) >= 0)
        if (impossible := ~(possible & ((mean > 0) | (family.name in ("gaussian", "binomial"))))).any():
            where = row_of(impossible, sample.rows)
            raise Refusal(f"The true mean in {where} is not one that the {family.name} family has.", "truth")
        return cls(source, sample, model, mean, sigma)

    @property
    def noise(self) -> float:
        """The weighted mean of the rows' variances."""
        sample = self.sample
        return float(self.sigma**2 * sample.family.variance(self.mean).sum() / sample.weights.sum())

    def draw(self, random: np.random.Generator) -> Floats:
        """A row of weight `w` is the mean of `w` rows of weight 1."""
        family, mean, size = self.sample.family, self.mean, self.sample.weights / self.sigma**2
        try:
            if isinstance(family, Tweedie):
                if not 1 < (power := family.power) < 2:
                    raise Refusal(
                        "Tweedie responses are drawn only for a power between 1 and 2. For 1, 2 or 3, "
                        "use poisson, gamma or inverse_gaussian.",
                        "family",
                    )
                claims = random.poisson(size * mean ** (2 - power) / (2 - power))
                return random.gamma(
                    claims * (2 - power) / (power - 1), (power - 1) * mean ** (power - 1) / size
                )
            if isinstance(family, NegativeBinomial):
                return random.negative_binomial(size * family.theta, 1 / (1 + mean / family.theta)) / size
            samplers = {
                "gaussian": lambda: mean + random.standard_normal(len(mean)) / np.sqrt(size),
                "binomial": lambda: random.binomial(size.astype(np.int64), mean) / size,
                "poisson": lambda: random.poisson(size * mean) / size,
                "gamma": lambda: random.gamma(size, mean / size).clip(min=1e-300),
                "inverse_gaussian": lambda: random.wald(mean, size).clip(min=1e-300),
            }
            return np.asarray(samplers[family.name]())
        except ValueError:
            raise Refusal("The true means, weights or sigma are too extreme to draw from.", "truth") from None


def _best_guess(problem: Problem) -> Fit:
    """The fit with no penalty if there are two rows to a column and it exists, else the tuned lasso."""
    if 2 * problem.p <= problem.n:
        try:
            return plain_fit(problem, np.arange(problem.p), FIT_TOLERANCE)
        except Refusal:
            pass
    return pilot_fit(problem.sample, Lasso(), None, "min", None)


def _model(problem: Problem, given: Mapping[str, float], intercept: float) -> Model:
    encoding, coefficients = problem.layout.encoding, np.zeros((1, problem.p))
    for name, value in given.items():
        span = encoding.columns_named(name, "truth", "coefficients", name)
        if span.stop - span.start > 1:
            message = f"{quoted([name])} has several columns. Name each: {quoted(problem.names[span], 3)}."
            raise Refusal(message, "truth", "coefficients", name)
        coefficients[0, span] = value
    return Model(problem.sample.family, problem.sample.classes, encoding, np.array([intercept]), coefficients)
