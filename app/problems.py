"""Every failure leaves as RFC 9457 `application/problem+json`."""

from collections.abc import Iterable, Mapping, Sequence
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.errors import Halt, NotFound, Refusals, is_disk_full
from app.logs import log_error
from solvers.types.errors import Refusal, TooLarge

MEDIA_TYPE = "application/problem+json"


def pointer(at: Iterable[str | int]) -> str:
    """An RFC 6901 JSON pointer."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in at)


def problem_of(error: Exception) -> dict[str, Any]:
    status, faults = _explained(error)
    return {
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": " ".join(fault.message for fault in faults),
        "errors": [{"pointer": pointer(fault.at), "message": fault.message} for fault in faults],
    }


def response_to(error: Exception) -> Response:
    problem = problem_of(error)
    headers: Mapping[str, str] | None = {
        401: {"WWW-Authenticate": "Bearer"},
        503: {"Retry-After": "1"},
    }.get(problem["status"], getattr(error, "headers", None))
    return Response(orjson.dumps(problem), problem["status"], headers, MEDIA_TYPE)


def _explained(error: Exception) -> tuple[int, Sequence[Refusal]]:
    match error:
        case Refusals():
            return 422, error.each
        case TooLarge():
            return 413, [error]
        case Refusal():
            return 404 if isinstance(error, NotFound) and not error.at else 422, [error]
        case Halt():
            return error.status, [error.fault]
        case HTTPException():
            return error.status_code, [Refusal(error.detail)]
        case RequestValidationError():
            return 422, [Refusal(f"'{each['loc'][-1]}': {each['msg']}.") for each in error.errors()]
        case ClientDisconnect():
            return 400, [Refusal("The connection closed before the answer was ready.")]
        case MemoryError():
            message = (
                "The request needs more memory than the service has. Use fewer rows, features or lambdas."
            )
            return 413, [Refusal(message)]
        case OSError() if is_disk_full(error):
            log_error("disk_full", error)
            message = (
                "The disk is full, so nothing was stored. Delete datasets, models or jobs, or free TMPDIR."
            )
            return 507, [Refusal(message)]
    log_error("fault", error)
    return 500, [Refusal("The service has a fault. Its log holds the cause.")]


def answer_with_problems(app: FastAPI) -> None:
    async def answer(_: Request, error: Exception) -> Response:
        return response_to(error)

    for kind in (HTTPException, RequestValidationError):  # The gate answers all others.
        app.add_exception_handler(kind, answer)
