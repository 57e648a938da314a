"""Every failure leaves as RFC 9457 `application/problem+json`."""

from collections.abc import Iterable, Mapping, Sequence
from http import HTTPStatus

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from solvers.types.errors import Refusal, TooLarge

MEDIA_TYPE = "application/problem+json"


class NotFound(Refusal):
    """Nothing is stored under an id: 404 when the id is in the URL, 422 when it is in the body."""


class Refusals(Refusal):
    """Several faults that were found together."""

    def __init__(self, each: Sequence[Refusal]) -> None:
        super().__init__(each[0].message, *each[0].at)
        self.each = each


def pointer(at: Iterable[str | int]) -> str:
    """An RFC 6901 JSON pointer."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in at)


def problem(status: int, faults: Sequence[Refusal], headers: Mapping[str, str] | None = None) -> Response:
    body = {
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": " ".join(fault.message for fault in faults),
        "errors": [{"pointer": pointer(fault.at), "message": fault.message} for fault in faults],
    }
    return Response(orjson.dumps(body), status, headers, MEDIA_TYPE)


def status_of(refusal: Refusal) -> int:
    if isinstance(refusal, TooLarge):
        return 413
    return 404 if isinstance(refusal, NotFound) and not refusal.at else 422


def answer_with_problems(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refused(_: Request, error: Refusal) -> Response:
        return problem(status_of(error), error.each if isinstance(error, Refusals) else [error])

    @app.exception_handler(HTTPException)
    async def not_served(_: Request, error: HTTPException) -> Response:
        return problem(error.status_code, [Refusal(error.detail)], error.headers)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, error: RequestValidationError) -> Response:
        return problem(422, [Refusal(f"'{each['loc'][-1]}': {each['msg']}.") for each in error.errors()])

    @app.exception_handler(ClientDisconnect)
    async def cut_short(_: Request, error: ClientDisconnect) -> Response:
        return problem(400, [Refusal("The connection closed before the body was complete.")])

    @app.exception_handler(MemoryError)
    async def out_of_memory(_: Request, error: MemoryError) -> Response:
        message = "The request needs more memory than the service has. Use fewer rows, features or lambdas."
        return problem(413, [Refusal(message)])

    @app.exception_handler(Exception)
    async def broken(_: Request, error: Exception) -> Response:
        return problem(500, [Refusal("The service has a fault. Its log holds the cause.")])
