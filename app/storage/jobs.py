"""Jobs, kept so that any process on the store can answer for one, cancel it, or take it over.

    jobs/all/<id>/job.json       what was asked, and by whom
                  request.json   the body, until the job ends
                  claim-<n>.json the lease of the n-th process to run it
                  outcome.json   how it ended
    jobs/open/<id>               marks a job that has not ended
    jobs/keys/<digest>           the id that an idempotency key stands for

Processes agree without locks, since only one can create a claim, an outcome or a key. An id begins
with its time, so a listing is in order of arrival.
"""

import hashlib
import secrets
from contextlib import suppress
from time import time
from typing import Any, Literal

import msgspec

from app.errors import NotFound
from app.logs import request_id
from app.storage.store import Store
from solvers.types.errors import Refusal, quoted

VERSION = 1

_NULL = msgspec.Raw(b"null")
_ORPHAN_SECONDS = 3600  # A submission that is not complete by then never will be.


class _Document(msgspec.Struct, kw_only=True):
    version: int = VERSION


class Job(_Document):
    id: str
    owner: str
    operation: str
    created: float
    digest: str  # of the operation and the body
    key: str | None
    request_id: str | None = None  # of its submission, for the log


class Claim(_Document):
    number: int
    deaths: int  # of the processes that held the earlier claims
    until: float
    progress: float = 0.0
    released: bool = False  # Its holder gave the job back, and did not die.


class Outcome(_Document):
    status: Literal["succeeded", "failed", "cancelled"]
    finished: float
    expires: float
    progress: float
    error: dict[str, Any] | None = None
    result: msgspec.Raw = _NULL


class Jobs:
    def __init__(self, store: Store, keep_seconds: float) -> None:
        self.store, self._keep_seconds = store, keep_seconds

    def add(self, owner: str, operation: str, body: bytes | bytearray, key: str | None) -> Job:
        """Once this returns, the job outlives the process."""
        now = time()
        job_id = f"{int(now * 1000):012x}{secrets.token_hex(10)}"
        job = Job(
            job_id, owner, operation, now, _digest(operation, body), _key_name(owner, key), request_id.get()
        )
        try:
            self.store.write(body, *_at(job.id, "request.json"))
            self.store.write(msgspec.json.encode(job), *_at(job.id, "job.json"))
            while job.key and not self.store.create(job.id.encode(), "jobs", "keys", job.key):
                if earlier := self.repeated(owner, operation, body, key):
                    self.store.delete(*_at(job.id))
                    return earlier
            self.store.write(b"\n", "jobs", "open", job.id)
        except Exception:
            with suppress(Exception):
                self.remove(job)
            raise
        return job

    def repeated(self, owner: str, operation: str, body: bytes | bytearray, key: str | None) -> Job | None:
        """The job that this idempotency key already stands for."""
        name = _key_name(owner, key)
        if name is None or (job_id := self._id_of(name)) is None:
            return None
        try:
            job, outcome = self.find(job_id, owner)
        except NotFound:
            self._forget(name, job_id)
            return None
        if _digest(operation, body) != job.digest:
            raise Refusal("This `Idempotency-Key` was used for a different request. Send a new key.")
        if outcome is None:  # The first submission may have been cut short.
            self.store.write(b"\n", "jobs", "open", job.id)
        return job

    def find(self, job_id: str, owner: str) -> tuple[Job, Outcome | None]:
        if (job := self.job(job_id)) and job.owner == owner:
            outcome = self._read(Outcome, job_id, "outcome.json")
            if outcome is None or outcome.expires > time():
                return job, outcome
        raise NotFound(f"There is no job {quoted([job_id])}. It may have expired, or been deleted.")

    def job(self, job_id: str) -> Job | None:
        return self._read(Job, job_id, "job.json")

    def body(self, job: Job) -> bytes:
        return self.store.read(*_at(job.id, "request.json"))

    def open_ids(self) -> list[str]:
        return self.store.list("jobs", "open")

    def standing(self, job_id: str) -> tuple[bool, Claim | None]:
        """Whether the job has ended or is gone, and its latest claim."""
        names = self.store.list(*_at(job_id))
        last = max((name for name in names if name.startswith("claim-")), default=None)
        ended = "outcome.json" in names or "job.json" not in names
        return ended, None if last is None else self._read(Claim, job_id, last)

    def claim(self, job_id: str, claim: Claim) -> bool:
        return self.store.create(msgspec.json.encode(claim), *_at(job_id, _claim_name(claim.number)))

    def renew(self, job_id: str, claim: Claim) -> None:
        self.store.write(msgspec.json.encode(claim), *_at(job_id, _claim_name(claim.number)))

    def end(self, job_id: str, status: Any, progress: float, **how: Any) -> None:
        """The first outcome stands."""
        now = time()
        outcome = Outcome(status, now, now + self._keep_seconds, progress, **how)
        self.store.create(msgspec.json.encode(outcome), *_at(job_id, "outcome.json"))
        self.close(job_id)

    def close(self, job_id: str) -> None:
        self.store.delete(*_at(job_id, "request.json"))
        self.store.delete("jobs", "open", job_id)

    def remove(self, job: Job) -> None:
        if job.key:
            self._forget(job.key, job.id)
        self.store.delete(*_at(job.id, "job.json"))
        self.store.delete(*_at(job.id))

    def remove_expired(self) -> None:
        now, open_ids = time(), set(self.open_ids())
        for job_id in self.store.list("jobs", "all"):
            age = now - int(job_id[:12], 16) / 1000
            if job_id in open_ids or age < self._keep_seconds:
                continue
            outcome = self._read(Outcome, job_id, "outcome.json")
            if outcome.expires < now if outcome else age > _ORPHAN_SECONDS:
                self.remove(self.job(job_id) or Job(job_id, "", "", 0, "", None))

    def _id_of(self, key_name: str) -> str | None:
        with suppress(FileNotFoundError):
            return self.store.read("jobs", "keys", key_name).decode()
        return None

    def _forget(self, key_name: str, job_id: str) -> None:
        if self._id_of(key_name) == job_id:
            self.store.delete("jobs", "keys", key_name)

    def _read[D: _Document](self, kind: type[D], job_id: str, name: str) -> D | None:
        try:
            content = self.store.read(*_at(job_id, name))
        except FileNotFoundError:
            return None
        if (version := msgspec.json.decode(content, type=_Document).version) != VERSION:
            raise Refusal(f"The job has format version {version}, which needs a newer release of shrinkd.")
        return msgspec.json.decode(content, type=kind)


def _at(job_id: str, *name: str) -> tuple[str, ...]:
    return "jobs", "all", job_id, *name


def _claim_name(number: int) -> str:
    return f"claim-{number:06}.json"


def _digest(operation: str, body: bytes | bytearray) -> str:
    digest = hashlib.sha256(operation.encode())
    digest.update(body)
    return digest.hexdigest()


def _key_name(owner: str, key: str | None) -> str | None:
    return None if key is None else hashlib.sha256(f"{owner}/{key}".encode()).hexdigest()
