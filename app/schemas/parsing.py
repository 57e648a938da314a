"""From a body's bytes to a request. Pydantic sees the options, and never the numbers of a table."""

from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

import msgspec
from pydantic import PlainValidator, ValidationError
from pydantic_core import ErrorDetails

from app.errors import Refusals
from app.schemas.base import Schema
from app.tables.outline import decoded, split
from app.tables.values import ANYTHING
from solvers.types.errors import Refusal
from solvers.types.watch import need_memory

Body = bytes | bytearray
Place = tuple[str | int, ...]

MOST_FAULTS = 10
MOST_DEPTH = 32

_TOO_DEEP = f"The body's arrays and objects are nested too deeply: the limit is {MOST_DEPTH} levels."
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_UNDECODED = object()
_SHOULD = "Input should be "
_PLAIN_WORDS = {
    "finite_number": "finite, or null where it is optional: JSON has no NaN or Infinity",
    "dict_type": "an object",
    "list_type": "an array",
    "tuple_type": "an array",
    "bool_type": "true or false",
    "int_type": "a whole number",
    "float_type": "a number",
    "string_type": "text",
}


def undecoded(shape: Any) -> Any:
    """The type of a top-level field that stays as JSON text, for the table readers. `shape` documents it."""
    return Annotated[msgspec.Raw, PlainValidator(lambda raw: raw, json_schema_input_type=shape), _UNDECODED]


def parse[S: Schema](body: Body, schema: type[S]) -> S:
    if body.startswith(BOM_UTF8):
        body = body[len(BOM_UTF8) :]
    try:
        kept = _undecoded_fields(schema)
        fields = {name: raw if name in kept else _option(raw) for name, raw in split(_FIELDS, body).items()}
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refusal(f"The body must be one JSON object, in UTF-8. {error}.") from None
    except RecursionError:
        raise Refusal(_TOO_DEEP) from None
    return validate(fields, schema)


def validate[S: Schema](fields: Any, schema: type[S], *at: str) -> S:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        if _depth(fields) > MOST_DEPTH:  # No schema takes so much, so only a refused request pays for this.
            raise Refusal(_TOO_DEEP, *at) from None
        errors = error.errors(include_url=False, include_input=False)
        raise Refusals(_refusals(errors, fields, at)) from None


def _option(raw: msgspec.Raw) -> Any:
    need_memory(24 * len(raw), "the options")
    return decoded(ANYTHING, raw)


def _depth(value: Any) -> int:
    """Counts up to one past the limit."""
    level, depth = [value], 0
    while (level := [each for each in level if isinstance(each, list | dict)]) and depth <= MOST_DEPTH:
        level = [inner for each in level for inner in (each.values() if isinstance(each, dict) else each)]
        depth += 1
    return depth


@cache
def _undecoded_fields(schema: type[Schema]) -> set[str]:
    return {name for name, field in schema.model_fields.items() if _UNDECODED in field.metadata}


def _refusals(errors: Sequence[ErrorDetails], fields: Any, at: Place) -> list[Refusal]:
    """One refusal for each place. A union fails once for each alternative, and the closest one speaks."""
    places: dict[Place, list[ErrorDetails]] = defaultdict(list)
    for error in errors[: 10 * MOST_FAULTS]:
        places[(*at, *_place(error, fields))].append(error)
    above = {place[:depth] for place in places for depth in range(len(place))}
    deepest = [place for place in places if place not in above]
    return [Refusal(_message(place, places[place]), *place) for place in deepest[:MOST_FAULTS]]


def _place(error: ErrorDetails, value: Any) -> Place:
    """The error's location, without the steps that only name an alternative of a union."""
    steps: list[str | int] = []
    for step in error["loc"]:
        in_list = isinstance(value, list) and isinstance(step, int) and step < len(value)
        if in_list or (isinstance(value, dict) and step in value):
            steps.append(step)
            value = value[step]
        elif error["type"] == "missing" and step == error["loc"][-1]:
            steps.append(step)
    return (*steps, *error.get("ctx", {}).get("at", ()))


def _message(place: Place, errors: Sequence[ErrorDetails]) -> str:
    field = ".".join(str(step)[:80] for step in place)
    closest = [error for error in errors if not error["type"].endswith("_type")] or errors
    for error in closest:
        if error["type"] == "refusal":
            return error["msg"]
        if error["type"] == "missing":
            return f"`{field}` is required."
        if not error["msg"].startswith(_SHOULD):
            return f"`{field}`: {error['msg'].replace(' after validation', '')}."
    if any(error["type"] == "literal_error" for error in closest):
        closest = errors
    wanted = (_PLAIN_WORDS.get(error["type"], error["msg"].removeprefix(_SHOULD)) for error in closest)
    return f"`{field}` must be {', or '.join(dict.fromkeys(wanted))}."
