"""Turns an uploaded file into a table's files, in another process.

A damaged Parquet or Arrow file can abort the process that reads it, and that must not be the service.
Requests and replies are lines of JSON, and a worker ends when its input closes.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path
from selectors import EVENT_READ, DefaultSelector
from subprocess import DEVNULL, PIPE, Popen
from typing import Literal

import msgspec

from app.logs import log
from app.memory import resident
from app.storage.layout import write_table
from app.tables.files.options import ReadOptions
from app.tables.files.reader import read_file
from app.tables.kinds import with_kind
from solvers.types.errors import Refusal, TooLarge
from solvers.types.watch import checkpoint, need_memory

_Reply = tuple[Literal["digest", "refused", "too_large", "os_error"], str]
_SMALL_BYTES = 1 << 26
_LOOK_SECONDS = 0.02


class Converter:
    """Keeps a worker waiting, so that a small upload does not pay for its start."""

    def __enter__(self) -> Converter:
        self._idle = [_start()]
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            _stop(self._idle.pop())

    def convert(self, file: Path, options: ReadOptions, max_bytes: int, folder: Path) -> str:
        """What `write_table` does and gives."""
        worker = self._take()
        request = msgspec.json.encode([str(file), options.model_dump(), max_bytes, str(folder)])
        assert worker.stdin is not None and worker.stdout is not None
        with suppress(BrokenPipeError):
            worker.stdin.write(request + b"\n")
        try:
            reply = _awaited(worker)
        except Exception:
            _stop(worker)
            raise
        if not reply or sum(each.stat().st_size for each in [file, *folder.iterdir()]) > _SMALL_BYTES:
            # That returns its memory. Starting another now would take a core from the fit that comes next.
            _stop(worker)
        else:
            self._idle.append(worker)
        if not reply:
            log("reader_died", "warning", code=worker.returncode)
            raise Refusal("The file is damaged, or needs more memory than the service has. Write it again.")
        outcome, text = msgspec.json.decode(reply, type=_Reply)
        if outcome == "os_error":
            raise OSError(int(text), os.strerror(int(text)))
        if outcome != "digest":
            raise TooLarge(text) if outcome == "too_large" else Refusal(text)
        return text

    def _take(self) -> Popen[bytes]:
        with suppress(IndexError):
            while (worker := self._idle.pop()).poll() is not None:
                _stop(worker)
            return worker
        return _start()


def _awaited(worker: Popen[bytes]) -> bytes:
    """Its reply. Meanwhile its memory counts as the request's, which may also be stopped."""
    assert worker.stdout is not None
    with DefaultSelector() as selector:
        selector.register(worker.stdout, EVENT_READ)
        while not selector.select(_LOOK_SECONDS):
            checkpoint()
            need_memory(resident(worker.pid), "reading the file")
    return worker.stdout.readline()


def _start() -> Popen[bytes]:
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    # What a library prints may quote the file, so it stays out of the log.
    return Popen(
        [sys.executable, "-P", "-m", __name__], 0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment
    )


def _stop(worker: Popen[bytes]) -> None:
    with worker:
        worker.kill()


def _reply(file: str, options: dict[str, object], max_bytes: int, folder: str) -> _Reply:
    try:
        columns = read_file(Path(file), ReadOptions.model_validate(options), max_bytes)
        return "digest", write_table(map(with_kind, columns), Path(folder))
    except Refusal as refusal:
        return "too_large" if isinstance(refusal, TooLarge) else "refused", refusal.message
    except OSError as error:
        return "os_error", str(error.errno or 0)


if __name__ == "__main__":
    with suppress(OSError):  # If memory runs out, Linux is to kill this process, and not the service.
        Path("/proc/self/oom_score_adj").write_text("1000")
    with suppress(KeyboardInterrupt), open(os.dup(1), "wb", 0) as replies:
        os.dup2(2, 1)  # Nor may it mix with the replies.
        for line in sys.stdin.buffer:
            replies.write(msgspec.json.encode(_reply(*msgspec.json.decode(line))) + b"\n")
