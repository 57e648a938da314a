"""Two classes, or proportions."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import expit, gammaln, log_ndtr, logit, ndtr, ndtri, xlogy

from solvers.families.base import Curvature, Family, Label, OutOfRange, Response, compiled_loss
from solvers.kernels.exponential import exponentials
from solvers.kernels.scores import LOGISTIC, Form
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Refusal, quoted
from solvers.types.options import option
from solvers.types.table import Column, Labels, label_of


def classes_of(column: Column) -> tuple[tuple[Label, ...], Ints]:
    """The labels that occur, sorted, and each row's position among them."""
    values = column.codes if isinstance(column, Labels) else column
    present = np.unique(values)
    labels = [column.levels[code] for code in present] if isinstance(column, Labels) else present.tolist()
    return tuple(labels), np.searchsorted(present, values)


def _as_number(label: str) -> str:
    return {"true": "1", "false": "0"}.get(label.lower(), label)


@dataclass(frozen=True)
class Binomial(Family):
    """Two labels of any type, or proportions with the numbers of trials as weights."""

    name = "binomial"

    link: Literal["logit", "probit", "cloglog"] = option(
        "logit", description="The function of the event's probability that is linear in the features."
    )
    positive: bool | float | str | None = option(
        None, description="The label of the event. Left out, it is the label that sorts last."
    )

    @property
    def form(self) -> Form | None:
        return Form(LOGISTIC) if self.link == "logit" else None

    def read(self, column: Column) -> Response:
        if not isinstance(column, Labels) and ((column > 0) & (column < 1)).any():
            return self._read_proportions(column)
        classes, codes = classes_of(column)
        names = [label_of(label) for label in classes]
        if len(classes) != 2:
            remedy = "Check the target." if len(classes) < 2 else "For more, set family to multinomial."
            raise Refusal(
                f"The binomial family needs two labels, or proportions between 0 and 1, but the response "
                f"has {len(classes)}: {quoted(names)}. {remedy}",
                "target",
            )
        event = names[1] if self.positive is None else label_of(self.positive)
        if event not in names:  # Booleans are held as numbers, and may be written as text on either side.
            event = next((name for name in names if _as_number(name) == _as_number(event)), event)
        if event not in names:
            message = f"The response has no label {quoted([event])}. Choose one of {quoted(names)}."
            raise Refusal(message, "family", "positive")
        at = names.index(event)
        return Response(
            1.0 * (codes == at), replace(self, positive=classes[at]), (classes[1 - at], classes[at])
        )

    def _read_proportions(self, y: Floats) -> Response:
        outside = (y < 0) | (y > 1)
        if outside.any():
            remedy = "The binomial family needs two labels, or proportions with the trials as weights."
            raise OutOfRange(outside, "outside the range 0 to 1", remedy)
        if self.positive is not None:
            raise Refusal(
                "The response holds proportions, which have no labels. Leave it out.", "family", "positive"
            )
        return Response(y, self)

    def start(self, y: Floats, weights: Floats, offset: Floats | None) -> Floats:
        share, rest = weights @ y, weights @ (1 - y)
        if not (share > 0 and rest > 0):
            raise Refusal(
                "The training rows hold only one class, so no model exists. Check the target.", "target"
            )
        eta = {"logit": logit, "probit": ndtri, "cloglog": lambda p: np.log(-np.log1p(-p))}[self.link](share)
        return np.array([eta - (0 if offset is None else weights @ offset)])

    def loss(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        if form := self.form:
            return compiled_loss(form, eta, y)
        if self.link == "probit":
            event, other, density = log_ndtr(eta), log_ndtr(-eta), -0.5 * (eta * eta + np.log(2 * np.pi))
        else:
            other = -np.exp(np.minimum(eta, 700.0))
            event, density = np.where(eta < -30, eta, np.log(-np.expm1(other))), eta + other
        hazard = np.exp(density - other) if self.link == "probit" else -other
        return -y * event - (1 - y) * other, y * np.exp(density - event) - (1 - y) * hazard

    def mean(self, eta: Floats) -> Floats:
        if self.link == "cloglog":
            return -np.expm1(-np.exp(eta))
        return np.asarray(expit(eta) if self.link == "logit" else ndtr(eta))

    def saturated(self, y: Floats) -> Floats:
        return np.asarray(-xlogy(y, y) - xlogy(1 - y, 1 - y))

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def curvature(self, eta: Floats, y: Floats) -> Curvature:
        if self.link != "logit":
            return super().curvature(eta, y)
        odds = exponentials(-np.abs(eta[0]))
        values = odds / (1 + odds) ** 2
        return lambda k, other: values

    def log_likelihood(self, y: Floats, weights: Floats, deviance: Floats) -> Floats:
        ways = gammaln(weights + 1) - gammaln(weights * y + 1) - gammaln(weights * (1 - y) + 1)
        return np.asarray(ways.sum() - weights @ self.saturated(y) - deviance / 2)

    def escape(self, y: Floats) -> Floats:
        return 1.0 * (y == 1) - (y == 0)

    def strata(self, y: Floats) -> Ints:
        return (y > 0).astype(np.int8) + (y == 1)
