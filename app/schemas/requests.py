"""The requests that fit models."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from app.schemas.base import Schema, fault
from app.schemas.options import (
    CandidatesField,
    DataField,
    FamilyField,
    FoldsField,
    Interval,
    MethodField,
    NonNegative,
    PerRowField,
    TermField,
)
from app.schemas.variants import misplaced
from solvers.families import FAMILIES
from solvers.methods import METHODS
from solvers.path.metrics import Metric
from solvers.path.study import Convention
from solvers.path.validation import Rule

MOST_LAMBDAS = 2000

_PER_ROW = "A column name, or an array with one value a row."

Refit = Annotated[bool, Field(description="Also fit the selected features with no penalty, as `refit`.")]


class StudyRequest(Schema):
    """What every fitting route takes."""

    data: DataField = Field(description="The table: columns, records, a matrix, or an uploaded dataset.")
    target: str | None = Field(None, description="The response column. Not given with `X` and `y`.")
    features: list[str | TermField] | None = Field(
        None,
        fail_fast=True,
        description="Column names, or terms. Left out, every column with no other role is a feature.",
    )
    method: MethodField = Field(
        default="lasso", validate_default=True, description="The penalty: a name, or an object with options."
    )
    family: FamilyField = Field(
        default="gaussian",
        validate_default=True,
        description="The response's distribution: a name, or an object with a `link` and options.",
    )
    convention: Convention = Field(
        "glmnet",
        description="The scale of lambda: as in R's `glmnet`; `mean`, as in scikit-learn's Lasso and "
        "ElasticNet; or `rss`, as in textbooks and scikit-learn's Ridge.",
    )
    standardize: bool | Literal["columns"] = Field(
        True,
        description="Penalize each coefficient on the scale of its column's standard deviation. A category's "
        "levels share one scale, unless this is `columns`. Coefficients come back in the data's own units.",
    )
    intercept: bool = Field(True, description="Fit an intercept, which is never penalized.")
    weights: PerRowField = Field(None, description=f"Each row's weight. {_PER_ROW}")
    offset: PerRowField = Field(None, description=f"Added to the linear predictor. {_PER_ROW}")
    exposure: PerRowField = Field(
        None,
        description=f"Its logarithm is an offset, so it needs a log or cloglog link. {_PER_ROW}",
    )
    penalty_factors: dict[str, NonNegative] = Field(
        default_factory=dict, description="Multiplies a feature's penalty: 1 by default, and 0 for none."
    )
    bounds: dict[str, Interval] = Field(
        default_factory=dict,
        description="`[low, high]` for a feature's coefficient, in the data's units. Null is open.",
    )
    missing: Literal["error", "drop", "impute"] = Field(
        "error",
        description="Refuse a missing value, drop its row, or fill a feature's with the mean or the most "
        "common level. The answer's `rows` counts what was done.",
    )
    tolerance: float | None = Field(
        None, gt=0, le=1, description="The bound on `kkt`: 1e-8 for one fit, 1e-4 along a path and in folds."
    )
    save: bool = Field(False, description="Store the fitted model, and answer with its `model_id` too.")
    seed: int = Field(0, ge=0, description="Seeds all that is random: one request always gets one answer.")

    @classmethod
    def refuse_field(cls, name: str) -> str:
        advice = misplaced(name, METHODS, "method") or misplaced(name, FAMILIES, "family")
        return advice or super().refuse_field(name)


class FitRequest(StudyRequest):
    """One model, at a `lambda` or a `budget`."""

    lambda_: NonNegative | None = Field(
        None, alias="lambda", description="The strength of the penalty, on the scale of `convention`."
    )
    budget: NonNegative | None = Field(
        None,
        description="In place of `lambda`: a bound on the sum of the standardized coefficients' absolute "
        "values (lasso), or of their squares (ridge).",
    )
    refit: Refit = False


class PathRequest(StudyRequest):
    """Models along a grid of lambdas."""

    lambdas: list[NonNegative] | None = Field(
        None,
        fail_fast=True,
        min_length=1,
        max_length=MOST_LAMBDAS,
        description="The lambdas to solve, in any order. Left out, a grid is chosen from the data.",
    )
    n_lambdas: int = Field(100, ge=1, le=MOST_LAMBDAS, description="The length of the automatic grid.")
    lambda_min_ratio: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="The automatic grid's smallest lambda over its largest: 1e-4 by default, or 1e-2 with "
        "more features than rows.",
    )

    @model_validator(mode="after")
    def _one_grid(self) -> Self:
        automatic = "n_lambdas" in self.model_fields_set or self.lambda_min_ratio is not None
        if automatic and self.lambdas is not None:
            raise fault("Give either `lambdas`, or `n_lambdas` and `lambda_min_ratio`.", "lambdas")
        return self


class CvRequest(PathRequest):
    """A path, scored on held-out rows."""

    method: CandidatesField = Field(  # type: ignore[assignment]
        default="lasso",
        validate_default=True,
        description="The penalty: a name, or an object with options. A numeric option may be a list to tune.",
    )
    folds: FoldsField = Field(
        default=10, validate_default=True, description="A count of random folds, or an object with a `kind`."
    )
    metric: Metric = Field(
        "deviance",
        description="The held-out score. For least squares, `deviance` is the mean squared error; for "
        "`lad_lasso`, its own loss. `auc` and `error_rate` are for classes.",
    )
    rule: Rule = Field(
        "1se",
        description="Fit at `lambda_min`, or at `lambda_1se`: the largest within one standard error of it.",
    )
    refit: Refit = False
