"""Probes for whatever supervises the service."""

from typing import Literal

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import PlainTextResponse, RedirectResponse
from pydantic import BaseModel, Field

from app.problems import MEDIA_TYPE
from app.routes.openapi import content
from app.schemas.problem import Problem

router = APIRouter(tags=["Operations"])


class Health(BaseModel):
    status: Literal["ok"] = Field(description="Always `ok`: any other state is an error status.")


@router.get("/", include_in_schema=False)
async def home() -> RedirectResponse:
    return RedirectResponse("docs")


@router.get("/healthz", summary="Is the process alive?")
async def healthz() -> Health:
    """Answers as soon as the service listens, and while fits run."""
    return Health(status="ok")


@router.get(
    "/readyz",
    summary="Is it ready for work?",
    responses={503: {"description": "Not yet.", "content": content(Problem, MEDIA_TYPE)}},
)
async def readyz(request: Request) -> Health:
    """Answers 503 until the numerical kernels are compiled and loaded."""
    warming = request.app.state.warming
    if not warming.done():
        raise HTTPException(503, "The kernels are still warming up.", {"Retry-After": "1"})
    if warming.exception():
        raise HTTPException(503, "The kernels failed to load. The service's log holds the cause.")
    return Health(status="ok")


@router.get("/metrics", summary="Metrics for Prometheus", response_class=PlainTextResponse)
async def metrics(request: Request) -> PlainTextResponse:
    """Counts and times of requests, the queue, jobs and memory, in Prometheus's text format."""
    return PlainTextResponse(request.app.state.metrics.text(), media_type="text/plain; version=0.0.4")
