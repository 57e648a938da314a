import os

import numpy as np
import polars as pl
import psutil
import pytest

from tests.cluster.processes import seaweedfs


@pytest.fixture(scope="package", autouse=True)
def s3(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, seaweedfs(tmp_path_factory.mktemp("s3"), patch) as process:
        yield process


@pytest.fixture(autouse=True)
def only_loopback():
    """No process that the tests started listens on, or talks to, another address."""
    yield
    ours = {os.getpid(), *(child.pid for child in psutil.Process().children(recursive=True))}
    sockets = [each for each in psutil.net_connections() if each.pid in ours]
    assert any(each.status == psutil.CONN_LISTEN for each in sockets)
    assert {end.ip for each in sockets for end in (each.laddr, each.raddr) if end} == {"127.0.0.1"}


@pytest.fixture(scope="session")
def table_of():
    """Correlated columns, a `region`, a number `y` and a class `won`."""

    def make(n, p, seed=0):
        random = np.random.default_rng(seed)
        x = (random.normal(size=(p, n)) + random.normal(size=n)).round(3)
        region = random.integers(0, 4, n)
        y, other = x[0] - x[1] + 0.5 * x[2] + region + random.normal(size=(2, n))
        columns = {f"x{j}": column for j, column in enumerate(x)}
        return pl.DataFrame({**columns, "region": np.array(list("NESW"))[region], "y": y, "won": other > 1.5})

    return make
