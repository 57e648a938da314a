"""From a request to the study that the solvers take."""

from dataclasses import dataclass

import msgspec
import numpy as np

from app.schemas.requests import PathRequest, StudyRequest
from app.services.context import Context
from app.storage.models import Models
from app.tables.inline import read_column, read_data
from app.tables.periods import categories_of, with_periods
from app.tables.source import Source
from app.tables.values import ANYTHING, decode
from solvers.design.checks import require_columns
from solvers.design.encoding import sources_of
from solvers.path.folds import Folds, Forward, Random
from solvers.path.method import Grid
from solvers.path.study import Study
from solvers.types.errors import Refusal, quoted
from solvers.types.table import Column, Table

Given = str | Column | None  # a column's name, or the values themselves


@dataclass(frozen=True, eq=False)
class Inputs:
    """A study, what its answer must know of how the caller wrote the data, and where to save its models."""

    study: Study
    boolean_response: bool
    unnamed_width: int | None
    save_in: Models | None


def read_inputs(request: StudyRequest, context: Context) -> Inputs:
    source = read_data(request.data, context.datasets)
    source.require_no_totals()
    folds = vars(request).get("folds") or Random()
    given = {
        "target": _response(request, source),
        "weights": per_row(request.weights, "weights"),
        "offset": per_row(request.offset, "offset"),
        "exposure": per_row(request.exposure, "exposure"),
        "folds": _fold_key(folds),
    }
    names = {role: value for role, value in given.items() if isinstance(value, str)}
    columns = {role: values_of(value, source.table, role) for role, value in given.items()}
    features = source.default_features(names.values()) if request.features is None else request.features
    if isinstance(folds, Forward):
        source.require_clear_dates([folds.by], "folds", "by")
    if request.target is not None and request.family.name in ("binomial", "multinomial"):
        source = with_periods(source, {request.target: ()})
        columns["target"] = source.table[request.target]
    sources = [] if request.features is None else sources_of(features)
    source = with_periods(source, dict.fromkeys(categories_of(request.features or ()), ()))
    source.require_clear_dates(sources, "features")
    if request.target in sources:
        message = (
            f"The target {quoted([request.target])} cannot also be a feature. Leave it out of `features`."
        )
        raise Refusal(message, "features")
    assert columns["target"] is not None
    study = Study(
        source.table,
        features,
        columns["target"],
        weights=columns["weights"],
        offset=columns["offset"],
        exposure=columns["exposure"],
        family=request.family,
        convention=request.convention,
        standardize=request.standardize,
        intercept=request.intercept,
        penalty_factors=request.penalty_factors,
        bounds=request.bounds,
        missing=request.missing,
        seed=request.seed,
        folds=folds,
        fold_key=columns["folds"],
        column_names=names,
        dates=[name for name, kind in source.kinds.items() if kind == "date"],
    )
    boolean = source.y_is_boolean if request.target is None else source.kinds.get(request.target) == "boolean"
    return Inputs(study, boolean, source.unnamed_width, context.models if request.save else None)


def grid_of(request: PathRequest) -> Grid:
    lambdas = None if request.lambdas is None else np.array(request.lambdas)
    return Grid(lambdas, request.n_lambdas, request.lambda_min_ratio)


def per_row(raw: msgspec.Raw | None, role: str) -> Given:
    if raw is None or memoryview(raw)[:1] == b"[":
        return None if raw is None else read_column(raw, role)
    expected = f"a column name for `{role}`, or an array with one value a row"
    name = decode(ANYTHING, raw, expected, role)
    if name is not None and not isinstance(name, str):
        raise Refusal(f"Expected {expected}.", role)
    return name


def values_of(given: Given, table: Table, role: str) -> Column | None:
    if not isinstance(given, str):
        return given
    require_columns(table, [given], role)
    return table[given]


def _response(request: StudyRequest, source: Source) -> Given:
    if request.target is not None and source.y is not None:
        raise Refusal("With `X` and `y`, the response is `y`. Leave out `target`.", "target")
    if request.target is None and source.y is None:
        raise Refusal("Name the response column in `target`, or give `y` with `X`.", "target")
    return source.y if request.target is None else request.target


def _fold_key(folds: Folds) -> Given:
    if folds.key_field is None:
        return None
    key = getattr(folds, folds.key_field)
    return key if isinstance(key, str) else read_column(msgspec.json.encode(key), "folds", folds.key_field)
