"""Claims jobs from the store, runs them, and keeps their leases."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from threading import Event, Lock, Thread
from time import monotonic, sleep, time
from typing import Any

import msgspec
from msgspec.structs import replace

from app.errors import Busy, Halt, is_disk_full
from app.logs import log, log_error, request_id
from app.problems import problem_of
from app.settings import Settings
from app.storage.jobs import Claim, Job, Jobs
from app.work.budget import Budget
from app.work.task import Task
from solvers.types.watch import need_memory

Json = dict[str, Any]


_OVERDUE = "The job ran for longer than the limit of {:g} s (SHRINKD_MAX_JOB_SECONDS)."
_SWEEP_SECONDS = 600
_RETRY_SECONDS = 3


class _Lost(Exception):
    """The job was cancelled, or another process has taken it over."""


@dataclass
class _Run:
    job: Job
    claim: Claim
    task: Task
    thread: Thread
    writing: Lock  # A late renewal must not undo the claim's release.
    over: bool = False


class Runner:
    """`perform` gives the answer to a job's body. The same body always gets the same answer, so no harm
    is done if a process that was only slow finishes a job that another has taken over."""

    def __init__(
        self,
        jobs: Jobs,
        settings: Settings,
        budget: Budget,
        perform: Callable[[Job, bytes], bytes],
        count: Callable[[str], None],
    ) -> None:
        self._jobs, self._settings, self._budget = jobs, settings, budget
        self._perform, self._count = perform, count
        self._deadline = inf
        self._beat = min(1.0, settings.job_lease_seconds / 5)
        self._wake, self._draining, self._closed = Event(), Event(), Event()
        self._threads = [
            Thread(target=loop, name="jobs", daemon=True) for loop in (self._look, self._renew, self._sweep)
        ]
        self.runs: dict[str, _Run] = {}

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def wake(self) -> None:
        self._wake.set()

    def cancel(self, job_id: str) -> None:
        """Sooner than the next renewal would, if the job runs here."""
        if run := self.runs.get(job_id):
            run.task.stop(_Lost())

    def drain(self) -> None:
        """Starts no more jobs, and starts the clock for those that run."""
        self._deadline = min(self._deadline, monotonic() + self._settings.drain_seconds)
        self._draining.set()
        self.wake()

    def close(self) -> None:
        """Lets the running jobs finish while there is time, and gives the rest back to the queue."""
        self.drain()
        self._threads[0].join()
        runs = list(self.runs.values())
        for run in runs:
            run.thread.join(max(0, self._deadline - monotonic()))
            run.task.stop(Busy("The service is stopping."))
        for run in runs:
            run.thread.join()
        self._closed.set()

    def _look(self) -> None:
        while not self._draining.is_set():
            self._wake.clear()
            for job_id in _surviving(self._jobs.open_ids) or ():
                if len(self.runs) >= self._settings.job_workers or self._draining.is_set():
                    break
                if job_id not in self.runs:
                    _surviving(self._take, job_id)
            self._wake.wait(self._beat)

    def _take(self, job_id: str) -> None:
        ended, last = self._jobs.standing(job_id)
        if ended:
            return self._jobs.close(job_id)
        if (last and last.until > time()) or (job := self._jobs.job(job_id)) is None:
            return
        number, deaths = (last.number + 1, last.deaths + (not last.released)) if last else (1, 0)
        if last and deaths >= self._settings.max_job_attempts:
            message = (
                f"The process died each of the {deaths} times that it ran this job "
                "(SHRINKD_MAX_JOB_ATTEMPTS). It may need more memory than the service has."
            )
            return self._jobs.end(job_id, "failed", last.progress, error=problem_of(Halt(422, message)))
        # Suspects run apart, so that one that kills its process takes no other down with it twice.
        if deaths and any(run.claim.deaths for run in list(self.runs.values())):
            return
        claim = Claim(number, deaths, time() + self._settings.job_lease_seconds)
        if self._jobs.claim(job_id, claim):
            thread = Thread(target=self._run, args=[job_id], name="job", daemon=True)
            task = Task(self._settings, self._budget, self._settings.max_job_seconds, _OVERDUE)
            self.runs[job_id] = _Run(job, claim, task, thread, Lock())
            thread.start()

    def _run(self, job_id: str) -> None:
        run = self.runs[job_id]
        request_id.set(run.job.request_id)
        log("job_started", job=job_id, run=run.claim.number)
        try:
            ending = self._compute(run)
            # The lease is kept meanwhile, so an answer outlasts a store that is away for a while.
            while (status := _surviving(self._record, run, ending)) is None and monotonic() < self._deadline:
                sleep(self._beat)
            log("job_ended", job=job_id, status=status, seconds=round(monotonic() - run.task.started, 3))
            self._count(status or "stopped")
        finally:
            del self.runs[job_id]
            self.wake()

    def _compute(self, run: _Run) -> bytes | Json | None:
        """The answer, or the problem, or None if the job is to run again."""

        def answer() -> bytes:
            body = self._jobs.body(run.job)
            need_memory(len(body), "the body")
            return self._perform(run.job, body)

        try:
            return run.task.run(answer)
        except _Lost, Busy:
            return None
        except Exception as error:
            return problem_of(error)

    def _record(self, run: _Run, ending: bytes | Json | None) -> str:
        job_id, jobs = run.job.id, self._jobs
        if self._is_lost(run):
            return "stopped"
        if ending is None:
            with run.writing:
                run.over, until = True, 0 if self._draining.is_set() else time() + _RETRY_SECONDS
                jobs.renew(job_id, replace(run.claim, until=until, released=True))
            return "queued"
        if not isinstance(ending, dict):
            try:
                jobs.end(job_id, "succeeded", 1.0, result=msgspec.Raw(ending))
                return "succeeded"
            except OSError as error:
                if not is_disk_full(error):
                    raise
                ending = problem_of(error)
        jobs.end(job_id, "failed", run.task.progress, error=ending)
        return "failed"

    def _is_lost(self, run: _Run) -> bool:
        ended, last = self._jobs.standing(run.job.id)
        return ended or (last is not None and last.number > run.claim.number)

    def _renew(self) -> None:
        while not self._closed.wait(self._beat):
            for run in list(self.runs.values()):
                _surviving(self._renew_one, run)

    def _renew_one(self, run: _Run) -> None:
        if self._is_lost(run):
            return run.task.stop(_Lost())
        with run.writing:
            if not run.over:
                until = time() + self._settings.job_lease_seconds
                self._jobs.renew(run.job.id, replace(run.claim, until=until, progress=run.task.progress))

    def _sweep(self) -> None:
        while not self._closed.wait(min(_SWEEP_SECONDS, self._settings.job_keep_seconds)):
            _surviving(self._jobs.remove_expired)
            _surviving(self._jobs.store.remove_abandoned)


def _surviving[R](action: Callable[..., R], *arguments: object) -> R | None:
    """A store that fails now may work at the next beat."""
    try:
        return action(*arguments)
    except Exception as error:
        log_error("jobs_failed", error)
        return None
