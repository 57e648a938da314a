"""Settings, read from `SHRINKD_*` environment variables. `docs/operations.md` explains each."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    TypeAdapter,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from solvers.kernels.parallel import CORES
from solvers.kernels.quota import memory

_SIZE = TypeAdapter(ByteSize)
# 1073741824, or 1GiB
Bytes = Annotated[PositiveInt, BeforeValidator(lambda size: int(_SIZE.validate_python(size)))]

_KEY = re.compile(r"(?:[A-Za-z0-9][A-Za-z0-9_-]{0,63}:)?([!-9;-~]+)")
# The rest is for what a step allocates between two checkpoints, and for the process that reads uploads.
_MEMORY_SHARE = 0.8


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SHRINKD_", env_ignore_empty=True, frozen=True)

    store: str = Field(default_factory=lambda: str(Path.home() / ".local" / "share" / "shrinkd"))
    cache_bytes: Bytes = 20 << 30
    scheduler: str | None = None

    api_keys: Annotated[tuple[SecretStr, ...], NoDecode] = ()
    allow_anonymous: bool = False
    allowed_hosts: Annotated[tuple[str, ...], NoDecode] = ()

    workers: PositiveInt = max(2, CORES)
    max_queue: NonNegativeInt = 32
    max_requests: PositiveInt = 512
    drain_seconds: NonNegativeFloat = 25

    max_body_bytes: Bytes = 1 << 30
    max_upload_bytes: Bytes = 16 << 30
    max_memory_bytes: Bytes = Field(default_factory=lambda: int(_MEMORY_SHARE * (memory() or 8 << 30)))
    max_columns: PositiveInt = 2_000_000
    max_solutions: PositiveInt = 2_000_000
    max_request_seconds: PositiveFloat = 600

    job_workers: NonNegativeInt = 2
    max_jobs: PositiveInt = 1000
    max_job_seconds: PositiveFloat = 86400
    max_job_attempts: PositiveInt = 3
    job_lease_seconds: PositiveFloat = 10
    job_keep_seconds: Annotated[float, Field(gt=0, le=1e10)] = 7 * 86400

    @field_validator("api_keys", "allowed_hosts", mode="before")
    @classmethod
    def _split(cls, given: Any) -> Any:
        return [entry.strip() for entry in given.split(",")] if isinstance(given, str) else given

    @field_validator("api_keys")
    @classmethod
    def _check_keys(cls, entries: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
        keys = [found and found[1] for found in (_KEY.fullmatch(each.get_secret_value()) for each in entries)]
        if None in keys or len(set(keys)) < len(keys):
            raise ValueError(
                "list each key once, as KEY or NAME:KEY, with commas between and no spaces inside"
            )
        return entries
