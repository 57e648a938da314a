"""A job as its caller sees it."""

from datetime import UTC, datetime
from time import time
from typing import Any

from app.storage.jobs import Job, Jobs, Outcome


def describe(jobs: Jobs, job_id: str, owner: str) -> dict[str, Any]:
    """`result` stays JSON text, for msgspec to write."""
    job, outcome = jobs.find(job_id, owner)
    if outcome is not None:
        return _answer(job, outcome.status, outcome.progress, outcome)
    claim = jobs.standing(job_id)[1]
    if claim is None or claim.released or claim.until < time():
        return _answer(job, "queued", 0.0, None)
    return _answer(job, "running", claim.progress, None)


def cancel_or_remove(jobs: Jobs, job_id: str, owner: str) -> None:
    job, outcome = jobs.find(job_id, owner)
    if outcome is not None:
        return jobs.remove(job)
    claim = jobs.standing(job_id)[1]
    jobs.end(job_id, "cancelled", claim.progress if claim else 0.0)


def _answer(job: Job, status: str, progress: float, outcome: Outcome | None) -> dict[str, Any]:
    return {
        "id": job.id,
        "route": f"/v1/{job.operation}",
        "status": status,
        "progress": round(progress, 4),
        "created_at": _moment(job.created),
        "finished_at": outcome and _moment(outcome.finished),
        "expires_at": outcome and _moment(outcome.expires),
        "result": outcome and outcome.result,
        "error": outcome and outcome.error,
        "warnings": [],
    }


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
