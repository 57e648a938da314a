"""How far to trust a fit. Each docstring is its route's description."""

from dataclasses import replace

import numpy as np

from app.schemas.requests import FitRequest
from app.schemas.trust_requests import (
    BiasVarianceRequest,
    InferenceRequest,
    PosteriorRequest,
    StabilityRequest,
)
from app.schemas.variants import written
from app.services.answers import Json, by_name, fit_answer, rows_answer
from app.services.context import Context
from app.services.documents import write_classes, write_family
from app.services.inputs import Inputs, grid_of, read_inputs, values_of
from app.services.labels import keys_of
from solvers.inference.bayes.posterior import Posterior, posterior
from solvers.inference.bias_variance import bias_variance
from solvers.inference.diagnostics import diagnose
from solvers.inference.intervals import infer
from solvers.inference.stability import stability
from solvers.inference.truth import Claim, Truth
from solvers.path.method import Method
from solvers.path.sample import Sample
from solvers.selection.fit import fit_problem, problem_for

_SUMMARIES = ("mean", "sd", "median", "lower", "upper", "ess", "r_hat")


def run_diagnostics(request: FitRequest, context: Context) -> Json:
    """Takes what `/v1/fit` takes, and reports how collinear the columns are, how much ridge shrinks, and
    whether a sparse fit can be expected to have found the right features.

    `meanings` has one plain sentence for each number.
    """
    inputs, method = read_inputs(request, context), request.method
    problem = problem_for(inputs.study, method, request.lambda_)
    fit = fit_problem(problem, method, request.lambda_, request.budget, request.tolerance, request.refit)
    found = diagnose(problem, fit)
    answer: Json = {"warnings": found.notices, "meanings": found.meanings}
    answer |= dict.fromkeys(("singular_values", "condition_number", "vif"))
    if found.collinearity:
        vif = dict(zip(problem.names, found.collinearity.vif.tolist(), strict=True))
        answer |= vars(found.collinearity) | {"vif": vif}
    if found.shrinkage_factors is not None:
        answer["shrinkage_factors"] = found.shrinkage_factors
    return answer | {
        "effective_df": found.effective_df,
        **found.conditions,
        "fit": fit_answer(fit, inputs),
    }


def run_posterior(request: PosteriorRequest, context: Context) -> Json:
    """Ridge is the mode under a Gaussian prior, whose posterior is exact. The lasso is the mode under a
    Laplace prior, whose posterior is drawn by Park and Casella's Gibbs sampler. For least squares only.

    A credible interval is as good as its prior. For intervals that cover whatever the coefficients are,
    use `/v1/inference`.
    """
    inputs = read_inputs(request, context)
    found = posterior(
        inputs.study, request.method, request.lambda_, request.level, request.draws, request.tolerance
    )
    return {
        "warnings": found.notices,
        "prior": found.prior,
        "lambda": found.mode.lambda_,
        "lambda_estimated": request.lambda_ is None,
        "park_casella_lambda": found.park_casella_lambda,
        "level": request.level,
        "draws": found.draws,
        "converged": found.mode.converged and all(notice.code != "poor_mixing" for notice in found.notices),
        **_marginals(found, request.intercept),
        "densities": found.densities,
        "fit": fit_answer(found.mode, inputs),
    }


def run_bias_variance(request: BiasVarianceRequest, context: Context) -> Json:
    """Splits the squared error of predicting new responses, at the data's own rows, into noise, squared
    bias and variance at each lambda, against a truth that you give or a fitted one.

    It is exact for ridge on least squares. For all else, responses are drawn from the truth and fitted.
    """
    inputs, given = read_inputs(request, context), request.truth
    study, mean = inputs.study, np.array(given.mean, float) if isinstance(given.mean, list) else given.mean
    if isinstance(mean, str) and request.features is None:
        study = replace(study, features=[feature for feature in study.features if feature != mean])
    claim = Claim(given.coefficients, given.intercept, values_of(mean, study.table, "truth"), given.sigma)
    found = bias_variance(
        study, request.method, grid_of(request), claim, request.simulations, request.tolerance
    )
    return {
        "warnings": found.notices,
        **_studied(request.method.settled(), found.truth.sample, inputs),
        "truth": _truth(found.truth),
        "exact": found.simulations is None,
        "simulations": found.simulations,
        "best_lambda": found.best_lambda,
        "noise": found.truth.noise,
        **{
            field: getattr(found, field)
            for field in ("lambdas", "bias_squared", "variance", "test_error", "se")
        },
    }


