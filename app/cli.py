"""The `shrinkd` command."""

import argparse
import gc
from contextlib import suppress
from ipaddress import ip_address

from app import __version__


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="shrinkd",
        description="Serve shrinkage regression over HTTP. Settings come from SHRINKD_* variables.",
    )
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    parser.add_argument("--port", default=8000, type=int, help="the port to listen on (%(default)s)")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    parser.add_argument(
        "--compile", action="store_true", help="compile the kernels into their cache, and exit"
    )
    arguments = parser.parse_args()
    # The rest is imported late, so that --help is quick.
    if arguments.compile:
        from solvers.warm_up import warm_up

        return warm_up()

    from pydantic import ValidationError

    from app.settings import Settings

    try:
        settings = Settings()
    except ValidationError as error:  # Its own text would print the values, keys among them.
        parser.error(
            " ".join(f"SHRINKD_{str(each['loc'][0]).upper()}: {each['msg']}." for each in error.errors())
        )
    if not (_is_loopback(arguments.host) or settings.api_keys or settings.allow_anonymous):
        parser.error(
            "Listening beyond loopback needs SHRINKD_API_KEYS, or SHRINKD_ALLOW_ANONYMOUS=true to let in "
            "anyone who can reach the port."
        )

    gc.disable()  # Imports leave no garbage to speak of, and searching for it takes a fifth of their time.
    from app.server import serve

    gc.freeze()
    gc.enable()
    serve(settings, arguments.host, arguments.port)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ip_address(host).is_loopback
    return False
