"""How far to trust a fit: each route's time, and that time in plain calls on the same stored table."""

from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from benchmarks import wire
from benchmarks.cases import Row, Timing
from benchmarks.measure import ROOT, Settings, duration, megabytes
from benchmarks.server import Server, encode, serve
from benchmarks.workloads import synthetic


def diabetes() -> pl.DataFrame:
    return pl.read_csv(ROOT / "tests/cases/diabetes.csv", infer_schema_length=None).rename(
        {"progression": "y"}
    )


def normal(n: int, p: int, family: str) -> pl.DataFrame:
    return wire.table(synthetic(n, p, 0.3, family))


def fastest(server: Server, route: str, body: dict[str, Any], settings: Settings) -> float:
    times: list[float] = []
    while settings.wants_another(times):
        times.append(server.post(f"/v1/{route}", encode(body))[0])
    return min(times)


def case(
    route: str, shape: tuple[int, int] | None, unit: str, goal: int | None = None, **fields: Any
) -> Timing:
    """`route` beside the `unit` route, on normal columns of this shape or on the diabetes data."""
    family = fields.get("family", "gaussian")
    table: Callable[[], pl.DataFrame] = partial(normal, *shape, family) if shape else diabetes

    def measure(settings: Settings) -> Row:
        with serve() as server:
            body = {"data": server.upload(wire.parquet(table())), "target": "y", "family": family}
            plain = fastest(server, unit, body, settings)
            seconds = fastest(server, route, body | fields, settings)
            row: Row = {"shrinkd": f"{duration(seconds)}, {megabytes(server.memory.peak())}"}
        row["in plain calls"] = f"{seconds / plain:.1f} × {unit} ({duration(plain)})"
        if goal:
            row["goal"] = f"at most {goal}, {'met' if seconds <= goal * plain else 'missed'}"
        return row

    size = "{}x{}".format(*shape) if shape else "diabetes"
    return Timing(" ".join([route, size, *(f"{name}={value}" for name, value in fields.items())]), measure)


CASES = [
    case("stability", (1_000_000, 20), "path", 60),
    case("stability", (100_000, 200), "path", 60),
    case("stability", (20_000, 500), "path", 60),
    case("stability", (1_000, 50), "path", 60),
    case("stability", (50_000, 100), "path", 60, family="binomial"),
    case("stability", (500, 10_000), "path"),
    case("posterior", None, "cv", 100, draws=10_000),
    case("posterior", (100_000, 200), "cv"),
    case("posterior", (100, 500), "cv"),
    case("posterior", (500, 10_000), "cv", method="ridge"),
    case("bias-variance", (100_000, 200), "path"),
    case("bias-variance", (500, 10_000), "path", method="ridge"),
    case("diagnostics", (100_000, 200), "path", **{"lambda": 0.05}),
    case("diagnostics", (500, 10_000), "path", **{"lambda": 0.05}),
    case("inference", (100_000, 200), "cv"),
    case("inference", (200, 2_000), "cv"),
    case("inference", (500, 10_000), "cv"),
    case("inference", (50_000, 100), "cv", family="binomial"),
]
