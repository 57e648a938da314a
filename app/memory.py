"""The memory that the process holds, as Linux tells it. Elsewhere it reads as none."""

import ctypes
import mmap
from contextlib import suppress
from pathlib import Path

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # from malloc.h


def resident(process: int | str = "self") -> int:
    """Mapped files do not count: the system takes their pages back when it needs them."""
    try:
        pages, mapped = Path(f"/proc/{process}/statm").read_bytes().split()[1:3]
    except OSError:
        return 0
    return (int(pages) - int(mapped)) * mmap.PAGESIZE


def keep_freed() -> None:
    """Has glibc reuse the arrays that solvers free. By default it hands each back to the system, and
    faulting its pages in again can take a third of a fit's time."""
    with suppress(AttributeError, OSError, TypeError):
        for option, size in ((_TRIM_THRESHOLD, 128 << 20), (_TOP_PAD, 64 << 20), (_MMAP_THRESHOLD, 32 << 20)):
            ctypes.CDLL(None).mallopt(option, size)


def trim() -> None:
    """Returns freed memory to the system. glibc would keep it for each thread's own later use."""
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
