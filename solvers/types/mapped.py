"""Tables that are mapped from a file, and may be larger than memory."""

import mmap
from collections.abc import Iterable, Sequence
from tempfile import TemporaryFile

import numpy as np

from solvers.types.arrays import Floats, Ints
from solvers.types.watch import checkpoint, need_memory

# A mapped table larger than this is streamed: its pages are given back as the rows go by.
STREAMED_BYTES = 512 << 20

_STRETCH = 1 << 20  # rows


class _Spill(mmap.mmap):
    """A copy from a streamed table, which is streamed whatever its size."""


def release(values: object) -> None:
    """Give back the resident pages of a streamed array; reading brings them in again."""
    if (mapping := _streamed(values)) is not None and hasattr(mmap, "MADV_DONTNEED"):
        mapping.madvise(mmap.MADV_DONTNEED)


def spills(numbers: object, values: int) -> bool:
    """Whether so many values that come from these `numbers` belong in a file."""
    return 8 * values > STREAMED_BYTES / 8 and _streamed(numbers) is not None


def spilled(numbers: object, pieces: Iterable[Floats], length: int) -> Floats:
    """Pieces made of `numbers`, as rows of this `length` in a nameless file that lasts as long as they do."""
    with TemporaryFile() as file:
        for piece in pieces:
            checkpoint()
            file.write(np.ascontiguousarray(piece, np.float64).data)
            release(numbers)
        file.flush()
        mapping = _Spill(file.fileno(), file.tell(), access=mmap.ACCESS_READ) if file.tell() else b""
    return np.ndarray((len(mapping) // (8 * length), length), np.float64, mapping)


def copy_rows(numbers: Floats, picks: Sequence[int], rows: Ints) -> Floats:
    """These rows of a table's picked columns."""
    if spills(numbers, len(picks) * len(rows)):
        stretches = np.split(rows, range(_STRETCH, len(rows), _STRETCH))
        return spilled(numbers, (numbers[pick].take(some) for pick in picks for some in stretches), len(rows))
    need_memory(8 * len(picks) * len(rows), "a copy of the rows in use")
    copy = np.empty((len(picks), len(rows)))
    for pick, target in zip(picks, copy, strict=True):
        np.take(numbers[pick], rows, out=target, mode="clip")
        release(numbers)
    return copy


def _streamed(values: object) -> mmap.mmap | None:
    owner = values
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, _Spill) or (isinstance(owner, mmap.mmap) and len(owner) > STREAMED_BYTES):
        return owner
    return None
