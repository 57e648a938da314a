"""Files under keys such as `datasets/<id>/table.json`, in a local folder or any fsspec store."""

import copy
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path
from time import time

import fsspec
from fsspec.implementations.local import LocalFileSystem

from app.errors import Busy, Halt, is_disk_full
from app.logs import log_error
from app.storage.copies import Copies
from solvers.types.watch import need_to_wait

_PART = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")
_ABANDONED_SECONDS = 86400


@contextmanager
def _reaching() -> Iterator[None]:
    """Each kind of store has errors of its own for being out of reach."""
    try:
        yield
    except FileNotFoundError, FileExistsError, MemoryError, Halt:
        raise
    except Exception as error:
        if is_disk_full(error):
            raise
        log_error("store_failed", error)
        raise Busy("The store cannot be read or written (SHRINKD_STORE). The log holds the cause.") from None


class Store:
    """A key is given in parts, and no part can be a path. A file appears whole or not at all.

    Reading an absent key raises `FileNotFoundError`. Nothing is created before the first write.
    """

    def __init__(self, url: str | os.PathLike[str], cache_bytes: float = inf) -> None:
        self._fs, self._root = fsspec.url_to_fs(os.fspath(url), use_listings_cache=False)
        self._is_local = isinstance(self._fs, LocalFileSystem)
        self._copies = Copies(cache_bytes)
        self._prefix: tuple[str, ...] = ()

    def under(self, *key: str) -> Store:
        """The part of this store below a key."""
        part = copy.copy(self)
        part._prefix = self._checked(key)
        return part

    @_reaching()
    def read(self, *key: str) -> bytes:
        if not self._is_local:
            need_to_wait()
            return bytes(self._fs.cat_file(self._path(key)))
        with open(self._path(key), "rb", 0) as file:  # Scoring a row takes less time than fsspec would.
            return file.readall()

    @_reaching()
    def exists(self, *key: str) -> bool:
        return bool(self._fs.exists(self._path(key)))

    @_reaching()
    def list(self, *key: str) -> list[str]:
        """The names directly under a key."""
        try:
            paths = self._fs.ls(self._path(key), detail=False)
        except FileNotFoundError:
            return []
        names = (path.rstrip("/").rpartition("/")[2] for path in paths)
        return sorted(name for name in names if _PART.fullmatch(name))

    @_reaching()
    def write(self, content: bytes | bytearray, *key: str) -> None:
        with self.scratch() as folder:
            (folder / "content").write_bytes(content)
            self.move_in(folder / "content", *key)

    @_reaching()
    def create(self, content: bytes, *key: str) -> bool:
        """Writes the file unless it exists. Of any number of processes that try, one succeeds."""
        try:
            if self._is_local:
                with self.scratch() as folder:
                    (folder / "content").write_bytes(content)
                    _publish(folder / "content", Path(self._path(key)), os.link)
            else:
                self._fs.pipe_file(self._path(key), content, mode="create")
        except OSError as error:  # Stores other than Amazon's do not say which condition failed.
            if isinstance(error, FileExistsError) or self.exists(*key):
                return False
            raise
        return True

    @_reaching()
    def move_in(self, file: Path, *key: str) -> None:
        """Stores a file from a scratch folder."""
        path = self._path(key)
        if self._is_local:
            _publish(file, Path(path), os.replace)
        else:
            self._fs.makedirs(path.rpartition("/")[0], exist_ok=True)
            self._fs.put_file(str(file), path)  # An object store shows an object only once it is whole.

    @_reaching()
    def delete(self, *key: str) -> None:
        """Removes a file, or all that is under a key."""
        with suppress(FileNotFoundError):
            self._fs.rm(self._path(key), recursive=True)
        if not self._is_local:
            self._copies.drop(self._checked(key))

    @_reaching()
    def local(self, *key: str) -> str:
        """A path on this machine for a file that never changes. A remote one is copied here."""
        if self._is_local:
            return self._path(key)
        need_to_wait()

        def fetch(target: Path) -> None:
            with self.scratch() as folder:
                self._fs.get_file(self._path(key), str(folder / "content"))
                os.replace(folder / "content", target)

        return str(self._copies.get(self._checked(key), fetch))

    def key_of(self, file: str) -> tuple[str, ...]:
        """The key for which `local` gave this path."""
        folder = Path(self._root) if self._is_local else self._copies.folder / "copies"
        return Path(file).resolve().relative_to(folder.resolve()).parts

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder on the store's own disk, from which `move_in` copies nothing."""
        need_to_wait()
        with _reaching():
            folder = self._scratches / uuid.uuid4().hex
            folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def remove_abandoned(self) -> None:
        """Removes the scratch folders that a killed process left behind."""
        for folder in self._scratches.glob("*"):
            with suppress(FileNotFoundError):
                if folder.stat().st_mtime < time() - _ABANDONED_SECONDS:
                    shutil.rmtree(folder)

    @property
    def _scratches(self) -> Path:
        return Path(self._root if self._is_local else self._copies.folder, ".scratch")

    def _checked(self, key: tuple[str, ...]) -> tuple[str, ...]:
        if not key or not all(map(_PART.fullmatch, key)):
            raise FileNotFoundError("Not a key")
        return *self._prefix, *key

    def _path(self, key: tuple[str, ...]) -> str:
        return "/".join([self._root.rstrip("/"), *self._checked(key)])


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
