"""Terms and trees on a stored table of nine numbers and a category: a path, and 10-fold CV."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from benchmarks import wire
from benchmarks.cases import Row, Timing
from benchmarks.measure import Settings, duration
from benchmarks.server import encode, serve

COLUMNS = [*(f"x{j}" for j in range(9)), "g"]


def with_basis(count: int, basis: str, **options: Any) -> dict[str, Any]:
    terms = [{"column": name, "basis": basis, **options} for name in COLUMNS[:count]]
    return {"features": [*terms, *COLUMNS[count:]]}


REQUESTS = {
    "no terms": {},
    "3 steps at given cuts": with_basis(3, "steps", cuts=[1, 2, 3, 4]),
    "3 polynomials": with_basis(3, "polynomial", degree=4),
    "3 natural splines": with_basis(3, "natural_spline", df=5),
    "searched powers": with_basis(1, "fractional_polynomial", degree=2),
    "interaction": {"features": [*COLUMNS, {"interaction": ["x2", "g"]}]},
    "tree": {"method": "tree"},
}


def table(n: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    x, g = random.uniform(0.5, 5, (9, n)), random.integers(0, 20, n)
    y = np.log(x[0]) + np.sin(x[1]) + 0.2 * x[2] * (g % 3 == 0) + random.normal(size=n)
    levels = pl.Series([f"level {k}" for k in range(20)]).gather(g)
    return pl.DataFrame(dict(zip(COLUMNS, [*x, levels], strict=True)) | {"y": y})


def time_routes(n: int, fields: dict[str, Any], settings: Settings) -> Row:
    with serve() as server:
        body = encode({"data": server.upload(wire.parquet(table(n))), "target": "y", **fields})
        return {route: duration(server.post(f"/v1/{route}", body)[0]) for route in ("path", "cv")}


CASES = [
    Timing(f"{name} {n}", partial(time_routes, n, fields))
    for n in (100_000, 1_000_000)
    for name, fields in REQUESTS.items()
]
