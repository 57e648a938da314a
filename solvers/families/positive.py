"""Families with a positive mean. They are written in its logarithm, which each link supplies."""

from dataclasses import dataclass

import numpy as np

from solvers.families.base import Family, OutOfRange, compiled_loss
from solvers.kernels.exponential import exponentials
from solvers.kernels.scores import Form
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Refusal

# Every link but the logarithm is a power: eta = mean ** exponent.
EXPONENTS = {"identity": 1.0, "sqrt": 0.5, "inverse": -1.0, "inverse_squared": -2.0}


@dataclass(frozen=True)
class PositiveMean(Family):
    @property
    def form_in_log_mean(self) -> Form | None:
        return None

    @property
    def form(self) -> Form | None:
        return self.form_in_log_mean if self.link_name == "log" else None

    def loss_in_log_mean(self, t: Floats, y: Floats) -> tuple[Floats, Floats]:
        """`loss`, as a function of `t = log(mean)`. A family gives this, or its form."""
        assert self.form_in_log_mean
        return compiled_loss(self.form_in_log_mean, t, y)

    def loss(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        if self.link_name == "log":
            return self.loss_in_log_mean(eta, y)
        exponent = EXPONENTS[self.link_name]
        loss, score = self.loss_in_log_mean(np.log(eta) / exponent, y)
        return loss, score / (exponent * eta)

    def mean(self, eta: Floats) -> Floats:
        if self.link_name == "log":
            return exponentials(eta)
        return np.where(eta > 0, np.abs(eta) ** (1 / EXPONENTS[self.link_name]), np.nan)

    def saturated(self, y: Floats) -> Floats:
        positive = y > 0
        return np.where(positive, self.loss_in_log_mean(np.log(np.where(positive, y, 1.0)), y)[0], 0.0)

    def start(self, y: Floats, weights: Floats, offset: Floats | None) -> Floats:
        mean = float(weights @ y)
        if not mean > 0:
            cause = "holds counts that are all zero" if not y[weights > 0].any() else "has no positive mean"
            raise Refusal(
                f"The response {cause}, so no {self.name} model with the {self.link_name} link exists. "
                "Check the target.",
                "target",
            )
        if self.link_name != "log":
            return np.array(
                [mean ** EXPONENTS[self.link_name] - (0 if offset is None else min(offset.min(), 0))]
            )
        if offset is None:
            return np.log([mean])
        return np.array([np.log(mean / (weights @ np.exp(offset - offset.max()))) - offset.max()])


@dataclass(frozen=True)
class NonNegative(PositiveMean):
    """Counts and amounts that may be zero."""

    def check_range(self, y: Floats) -> None:
        if (y < 0).any():
            raise OutOfRange(y < 0, "negative", f"The {self.name} family has no negative counts or amounts.")

    def escape(self, y: Floats) -> Floats:
        return -1.0 * (y == 0) * (self.link_name == "log")

    def strata(self, y: Floats) -> Ints:
        return (y > 0).astype(np.int8)
