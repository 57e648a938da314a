"""Requests for Swagger UI that run unedited. In these files, `data` may name a table in `tables/`."""

import json
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).parent


def examples_of(route: str) -> dict[str, Any]:
    """OpenAPI example objects, by name."""
    examples: dict[str, Any] = _read(f"{route}.json")
    for example in examples.values():
        if isinstance(example["value"].get("data"), str):
            table = _read(f"tables/{example['value']['data']}.json")
            example["value"]["data"] = {"columns": table["columns"]}
            example["description"] += f" {table['credit']}"
    return examples


def _read(name: str) -> Any:
    return json.loads((_FOLDER / name).read_bytes())