def run_stability(request: StabilityRequest, context: Context) -> Json:
    """Runs the method on random halves of the rows, and counts how often each feature is among the first
    to enter. Those above `threshold` are stable, with a bound on how many of them are false.
    """
    inputs = read_inputs(request, context)
    found = stability(
        inputs.study,
        request.method,
        grid_of(request),
        request.subsamples,
        request.threshold,
        request.max_selected,
        request.false_selections,
        request.tolerance,
    )
    return {
        "warnings": found.notices,
        **_studied(request.method.settled(), found.sample, inputs),
        "stable": [found.names[j] for j in found.stable],
        "threshold": request.threshold,
        "false_selections": found.bound,
        "subsamples": request.subsamples,
        "max_selected": found.max_selected,
        "frequencies": dict(zip(found.names, found.frequencies.tolist(), strict=True)),
        "lambdas": found.lambdas,
        "paths": {found.names[j]: path for j, path in zip(found.entered, found.paths, strict=True)},
    }


def run_inference(request: InferenceRequest, context: Context) -> Json:
    """Confidence intervals and p-values that stay valid after selection, unlike those of a `refit`.

    The lasso on least squares is debiased, which gives an interval for every feature, also with more
    features than rows. Other methods and families select on one half of the rows and are tested on the
    other. `estimand` says what the intervals cover.
    """
    inputs = read_inputs(request, context)
    found = infer(inputs.study, request.method, request.lambda_, request.technique, request.tolerance)
    table, selection = found.table, found.selection
    keys = keys_of(write_classes(found.sample.classes, inputs))
    columns = {"estimates": table.estimates, "std_errors": table.std_errors}
    columns["lower"], columns["upper"] = table.interval(request.level)
    columns |= {field: getattr(table, field) for field in ("statistics", "p_values", "adjusted_p_values")}
    significant = np.flatnonzero((table.adjusted_p_values < 1 - request.level).any(axis=0))
    return {
        "warnings": found.notices,
        "technique": found.technique,
        "estimand": found.estimand,
        "level": request.level,
        **_studied(selection.method, found.sample, inputs),
        "lambda": selection.lambda_,
        "selected": [selection.model.encoding.names[j] for j in selection.selected],
        "significant": [table.names[j] for j in significant],
        **{field: by_name(table.names, values, keys) for field, values in columns.items()},
        "df_residual": table.df,
        "dispersion": table.dispersion,
        "held_out": found.held_out,
    }


def _studied(method: Method, sample: Sample, inputs: Inputs) -> Json:
    family = write_family(sample.family, inputs)
    return {"method": written(method, "name"), "family": family, "rows": rows_answer(sample.counts)}


def _marginals(found: Posterior, has_intercept: bool) -> Json:
    model, count = found.mode.model, len(found.marginals.mean)
    columns = [getattr(found.marginals, field) for field in _SUMMARIES]
    rows = list(zip(*([None] * count if each is None else each.tolist() for each in columns), strict=True))
    by_column = dict(zip(found.columns.tolist(), rows, strict=False))

    def marginal(mode: float, row: tuple[float, ...] | None) -> Json:
        return {"mode": mode, **dict(zip(_SUMMARIES, row or [None] * len(_SUMMARIES), strict=True))}

    modes = enumerate(zip(model.encoding.names, model.coefficients[0].tolist(), strict=True))
    return {
        "intercept": marginal(model.intercepts[0], rows[-2]) if has_intercept else None,
        "coefficients": {name: marginal(mode, by_column.get(j)) for j, (name, mode) in modes},
        "sigma": marginal(found.sigma_at_mode, rows[-1]),
    }


def _truth(truth: Truth) -> Json:
    answer = {"source": truth.source, "intercept": None, "coefficients": None, "sigma": truth.sigma}
    if (model := truth.model) is None:
        return answer
    pairs = zip(model.encoding.names, model.coefficients[0].tolist(), strict=True)
    return answer | {"intercept": model.intercepts[0], "coefficients": {name: b for name, b in pairs if b}}
