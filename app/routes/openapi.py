"""The OpenAPI document, completed with the schemas of routes that read and write their own JSON."""

import json
from functools import cache
from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from app.problems import MEDIA_TYPE
from app.schemas.base import Schema
from app.schemas.problem import Problem

_REFERENCE = "#/components/schemas/{model}"
_referred: dict[type[Schema], None] = {}


def content(schema: type[Schema], media_type: str = "application/json", **extra: Any) -> dict[str, Any]:
    """An OpenAPI `content` object. The document will hold the schema that it refers to."""
    _referred[schema] = None
    return {media_type: {"schema": {"$ref": _REFERENCE.format(model=schema.__name__)}, **extra}}


PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "422 for a request that cannot be answered, 404 for an unknown id, 413 past a limit.",
        "content": content(Problem, MEDIA_TYPE),
    },
    503: {
        "description": "The service is full or stopping. Send the request again after `Retry-After`.",
        "content": content(Problem, MEDIA_TYPE),
    },
    507: {
        "description": "The store's disk is full. Nothing was stored.",
        "content": content(Problem, MEDIA_TYPE),
    },
}
_API_KEY = {"type": "http", "scheme": "bearer", "description": "A key from SHRINKD_API_KEYS, if that is set."}


class _Untitled(GenerateJsonSchema):
    """A field's title would only repeat its name."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _suit_generators(field: dict[str, Any]) -> None:
    """Client generators make a field with a `default` required, or send it beside one that excludes it.

    And some refuse every other value of a union that has a `const`.
    """
    if (default := field.pop("default", None)) is not None:
        field["description"] += f" Default: `{json.dumps(default)}`."
    for choice in field.get("anyOf", ()):
        if "const" in choice:
            choice["enum"] = [choice.pop("const")]


def complete_openapi(app: FastAPI) -> None:
    generate = app.openapi

    @cache
    def openapi() -> dict[str, Any]:
        document = generate()
        _, found = models_json_schema(
            [(schema, "validation") for schema in _referred],
            ref_template=_REFERENCE,
            schema_generator=_Untitled,
        )
        components = document["components"]
        components["schemas"] = dict(sorted((components["schemas"] | found["$defs"]).items()))
        for schema in components["schemas"].values():
            for field in schema.get("properties", {}).values():
                _suit_generators(field)
        components["securitySchemes"] = {"ApiKey": _API_KEY}
        for path, operations in document["paths"].items():
            for operation in operations.values() if path.startswith("/v1/") else ():
                operation["security"] = [{"ApiKey": []}, {}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
