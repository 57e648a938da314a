"""The requests that ask how far to trust a fit."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from app.schemas.base import Schema, fault
from app.schemas.options import NonNegative
from app.schemas.requests import PathRequest, StudyRequest
from solvers.inference.bayes.laplace import FEWEST_DRAWS
from solvers.inference.intervals import Technique

Level = Annotated[
    float, Field(ge=0.5, le=0.9999, description="The probability that each interval stands for.")
]


class _Unsaved(StudyRequest):
    save: Literal[False] = Field(False, description="Always false: the answer is not a model.")


class PosteriorRequest(StudyRequest):
    """The posterior of least squares: `ridge` gives a Gaussian prior, and `lasso` a Laplace prior."""

    lambda_: float | None = Field(
        None,
        alias="lambda",
        gt=0,
        description="Sets the prior so that the posterior's mode is the fit at this lambda. Left out, it is "
        "the one of greatest marginal likelihood.",
    )
    level: Level = 0.95
    draws: int | None = Field(
        None,
        ge=FEWEST_DRAWS,
        le=1_000_000,
        description="For the Laplace prior: the draws to keep, over four chains. Left out, 10,000, or as "
        "many as a large design allows.",
    )

    @classmethod
    def refuse_field(cls, name: str) -> str:
        if name == "prior":
            return "`method` sets the prior: `ridge` for a Gaussian one, and `lasso` for a Laplace one."
        return super().refuse_field(name)


class TruthClaim(Schema):
    """What to take as true. Whatever is left out is estimated from the data."""

    coefficients: dict[str, float] | None = Field(
        None, description="In the data's units. A feature that is not named has none."
    )
    intercept: float = Field(0.0, description="Goes with `coefficients`.")
    mean: str | Annotated[list[float | None], Field(fail_fast=True)] | None = Field(
        None,
        description="In place of `coefficients`: each row's expected response, which need not be linear in "
        "the features. A column name, or an array with one value a row.",
    )
    sigma: float | None = Field(
        None,
        ge=1e-100,
        le=1e100,
        description="The noise's standard deviation in a row of weight 1. For gamma, tweedie and "
        "inverse_gaussian, the square root of the dispersion.",
    )

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.coefficients is not None and self.mean is not None:
            raise fault("Give either `coefficients` or `mean`.", "mean")
        if self.coefficients is None and "intercept" in self.model_fields_set:
            raise fault("`intercept` goes with `coefficients`. Give those too.", "intercept")
        return self


class BiasVarianceRequest(_Unsaved, PathRequest):
    """A path's test error against a truth."""

    truth: TruthClaim = Field(
        default={},
        validate_default=True,
        description="Left out, it is the unpenalized fit or, with under two rows to a column or no such fit, "
        "the lasso at `lambda_min`.",
    )
    simulations: int = Field(
        100, ge=4, le=2000, description="How many responses are drawn and fitted. Ridge needs none."
    )


class StabilityRequest(_Unsaved, PathRequest):
    """A method's selections on random halves of the rows."""

    subsamples: int = Field(
        100,
        ge=2,
        le=2000,
        multiple_of=2,
        description="The number of halves. They come in complementary pairs.",
    )
    threshold: float = Field(0.75, gt=0.5, le=1, description="The frequency from which a feature is stable.")
    false_selections: float | None = Field(
        None,
        gt=0,
        description="How many stable features may be expected to be false, which sets `max_selected`. It is "
        "1, unless that or `lambdas` is given.",
    )
    max_selected: int | None = Field(
        None,
        ge=1,
        le=1_000_000,
        description="Each subsample selects the first so many features that enter its path. With `lambdas` "
        "and no limit, it selects all that enter.",
    )

    @model_validator(mode="after")
    def _one_limit(self) -> Self:
        if self.false_selections is not None and self.max_selected is not None:
            raise fault(
                "Give either `false_selections` or `max_selected`: each sets the other.", "max_selected"
            )
        return self


class InferenceRequest(_Unsaved):
    """Intervals and p-values that allow for selection."""

    lambda_: NonNegative | None = Field(
        None, alias="lambda", description="The penalty that selects. Left out, cross-validation chooses it."
    )
    technique: Technique | None = Field(
        None,
        description="Left out: `debiased` for the lasso on least squares, if not bounded or too wide; "
        "`classical` for `ols`; and `splitting` for all else.",
    )
    level: Level = 0.95
