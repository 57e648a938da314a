"""Plain ASGI, since Starlette's request-and-response middleware would cost a small fit a third more."""

import re
from http import HTTPMethod
from random import getrandbits
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.gate.access import Access
from app.gate.metrics import Metrics
from app.logs import log, request_id
from app.problems import response_to

_GIVEN_ID = re.compile(rb"[A-Za-z0-9._-]{1,64}")
_METHODS = frozenset(HTTPMethod.__members__)
_PROBES = ("/healthz", "/readyz", "/metrics")


class Gate:
    """Gives each request an id and, under `/v1`, an owner; answers any fault; and records the outcome."""

    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics) -> None:
        self._app, self._access, self._metrics = app, access, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, headers, status = perf_counter(), dict(scope["headers"]), 0
        given = headers.get(b"x-request-id", b"")
        own_id = given if _GIVEN_ID.fullmatch(given) else b"%016x" % getrandbits(64)
        request_id.set(own_id.decode())

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", own_id)]
            await send(message)

        try:
            if "/v1/" in scope["path"]:  # A route that reads `owner` fails where this has not set it.
                scope["owner"] = self._access.owner(headers)
            await self._app(scope, receive, stamped)
        except Exception as error:
            if status:
                raise
            await response_to(error)(scope, receive, stamped)
        finally:
            self._record(scope, status, perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        """By the route's pattern: a path or a query holds whatever the caller wrote."""
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._metrics.count_request(method, route, status, seconds)
        if route not in _PROBES:
            owner = scope.get("owner") or None
            log("request", method=method, route=route, status=status, seconds=round(seconds, 6), owner=owner)
