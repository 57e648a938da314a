"""Uploaded tables: immutable, and named by their content."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from app.errors import NotFound
from app.storage import layout
from app.storage.store import Store
from app.tables.source import Source
from solvers.types.errors import quoted
from solvers.types.watch import need_to_wait

_FEW_CELLS = 1 << 14  # So many are read in no more time than a small body is.


class Datasets:
    """A dataset exists while its index does, which is written last and removed first."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def add(self, write: Callable[[Path], str]) -> str:
        """Stores the table that `write` lays out in a folder, under the digest that it gives."""
        with self.store.scratch() as folder:
            dataset_id = write(folder)[:32]
            if not self.store.exists("datasets", dataset_id, layout.INDEX):
                for file in sorted(folder.iterdir(), key=lambda file: file.name == layout.INDEX):
                    self.store.move_in(file, "datasets", dataset_id, file.name)
        return dataset_id

    def open(self, dataset_id: str) -> Source:
        """The table, mapped read-only. It stays readable if the dataset is deleted meanwhile."""
        with _known(dataset_id, "data", "dataset"):
            index = self._index(dataset_id)
            if index.n_rows * len(index.names) > _FEW_CELLS:
                need_to_wait()
            return layout.open_table(index, lambda name: self.store.local("datasets", dataset_id, name))

    def describe(self, dataset_id: str) -> dict[str, Any]:
        with _known(dataset_id):
            outline = self._outline(dataset_id)
            columns = msgspec.Raw(self.store.read("datasets", dataset_id, layout.SUMMARY))
        return {**outline, "columns": columns}

    def outlines(self, after: str = "") -> Iterator[dict[str, Any]]:
        for dataset_id in (name for name in self.store.list("datasets") if name > after):
            with suppress(FileNotFoundError):
                yield self._outline(dataset_id)

    def delete(self, dataset_id: str) -> None:
        with _known(dataset_id):
            self.store.read("datasets", dataset_id, layout.INDEX)
        self.store.delete("datasets", dataset_id, layout.INDEX)
        self.store.delete("datasets", dataset_id)

    def _index(self, dataset_id: str) -> layout.Index:
        return layout.read_index(self.store.read("datasets", dataset_id, layout.INDEX))

    def _outline(self, dataset_id: str) -> dict[str, Any]:
        index = self._index(dataset_id)
        return {"id": dataset_id, "n_rows": index.n_rows, "n_columns": len(index.names)}


@contextmanager
def _known(dataset_id: str, *at: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        message = f"There is no dataset {quoted([dataset_id])}. Upload the file to /v1/datasets for its id."
        raise NotFound(message, *at) from None
