"""Schemas built from the solvers' dataclasses, so that an option is declared only where it is used."""

import dataclasses
import inspect
from collections.abc import Mapping
from functools import cache
from itertools import product
from math import prod
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import Field, PlainValidator, Strict, create_model

from app.schemas.base import Schema, fault, unknown
from solvers.types.errors import Refusal

MOST_CANDIDATES = 200

_BOUNDS = ("ge", "gt", "le", "lt")


def one_of(
    registry: Mapping[str, type], tag: str, noun: str, *, by_name: bool = True, by_count: type | None = None
) -> Any:
    """The type of a field that picks a class by `tag` and sets its options. It validates to an instance.

    With `by_name`, a bare name stands for that class; a bare number is the `count` of `by_count`.
    """
    schemas = {name: _schema(cls, tag, noun, False) for name, cls in registry.items()}

    def build(value: Any) -> Any:
        if by_count and type(value) in (int, float):
            value = {tag: getattr(by_count, tag), "count": value}
        name, options = _choose(value, registry, schemas, tag, noun, by_name)
        return _instance(registry[name], options)

    shapes = _union(schemas, by_name)
    return Annotated[Any, PlainValidator(build, json_schema_input_type=int | shapes if by_count else shapes)]


def candidates_of(registry: Mapping[str, type], tag: str, noun: str) -> Any:
    """Like `one_of`, but a numeric option may be a list. It validates to an instance a combination."""
    schemas = {name: _schema(cls, tag, noun, True) for name, cls in registry.items()}

    def build(value: Any) -> list[Any]:
        name, options = _choose(value, registry, schemas, tag, noun, True)
        lists = {key: options[key] for key in _numeric(registry[name]) if isinstance(options[key], list)}
        if prod(map(len, lists.values())) > MOST_CANDIDATES:
            raise fault(f"At most {MOST_CANDIDATES} combinations of options are tuned. Shorten the lists.")
        combinations = (dict(zip(lists, values, strict=True)) for values in product(*lists.values()))
        return [_instance(registry[name], options | combination) for combination in combinations]

    return Annotated[Any, PlainValidator(build, json_schema_input_type=_union(schemas, True))]


def written(instance: Any, tag: str) -> dict[str, Any]:
    """What `one_of` reads this instance from."""
    cls: type = type(instance)
    options = {field.name: getattr(instance, field.name) for field in _options(cls)}
    for name, value in options.items():
        if isinstance(value, tuple):
            options[name] = [written(each, tag) if hasattr(each, tag) else each for each in value]
    return {tag: getattr(instance, tag), **options}


def reported(cls: type, *, optional: bool = False) -> dict[str, Any]:
    """The schema's fields for a result dataclass whose own fields are declared as options are."""
    hints, default = get_type_hints(cls), None if optional else ...
    return {
        field.name: (
            _from_json(hints[field.name], {}),
            Field(default, alias=field.name.removesuffix("_"), description=field.metadata["description"]),
        )
        for field in dataclasses.fields(cls)
    }


@cache
def _nested(cls: type) -> type[Schema]:
    return create_model(cls.__name__, __base__=Schema, __doc__=inspect.getdoc(cls), **reported(cls))


def misplaced(option: str, registry: Mapping[str, type], field: str, tag: str = "name") -> str | None:
    """Where an option goes, if it is one of this registry's."""
    owners = [name for name, cls in registry.items() if option in {f.name for f in _options(cls)}]
    if not owners:
        return None
    example = f'"{field}": {{"{tag}": "{owners[0]}", "{option}": ...}}'
    return f"`{option}` is an option of the {field} {' or '.join(owners)}. Give it as {example}."


