"""Fit, path and cross-validation. Each docstring is its route's description."""

from app.schemas.requests import CvRequest, FitRequest, PathRequest
from app.services.answers import Json, cv_answer, fit_answer, path_answer
from app.services.context import Context
from app.services.inputs import grid_of, read_inputs
from solvers.selection.cv import cross_validate
from solvers.selection.fit import fit
from solvers.selection.trace import trace
from solvers.types.errors import Refusal


def run_fit(request: FitRequest, context: Context) -> Json:
    """Fits at a `lambda` or a `budget`; `ols` needs neither. To have lambda chosen, use `/v1/cv`.

    The answer's `model` is a self-contained document that `/v1/predict` takes.
    """
    inputs = read_inputs(request, context)
    result = fit(
        inputs.study,
        request.method,
        request.lambda_,
        request.budget,
        tolerance=request.tolerance,
        refit=request.refit,
    )
    return fit_answer(result, inputs)


def run_path(request: PathRequest, context: Context) -> Json:
    """Solves at every lambda of a grid, from the largest down. No value is interpolated."""
    if request.save:
        raise Refusal("A path is not one model, so it cannot be saved. Use /v1/fit or /v1/cv.", "save")
    inputs = read_inputs(request, context)
    result = trace(inputs.study, request.method, grid_of(request), tolerance=request.tolerance)
    return path_answer(result, inputs)


def run_cv(request: CvRequest, context: Context) -> Json:
    """Scores every lambda on held-out rows, and answers with the model at the chosen one, as `fit`.

    Means, scales and imputed values are learned again in each fold. Options of the method that are
    given as lists are tuned together with lambda.
    """
    inputs = read_inputs(request, context)
    result = cross_validate(
        inputs.study,
        request.method,
        grid_of(request),
        metric=request.metric,
        rule=request.rule,
        tolerance=request.tolerance,
        refit=request.refit,
    )
    answer = cv_answer(result, inputs)
    return {"metric": request.metric, "rule": request.rule, **answer}
