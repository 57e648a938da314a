"""Gzip, unpacked within a limit."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from solvers.types.errors import Refusal, TooLarge
from solvers.types.watch import checkpoint


def gunzipped(packed: BinaryIO, what: str, limit: int, setting: str) -> Iterator[bytes]:
    """The content, a chunk at a time. `what` names it in messages."""
    try:
        with gzip.open(packed) as source:
            while chunk := source.read(1 << 20):
                checkpoint()
                if source.tell() > limit:
                    raise TooLarge(f"Unpacked, the {what} is over the limit of {limit:,} bytes ({setting}).")
                yield chunk
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise Refusal(f"The gzip data is damaged or cut short. Send the {what} again.") from None


def unpacked(file: Path, max_bytes: int) -> Path:
    """The file itself, or its content beside it if it is gzipped."""
    with file.open("rb") as opened:
        if not opened.peek(2).startswith(b"\x1f\x8b"):
            return file
        content = file.with_name(f"{file.name}-unpacked")
        with content.open("wb") as target:
            target.writelines(gunzipped(opened, "file", max_bytes, "SHRINKD_MAX_UPLOAD_BYTES"))
    return content
