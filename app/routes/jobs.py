"""Requests that run in the background."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Path, Request, Response

from app.errors import Busy
from app.routes.negotiation import IMAGES, answered, wanted_image
from app.routes.openapi import content
from app.schemas.jobs import JobAnswer
from app.schemas.parsing import Body
from app.services import jobs as service
from solvers.types.errors import Refusal
from solvers.types.watch import need_to_wait

router = APIRouter(prefix="/v1/jobs", tags=["Jobs"])

_LONGEST_KEY = 255

JobId = Annotated[str, Path(alias="id", description="The `id` that `Prefer: respond-async` answered with.")]

ACCEPTED: dict[str, Any] = {
    "description": "With `Prefer: respond-async`: the job, which is now stored.",
    "headers": {"Location": {"description": "Where to follow it.", "schema": {"type": "string"}}},
    "content": content(JobAnswer),
}
HEADERS = [
    {
        "name": "Prefer",
        "in": "header",
        "description": "`respond-async` runs the request as a job.",
        "schema": {"type": "string"},
    },
    {
        "name": "Idempotency-Key",
        "in": "header",
        "description": "With `respond-async`: the same key and body get the same job, so a retry is safe.",
        "schema": {"type": "string", "maxLength": _LONGEST_KEY},
    },
]


def wants_job(request: Request) -> bool:
    preferences = ",".join(request.headers.getlist("prefer")).lower().split(",")
    return any(each.partition(";")[0].strip() == "respond-async" for each in preferences)


def accept(request: Request, operation: str, body: Body) -> Response:
    need_to_wait()
    state, owner = request.app.state, request.scope["owner"]
    key = request.headers.get("idempotency-key") or None
    if key and len(key) > _LONGEST_KEY:
        raise Refusal(f"`Idempotency-Key` may have at most {_LONGEST_KEY} characters.")
    if (job := state.jobs.repeated(owner, operation, body, key)) is None:
        if len(state.jobs.open_ids()) >= (most := state.settings.max_jobs):
            raise Busy(f"{most} jobs have yet to end, which is the limit (SHRINKD_MAX_JOBS). Try again.")
        job = state.jobs.add(owner, operation, body, key)
    answer = msgspec.json.encode(service.describe(state.jobs, job.id, owner))
    state.runner.wake()
    headers = {"Location": f"{router.prefix}/{job.id}", "Preference-Applied": "respond-async"}
    return Response(answer, 202, headers, "application/json")


@router.get(
    "/{id}",
    summary="Follow a job",
    responses={200: {"description": "The job.", "content": content(JobAnswer) | IMAGES}},
)
def get_job(request: Request, job_id: JobId) -> Response:
    """Its status and progress, and at last its `result` or its `error`.

    Once it has succeeded, accepting an image gives its result's plot.
    """
    answer = service.describe(request.app.state.jobs, job_id, request.scope["owner"])
    route = answer["route"].removeprefix("/v1/")
    if answer["status"] == "succeeded" and (image := wanted_image(request, route)):
        return answered(route, bytes(answer["result"]), image)
    return Response(msgspec.json.encode(answer), media_type="application/json")


@router.delete("/{id}", status_code=204, summary="Cancel or delete a job")
def delete_job(request: Request, job_id: JobId) -> None:
    """A job that is queued or running stops, and shows as `cancelled`. One that has ended is removed."""
    service.cancel_or_remove(request.app.state.jobs, job_id, request.scope["owner"])
    request.app.state.runner.cancel(job_id)
