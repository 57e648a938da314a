"""The posterior whose mode is a ridge or lasso fit, in the caller's terms."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from solvers.inference.bayes.densities import Density, densities, double_exponential, normal
from solvers.inference.bayes.gaussian import gaussian_marginals, likeliest_precision
from solvers.inference.bayes.laplace import CHAINS, Sampler
from solvers.inference.bayes.marginals import Marginals
from solvers.inference.bayes.regression import Regression
from solvers.methods.elastic_net import Net
from solvers.path.method import FIT_TOLERANCE, Method
from solvers.path.problem import Problem
from solvers.path.sample import Sample
from solvers.path.study import Study
from solvers.selection.fit import Fit, describe
from solvers.types.arrays import Ints
from solvers.types.errors import Notice, Refusal, quoted
from solvers.types.path import Path

MOST_R_HAT, LEAST_ESS = 1.01, 400  # the usual advice for four chains
PRIOR_RANGE = 1e30  # a prior this much weaker or stronger than the data cannot be told from its limit


@dataclass(frozen=True, eq=False)
class Posterior:
    """`columns` are the design's for the first of the `marginals`; constant ones have none."""

    mode: Fit
    prior: Literal["gaussian", "laplace"]
    sigma_at_mode: float
    park_casella_lambda: float | None
    columns: Ints
    marginals: Marginals
    draws: int | None
    densities: dict[str, Density]
    notices: list[Notice]


def posterior(
    study: Study,
    method: Method,
    lambda_: float | None,
    level: float,
    draws: int | None,
    tolerance: float | None,
) -> Posterior:
    """With no lambda, the one of greatest marginal likelihood is used."""
    if not isinstance(method, Net) or 0 < method.rho < 1:
        raise Refusal(
            f"The {method.name} method has no posterior here. Use ridge for a Gaussian prior, or lasso for a "
            "Laplace prior.",
            "method",
        )
    if not study.family.is_least_squares:
        raise Refusal(
            f"A posterior needs the gaussian family with the identity link, not {study.family.name} with the "
            f"{study.family.link_name} link. For intervals, use /v1/inference.",
            "family",
        )
    if study.bounds:
        raise Refusal("A posterior does not take bounds. Leave them out.", "bounds")
    problem = Problem.of(Sample.of(study))
    notices = problem.notices()
    regression = Regression.of(problem, problem.factors if method.rho else np.sqrt(problem.factors))
    tolerance = tolerance or FIT_TOLERANCE
    if method.rho:
        found = _laplace(
            problem, Sampler.of(regression, draws, study.seed), method, lambda_, level, tolerance
        )
    else:
        found = _gaussian(problem, regression, method, lambda_, level, tolerance)
    if lambda_ is None:
        notices += _on_estimate(regression)
    return replace(found, notices=notices + found.mode.notices + found.notices)


def _gaussian(
    problem: Problem,
    regression: Regression,
    method: Method,
    lambda_: float | None,
    level: float,
    tolerance: float,
) -> Posterior:
    unit = problem.total_weight * problem.ridge_unit
    lambda_ = likeliest_precision(regression) / unit if lambda_ is None else lambda_
    precision = _within_range(lambda_ * unit, regression)
    marginals = gaussian_marginals(regression, precision, level)
    mode = describe(problem, method, method.path(problem, np.array([lambda_]), tolerance), tolerance)
    sigma = float(np.sqrt(regression.sum_of_squares(np.array([precision]))[0] / regression.df))
    curves = densities(problem, regression, marginals, sigma / precision**0.5, normal)
    return Posterior(mode, "gaussian", sigma, None, regression.columns, marginals, None, curves, [])


def _laplace(
    problem: Problem, sampler: Sampler, method: Method, lambda_: float | None, level: float, tolerance: float
) -> Posterior:
    """Given sigma, the mode is the lasso at `rate * sigma`. The joint mode of `b / sigma` and `log sigma`
    says which sigma that is, and so ties the rate to a lambda."""
    regression, df = sampler.regression, sampler.regression.df
    unit = problem.total_weight * problem.unit

    def solve(at: float, start: Path | None) -> tuple[Path, float, float]:
        point = method.path(problem, np.array([at]), tolerance, start)
        size = np.abs(point.values[0]) @ problem.factors[point.support]
        return point, float(point.deviance[0] * problem.total_weight), float(size)

    if lambda_ is None:
        rate = sampler.likeliest_rate()
        point, sigma = None, float(np.sqrt((regression.floor + regression.y @ regression.y) / df))
        for _ in range(200):  # Each is set to its best given the other, in a convex problem.
            point, squares, size = solve(rate * sigma / unit, point)
            before, sigma = sigma, (rate * size + np.sqrt((rate * size) ** 2 + 4 * df * squares)) / (2 * df)
            if abs(sigma - before) <= 1e-6 * sigma:
                break
        assert point is not None
    else:
        point, squares, size = solve(lambda_, None)
        sigma = float(np.sqrt((squares + lambda_ * unit * size) / df))
        rate = _within_range((lambda_ * unit / sigma) * (lambda_ * unit / sigma), regression) ** 0.5
    marginals = sampler.marginals(rate, level)
    columns = regression.columns
    length = np.sqrt(problem.total_weight * np.mean(problem.loss.spread[regression.shrunk] ** 2))
    curves = densities(problem, regression, marginals, sigma / rate, double_exponential)
    notices = _on_mixing([*(problem.names[j] for j in columns), "(Intercept)"], marginals)
    if len(regression.shrunk) > df:
        caveat = (
            "With more columns than rows, this posterior is far less sparse than its mode, and its intervals "
            "tend to miss large effects. For intervals that cover, use /v1/inference."
        )
        notices.append(Notice("prior_dominates", caveat))
    mode, count = describe(problem, method, point, tolerance), sampler.length * CHAINS
    return Posterior(
        mode, "laplace", float(sigma), float(rate / length), columns, marginals, count, curves, notices
    )


def _within_range(precision: float, regression: Regression) -> float:
    typical = float(np.vdot(regression.x, regression.x)) / regression.x.shape[1] or 1.0
    if not typical / PRIOR_RANGE < precision < typical * PRIOR_RANGE:
        raise Refusal("This lambda is too extreme to define a prior. Leave it out to estimate it.", "lambda")
    return precision


def _on_mixing(names: list[str], found: Marginals) -> list[Notice]:
    assert found.ess is not None and found.r_hat is not None
    names = [*names[: len(found.ess) - 1], "sigma"]
    poor = np.flatnonzero(~((found.r_hat <= MOST_R_HAT) & (found.ess >= LEAST_ESS)))
    message = (
        f"The chains have not mixed well enough for {quoted([names[j] for j in poor])}: R-hat is up to "
        f"{found.r_hat.max():.3f} (at most {MOST_R_HAT} is sound) and the effective sample size down to "
        f"{found.ess.min():.0f} (at least {LEAST_ESS}). Ask for more draws."
    )
    return [Notice("poor_mixing", message)] if len(poor) else []


def _on_estimate(regression: Regression) -> list[Notice]:
    squares = regression.svd[1] ** 2
    flexibility = float((squares / (squares + likeliest_precision(regression))).sum())
    if 0.01 < flexibility < regression.df - 0.5:
        return []
    cause = "shows no signal" if flexibility <= 0.01 else "cannot tell noise from signal"
    message = (
        f"The data {cause}, so lambda ran to an extreme and the intervals are too narrow. Give a lambda."
    )
    return [Notice("lambda_at_edge", message)]
