"""Short names for array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Shorts = NDArray[np.int16]
Mask = NDArray[np.bool_]

EPS = float(np.finfo(np.float64).eps)

_ONE = np.frombuffer(np.ones(1).tobytes())


def read_only(values: Floats) -> Floats:
    """A contiguous view that is read-only, as a memory map is, so that one compiled kernel serves both."""
    view = np.ascontiguousarray(values, dtype=np.float64).view()
    view.flags.writeable = False
    return view


def unit_weights(n: int) -> Floats:
    """Read-only ones that take no memory: `np.broadcast_to`, at a tenth of its cost."""
    return np.ndarray(n, np.float64, _ONE, strides=(0,))
