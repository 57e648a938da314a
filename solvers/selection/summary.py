"""The table of a fit with no penalty, as R's `lm` and `glm` give it."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import fdtrc, ndtr, stdtr

from solvers.engines.least_squares import LeastSquares
from solvers.engines.likelihood import Likelihood
from solvers.engines.restriction import Restriction
from solvers.path.problem import Problem
from solvers.selection.quality import Quality
from solvers.types.arrays import Floats, Ints
from solvers.types.path import Path


@dataclass(frozen=True, eq=False)
class LeastSquaresSummary:
    residual_std_error: float
    r_squared: float
    adj_r_squared: float
    f_statistic: float
    f_p_value: float
    residual_quartiles: Floats


@dataclass(frozen=True, eq=False)
class Summary:
    """The arrays are `(K, len(names))`, with the intercept first. NaN marks what is not defined."""

    names: list[str]
    std_errors: Floats
    statistics: Floats
    p_values: Floats
    df_residual: int
    dispersion: float
    deviance: float
    null_deviance: float
    aic: float
    bic: float
    least_squares: LeastSquaresSummary | None


@np.errstate(all="ignore")
def summarize(problem: Problem, point: Path, columns: Ints, root: Floats, quality: Quality) -> Summary:
    """`point` is the fit on `columns`, and `root` their triangle."""
    loss, weight, count = problem.loss, problem.total_weight, problem.predictors
    df = problem.null_df_residual - int(quality.df[0])
    deviance, null_deviance = float(point.deviance[0] * weight), float(loss.null.deviance[0] * weight)
    if isinstance(loss, LeastSquares):
        fitted = loss.design.select(columns).times(point.values)[0]
        residuals = (loss.y - loss.y_centre - fitted) * np.sqrt(problem.sample.weights)
        pearson = deviance = float(residuals @ residuals)
        inverse = solve_triangular(root, np.eye(len(columns))) if len(columns) else root
        covariance = np.eye(len(columns) + loss.intercept)
        covariance[: len(columns), : len(columns)] = inverse @ inverse.T
        extras = _least_squares(residuals, null_deviance, len(columns), df)
    else:
        assert isinstance(loss, Likelihood)
        covariance, pearson = covariance_of(loss, point)
        pearson, extras = pearson * weight, None
    estimated = problem.sample.family.estimates_dispersion
    dispersion = 1.0 if not estimated else pearson / df if df > 0 else np.nan

    # Back to the data's units, where the intercept also carries the columns' centres.
    intercepts, values = problem.in_data_units(point)
    estimates = values.reshape(count, -1)
    variances = covariance.diagonal()[: estimates.size].reshape(count, -1) / problem.scales[columns] ** 2
    names = [problem.names[j] for j in columns]
    if loss.intercept:
        loadings = np.hstack(
            [np.kron(np.eye(count), -(problem.centre / problem.scales)[columns]), np.eye(count)]
        )
        variances = np.column_stack([((loadings @ covariance) * loadings).sum(axis=1), variances])
        estimates, names = np.column_stack([intercepts[0], estimates]), ["(Intercept)", *names]
    errors = np.sqrt(variances * dispersion / weight)
    statistics = estimates / errors
    p_values = 2 * (stdtr(df, -np.abs(statistics)) if estimated else ndtr(-np.abs(statistics)))
    criteria = float(quality.aic[0]), float(quality.bic[0])
    return Summary(
        names, errors, statistics, p_values, df, dispersion, deviance, null_deviance, *criteria, extras
    )


def covariance_of(loss: Likelihood, point: Path) -> tuple[Floats, float]:
    """The inverse of the expected information, and Pearson's statistic, for weights that sum to 1."""
    part = Restriction(loss, point.support)
    eta = part.eta(part.pack(point.intercepts, point.values)[0])
    information = part.hessian(eta, expected=True)
    if loss.predictors == 1:
        mean = loss.family.mean(eta)[0]
        lengths = np.sqrt(np.outer(information.diagonal(), information.diagonal()))
        pearson = loss.weights @ ((loss.y - mean) ** 2 / loss.family.variance(mean))
        return np.linalg.pinv(information / lengths, 1e-15, hermitian=True) / lengths, float(pearson)
    # Adding one number to a column's coefficients in all classes changes nothing; they sum to zero.
    spread = part.pack(np.ones((1, loss.predictors)), loss.spread[None, point.support])[0]
    lengths = np.outer(spread, spread)
    return np.linalg.pinv(information / lengths, 1e-12, hermitian=True) / lengths, np.nan


def _least_squares(residuals: Floats, null_deviance: float, slopes: int, df: int) -> LeastSquaresSummary:
    deviance = residuals @ residuals
    variance = deviance / df if df > 0 else np.float64(np.nan)
    f_statistic = (null_deviance - deviance) / slopes / variance
    return LeastSquaresSummary(
        float(np.sqrt(variance)),
        float(1 - deviance / null_deviance),
        float(1 - variance * (df + slopes) / null_deviance),
        float(f_statistic),
        float(fdtrc(slopes, df, f_statistic)),
        np.quantile(residuals, [0, 0.25, 0.5, 0.75, 1]),
    )