def _choose(
    value: Any,
    registry: Mapping[str, type],
    schemas: Mapping[str, type[Schema]],
    tag: str,
    noun: str,
    by_name: bool,
) -> tuple[str, dict[str, Any]]:
    fields = {tag: value} if by_name and isinstance(value, str) else value
    if not isinstance(fields, dict):
        raise fault(f"Expected a name, or an object with `{tag}` and options.")
    # A class with an option of its own name, like the term `interaction`, needs no tag.
    name = fields.get(tag, next((key for key in fields if key in schemas), None))
    if not isinstance(name, str):
        raise fault(f"`{tag}` must name the {noun}: one of {', '.join(schemas)}.", tag)
    if name not in schemas:
        raise fault(unknown(noun, name, schemas), *([tag] if fields is value else []))
    for key in fields:
        if by_name and key not in schemas[name].names() and (advice := misplaced(key, registry, noun, tag)):
            raise fault(f"{name} has no `{key}`. {advice}", key)
    options = dict(schemas[name].model_validate(fields).__dict__)
    del options[tag]
    return name, options


def _instance(cls: type, options: Mapping[str, Any]) -> Any:
    try:
        return cls(**options)
    except Refusal as refusal:  # The options do not agree with one another.
        raise fault(refusal.message, *refusal.at) from None


def _union(schemas: Mapping[str, type[Schema]], by_name: bool) -> Any:
    complete = [
        name for name, s in schemas.items() if sum(f.is_required() for f in s.model_fields.values()) < 2
    ]
    names = [Literal[tuple(complete)]] if by_name and complete else []
    return Union[(*names, *schemas.values())]


@cache
def _schema(cls: type, tag: str, noun: str, tunable: bool) -> type[Schema]:
    if tunable and not _numeric(cls):
        return _schema(cls, tag, noun, False)
    name, hints = getattr(cls, tag), get_type_hints(cls)
    fields: dict[str, Any] = {
        tag: (Literal[name], Field(name if name in hints else ..., description=f"Selects this {noun}."))
    }
    for field in _options(cls):
        bounds = {key: field.metadata[key] for key in _BOUNDS if key in field.metadata}
        hint, description = _from_json(hints[field.name], bounds, tag, noun), field.metadata["description"]
        if tunable and field.name in _numeric(cls):
            hint = hint | Annotated[list[hint], Field(min_length=1)]  # type: ignore[valid-type]
            description += " A list is tuned together with lambda."
        default = ... if field.default is dataclasses.MISSING else field.default
        fields[field.name] = (hint, Field(default, description=description))
    title = "Tuned" * tunable + cls.__name__.removesuffix(noun.title()) + noun.title().replace(" ", "")
    return create_model(title, __base__=Schema, __doc__=inspect.getdoc(cls), **fields)


@cache
def _options(cls: type) -> list[dataclasses.Field]:
    return [field for field in dataclasses.fields(cls) if field.metadata]


@cache
def _numeric(cls: type) -> list[str]:
    hints = get_type_hints(cls)
    names = [field.name for field in _options(cls)]
    return [name for name in names if {int, float} & set(_alternatives(hints[name]))]


def _alternatives(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _from_json(hint: Any, bounds: Mapping[str, Any], tag: str = "", noun: str = "") -> Any:
    """The same type, with the bounds on each number in it, and its tuples read from JSON's arrays.

    Classes in a union that have the `tag`, as an interaction's terms do, are chosen by it.
    """
    origin = get_origin(hint)
    if hint in (int, float):
        return Annotated[hint, Field(**bounds)]
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return _nested(hint)
    if origin in (None, Literal, Annotated):
        return hint
    tagged = {getattr(part, tag): part for part in get_args(hint) if hasattr(part, tag)}
    parts = tuple(_from_json(part, bounds, tag, noun) for part in get_args(hint) if not hasattr(part, tag))
    parts += (one_of(tagged, tag, noun, by_name=False),) if tagged else ()
    if origin in (Union, UnionType):
        return Union[parts]  # noqa: UP007
    if origin is tuple:
        return Annotated[origin[parts], Strict(False)]
    return Annotated[origin[parts], Field(fail_fast=True)] if origin is list else origin[parts]
