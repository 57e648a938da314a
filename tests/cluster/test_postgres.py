"""The tests of exported SQL, run again in PostgreSQL. The server listens only on a socket in its folder."""

import csv
import io
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from tests.cluster.processes import running, until
from tests.terms.conftest import ask, columns, predict  # noqa: F401
from tests.terms.test_export import (  # noqa: F401
    export,
    test_names_and_levels_stay_text,
    test_sql_has_offsets_fills_dates_and_numbered_levels,
    test_sql_inverts_every_link,
    test_sql_keeps_the_digits_of_small_probabilities,
    test_sql_of_a_large_model_stays_within_the_parsers_limits,
    test_sql_scores_every_term_as_predict_does,
)


@pytest.fixture(scope="module")
def psql():
    assert shutil.which("initdb"), (
        "These tests need PostgreSQL on PATH. .ci/cluster installs it, and runs them."
    )
    user = "nobody" if os.getuid() == 0 else None  # PostgreSQL does not run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder}
        subprocess.run(["initdb", "-N", "-U", "test", "-E", "UTF8", "data"], check=True, **options)
        server = ["postgres", "-D", "data", "-h", "", "-k", folder, "-c", "jit=off"]
        client = ["psql", "-Xqt", "--csv", "-v", "ON_ERROR_STOP=1", "-h", folder, "-U", "test", "postgres"]
        with running(server, Path(folder, "log"), **options) as process:
            until(lambda: subprocess.run(["pg_isready", "-q", "-h", folder]).returncode == 0)
            yield lambda script: subprocess.check_output(client, input=script, encoding="utf-8")
            process.terminate()
            process.wait()


@pytest.fixture(scope="module")
def select(psql, export):  # noqa: F811
    def run(model, table, **fields):
        types = ", ".join(f"{quoted(name)} {type_of(name, values)}" for name, values in table.items())
        rows = io.StringIO()
        for row in zip(*table.values(), strict=True):
            csv.writer(rows).writerow(int(cell) if isinstance(cell, bool) else cell for cell in row)
        sql = export(model, format="sql", dialect="postgresql", **fields)
        load = f"CREATE TEMP TABLE t ({types});\nCOPY t FROM STDIN CSV;\n{rows.getvalue()}\\.\r\n"
        lines = psql(f"{load}SELECT {sql} FROM t;").splitlines()
        return np.array([[cell or "nan" for cell in line.split(",")] for line in lines], float).squeeze()

    return run


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def type_of(name, values):
    if any(isinstance(value, str) for value in values):
        return "date" if name == "day" else "text"
    return "float8" if any(isinstance(value, float) for value in values) else "integer"
