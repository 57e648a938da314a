"""The answers of the routes that fit models. Null is a value that is not defined."""

from typing import Any, Literal

from pydantic import Field, create_model

from app.schemas.base import Answer, Schema
from app.schemas.model import ModelDocument
from app.schemas.options import FamilyField, MethodField
from app.schemas.variants import reported
from solvers.methods import METHODS
from solvers.path.metrics import Metric
from solvers.path.validation import Rule

Number = float | None
ByLabel = Number | dict[str, Number]
Series = list[float] | dict[str, list[float]]

_KKT = "the largest violation of the optimality conditions, over lambda"


class Rows(Schema):
    """What became of the table's rows."""

    used: int = Field(description="Rows that the model was fitted on.")
    dropped: int = Field(description="Rows dropped for a missing value.")
    zero_weight: int = Field(description="Rows left out because their weight is zero.")
    imputed: dict[str, int] = Field(description="How many values were filled in, by column.")


class Metrics(Schema):
    """How well the model fits its training rows. For held-out scores, use `/v1/cv`."""

    n_selected: int = Field(description="The number of features with a non-zero coefficient.")
    df: Number = Field(description="Degrees of freedom, without the intercept; effective ones for ridge.")
    mean_deviance: Number = Field(description="For least squares, the mean squared error.")
    deviance_explained: Number = Field(description="The share of the null deviance; for least squares, R².")
    aic: Number = Field(description="Akaike's criterion, from `df`.")
    bic: Number = Field(description="The Bayesian information criterion, from `df`.")


class Summary(Schema):
    """The table of a fit with no penalty, as R's `lm` and `glm` give it."""

    std_errors: dict[str, ByLabel] = Field(description="By feature; the intercept is `(Intercept)`.")
    statistics: dict[str, ByLabel] = Field(description="t statistics, or z where the dispersion is known.")
    p_values: dict[str, ByLabel] = Field(description="Two-sided.")
    df_residual: int = Field(description="Rows, less estimated coefficients.")
    dispersion: Number = Field(description="Pearson's estimate, or 1 where the family fixes it.")
    deviance: Number = Field(description="For least squares, the residual sum of squares.")
    null_deviance: Number = Field(description="The deviance with no features.")
    aic: Number = Field(description="As R's `AIC`.")
    bic: Number = Field(description="As R's `BIC`.")
    residual_std_error: Number = Field(None, description="Least squares only.")
    r_squared: Number = Field(None, description="Least squares only.")
    adj_r_squared: Number = Field(None, description="Least squares only.")
    f_statistic: Number = Field(None, description="Least squares only: all features against none.")
    f_p_value: Number = Field(None, description="Least squares only: the p-value of `f_statistic`.")
    residual_quartiles: list[float] | None = Field(
        None, description="Least squares only: the minimum, the three quartiles and the maximum."
    )


class _Solved(Answer):
    method: MethodField = Field(description="The method, with every option filled in.")
    family: FamilyField = Field(description="The family, with its link and, for binomial, the event.")
    objective: str = Field(description="The formula that was minimized; `b` is standardized.")
    converged: bool = Field(description="Whether `kkt` is within the tolerance.")
    certificate: Literal["optimality", "stationarity"] = Field(
        description="What `kkt` certifies: a global minimum or, for a method that is not convex, a local one."
    )
    rows: Rows = Field(description="How many rows were used, dropped or filled in.")


class RefitAnswer(_Solved):
    """One model. For multinomial, the intercept and each coefficient have a value for each label."""

    lambda_: float = Field(alias="lambda", description="For a budget, its equivalent: 0 if it is slack.")
    intercept: ByLabel = Field(description="In the data's units.")
    coefficients: dict[str, ByLabel] = Field(description="Every feature's, in the data's units.")
    standardized_coefficients: dict[str, ByLabel] = Field(description="On the scale that the penalty sees.")
    exp_intercept: ByLabel = Field(None, description="For log and logit links: the base rate or odds.")
    exp_coefficients: dict[str, ByLabel] | None = Field(
        None, description="For log and logit links: the relativities or odds ratios."
    )
    selected: list[str] = Field(description="The features whose coefficient is not zero.")
    metrics: Metrics = Field(description="The fit to the training rows.")
    kkt: Number = Field(description=f"The certificate: {_KKT}.")
    summary: Summary | None = Field(None, description="For a fit with no penalty: its table.")
    model: ModelDocument = Field(description="What `/v1/predict` takes.")
    model_id: str | None = Field(None, description="With `save`: the stored model's id.")


