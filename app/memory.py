"""The memory that the process holds, as Linux tells it. Elsewhere it reads as none."""

import ctypes
import mmap
from contextlib import suppress
from pathlib import Path


def resident(process: int | str = "self") -> int:
    """Mapped files do not count: the system takes their pages back when it needs them."""
    try:
        pages, mapped = Path(f"/proc/{process}/statm").read_bytes().split()[1:3]
    except OSError:
        return 0
    return (int(pages) - int(mapped)) * mmap.PAGESIZE


def trim() -> None:
    """Returns freed memory to the system. glibc would keep it for each thread's own later use."""
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
