"""Scoring with a model, and storing one. Each docstring is its route's description."""

from functools import lru_cache

import msgspec
import numpy as np
import orjson

from app.schemas.model import ModelDocument, Needed, PredictRequest
from app.schemas.parsing import Body, parse
from app.services.answers import Json
from app.services.context import Context
from app.services.documents import read_document
from app.services.inputs import per_row, values_of
from app.services.labels import each_by_label, keys_of
from app.tables.inline import read_data
from app.tables.periods import levels_of, with_periods
from app.tables.source import Source
from solvers.model import Model
from solvers.types.errors import Notice, Refusal, quoted
from solvers.types.table import Column, Table, is_missing
from solvers.types.watch import need_memory

_KEPT_BYTES = 1 << 18


def run_predict(request: PredictRequest, context: Context) -> Json:
    """Scores rows with a model document or a saved model. Columns are matched by name, and those whose
    coefficients are all zero may be left out."""
    document, model = model_of(request.model, context)
    source = read_data(request.data, context.datasets)
    categories = dict(levels_of(model.encoding.encoders.values()))
    source = with_periods(source, {name: categories[name] for name in categories.keys() - document.dates})
    model, classes = model.narrowed(source.table), len(model.intercepts)
    need_memory(source.table.n_rows * (64 if classes == 1 else 200 * (1 + classes)), "the predictions")
    _check_width(document.matrix_width, source.unnamed_width)
    _check_dates(document, model, source)
    prediction = model.predict(
        source.table,
        _needed(document.offset, request.offset, source.table, "offset"),
        _needed(document.exposure, request.exposure, source.table, "exposure"),
        allow_unseen=request.unseen == "flag",
    )
    values = prediction.mean if request.scale == "response" else prediction.link
    answer: Json = {
        "warnings": prediction.notices,
        "predictions": values[0] if len(values) == 1 else each_by_label(values, keys_of(model.classes)),
    }
    if prediction.labels is not None:
        answer["labels"] = np.array(model.classes, object)[prediction.labels]
    if request.unseen == "flag":
        answer["unseen_rows"] = prediction.unseen_rows
    if count := len(prediction.unseen_rows):
        message = f"Rows with a level that the model has not seen, scored as having no effect: {count}."
        answer["warnings"].append(Notice("unseen_levels", message))
    if filled := sorted(source.table.incomplete.intersection(model.encoding.sources)):
        message = f"Missing values in {quoted(filled)} were filled in as in training."
        answer["warnings"].append(Notice("values_imputed", message))
    return answer


def model_of(given: str | ModelDocument, context: Context) -> tuple[ModelDocument, Model]:
    """A saved one is read each time, since another process may have deleted it, but is parsed once."""
    if not isinstance(given, str):
        return given, read_document(given, "model")
    text = context.models.read(given, "model")
    return (_parsed if len(text) <= _KEPT_BYTES else _parsed.__wrapped__)(text)


@lru_cache(maxsize=64)
def _parsed(text: bytes) -> tuple[ModelDocument, Model]:
    document = parse(text, ModelDocument)
    return document, read_document(document, "model")


def save_model(body: Body, context: Context) -> Json:
    read_document(parse(body, ModelDocument))
    return {"warnings": [], "model_id": context.models.add(orjson.loads(body))}


def _needed(needed: Needed | None, raw: msgspec.Raw | None, table: Table, role: str) -> Column | None:
    given = per_row(raw, role)
    if needed is None and given is not None:
        raise Refusal(f"The model was fitted with no {role}. Leave it out.", role)
    if needed is not None and given is None:
        if needed.column is None or needed.column not in table:
            column = (
                "" if needed.column is None else f"add the column {quoted([needed.column])} to the data, or "
            )
            message = f"The model was fitted with an {role}, so scoring needs one: {column}give `{role}`."
            raise Refusal(message, role)
        given = needed.column
    return values_of(given, table, role)


def _check_width(trained: int | None, given: int | None) -> None:
    """Columns with no names are matched by position, and one more or less may shift them all."""
    if trained and given and trained != given:
        message = (
            f"`X` has {given} columns, but had {trained} in training. Send the same, or `feature_names`."
        )
        raise Refusal(message, "data", "X")


def _check_dates(document: ModelDocument, model: Model, source: Source) -> None:
    """Dates are held as numbers, so a number in the place of one would be scored without complaint."""
    source.require_clear_dates(set(document.dates).intersection(model.encoding.sources), "data")
    table, dates = source.table, {name for name, kind in source.kinds.items() if kind == "date"}
    for name in sorted(dates.symmetric_difference(document.dates)):
        if name in model.encoding.sources and name in table and not is_missing(table[name]).all():
            fault = "dates, but did not" if name in dates else "no dates (as YYYY-MM-DD), but did"
            raise Refusal(f"Column {quoted([name])} holds {fault} in training. Send it as it was.", "data")
