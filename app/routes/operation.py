"""One way to declare a route that takes a JSON request and computes an answer."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from fastapi import APIRouter, Request, Response

from app.routes.examples import examples_of
from app.routes.openapi import content
from app.schemas.base import Schema
from app.schemas.encoding import to_json
from app.schemas.parsing import Body, parse
from app.services.context import Context

S = TypeVar("S", bound=Schema)


async def in_worker(request: Request, work: Callable[[Body, Context], bytes], status: int = 200) -> Response:
    """Parsing, solving and writing all happen in the bounded pool, so the event loop stays free."""
    state, body = request.app.state, bytearray()
    async for chunk in request.stream():  # `request.body()` would hold a large body twice.
        body += chunk
    answer = await asyncio.get_running_loop().run_in_executor(state.pool, work, body, state.context)
    return Response(answer, status, media_type="application/json")


@dataclass(frozen=True)
class Operation(Generic[S]):
    """`POST /v1/{name}`. The service's docstring describes it, and `examples/{name}.json` shows it.

    `answer` documents what the service returns. The tests hold it to that; a request does not pay for it.
    """

    name: str
    tag: str
    summary: str
    request: type[S]
    service: Callable[[S, Context], dict[str, Any]]
    answer: type[Schema]

    def run(self, body: Body, context: Context) -> bytes:
        return to_json(self.service(parse(body, self.request), context))

    def add_to(self, router: APIRouter) -> None:
        async def endpoint(request: Request) -> Response:
            return await in_worker(request, self.run)

        body = content(self.request, examples=examples_of(self.name))
        router.post(
            f"/v1/{self.name}",
            name=self.name,
            summary=self.summary,
            tags=[self.tag],
            description=inspect.getdoc(self.service),
            responses={200: {"description": "The answer.", "content": content(self.answer)}},
            openapi_extra={"requestBody": {"required": True, "content": body}},
        )(endpoint)
