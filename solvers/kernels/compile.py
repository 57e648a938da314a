"""How kernels are compiled, and when those on disk are out of date."""

import re
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, cast

from numba import config, njit
from numba.core import caching

_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}
_IMPORT = re.compile(rb"^from solvers\.kernels\.(\w+) import", re.MULTILINE)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function whose sums may be reordered, so that they vectorize. NaN and infinity hold."""
    return cast(F, njit(fastmath={"reassoc", "contract"}, **_OPTIONS)(function))


def brief_kernel[F: Callable[..., Any]](function: F) -> F:
    """A kernel that keeps the interpreter's lock, since winning it back would take longer than the work."""
    options: dict[str, Any] = _OPTIONS | {"nogil": False}
    return cast(F, njit(fastmath={"reassoc", "contract"}, **options)(function))


def exact_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function whose arithmetic runs as written."""
    return cast(F, njit(fastmath=False, **_OPTIONS)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A piece of a kernel, compiled into each of its callers."""
    return cast(F, njit(inline="always")(function))


def formula[F: Callable[..., Any]](function: F) -> F:
    """A function of numbers that keeps its order of operations in any kernel, and vectorizes with it."""
    return cast(F, njit(fastmath={"contract"}, forceinline=True, error_model="numpy")(function))


def borrowing_kernel[F: Callable[..., Any]](function: F) -> F:
    """A kernel that makes no arrays, and so need not count references to the many views that it takes."""
    options: dict[str, Any] = _OPTIONS | {"_nrt": False}
    return cast(F, njit(fastmath={"reassoc", "contract"}, **options)(function))


@cache
def stamp(file: Path) -> bytes:
    """A digest of a file of kernels, and of those that it imports."""
    source = file.read_bytes()
    imported = (stamp(file.with_stem(name.decode())) for name in _IMPORT.findall(source))
    return sha256(b"".join([source, *imported])).digest()


class _Stamped:
    """Numba's own stamp covers one file, so a kernel would keep the old code of those that it calls."""

    _py_file: str

    def get_source_stamp(self) -> bytes:
        return stamp(Path(self._py_file))


class InChosenFolder(_Stamped, caching.UserProvidedCacheLocator): ...


class BesideSource(_Stamped, caching.InTreeCacheLocator): ...


class InUsersFolder(_Stamped, caching.UserWideCacheLocator): ...


config.CACHE_LOCATOR_CLASSES = ",".join(  # type: ignore[attr-defined]
    f"{__name__}.{each.__name__}" for each in (InChosenFolder, BesideSource, InUsersFolder)
)
