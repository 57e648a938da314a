"""Comparison of methods."""

from app.schemas.comparison import CompareRequest
from app.schemas.variants import written
from app.services.answers import Json, fit_answer, folds_answer
from app.services.context import Context
from app.services.inputs import grid_of, read_inputs
from solvers.selection.comparison import Comparison, Entry, compare


def run_compare(request: CompareRequest, context: Context) -> Json:
    """Tunes each method, and scores all of them on the same folds.

    The tuning is redone inside each fold, so it does not flatter the score. A method that cannot be
    fitted is reported with its `error`, and the others are still compared.
    """
    inputs = read_inputs(request, context)
    result = compare(
        inputs.study,
        request.methods if request.method is None else [request.method],
        grid_of(request),
        metric=request.metric,
        rule=request.rule,
        tolerance=request.tolerance,
        refit=request.refit,
    )
    splits = result.splits
    fits = {entry.label: fit_answer(entry.tuned.fit, inputs) for entry in result.entries if entry.tuned}
    linear = [entry.label for entry in result.entries if entry.tuned and entry.method.linear]
    columns = {label: fits[label]["coefficients"] for label in linear}
    # Those with a column for every level come first, and so set the order.
    names = dict.fromkeys(name for each in sorted(columns.values(), key=len, reverse=True) for name in each)
    return {
        "warnings": result.notices,
        "best": result.best,
        "metric": request.metric,
        "rule": request.rule,
        "null_score": result.null.mean,
        "null_se": result.null.se,
        "differences": [
            {"first": first, "second": second, **vars(estimate)}
            for (first, second), estimate in result.differences.items()
        ],
        "intercepts": {label: fits[label]["intercept"] for label in linear},
        "coefficients": {name: {label: each.get(name) for label, each in columns.items()} for name in names},
        "methods": [_method(entry, result, fits.get(entry.label)) for entry in result.entries],
        "folds": folds_answer(splits.ids, splits.partition.count, result.failures, result.unconverged),
    }


def _method(entry: Entry, result: Comparison, fit: Json | None) -> Json:
    estimate = result.estimates.get(entry.label)
    return {
        "label": entry.label,
        "method": written(entry.method, "name"),
        "lambda": fit and fit["lambda"],
        "n_selected": fit and fit["metrics"]["n_selected"],
        "mean": estimate and estimate.mean,
        "se": estimate and estimate.se,
        "fold_scores": entry.scores,
        "against_null": result.over_null.get(entry.label),
        "error": entry.error and entry.error.message,
        "fit": fit,
    }
