"""Overdispersed counts."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import gammaln, xlogy

from solvers.families.positive import NonNegative
from solvers.families.power import LINK
from solvers.kernels.scores import NEGATIVE_BINOMIAL, Form
from solvers.types.arrays import Floats
from solvers.types.options import option


@dataclass(frozen=True)
class NegativeBinomial(NonNegative):
    """Counts that vary more than Poisson's, with a known `theta`."""

    name = "negative_binomial"

    theta: float = option(description="The variance is `mean + mean^2 / theta`.", gt=0)
    link: Literal["log", "sqrt", "identity"] = option("log", description=LINK)

    @property
    def form_in_log_mean(self) -> Form:
        return Form(NEGATIVE_BINOMIAL, float(self.theta))

    def variance(self, mean: Floats) -> Floats:
        return mean + mean**2 / self.theta

    def log_likelihood(self, y: Floats, weights: Floats, deviance: Floats) -> Floats:
        theta = self.theta
        ways = gammaln(y + theta) - gammaln(theta) - gammaln(y + 1)
        return np.asarray(
            weights @ (ways + xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta)) - deviance / 2
        )
