"""The solvers' results, in the shapes of `app.schemas.answers`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from app.schemas.variants import written
from app.services.documents import write_classes, write_document, write_family
from app.services.inputs import Inputs
from app.services.labels import by_label, each_by_label, keys_of
from solvers.path.sample import RowCounts
from solvers.path.validation import Curve
from solvers.selection.cv import CrossValidation
from solvers.selection.fit import Fit
from solvers.selection.summary import Summary
from solvers.selection.trace import Trace
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.watch import need_memory

Json = dict[str, Any]


def fit_answer(fit: Fit, inputs: Inputs) -> Json:
    model, quality = fit.model, fit.quality
    document = write_document(model, inputs)
    names, keys = model.encoding.names, keys_of(document["classes"])
    answer = {
        "warnings": fit.notices,
        "lambda": fit.lambda_,
        "selected": list(map(fit.names.__getitem__, fit.selected.tolist())),
        "intercept": document["intercept"],
        "coefficients": document["coefficients"],
        "standardized_coefficients": by_name(names, fit.standardized, keys),
    }
    if model.family.link_name in ("log", "logit"):
        with np.errstate(over="ignore"):
            answer["exp_intercept"] = by_label(np.exp(model.intercepts), keys)
            answer["exp_coefficients"] = by_name(names, np.exp(model.coefficients), keys)
    if fit.summary is not None:
        answer["summary"] = _summary(fit.summary, keys)
    answer |= {
        "metrics": {name: values[0] for name, values in vars(quality).items()},
        "converged": fit.converged,
        "kkt": fit.kkt,
        "certificate": fit.method.certificate,
        **(asdict(fit.report, dict_factory=_spelled) if fit.report else {}),
        "method": written(fit.method, "name"),
        "family": document["family"],
        "objective": fit.objective,
        "rows": rows_answer(fit.counts),
        "model": document,
    }
    if inputs.save_in is not None:
        answer["model_id"] = inputs.save_in.add(document)
    if fit.refit is not None:
        answer["refit"] = fit_answer(fit.refit, inputs)
    return answer


def path_answer(trace: Trace, inputs: Inputs) -> Json:
    keys, quality = keys_of(write_classes(trace.classes, inputs)), trace.quality
    need_memory(trace.coefficients.size * 50, "the answer")
    series = trace.coefficients.swapaxes(0, 1)
    return {
        "warnings": trace.notices,
        "method": written(trace.method, "name"),
        "family": write_family(trace.family, inputs),
        "objective": trace.objective,
        "converged": trace.converged,
        "certificate": trace.method.certificate,
        "rows": rows_answer(trace.counts),
        "lambdas": trace.lambdas,
        "intercepts": by_label(trace.intercepts, keys),
        "coefficients": dict(zip(trace.names, each_by_label(series, keys), strict=True)),
        "scales": dict(zip(trace.names, trace.scales.tolist(), strict=True)),
        "n_selected": quality.n_selected,
        "df": quality.df,
        "norm_ratio": trace.norm_ratio,
        "deviance_explained": quality.deviance_explained,
        "aic": quality.aic,
        "bic": quality.bic,
        "kkt": trace.kkt,
    }


def cv_answer(cv: CrossValidation, inputs: Inputs) -> Json:
    validation, curve, fit = cv.validation, cv.curve, fit_answer(cv.fit, inputs)
    return {
        "warnings": cv.notices,
        "lambda_min": cv.lambda_min,
        "lambda_1se": cv.lambda_1se,
        "null_score": validation.null_score,
        "method": written(curve.method, "name"),
        "converged": not any(notice.code.endswith("not_converged") for notice in cv.notices),
        **({"model_id": fit["model_id"]} if inputs.save_in else {}),
        "fit": fit,
        "lambdas": curve.path.lambdas,
        "mean": curve.mean,
        "se": curve.se,
        "n_selected": cv.n_selected,
        "kkt": curve.path.kkt,
        "candidates": [_candidate(each) for each in validation.curves],
        "folds": folds_answer(cv.fold_ids, cv.fold_count, validation.failures, validation.unconverged),
    }


def folds_answer(ids: Ints, count: int, failures: dict[int, str], unconverged: Mask) -> Json:
    return {
        "count": count,
        "failed": [{"fold": fold, "message": message} for fold, message in failures.items()],
        "not_converged": np.flatnonzero(unconverged),
        "ids": ids,
    }


def by_name(names: Sequence[str], values: Floats, keys: Sequence[str]) -> Json:
    return dict(zip(names, each_by_label(values, keys), strict=True))


def rows_answer(counts: RowCounts) -> Json:
    return {
        "used": counts.used,
        "dropped": counts.dropped,
        "zero_weight": counts.weightless,
        "imputed": counts.imputed,
    }


def _summary(summary: Summary, keys: Sequence[str]) -> Json:
    by_feature = ("std_errors", "statistics", "p_values")
    totals = ("df_residual", "dispersion", "deviance", "null_deviance", "aic", "bic")
    return {
        **{field: by_name(summary.names, getattr(summary, field), keys) for field in by_feature},
        **{field: getattr(summary, field) for field in totals},
        **(vars(summary.least_squares) if summary.least_squares else {}),
    }


def _candidate(curve: Curve) -> Json:
    return {
        "method": written(curve.method, "name"),
        "lambda_min": curve.path.lambdas[curve.best],
        "mean": curve.mean[curve.best],
        "se": curve.se[curve.best],
    }


def _spelled(fields: list[tuple[str, Any]]) -> Json:
    """A report's fields, where `lambda_` stands for Python's keyword."""
    return {name.removesuffix("_"): value for name, value in fields}
