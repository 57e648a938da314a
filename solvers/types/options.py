"""Options are declared once, on the dataclass that uses them; the request schema is built from it."""

from dataclasses import MISSING, field
from typing import Any


def option(default: Any = MISSING, *, description: str, **bounds: float) -> Any:
    """A dataclass field with a description, and bounds named `ge`, `gt`, `le` and `lt`."""
    return field(default=default, metadata={"description": description, **bounds})
