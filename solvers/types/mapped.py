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


def stacked(numbers: object, pieces: Iterable[Floats], shape: tuple[int, int], purpose: str) -> Floats:
    """Consecutive pieces made of `numbers`, as one array. If it `spills`, it is a nameless file's."""
    if spills(numbers, size := shape[0] * shape[1]):
        return np.ndarray(shape, np.float64, _spill(numbers, pieces))
    need_memory(8 * size, purpose)
    whole, filled = np.empty(size), 0
    for piece in pieces:
        whole[filled : (filled := filled + piece.size)] = piece.ravel()
        release(numbers)
    return whole.reshape(shape)


def copy_rows(numbers: Floats, picks: Sequence[int], rows: Ints) -> Floats:
    """These rows of a table's picked columns."""
    stretches = [rows[start : start + _STRETCH] for start in range(0, len(rows), _STRETCH)]
    pieces = (numbers[pick].take(some, mode="clip") for pick in picks for some in stretches)
    return stacked(numbers, pieces, (len(picks), len(rows)), "a copy of the rows in use")


def _spill(numbers: object, pieces: Iterable[Floats]) -> _Spill:
    with TemporaryFile() as file:
        for piece in pieces:
            checkpoint()
            file.write(np.ascontiguousarray(piece, np.float64).data)
            release(numbers)
        file.flush()
        return _Spill(file.fileno(), file.tell(), access=mmap.ACCESS_READ)


def _streamed(values: object) -> mmap.mmap | None:
    owner = values
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, _Spill) or (isinstance(owner, mmap.mmap) and len(owner) > STREAMED_BYTES):
        return owner
    return None
