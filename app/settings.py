"""Settings, read from `SHRINKD_*` environment variables."""

import os
from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SHRINKD_", env_ignore_empty=True, frozen=True)

    store: str = Field(
        default_factory=lambda: str(Path.home() / ".local" / "share" / "shrinkd"),
        description="The folder or URL that holds datasets and saved models.",
    )
    workers: int = Field(
        default=max(2, os.cpu_count() or 1), ge=1, description="How many requests are worked on at once."
    )
    max_upload_bytes: int = Field(
        default=16 << 30, ge=1, description="The largest file for /v1/datasets, as sent and once unpacked."
    )
