"""Several classes."""

from dataclasses import dataclass, field, replace

import numpy as np

from solvers.families.base import Curvature, Family, Label, Response, compiled_loss
from solvers.families.binomial import classes_of
from solvers.kernels.exponential import exponentials
from solvers.kernels.scores import SOFTMAX, Form
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Refusal, quoted
from solvers.types.table import Column, label_of

MOST_CLASSES = 100


@dataclass(frozen=True)
class Multinomial(Family):
    """Labels of any type, with a coefficient vector for each and no reference class."""

    name = "multinomial"

    classes: tuple[Label, ...] = field(default=(), compare=False)  # It is no option: `read` sets it.

    @property
    def form(self) -> Form:
        return Form(SOFTMAX)

    def read(self, column: Column) -> Response:
        classes, codes = classes_of(column)
        if not 2 <= len(classes) <= MOST_CLASSES:
            raise Refusal(
                f"The multinomial family needs 2 to {MOST_CLASSES} labels, but the response has "
                f"{len(classes)}. Check the target, or choose a family for numbers.",
                "target",
            )
        return Response(codes.astype(np.float64), replace(self, classes=classes), classes)

    def start(self, y: Floats, weights: Floats, offset: Floats | None) -> Floats:
        if offset is not None:
            raise Refusal(
                "One offset for all classes cancels out of a multinomial model. Leave it out.", "offset"
            )
        shares = np.bincount(self.strata(y), weights)
        if not shares.all():
            absent = quoted([label_of(self.classes[k]) for k in np.flatnonzero(shares == 0)])
            raise Refusal(f"The training rows have none of the class {absent}. Merge rare classes.", "target")
        return np.log(shares) - np.log(shares).mean()

    def loss(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        return compiled_loss(self.form, eta, y)

    def mean(self, eta: Floats) -> Floats:
        odds = exponentials(eta - eta.max(axis=-2, keepdims=True))
        return np.asarray(odds / odds.sum(axis=-2, keepdims=True))

    def saturated(self, y: Floats) -> Floats:
        return np.zeros(len(y))

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def information(self, eta: Floats) -> Curvature:
        shares = self.mean(eta)
        return lambda k, other: shares[k] * ((k == other) - shares[other])

    def curvature(self, eta: Floats, y: Floats) -> Curvature:
        return self.information(eta)

    def log_likelihood(self, y: Floats, weights: Floats, deviance: Floats) -> Floats:
        return -deviance / 2

    def strata(self, y: Floats) -> Ints:
        return y.astype(np.int64)
