"""Families whose variance is a power of the mean."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import gammaln, xlogy

from solvers.families.base import Curvature, OutOfRange
from solvers.families.positive import NonNegative, PositiveMean
from solvers.kernels.exponential import exponentials
from solvers.kernels.scores import POWER_VARIANCE, Form
from solvers.types.arrays import Floats
from solvers.types.options import option

LINK = "The function of the mean that is linear in the features."


@dataclass(frozen=True)
class Gaussian(PositiveMean):
    """Least squares."""

    name = "gaussian"
    estimates_dispersion = True

    link: Literal["identity", "log", "inverse"] = option("identity", description=LINK)

    @property
    def is_least_squares(self) -> bool:
        return self.link == "identity"

    def loss(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        if not self.is_least_squares:
            return super().loss(eta, y)
        residual = y - eta
        return 0.5 * residual * residual, residual

    def loss_in_log_mean(self, t: Floats, y: Floats) -> tuple[Floats, Floats]:
        mean = exponentials(t)
        return 0.5 * (y - mean) ** 2, (y - mean) * mean

    def mean(self, eta: Floats) -> Floats:
        return eta if self.is_least_squares else super().mean(eta)

    def saturated(self, y: Floats) -> Floats:
        return np.zeros(len(y))

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def start(self, y: Floats, weights: Floats, offset: Floats | None) -> Floats:
        if not self.is_least_squares:
            return super().start(y, weights, offset)
        return np.array([weights @ (y if offset is None else y - offset)])

    def information(self, eta: Floats) -> Curvature:
        return (
            (lambda k, other: np.ones(eta.shape[-1])) if self.is_least_squares else super().information(eta)
        )

    def curvature(self, eta: Floats, y: Floats) -> Curvature:
        return self.information(eta)

    def log_likelihood(self, y: Floats, weights: Floats, deviance: Floats) -> Floats:
        n = len(y)
        logs = n * np.log(weights[0]) if weights.strides == (0,) else np.log(weights).sum()
        return np.asarray(-0.5 * (n * (np.log(2 * np.pi * deviance / n) + 1) - logs))


@dataclass(frozen=True)
class Poisson(NonNegative):
    """Counts, or rates with their exposure as weights."""

    name = "poisson"

    link: Literal["log", "sqrt", "identity"] = option("log", description=LINK)

    @property
    def form_in_log_mean(self) -> Form:
        return Form(POWER_VARIANCE, 1.0)

    def variance(self, mean: Floats) -> Floats:
        return mean

    def curvature(self, eta: Floats, y: Floats) -> Curvature:
        if self.link != "log":
            return super().curvature(eta, y)
        values = exponentials(eta[0])
        return lambda k, other: values

    def log_likelihood(self, y: Floats, weights: Floats, deviance: Floats) -> Floats:
        return np.asarray(weights @ (xlogy(y, y) - y - gammaln(y + 1)) - deviance / 2)


@dataclass(frozen=True)
class Tweedie(NonNegative):
    """Amounts with exact zeros, such as the cost of claims: a Poisson number of gamma losses."""

    name = "tweedie"
    estimates_dispersion = True

    link: Literal["log", "sqrt", "identity"] = option("log", description=LINK)
    power: float = option(
        1.5, description="The variance is this power of the mean. From 2 up, there are no zeros.", ge=1, le=3
    )

    def check_range(self, y: Floats) -> None:
        super().check_range(y)
        if self.power >= 2 and not y.all():
            raise OutOfRange(y == 0, "zero", "The tweedie family allows zeros only with a power below 2.")

    @property
    def form_in_log_mean(self) -> Form:
        return Form(POWER_VARIANCE, float(self.power))

    def variance(self, mean: Floats) -> Floats:
        return mean**self.power

    def log_likelihood(self, y: Floats, weights: Floats, deviance: Floats) -> Floats:
        return np.full_like(deviance, np.nan)


@dataclass(frozen=True)
class Positive(PositiveMean):
    """Amounts that cannot be zero."""

    estimates_dispersion = True

    def check_range(self, y: Floats) -> None:
        if (y <= 0).any():
            remedy = f"The {self.name} family needs positive values; tweedie allows zeros."
            raise OutOfRange(y <= 0, "zero or negative", remedy)


@dataclass(frozen=True)
class Gamma(Positive):
    """Positive amounts whose spread grows with their size, such as the severity of claims."""

    name = "gamma"

    link: Literal["log", "inverse", "identity"] = option("log", description=LINK)

    @property
    def form_in_log_mean(self) -> Form:
        return Form(POWER_VARIANCE, 2.0)

    def variance(self, mean: Floats) -> Floats:
        return mean**2

    def log_likelihood(self, y: Floats, weights: Floats, deviance: Floats) -> Floats:
        total = weights.sum()
        shape = total / deviance
        return np.asarray(
            total * (shape * np.log(shape) - gammaln(shape) - shape - 0.5) - weights @ np.log(y)
        )


@dataclass(frozen=True)
class InverseGaussian(Positive):
    """Positive amounts with a heavier tail than the gamma's."""

    name = "inverse_gaussian"

    link: Literal["log", "inverse_squared", "inverse", "identity"] = option("log", description=LINK)

    @property
    def form_in_log_mean(self) -> Form:
        return Form(POWER_VARIANCE, 3.0)

    def variance(self, mean: Floats) -> Floats:
        return mean**3

    def log_likelihood(self, y: Floats, weights: Floats, deviance: Floats) -> Floats:
        total = weights.sum()
        return np.asarray(
            -0.5 * (total * (1 + np.log(2 * np.pi * deviance / total)) + 3 * weights @ np.log(y))
        )
