"""Saved model documents: immutable, and named by their content."""

import hashlib
from typing import Any

import orjson

from app.errors import NotFound
from app.storage.store import Store
from solvers.types.errors import quoted


def id_of(document: dict[str, Any]) -> str:
    return hashlib.sha256(_text(document, orjson.OPT_SORT_KEYS)).hexdigest()[:32]


def _text(document: dict[str, Any], options: int = 0) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY | options)


class Models:
    def __init__(self, store: Store) -> None:
        self.store = store

    def add(self, document: dict[str, Any]) -> str:
        model_id = id_of(document)
        self.store.write(_text(document), "models", f"{model_id}.json")
        return model_id

    def read(self, model_id: str, *at: str) -> bytes:
        try:
            return self.store.read("models", f"{model_id}.json")
        except FileNotFoundError:
            message = f"There is no model {quoted([model_id])}. Fit with `save` set to true for a `model_id`."
            raise NotFound(message, *at) from None

    def delete(self, model_id: str) -> None:
        self.read(model_id)
        self.store.delete("models", f"{model_id}.json")
