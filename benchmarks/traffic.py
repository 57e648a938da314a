"""Many small requests, from a client that costs far less than any server that it measures."""

import asyncio
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import uvloop

from benchmarks.measure import duration
from benchmarks.server import Server, ServerError

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Traffic:
    rate: float
    times: list[float]

    def percentiles(self) -> str:
        return " / ".join(map(duration, np.percentile(self.times, [50, 95, 99])))

    def __str__(self) -> str:
        return f"{self.rate:,.0f} a second, {self.percentiles()}"


def traffic(
    server: Server, route: str, bodies: Sequence[bytes], connections: int, count: int, seconds: float
) -> Traffic:
    """Each connection posts its next body once it has an answer, until either bound is reached."""
    url, times = server.client.base_url, []
    head = f"POST {route} HTTP/1.1\r\nHost: {url.host}\r\nContent-Type: application/json\r\n".encode()
    requests = [b"%bContent-Length: %d\r\n\r\n%b" % (head, len(body), body) for body in bodies]

    async def call() -> None:
        reader, writer = await asyncio.open_connection(url.host, url.port)
        while len(times) < count and (sent := time.perf_counter()) < start + seconds:
            writer.write(requests[len(times) % len(requests)])
            headers = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(_LENGTH.findall(headers)[0]))
            if not headers.startswith(b"HTTP/1.1 200"):
                raise ServerError(f"{route} answered {answer[:500]!r}")
            times.append(time.perf_counter() - sent)
        writer.close()

    async def call_all() -> None:
        await asyncio.gather(*(call() for _ in range(connections)))

    start = time.perf_counter()
    uvloop.run(call_all())
    return Traffic(len(times) / (time.perf_counter() - start), times)
