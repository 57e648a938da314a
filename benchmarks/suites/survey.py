"""Every method, family and route beside the lasso on the same table, at two sizes. The slowest against the
lasso come first, after any fault. Ratios are of processor time, which other load disturbs least. The
adaptive lasso cross-validates its first step, and CV tunes five values for VISA and the relaxed lasso."""

import atexit
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import product
from typing import Any

import numpy as np

from benchmarks import wire
from benchmarks.cases import Row
from benchmarks.measure import Settings, duration, log
from benchmarks.server import Server, ServerError, encode, serve
from benchmarks.workloads import untuned

CAP = 20.0  # seconds for a request, unless `--cap` is less

# Rows, numeric columns and the levels of each category: at the base size, and with ten times the cells.
SHAPES = {
    "small": [(100, 8, ()), (320, 25, ())],
    "tall": [(3000, 20, ()), (30_000, 20, ())],
    "square": [(400, 60, ()), (1260, 190, ())],
    "wide": [(80, 400, ()), (80, 4000, ())],
    "categorical": [(2000, 4, (3, 8, 25)), (20_000, 4, (3, 8, 80))],
}
# These differ from Poisson only in their loss, so a path times them.
OTHER_FAMILIES = ["gamma", "tweedie", "inverse_gaussian", "negative_binomial"]

CONVEX = ["lasso", "ridge", "elastic_net", "group_lasso", "cap", "fused_lasso", "dantzig", "lad_lasso"]
OTHERS = ["adaptive_lasso", "relaxed_lasso", "visa", "scad", "mcp", "tree", "ols"]
METHODS: dict[str, Any] = {name: name for name in CONVEX + OTHERS} | {
    "bridge_0.5": {"name": "bridge", "q": 0.5},
    "bridge_1.5": {"name": "bridge", "q": 1.5},
    "bounded_ridge": "ridge",
}
SEARCHES = ["best_subset", "forward", "backward", "stepwise", "purposeful"]
UNSELECTIVE = ["ridge", "bounded_ridge", "bridge_1.5", "ols"]

# A route's address and fields. Those in `AT_A_LAMBDA` also get a twentieth of the method's largest lambda.
ROUTES: dict[str, tuple[str, dict[str, Any]]] = {
    "fit": ("fit", {}),
    "budget": ("fit", {"budget": 0.5}),
    "path": ("path", {}),
    "inline_path": ("path", {}),
    "cv": ("cv", {}),
    "leave_one_out": ("cv", {"folds": {"kind": "leave_one_out"}}),
    "compare": ("compare", {"folds": 4, "n_lambdas": 25}),
    "diagnostics": ("diagnostics", {}),
    "inference": ("inference", {}),
    "stability": ("stability", {"subsamples": 10}),
    "bias_variance": ("bias-variance", {"simulations": 4}),
    "posterior": ("posterior", {"draws": 1000}),
    "predict": ("predict", {}),
}
AT_A_LAMBDA = ["fit", "diagnostics", "inference", "predict"]
# The routes that every method takes. The others loop over these, and are timed for the lasso and ridge.
EVERY_METHOD = {
    "gaussian": list(ROUTES),
    "binomial": ["fit", "path", "cv"],
    "poisson": ["fit", "path", "cv"],
    "multinomial": ["fit", "path"],
}
# With few rows these refusals are the right answer.
EXPECTED = ("separation", "cannot be fitted on the other half")

_open = ExitStack()  # One service answers every case.
atexit.register(_open.close)


@cache
def _server(cap: float) -> Server:
    return _open.enter_context(serve(settings={"SHRINKD_MAX_REQUEST_SECONDS": str(cap)}))


