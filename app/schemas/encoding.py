"""Answers as JSON. Arrays are written without becoming lists, and NaN and infinity become null."""

from typing import Any

import numpy as np
import orjson


def to_json(content: Any) -> bytes:
    return orjson.dumps(content, _plain, orjson.OPT_SERIALIZE_NUMPY)


def _plain(value: Any) -> Any:
    """orjson takes only contiguous arrays of numbers."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    raise TypeError(f"{type(value)} has no JSON form")
