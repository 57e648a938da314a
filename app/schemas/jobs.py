"""What the job routes answer with."""

from typing import Any, Literal

from pydantic import Field

from app.schemas.base import Answer
from app.schemas.problem import Problem


class JobAnswer(Answer):
    """A request that runs in the background."""

    id: str = Field(description="Follow it at `/v1/jobs/{id}`.")
    route: str = Field(description="The route that the request was sent to.")
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"] = Field(
        description="The last three are final."
    )
    progress: float = Field(ge=0, le=1, description="About what share of the work is done.")
    created_at: str = Field(description="When it was accepted, in RFC 3339.")
    finished_at: str | None = Field(description="When it ended.")
    expires_at: str | None = Field(description="When it will be removed, once it has ended.")
    result: dict[str, Any] | None = Field(description="If it succeeded, the route's usual answer.")
    error: Problem | None = Field(description="If it failed, the route's usual error.")
