"""One way to declare a route that takes a JSON request and computes an answer."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request, Response

from app.plots import PLOTS
from app.routes import jobs
from app.routes.examples import examples_of
from app.routes.negotiation import IMAGES, answered, wanted_image
from app.routes.openapi import content
from app.routes.working import context_of, with_body
from app.schemas.base import Schema
from app.schemas.encoding import to_json
from app.schemas.parsing import Body, parse
from app.services.context import Context

_QUICK = ("fit", "predict")  # On a small body, these mostly take a millisecond.


@dataclass(frozen=True)
class Operation[S: Schema]:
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

    def respond(self, request: Request, body: Body) -> Response:
        if jobs.wants_job(request):
            parse(body, self.request)  # What is wrong with the options is said at once.
            return jobs.accept(request, self.name, body)
        image = wanted_image(request, self.name)
        return answered(self.name, self.run(body, context_of(request)), image)

    def add_to(self, router: APIRouter) -> None:
        async def endpoint(request: Request) -> Response:
            return await with_body(request, lambda body: self.respond(request, body), self.name in _QUICK)

        body = content(self.request, examples=examples_of(self.name))
        images = IMAGES if self.name in PLOTS else {}
        router.post(
            f"/v1/{self.name}",
            name=self.name,
            summary=self.summary,
            tags=[self.tag],
            description=inspect.getdoc(self.service),
            responses={
                200: {"description": "The answer.", "content": content(self.answer) | images},
                202: jobs.ACCEPTED,
            },
            openapi_extra={"requestBody": {"required": True, "content": body}, "parameters": jobs.HEADERS},
        )(endpoint)
