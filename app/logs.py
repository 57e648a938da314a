"""The log: a line of JSON for each event, on standard error. It never holds what a request carried."""

import logging
import sys
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def log(event: str, level: str = "info", **fields: Any) -> None:
    line = {
        "time": datetime.now(UTC),
        "level": level,
        "event": event,
        "request_id": request_id.get(),
        **fields,
    }
    with suppress(OSError):  # A full disk under the log must not stop the service.
        sys.stderr.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE).decode())


def log_error(event: str, error: BaseException) -> None:
    """With its type and its stack, but not its message, which may quote data."""
    stack = [f"{at.filename}:{at.lineno} {at.name}" for at in traceback.extract_tb(error.__traceback__)]
    log(event, "error", error=type(error).__name__, errno=getattr(error, "errno", None), stack=stack)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:
            log_error(record.name, record.exc_info[1])
        else:  # Only the server's own messages are known to quote no data.
            message = record.getMessage() if record.name.startswith("uvicorn") else None
            log(
                record.name,
                record.levelname.lower(),
                message=message,
                at=f"{record.filename}:{record.lineno}",
            )


def adopt_libraries() -> None:
    """Sends other libraries' warnings and errors to this log."""
    logging.basicConfig(handlers=[_Handler()], force=True)
    for name in list(logging.root.manager.loggerDict):  # Dask gives its loggers handlers of their own.
        logging.getLogger(name).handlers.clear()
        logging.getLogger(name).propagate = True
    logging.getLogger("uvicorn").setLevel(logging.INFO)
    logging.captureWarnings(True)
