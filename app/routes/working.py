"""From a request on the event loop to work in the pool, and back."""

import asyncio
import io
from collections.abc import AsyncIterator, Callable

from fastapi import Request
from starlette.requests import ClientDisconnect

from app.errors import Halt
from app.schemas.parsing import Body
from app.services.context import Context
from app.tables.files.packed import gunzipped
from app.work import quick
from app.work.pool import RequestTask
from app.work.task import MOMENT
from solvers.types.errors import Refusal, TooLarge, quoted
from solvers.types.watch import need_memory

SILENCE_SECONDS = 60

_LONG_BYTES = 1 << 23  # A body that takes more than a moment to read.
_BODY = "the body, which /v1/datasets would take as a file"


def context_of(request: Request) -> Context:
    """The caller's own datasets and models."""
    return request.app.state.context_for(request.scope["owner"])


async def with_body[R](request: Request, work: Callable[[Body], R], often_quick: bool = False) -> R:
    """Parsing, solving and writing happen in the pool, unless they take next to no time."""
    state, packed = request.app.state, is_gzipped(request)
    task, body, limit = RequestTask(state.pool), bytearray(), state.settings.max_body_bytes
    try:
        async for chunk in received(request, limit, "SHRINKD_MAX_BODY_BYTES"):
            task.check_stop()
            task.allow_memory(len(body) + len(chunk), _BODY, True)
            body += chunk  # `request.body()` would hold a large body twice.
        worth_trying = often_quick and not packed and len(body) <= quick.MOST_BYTES
        if worth_trying and (answer := await state.quick.attempt(lambda: work(body))) is not None:
            return answer
        return await in_pool(
            request, task, lambda: work(_unpacked(body, limit) if packed else body), len(body)
        )
    finally:
        task.release()


def is_gzipped(request: Request) -> bool:
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "x-gzip"):
        raise Refusal(f"The content encoding {quoted([encoding])} is not supported. Use gzip.")
    return encoding != "identity"


async def received(request: Request, limit: int, setting: str) -> AsyncIterator[bytes]:
    """The body as it arrives. One that says it is too large is refused unread."""
    size, declared, more = 0, int(request.headers.get("content-length", 0)), True
    while more and max(size, declared) <= limit:
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                message = await request.receive()
        except TimeoutError:
            raise Halt(408, f"Nothing of the body arrived for {SILENCE_SECONDS} s.") from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk, more = message.get("body", b""), message.get("more_body", False)
        size += len(chunk)
        yield chunk
    if max(size, declared) > limit:
        raise TooLarge(f"The body is over the limit of {limit:,} bytes ({setting}).")


async def in_pool[R](request: Request, task: RequestTask, work: Callable[[], R], size: int) -> R:
    """Stops the work if the caller hangs up. The body, of `size` bytes, must have been read."""

    async def listen() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        task.stop(ClientDisconnect())

    answer = asyncio.wrap_future(request.app.state.pool.submit(task, work, size > _LONG_BYTES))
    listeners: list[asyncio.Task[None]] = []
    # Most requests are over before this, and so never pay for it.
    timer = asyncio.get_running_loop().call_later(
        MOMENT, lambda: listeners.append(asyncio.create_task(listen()))
    )
    try:
        return await answer
    except asyncio.CancelledError:
        task.stop(ClientDisconnect())
        raise
    finally:
        timer.cancel()
        for listener in listeners:
            listener.cancel()


def _unpacked(packed: Body, limit: int) -> Body:
    body = bytearray()
    for chunk in gunzipped(io.BytesIO(packed), "body", limit, "SHRINKD_MAX_BODY_BYTES"):
        need_memory(len(body) + len(chunk), "the unpacked body")
        body += chunk
    return body
