"""Local copies of a remote store's files, within a limit of size."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from time import time

_FRESH_SECONDS = 60  # A copy that was just handed out may not have been opened yet.


class Copies:
    """The least recently used go first. One that is mapped stays readable until its fit ends."""

    def __init__(self, most_bytes: float) -> None:
        self._most_bytes = most_bytes

    @property
    def folder(self) -> Path:
        return Path(self._temporary.name)

    def get(self, key: tuple[str, ...], fetch: Callable[[Path], None]) -> Path:
        copy = self.folder.joinpath("copies", *key)
        try:
            os.utime(copy)
        except FileNotFoundError:
            copy.parent.mkdir(parents=True, exist_ok=True)
            fetch(copy)
            self._evict()
        return copy

    def drop(self, key: tuple[str, ...]) -> None:
        shutil.rmtree(self.folder.joinpath("copies", *key), ignore_errors=True)

    def _evict(self) -> None:
        files = []
        for folder, _, names in os.walk(self.folder / "copies"):
            with suppress(FileNotFoundError):
                files += [(Path(folder, name), Path(folder, name).stat()) for name in names]
        total = sum(facts.st_size for _, facts in files)
        for path, facts in sorted(files, key=lambda file: file[1].st_mtime):
            if total > self._most_bytes and facts.st_mtime < time() - _FRESH_SECONDS:
                path.unlink(missing_ok=True)
                total -= facts.st_size

    @cached_property
    def _temporary(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="shrinkd-")
