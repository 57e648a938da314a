"""Tables that are mapped from a file, and may be larger than memory."""

import mmap
from collections.abc import Sequence
from tempfile import TemporaryFile

import numpy as np

from solvers.types.arrays import Floats, Ints
from solvers.types.watch import checkpoint, need_memory

# A mapped table larger than this is streamed: its pages are given back as the rows go by.
STREAMED_BYTES = 512 << 20

_STRETCH = 1 << 20  # rows


class _Spill(mmap.mmap):
    """A copy from a streamed table, which is streamed whatever its size."""


def release(values: Floats) -> None:
    """Give back the resident pages of a streamed array; reading brings them in again."""
    if (mapping := _streamed(values)) is not None and hasattr(mmap, "MADV_DONTNEED"):
        mapping.madvise(mmap.MADV_DONTNEED)


def copy_rows(numbers: Floats, picks: Sequence[int], rows: Ints) -> Floats:
    """These rows of a table's picked columns. A large copy from a streamed table goes to a nameless
    temporary file, which lasts as long as the array."""
    size = 8 * len(picks) * len(rows)
    if size <= STREAMED_BYTES / 8 or _streamed(numbers) is None:
        need_memory(size, "a copy of the rows in use")
        copy = np.empty((len(picks), len(rows)))
        for pick, target in zip(picks, copy, strict=True):
            np.take(numbers[pick], rows, out=target, mode="clip")
            release(numbers)
        return copy
    with TemporaryFile() as file:
        for pick in picks:
            for start in range(0, len(rows), _STRETCH):
                checkpoint()
                file.write(numbers[pick].take(rows[start : start + _STRETCH]).data)
                release(numbers)
        file.flush()
        mapping = _Spill(file.fileno(), size, access=mmap.ACCESS_READ)
    return np.ndarray((len(picks), len(rows)), np.float64, mapping)


def _streamed(values: Floats) -> mmap.mmap | None:
    owner: object = values
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, _Spill) or (isinstance(owner, mmap.mmap) and len(owner) > STREAMED_BYTES):
        return owner
    return None
