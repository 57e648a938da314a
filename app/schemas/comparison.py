"""The request and the answer of a comparison of methods."""

from typing import Self

from pydantic import Field, model_validator

from app.schemas.answers import ByLabel, FitAnswer, FoldsUsed, Number
from app.schemas.base import Answer, Schema, fault
from app.schemas.options import CandidatesField, MethodField
from app.schemas.requests import CvRequest
from solvers.path.metrics import Metric
from solvers.path.validation import Rule

MOST_METHODS = 20


class CompareRequest(CvRequest):
    """Several methods, each tuned, on the same folds."""

    methods: list[CandidatesField] = Field(
        default=["ols", "ridge", "lasso", "elastic_net"],
        validate_default=True,
        fail_fast=True,
        min_length=1,
        max_length=MOST_METHODS,
        description="Each is a name, or an object with options. A numeric option may be a list to tune.",
    )
    method: CandidatesField | None = Field(  # type: ignore[assignment]
        None,
        description="In place of `methods`: one method, to be scored against the model with no features.",
    )
    rule: Rule = Field(
        "min", description="Tune to the best lambda, or to the largest within one standard error of it."
    )

    @model_validator(mode="after")
    def _one_list(self) -> Self:
        if self.method is not None and "methods" in self.model_fields_set:
            raise fault("Give either `methods` or `method`.", "method")
        return self


class Estimate(Schema):
    """An average over the folds, by their weights."""

    mean: Number = Field(description="The average.")
    se: Number = Field(description="Its standard error.")


class Difference(Estimate):
    """One method's held-out score less another's, fold by fold, which cancels the luck of the folds."""

    first: str = Field(description="The label of the method whose score is taken.")
    second: str = Field(description="The label of the method whose score is subtracted.")


class ComparedMethod(Schema):
    """One method: its model on all rows, and how well choosing a model that way predicts."""

    label: str = Field(description="Its name, numbered if it is there more than once.")
    method: MethodField = Field(description="The method, with tuned options filled in.")
    lambda_: Number = Field(alias="lambda", description="As tuned on all rows.")
    n_selected: int | None = Field(description="The number of features that `fit` uses.")
    mean: Number = Field(description="The held-out score, with the tuning redone inside each fold.")
    se: Number = Field(description="The standard error of `mean`.")
    fold_scores: list[Number] = Field(description="The held-out score in each fold.")
    against_null: Estimate | None = Field(description="Its score less the intercept-only model's, paired.")
    error: str | None = Field(description="Why it has no score, if it has none.")
    fit: FitAnswer | None = Field(description="What `/v1/cv` gives as `fit` for this method and rule.")


class CompareAnswer(Answer):
    """Every method is scored by the same metric, whatever loss it minimizes."""

    best: str = Field(description="The label with the best `mean`. See `differences` for how sure that is.")
    metric: Metric = Field(description="What the scores measure. Less is better, except for `auc`.")
    rule: Rule = Field(description="How each lambda was chosen.")
    null_score: Number = Field(description="The intercept-only model's score on the same folds.")
    null_se: Number = Field(description="The standard error of `null_score`.")
    differences: list[Difference] = Field(description="For each pair of methods that have a score.")
    intercepts: dict[str, ByLabel] = Field(description="By method.")
    coefficients: dict[str, dict[str, ByLabel]] = Field(
        description="By feature and then by method, in the data's units. Null where a method has no such "
        "column, as for a reference level. A tree has none: its regions are in its `fit`."
    )
    methods: list[ComparedMethod] = Field(description="In the order of the request.")
    folds: FoldsUsed = Field(description="The outer folds.")
