"""The `shrinkd` command."""

import argparse

import uvicorn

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
    if arguments.compile:
        from solvers.warm_up import warm_up  # Imported late, so that --help is quick.

        return warm_up()
    uvicorn.run("app.main:create_app", factory=True, host=arguments.host, port=arguments.port)
