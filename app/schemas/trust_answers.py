"""The answers that say how far to trust a fit. Null is a value that is not defined."""

from typing import Literal

from pydantic import Field

from app.schemas.answers import ByLabel, FitAnswer, Number, Rows
from app.schemas.base import Answer, Schema
from app.schemas.options import FamilyField, MethodField
from solvers.inference.intervals import Technique


class Condition(Schema):
    """A condition for the lasso to find the right features, with the selected ones taken as true."""

    value: Number = Field(description="What is set against `threshold`.")
    threshold: Number = Field(description="The irrepresentable condition holds below it; beta-min, above.")
    holds: bool | None = Field(description="Whether it holds.")
    feature: str | None = Field(description="The feature that sets `value`.")
    meaning: str = Field(description="What that means for this fit.")


class DiagnosticsAnswer(Answer):
    """What the standardized design, with rows times the roots of their weights, says about a fit."""

    meanings: dict[str, str] = Field(description="For each field below, what it means for this fit.")
    singular_values: list[float] | None = Field(description="From the largest down.")
    condition_number: Number = Field(
        description="The largest singular value over the smallest; null if columns are collinear. The zero "
        "that comes of coding every level of a category does not count."
    )
    vif: dict[str, Number] | None = Field(
        description="1 / (1 − R²) of each column on the others; null for a constant or an exact match. "
        "Where every level of a category has a column, each is set against the other terms only."
    )
    shrinkage_factors: list[float] | None = Field(
        None, description="Ridge only: the share of the least-squares fit that is kept along each direction."
    )
    effective_df: Number = Field(description="Without the intercept. For ridge, the sum of those shares.")
    irrepresentable: Condition | None = Field(
        None, description="Sparse fits only: how far the selected features can stand in for another."
    )
    beta_min: Condition | None = Field(
        None,
        description="Sparse fits only: the smallest standardized effect, against sigma sqrt(2 log p / n).",
    )
    fit: FitAnswer = Field(description="What `/v1/fit` gives.")


class Marginal(Schema):
    """One unknown's posterior, in the data's units. A constant column has mode 0, and nothing else."""

    mode: float = Field(
        description="Its value at the joint mode: for a coefficient, the ridge or lasso fit's."
    )
    mean: Number = Field(description="The posterior mean.")
    sd: Number = Field(description="The posterior standard deviation.")
    median: Number = Field(description="The posterior median.")
    lower: Number = Field(description="The lower end of the equal-tailed credible interval.")
    upper: Number = Field(description="Its upper end.")
    ess: Number = Field(description="The effective sample size; null where the posterior is exact.")
    r_hat: Number = Field(description="Split R-hat, sound up to 1.01; null where the posterior is exact.")


class Density(Schema):
    """One coefficient's prior and posterior."""

    x: list[float] = Field(description="Evenly spaced values of the coefficient, in the data's units.")
    prior: list[Number] = Field(description="The prior's density there, with sigma at its mode.")
    posterior: list[Number] = Field(
        description="The posterior's density; if it is sampled, a histogram with a bin around each value."
    )


class PosteriorAnswer(Answer):
    """The intercept has a flat prior, and so has log sigma. The coefficients' prior scales with sigma."""

    prior: Literal["gaussian", "laplace"] = Field(description="The coefficients' prior.")
    lambda_: float = Field(alias="lambda", description="The fit at this lambda is the posterior's mode.")
    lambda_estimated: bool = Field(
        description="Whether the data chose lambda. The intervals then ignore the doubt about it."
    )
    park_casella_lambda: Number = Field(
        description="For the Laplace prior: its rate times sigma, for columns of unit length."
    )
    level: float = Field(description="The posterior probability of each interval.")
    draws: int | None = Field(description="The number of draws kept; null where the posterior is exact.")
    converged: bool = Field(description="Whether the mode met its tolerance, and the chains mixed.")
    intercept: Marginal | None = Field(description="Null if the model has none.")
    coefficients: dict[str, Marginal] = Field(description="Every feature's.")
    sigma: Marginal = Field(description="The noise's standard deviation in a row of weight 1.")
    densities: dict[str, Density] = Field(description="For up to 12 penalized features, the strongest first.")
    fit: FitAnswer = Field(description="The mode, as `/v1/fit` gives it.")


