"""Settings, read from `SHRINKD_*` environment variables."""

from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from solvers.kernels.parallel import CORES


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SHRINKD_", env_ignore_empty=True, frozen=True)

    store: str = Field(
        default_factory=lambda: str(Path.home() / ".local" / "share" / "shrinkd"),
        description="The folder or URL that holds datasets, saved models and jobs.",
    )

    workers: int = Field(
        default=max(2, CORES), ge=1, description="How many long requests are worked on at once."
    )
    max_queue: int = Field(default=32, ge=0, description="How many long requests may wait for a worker.")
    max_requests: int = Field(
        default=512, ge=1, description="How many requests of any size may be under way."
    )
    drain_seconds: float = Field(
        default=25, ge=0, description="How long running work may go on after SIGTERM."
    )

    max_body_bytes: int = Field(
        default=1 << 30, ge=1, description="The largest JSON body, as sent and unpacked."
    )
    max_upload_bytes: int = Field(
        default=16 << 30, ge=1, description="The largest file for /v1/datasets, as sent and once unpacked."
    )
    max_request_seconds: float = Field(default=600, gt=0, description="The longest that a request may take.")

    job_workers: int = Field(default=2, ge=0, description="How many jobs this process runs at once.")
    max_jobs: int = Field(
        default=1000, ge=1, description="How many jobs may be queued or running in the store."
    )
    max_job_seconds: float = Field(default=86400, gt=0, description="The longest that a job may run.")
    max_job_attempts: int = Field(
        default=3, ge=1, description="A job fails once so many processes died running it."
    )
    job_lease_seconds: float = Field(
        default=10, gt=0, description="A job is taken over after so long a silence."
    )
    job_keep_seconds: float = Field(default=7 * 86400, gt=0, description="How long a finished job is kept.")
