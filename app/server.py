"""The process: uvicorn, with a log in JSON and an orderly stop."""

import asyncio
import signal
import socket
import sys

import uvicorn

from app.errors import Busy
from app.logs import adopt_libraries
from app.main import create_app
from app.memory import keep_freed
from app.settings import Settings

_KEEP_ALIVE_SECONDS = 75  # Longer than load balancers keep a connection, so that they close it.
_LAST_SECONDS = 3  # for stopped work to reach a checkpoint, and its answer to leave


def serve(settings: Settings, host: str, port: int) -> None:
    app = create_app(settings)

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            app.state.runner.drain()
            stopping = Busy("The service is stopping. Send the request again.")
            asyncio.get_running_loop().call_later(settings.drain_seconds, app.state.pool.stop, stopping)
            await super().shutdown(sockets)

    adopt_libraries()
    keep_freed()
    # The event loop gives up Python's lock at each socket call, and waits this long to get it back.
    sys.setswitchinterval(0.001)
    for each in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again once it has drained.
        signal.signal(each, lambda *_: sys.exit())
    config = uvicorn.Config(
        app,
        host,
        port,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=int(settings.drain_seconds) + _LAST_SECONDS,
    )
    Server(config).run()