class _Studied(Answer):
    method: MethodField = Field(description="The method, with every option filled in.")
    family: FamilyField = Field(description="The family, with its link and, for binomial, the event.")
    rows: Rows = Field(description="How many rows were used, dropped or filled in.")


class TruthUsed(Schema):
    """What the errors are measured against."""

    source: Literal["given", "ols", "lasso"] = Field(
        description="Where its means come from. A fitted truth is no more right than that fit: `ols` "
        "overstates the effects, and `lasso` understates them."
    )
    intercept: Number = Field(description="Null if each row's mean was given.")
    coefficients: dict[str, float] | None = Field(description="Those that are not zero, in the data's units.")
    sigma: float = Field(description="The noise's scale, given or estimated; 1 where the family fixes it.")


class BiasVarianceAnswer(_Studied):
    """Mean squared errors in predicting new responses at the data's own rows: a value for each lambda."""

    truth: TruthUsed = Field(description="The truth that was given, with what was left out filled in.")
    exact: bool = Field(description="Whether this is ridge's closed form, and not a simulation.")
    simulations: int | None = Field(description="The number that could be fitted.")
    best_lambda: Number = Field(description="The lambda with the least test error.")
    noise: float = Field(description="The error that no model avoids: sigma², for least squares.")
    lambdas: list[float] = Field(description="From the largest to the smallest.")
    bias_squared: list[Number] = Field(
        description="The squared gap from the average prediction to the truth."
    )
    variance: list[Number] = Field(description="How much predictions vary from one sample to the next.")
    test_error: list[Number] = Field(description="`noise + bias_squared + variance`.")
    se: list[Number] | None = Field(description="The simulation's standard error in `test_error`.")


class FalseSelectionBound(Schema):
    """Meinshausen and Bühlmann's bound, `q² / ((2 threshold − 1) p)`."""

    value: float = Field(description="The most false features that `stable` is expected to hold.")
    q: float = Field(description="The average number of features that a subsample selected.")
    p: int = Field(description="The number of penalized columns that vary.")
    meaning: str = Field(description="What the bound says, and what it assumes.")


class StabilityAnswer(_Studied):
    """How often each penalized feature is selected on half of the rows."""

    stable: list[str] = Field(description="The features at or above `threshold`, the most frequent first.")
    threshold: float = Field(description="The frequency from which a feature is stable.")
    false_selections: FalseSelectionBound = Field(description="The bound on false features in `stable`.")
    subsamples: int = Field(description="The number of halves.")
    max_selected: int | None = Field(description="The most features that one subsample could select.")
    frequencies: dict[str, float] = Field(description="The share of subsamples that selected each feature.")
    lambdas: list[float] = Field(description="From the largest to the last at which any selection was made.")
    paths: dict[str, list[float]] = Field(
        description="The share of subsamples that had selected a feature by each lambda, the most frequent "
        "first. Features that were never selected are left out."
    )


class InferenceAnswer(_Studied):
    """Each table is by feature, in the data's units; for multinomial, with a value for each label."""

    technique: Technique = Field(description="How selection was allowed for.")
    estimand: str = Field(description="What the intervals cover, and on which assumptions.")
    level: float = Field(description="The confidence of each interval by itself.")
    lambda_: float = Field(alias="lambda", description="The penalty at which the method selected.")
    selected: list[str] = Field(description="What it selected; with `splitting`, from half of the rows.")
    significant: list[str] = Field(description="The features whose adjusted p-value is below `1 − level`.")
    estimates: dict[str, ByLabel] = Field(description="Free of shrinkage, so not the method's coefficients.")
    std_errors: dict[str, ByLabel] = Field(description="Of `estimates`.")
    lower: dict[str, ByLabel] = Field(description="The lower end of each confidence interval.")
    upper: dict[str, ByLabel] = Field(description="Its upper end.")
    statistics: dict[str, ByLabel] = Field(description="t statistics, or z where `df_residual` is null.")
    p_values: dict[str, ByLabel] = Field(description="Two-sided, each by itself.")
    adjusted_p_values: dict[str, ByLabel] = Field(description="By Holm's method, over all that were tested.")
    df_residual: Number = Field(description="The degrees of freedom of the t statistics.")
    dispersion: Number = Field(
        description="For least squares, the noise's variance. For counts and proportions it is at least 1, "
        "and widens the intervals where they vary more than their family allows."
    )
    held_out: list[int] | None = Field(
        description="With `splitting`: the rows, from 0, that gave the intervals and did not select."
    )
