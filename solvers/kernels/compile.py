"""How kernels are compiled.

Numba's disk cache goes stale when a kernel calls one in another file, so kernels only call their
neighbours.
"""

from collections.abc import Callable
from typing import Any, cast

from numba import njit

_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}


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


def borrowing_kernel[F: Callable[..., Any]](function: F) -> F:
    """A kernel that makes no arrays, and so need not count references to the many views that it takes."""
    options: dict[str, Any] = _OPTIONS | {"_nrt": False}
    return cast(F, njit(fastmath={"reassoc", "contract"}, **options)(function))
