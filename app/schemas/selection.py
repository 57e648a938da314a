"""The request and the answer of subset selection."""

from typing import Self

from pydantic import Field, model_validator

from app.schemas.answers import FitAnswer, FoldsUsed, Number
from app.schemas.base import Answer, Schema, fault
from app.schemas.options import FoldsField, MethodField
from app.schemas.requests import StudyRequest
from solvers.path.metrics import Metric
from solvers.path.validation import Rule
from solvers.subsets.criteria import TESTS, Criterion
from solvers.subsets.rules import Kind, Search
from solvers.subsets.stepwise import Action

MOST_SECONDS = 600


class SelectRequest(StudyRequest):
    """A search among subsets of the features, fitted with no penalty."""

    method: MethodField = Field(
        default="ols", validate_default=True, description="Always `ols`: with another family, the plain GLM."
    )
    search: Kind = Field(
        Search.kind,
        description="`best_subset` is exact. `forward` starts from no terms, `backward` from all; `stepwise` "
        "starts from all, and may add or drop at each step. `purposeful` is Hosmer and Lemeshow's.",
    )
    criterion: Criterion | None = Field(
        None,
        description="What models are judged by: left out, `bic`, or `cv` with as many columns as rows or "
        "with no likelihood. `f_test` compares deviances, and `t_test` is Wald's; for least squares they "
        "agree. `cv` chooses the number of terms, with the search redone in every fold. `purposeful` always "
        "tests: by `f_test`, unless this is `t_test`.",
    )
    force: list[str] = Field(default_factory=list, fail_fast=True, description="Terms that every model has.")
    max_terms: int | None = Field(None, ge=1, description="The most terms in a model, with those forced in.")
    p_enter: float = Field(Search.p_enter, gt=0, lt=1, description="By a test, a term enters below this p.")
    p_remove: float = Field(Search.p_remove, gt=0, lt=1, description="By a test, a term leaves above this p.")
    folds: FoldsField = Field(
        default=10, validate_default=True, description="For `cv`: a count, or an object with a `kind`."
    )
    metric: Metric = Field("deviance", description="For `cv`: the held-out score.")
    rule: Rule = Field(
        "1se", description="For `cv`: the best size, or the smallest within one standard error of it."
    )
    time_limit: float = Field(
        Search.time_limit, gt=0, le=MOST_SECONDS, description="Seconds after which the search is refused."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.method.penalized:
            raise fault("Subsets are fitted with no penalty. Leave out `method`, or use /v1/cv.", "method")
        if self.penalty_factors:
            raise fault("Subsets have no penalty. To keep a term in, name it in `force`.", "penalty_factors")
        if self.bounds:
            raise fault("A subset search takes no bounds. Use the lasso through /v1/cv.", "bounds")
        if self.search == "purposeful" and self.max_terms is not None:
            raise fault("Purposeful selection has no limit on its terms. Leave it out.", "max_terms")
        if self.search == "stepwise" and self.criterion in TESTS and self.p_enter > self.p_remove:
            raise fault("A term could enter only to leave. Keep `p_enter` at or below `p_remove`.", "p_enter")
        return self


class SelectStep(Schema):
    """A model that the search passed through."""

    action: Action = Field(
        description="`start`, `add` or `drop`; `keep`, for a confounder in purposeful selection; or `best`, "
        "for the best subset of its size."
    )
    term: str | None = Field(description="The term that was added, dropped or kept.")
    selected: list[str] = Field(description="The model's terms, in the order of `features`.")
    df: int = Field(description="Its coefficients, without the intercept.")
    deviance: float = Field(description="For least squares, the residual sum of squares.")
    score: Number = Field(
        description="The criterion's value; null for a test. For `cv`, the held-out score at this size."
    )
    se: Number = Field(description="For `cv`: the standard error of `score`.")
    p_value: Number = Field(description="That of the test which decided the step, if one did.")


class SelectAnswer(Answer):
    """The chosen terms, the way there, and their fit."""

    search: Kind = Field(description="The search that was run.")
    criterion: Criterion = Field(description="What it judged by.")
    selected: list[str] = Field(description="The chosen terms, in the order of `features`.")
    score: Number = Field(description="The criterion's value for them, as in `steps`.")
    steps: list[SelectStep] = Field(
        description="The start and each step from it or, for `best_subset`, the model of least deviance of "
        "each number of terms, from one up."
    )
    chosen_step: int | None = Field(
        description="The position of the chosen model in `steps`. A best subset is not there if it is empty, "
        "or if another of as many terms has less deviance but more coefficients."
    )
    fit: FitAnswer = Field(description="The chosen terms' fit. Its p-values ignore the selection.")
    model_id: str | None = Field(None, description="With `save`: the id of the stored model of `fit`.")
    metric: Metric | None = Field(None, description="For `cv`: what the scores measure.")
    rule: Rule | None = Field(None, description="For `cv`: how the size was chosen.")
    null_score: Number = Field(None, description="For `cv`: the intercept-only model's score.")
    folds: FoldsUsed | None = Field(None, description="For `cv`: the folds that were used.")
