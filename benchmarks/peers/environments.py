"""Peer interpreters: installed on first use, or named by `BENCHMARK_PYTHON` and `BENCHMARK_RSCRIPT`."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from benchmarks.measure import ROOT, log

HOME = Path(os.environ.get("BENCHMARK_PEERS", ROOT / ".peers"))
HERE = Path(__file__).parent


@cache
def python() -> str:
    """A separate environment, because adelie pins numpy below 2 and has no build past Python 3.12."""
    if given := os.environ.get("BENCHMARK_PYTHON"):
        return given
    prefix, wanted = HOME / "python", HERE / "python-packages.txt"
    interpreter = str(prefix / "bin" / "python")
    if not (shutil.which("micromamba") or (prefix / wanted.name).exists()):
        sys.exit("Install micromamba, or set BENCHMARK_PYTHON to a Python 3.12 that has the peers.")
    create = _creating(prefix, "python=3.12", "pip")
    _install(prefix, wanted, create, [interpreter, "-m", "pip", "install", "-q", "-r", str(wanted)])
    return interpreter


@cache
def rscript() -> str | None:
    if given := os.environ.get("BENCHMARK_RSCRIPT"):
        return given
    prefix, wanted = HOME / "r", HERE / "r-packages.txt"
    if shutil.which("micromamba"):
        _install(prefix, wanted, _creating(prefix, "-f", str(wanted)))
    if not (prefix / "bin" / "Rscript").exists():
        log("Skipping the R peers: install micromamba, or set BENCHMARK_RSCRIPT to an Rscript that has them.")
        return None
    return str(prefix / "bin" / "Rscript")


def _creating(prefix: Path, *packages: str) -> list[str]:
    return ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge", *packages]


def _install(prefix: Path, wanted: Path, *commands: list[str]) -> None:
    """Run `commands`, unless they last succeeded with the same list of packages."""
    installed = prefix / wanted.name
    if installed.exists() and installed.read_text() == wanted.read_text():
        return
    log(f"Installing {wanted.name} into {prefix}")
    for command in commands:
        subprocess.run(command, check=True, stdout=sys.stderr)
    shutil.copy(wanted, installed)
