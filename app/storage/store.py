"""Files under keys such as `datasets/<id>/table.json`, in a local folder or any fsspec store."""

import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

_PART = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")


class Store:
    """A key is given in parts, and no part can be a path. A file appears whole or not at all.

    Reading an absent key raises `FileNotFoundError`. Nothing is created before the first write.
    """

    def __init__(self, url: str | os.PathLike[str]) -> None:
        self._fs, self._root = fsspec.url_to_fs(os.fspath(url), use_listings_cache=False)
        self._is_local = isinstance(self._fs, LocalFileSystem)

    def read(self, *key: str) -> bytes:
        return bytes(self._fs.cat_file(self._path(key)))

    def exists(self, *key: str) -> bool:
        return bool(self._fs.exists(self._path(key)))

    def list(self, *key: str) -> list[str]:
        """The names directly under a key."""
        try:
            paths = self._fs.ls(self._path(key), detail=False)
        except FileNotFoundError:
            return []
        names = (path.rstrip("/").rpartition("/")[2] for path in paths)
        return sorted(name for name in names if _PART.fullmatch(name))

    def write(self, content: bytes | bytearray, *key: str) -> None:
        with self.scratch() as folder:
            (folder / "content").write_bytes(content)
            self.move_in(folder / "content", *key)

    def create(self, content: bytes, *key: str) -> bool:
        """Writes the file unless it exists. Of any number of processes that try, one succeeds."""
        try:
            if self._is_local:
                with self.scratch() as folder:
                    (folder / "content").write_bytes(content)
                    _publish(folder / "content", Path(self._path(key)), os.link)
            else:
                self._fs.pipe_file(self._path(key), content, mode="create")
        except FileExistsError:
            return False
        return True

    def move_in(self, file: Path, *key: str) -> None:
        """Stores a file from a scratch folder."""
        path = self._path(key)
        if self._is_local:
            _publish(file, Path(path), os.replace)
        else:
            self._fs.makedirs(path.rpartition("/")[0], exist_ok=True)
            self._fs.put_file(str(file), path)  # An object store shows an object only once it is whole.

    def delete(self, *key: str) -> None:
        """Removes a file, or all that is under a key."""
        with suppress(FileNotFoundError):
            self._fs.rm(self._path(key), recursive=True)
        if not self._is_local:
            shutil.rmtree(Path(self._cache.name, *key), ignore_errors=True)

    def local(self, *key: str) -> Path:
        """A path on this machine for a file that never changes. A remote one is fetched once."""
        path = self._path(key)
        if self._is_local:
            return Path(path)
        copy = Path(self._cache.name, *key)
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            with self.scratch() as folder:
                self._fs.get_file(path, str(folder / "content"))
                os.replace(folder / "content", copy)
        return copy

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder on the store's own disk, from which `move_in` copies nothing."""
        folder = Path(self._root if self._is_local else self._cache.name, ".scratch", uuid.uuid4().hex)
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @cached_property
    def _cache(self) -> "tempfile.TemporaryDirectory[str]":
        return tempfile.TemporaryDirectory(prefix="shrinkd-")

    def _path(self, key: tuple[str, ...]) -> str:
        if not key or not all(map(_PART.fullmatch, key)):
            raise FileNotFoundError("Not a key")
        return "/".join([self._root.rstrip("/"), *key])


def _publish(file: Path, target: Path, name: Callable[[Path, Path], None]) -> None:
    """The content reaches the disk before its name does, and both before this returns."""
    _flush(file)
    target.parent.mkdir(parents=True, exist_ok=True)
    name(file, target)
    if os.name == "posix":
        _flush(target.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