_REPORTS = [reported(each.report_type, optional=True) for each in METHODS.values() if each.report_type]
_Reported: Any = create_model(
    "Reported", __base__=RefitAnswer, **{name: field for fields in _REPORTS for name, field in fields.items()}
)


class FitAnswer(_Reported):
    """One model. For multinomial, the intercept and each coefficient have a value for each label."""

    refit: RefitAnswer | None = Field(None, description="With `refit`: the selected features, unpenalized.")


class PathAnswer(_Solved):
    """Each list has a value for each lambda. For multinomial, there is a list for each label."""

    lambdas: list[float] = Field(description="From the largest to the smallest.")
    intercepts: Series = Field(description="In the data's units.")
    coefficients: dict[str, Series] = Field(
        description="In the data's units. Features that are zero all along are left out."
    )
    scales: dict[str, float] = Field(description="A coefficient times its scale is the standardized one.")
    n_selected: list[int] = Field(description="The number of features with a non-zero coefficient.")
    df: list[Number] = Field(description="Degrees of freedom, without the intercept.")
    norm_ratio: list[Number] = Field(
        description="The coefficients' norm over the unpenalized fit's; null if that fit is not unique."
    )
    deviance_explained: list[Number] = Field(description="For least squares, R².")
    aic: list[Number] = Field(description="Akaike's criterion, from `df`.")
    bic: list[Number] = Field(description="The Bayesian information criterion, from `df`.")
    kkt: list[Number] = Field(description=f"The certificates: {_KKT}.")


class FailedFold(Schema):
    """A fold that is left out of every score."""

    fold: int = Field(description="Its number, as in `ids`.")
    message: str = Field(description="Why it could not be fitted or scored.")


class FoldsUsed(Schema):
    """The folds, numbered from 0."""

    count: int = Field(description="The number of folds.")
    ids: list[int] = Field(
        description="The fold that held out each row, or -1 for none. Except with `forward` folds, sending "
        "them back as `given` ids repeats the cross-validation."
    )
    failed: list[FailedFold] = Field(description="Folds that are left out of every score.")
    not_converged: list[int] = Field(description="Folds that missed the tolerance at some lambda.")


class Candidate(Schema):
    """One combination of a method's options, at its best lambda."""

    method: MethodField = Field(description="The method, with these options.")
    lambda_min: float = Field(description="Its best lambda.")
    mean: Number = Field(description="Its held-out score there.")
    se: Number = Field(description="The standard error of that score.")


class CvAnswer(Answer):
    """The winning candidate's scores, a value for each lambda, and the model at the chosen one."""

    lambda_min: float = Field(description="The largest lambda with the best mean score.")
    lambda_1se: float = Field(description="The largest lambda within one standard error of the best score.")
    rule: Rule = Field(description="Which of the two `fit` is at.")
    metric: Metric = Field(description="What `mean` and `null_score` measure.")
    null_score: Number = Field(description="The intercept-only model's score on the same folds.")
    method: MethodField = Field(description="The method, with tuned options filled in.")
    converged: bool = Field(description="Whether `fit`, the path and every fold met the tolerance.")
    fit: FitAnswer = Field(description="What `/v1/fit` gives at the chosen lambda.")
    model_id: str | None = Field(None, description="With `save`: the id of the stored model of `fit`.")
    lambdas: list[float] = Field(description="From the largest to the smallest.")
    mean: list[Number] = Field(description="The held-out score, averaged over folds by their weights.")
    se: list[Number] = Field(description="The standard error of `mean`.")
    n_selected: list[int] = Field(description="The number of features selected on all rows.")
    kkt: list[Number] = Field(description=f"For the path on all rows: {_KKT}.")
    candidates: list[Candidate] = Field(description="Every combination of options that was scored.")
    folds: FoldsUsed = Field(description="The folds that were used.")