@lru_cache(maxsize=1)
def _table(server: Server, shape: str, size: int, family: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The `data` of a seeded table: stored, and inline."""
    frame = wire.table(untuned(*SHAPES[shape][size > 1], family))
    return server.upload(wire.parquet(frame)), {"columns": frame.to_dict(as_series=False)}


@dataclass(frozen=True)
class Outcome:
    seconds: float
    processor: float
    fault: str = ""


@dataclass(frozen=True)
class Cell:
    shape: str
    size: int
    family: str
    method: str  # or a search of subsets, or `powers`
    route: str

    @property
    def name(self) -> str:
        return f"{self.shape} x{self.size} {self.family} {self.method} {self.route}"

    @property
    def possible(self) -> bool:
        """Whether the manual says that it has an answer."""
        method, route, least_squares = self.method, self.route, self.family == "gaussian"
        return not (
            (method in ("dantzig", "lad_lasso") and not least_squares)
            or (method in ("group_lasso", "cap", "fused_lasso") and self.family == "multinomial")
            or (route == "bias_variance" and self.family == "multinomial")
            or (method == "tree" and self.family == "negative_binomial")
            or (route == "inference" and method in ("ridge", "bounded_ridge", "bridge_1.5", "lad_lasso"))
            or (method == "ols" and self.shape == "wide")
            or (route == "budget" and method not in [*CONVEX, "bridge_1.5"])
            or (route == "stability" and method in UNSELECTIVE)
            or (route == "posterior" and not (least_squares and method in ("lasso", "ridge")))
            or (route == "leave_one_out" and not (least_squares and method in ("ridge", "ols")))
            or (route in ("diagnostics", "inference", "stability") and method == "tree")
        )

    def run(self, settings: Settings) -> Row:
        if not settings.includes("shrinkd"):
            return {}
        # No one would refit the lasso for each row, and it has no search: plain CV is the yardstick there.
        route = self.route if self.route in ROUTES and self.route != "leave_one_out" else "cv"
        ours, lasso = _time(self, settings), _time(replace(self, method="lasso", route=route), settings)
        log(f"  {duration(ours.seconds)}, {duration(ours.processor)} of processor {ours.fault}")
        return {"cell": self, "ours": ours, "lasso": lasso}

    def request(self, server: Server) -> tuple[str, dict[str, Any]]:
        stored, inline = _table(server, self.shape, self.size, self.family)
        family = {"name": self.family} | ({"theta": 2} if self.family == "negative_binomial" else {})
        body = {"data": inline if self.route == "inline_path" else stored, "target": "y", "family": family}
        if self.route == "select":
            most = {"max_terms": 3} if self.shape == "wide" and self.method == "forward" else {}
            return "select", body | {"search": self.method} | most
        columns = [name for name in inline["columns"] if name != "y"]
        if self.method == "powers":
            curve = {"column": columns[0], "basis": "fractional_polynomial", "degree": 2}
            return "cv", body | {"features": [curve, *columns[1:]]}
        body["method"] = METHODS[self.method]
        if self.method == "bounded_ridge":
            body["bounds"] = dict.fromkeys(columns, (0, None))
        address, fields = ROUTES[self.route]
        if self.route in AT_A_LAMBDA and self.method != "ols":
            grid = server.post("/v1/path", encode(body | {"n_lambdas": 1}))[1]["lambdas"]
            body["lambda"] = grid[0] / (2e4 if self.method in UNSELECTIVE else 20)
        if self.route == "predict":
            return address, {"model": server.post("/v1/fit", encode(body))[1]["model"], "data": stored}
        return address, body | fields


@cache
def _time(cell: Cell, settings: Settings) -> Outcome:
    """The best of the repeats that fit in a tenth of a second."""
    server, runs = _server(min(settings.cap, CAP)), []
    start, before = time.perf_counter(), server.processor_seconds()
    try:
        address, fields = cell.request(server)
        body = encode(fields)
        while len(runs) < settings.repeats and sum(seconds for seconds, _ in runs) < 0.1:
            before = server.processor_seconds()
            seconds, answer = server.post(f"/v1/{address}", body)
            runs.append((seconds, server.processor_seconds() - before))
    except ServerError as error:
        fault = "" if any(words in str(error) for words in EXPECTED) else str(error).split('"errors"')[0]
        return Outcome(time.perf_counter() - start, server.processor_seconds() - before, fault)
    codes = [warning["code"] for warning in answer["warnings"]]
    faults = [code for code in codes if code.endswith(("not_converged", "_failed"))]
    return Outcome(*np.min(runs, axis=0), ", ".join(faults))


def report(rows: list[Row]) -> list[Row]:
    """Ranked by the ratio to the lasso, with the growth from the base size where both sizes ran."""
    _open.close()
    found: dict[Any, Any] = {row["cell"]: (row["ours"], row["lasso"]) for row in rows if "cell" in row}
    ranked = []
    for cell, (ours, lasso) in found.items():
        ratio = ours.processor / lasso.processor
        row: Row = {"case": cell.name, "time": duration(ours.seconds), "processor": duration(ours.processor)}
        row |= {"lasso": duration(lasso.processor), "to the lasso": f"{ratio:.1f}×"}
        if cell.size > 1 and (base := found.get(replace(cell, size=1))):
            row["growth"] = f"{ours.processor / base[0].processor:.1f}×"
        ranked.append((bool(ours.fault), ratio, row | {"fault": ours.fault}))
    return [row for *_, row in sorted(ranked, key=lambda entry: entry[:2], reverse=True)]


def _cells(shape: str, size: int, family: str) -> Iterator[Cell]:
    for route in ROUTES if family in EVERY_METHOD else ["path"]:
        methods = METHODS if route in EVERY_METHOD.get(family, ["path"]) else ["lasso", "ridge"]
        yield from (Cell(shape, size, family, method, route) for method in methods)
    if family in EVERY_METHOD:
        yield Cell(shape, size, family, "powers", "cv")
        for search in {"wide": ["forward"], "square": SEARCHES[1:]}.get(shape, SEARCHES):
            yield Cell(shape, size, family, search, "select")


CASES = [
    cell
    for size, shape, family in product((1, 10), SHAPES, [*EVERY_METHOD, *OTHER_FAMILIES])
    for cell in _cells(shape, size, family)
    if cell.possible
]
