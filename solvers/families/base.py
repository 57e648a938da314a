"""What a family must say, and what follows from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from solvers.kernels import scores
from solvers.types.arrays import Floats, Ints, Mask, read_only
from solvers.types.errors import Refusal
from solvers.types.table import Column, Labels

Label = str | float
Curvature = Callable[[int, int], Floats]


class OutOfRange(Exception):
    """A response that the family cannot have. Whoever knows the rows' numbers makes it a `Refusal`."""

    def __init__(self, rows: Mask, what: str, remedy: str) -> None:
        self.row, self.what, self.remedy = int(rows.argmax()), what, remedy


@dataclass(frozen=True, eq=False)
class Response:
    """The response as numbers. With `classes`, each is its row's position among them."""

    y: Floats
    family: Family
    classes: tuple[Label, ...] | None = None


def compiled_loss(form: scores.Form, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
    """`Family.loss` in this form."""
    several = form.kind == scores.SOFTMAX
    points = np.require(eta, np.float64, ["C", "W"]).reshape(-1, eta.shape[-2] if several else 1, len(y))
    losses, slopes = np.empty((len(points), 1, len(y))), np.empty(points.shape)
    scores.compute(form, points, read_only(y), losses, slopes)
    return losses.reshape((*eta.shape[:-2], 1, -1) if several else eta.shape), slopes.reshape(eta.shape)


@dataclass(frozen=True)
class Family(ABC):
    """Linear predictors `eta` come as `(..., K, n)`, and K is 1 for all families but multinomial."""

    name: ClassVar[str]
    estimates_dispersion: ClassVar[bool] = False

    @property
    def link_name(self) -> str:
        return str(getattr(self, "link", "logit"))

    @property
    def is_least_squares(self) -> bool:
        return False

    @property
    def form(self) -> scores.Form | None:
        """Its `loss` as kernels know it, if they do."""
        return None

    def read(self, column: Column) -> Response:
        """Check the response's range, and fill in options that depend on it."""
        if isinstance(column, Labels):
            raise Refusal(
                f"The response is text, but the {self.name} family needs numbers. "
                "For labels, set family to binomial or multinomial.",
                "target",
            )
        self.check_range(column)
        return Response(column, self)

    def check_range(self, y: Floats) -> None:  # noqa: B027
        """Raise `OutOfRange` for a value that cannot occur."""

    @abstractmethod
    def start(self, y: Floats, weights: Floats, offset: Floats | None) -> Floats:
        """Intercepts near the null model's. Refuses training rows that have no finite null model."""

    @abstractmethod
    def loss(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Half the unit deviance up to a function of `y`, as `(..., 1, n)`, and minus its derivative."""

    @abstractmethod
    def saturated(self, y: Floats) -> Floats:
        """The loss of a perfect prediction."""

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The prediction on the response's scale."""

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """The variance function."""

    @abstractmethod
    def log_likelihood(self, y: Floats, weights: Floats, deviance: Floats) -> Floats:
        """As R's `glm` has it, from weights as given and total deviances; NaN where there is none."""

    def escape(self, y: Floats) -> Floats:
        """For each row, 1 or -1 if its loss falls for ever as `eta` goes that way, and otherwise 0."""
        return np.zeros(len(y))

    def strata(self, y: Floats) -> Ints | None:
        """Classes of rows that every fold should share."""
        return None

    def deviance(self, eta: Floats, y: Floats) -> Floats:
        """Unit deviances, as `(..., n)`."""
        return np.maximum(2 * (self.loss(eta, y)[0][..., 0, :] - self.saturated(y)), 0.0)

    def information(self, eta: Floats) -> Curvature:
        """The expected second derivatives of the loss, by pair of predictors, at one `(K, n)` point."""
        # The score is (y - mean) times a slope, which its value at y = 0 reveals.
        mean = self.mean(eta)
        slope = self.loss(eta, np.zeros(eta.shape[-1]))[1] / mean
        values = np.nan_to_num(slope * slope * self.variance(mean))[0]
        return lambda k, other: values

    def curvature(self, eta: Floats, y: Floats) -> Curvature:
        """Positive second derivatives for Newton's method, which needs them only roughly."""
        step = 1e-5 if self.link_name in ("log", "logit", "probit", "cloglog") else 1e-5 * np.abs(eta)
        observed = (self.loss(eta - step, y)[1] - self.loss(eta + step, y)[1]) / (2 * step)
        values = np.fmax(observed[0], 0.01 * self.information(eta)(0, 0))
        return lambda k, other: values
