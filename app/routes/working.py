"""From a request on the event loop to work in the pool, and back."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from fastapi import Request
from starlette.requests import ClientDisconnect

from app.schemas.parsing import Body
from app.work.pool import MOMENT, RequestTask

R = TypeVar("R")

_LONG_BYTES = 1 << 23  # A body that takes more than a moment to read.


async def with_body(request: Request, work: Callable[[Body], R]) -> R:
    """Parsing, solving and writing all happen in the pool, so the event loop stays free."""
    task, body = RequestTask(request.app.state.pool), bytearray()
    async for chunk in request.stream():  # `request.body()` would hold a large body twice.
        body += chunk
    return await in_pool(request, task, lambda: work(body), len(body))


async def in_pool(request: Request, task: RequestTask, work: Callable[[], R], size: int) -> R:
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
        del answer  # An error's traceback leads back here, and would keep every array alive.
