"""Every method, family and route beside the lasso on the same table, stored and inline, at two sizes. The
slowest against the lasso come first, after any fault. Ratios are of processor time, which other load disturbs
least. Loops are cut to four folds or resamples. The adaptive lasso cross-validates its first step, and CV
tunes five values for VISA and the relaxed lasso."""

import atexit
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import product
from typing import Any

import numpy as np
import orjson

from benchmarks import wire
from benchmarks.cases import Row
from benchmarks.measure import Settings, duration, log
from benchmarks.server import Server, ServerError, encode, serve
from benchmarks.workloads import untuned

CAP = 20.0  # seconds for a request, unless `--cap` is less
STOPPED = "stopped at the cap"

# Rows, numeric columns and the levels of each category: at the base size, and with ten times the cells.
SHAPES = {
    "small": [(100, 8, ()), (320, 25, ())],
    "tall": [(3000, 20, ()), (30_000, 20, ())],
    "square": [(400, 60, ()), (1260, 190, ())],
    "wide": [(80, 400, ()), (80, 4000, ())],
    "categorical": [(2000, 4, (3, 8, 25)), (20_000, 4, (3, 8, 80))],
}
# The shapes that each family takes stored. The last four differ from Poisson only in their loss.
STORED = {family: list(SHAPES) for family in ("gaussian", "binomial", "multinomial", "poisson")} | {
    "gamma": ["tall"],
    "tweedie": ["categorical"],
    "inverse_gaussian": ["wide"],
    "negative_binomial": ["square"],
}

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
    "cv": ("cv", {"folds": 4}),
    "leave_one_out": ("cv", {"folds": {"kind": "leave_one_out"}}),
    "compare": ("compare", {"folds": 4, "n_lambdas": 12}),
    "diagnostics": ("diagnostics", {}),
    "inference": ("inference", {}),
    "stability": ("stability", {"subsamples": 4}),
    "bias_variance": ("bias-variance", {"simulations": 4, "n_lambdas": 25}),
    "posterior": ("posterior", {"draws": 1000}),
    "predict": ("predict", {}),
}
AT_A_LAMBDA = ["fit", "diagnostics", "inference", "predict"]
# With few rows these refusals are the right answer.
EXPECTED = ("separation", "cannot be fitted on the other half")

_open = ExitStack()  # One service answers every case.
atexit.register(_open.close)


@cache
def _server(cap: float) -> Server:
    return _open.enter_context(serve(settings={"SHRINKD_MAX_REQUEST_SECONDS": str(cap)}))


@lru_cache(maxsize=1)
def _table(server: Server, shape: str, size: int, family: str) -> tuple[list[str], dict[str, Any]]:
    """A seeded table's features, and its `data` from each source."""
    frame = wire.table(untuned(*SHAPES[shape][size > 1], family))
    inline = orjson.Fragment(encode({"columns": frame.to_dict(as_series=False)}))
    return frame.drop("y").columns, {"stored": server.upload(wire.parquet(frame)), "inline": inline}


@lru_cache(maxsize=1)
def _largest_lambda(server: Server, body: bytes) -> float:
    return float(server.post("/v1/path", body)[1]["lambdas"][0])


@dataclass(frozen=True)
class Outcome:
    seconds: float
    processor: float
    fault: str = ""
    refused: bool = False


@dataclass(frozen=True)
class Cell:
    shape: str
    size: int
    family: str
    source: str
    method: str  # or a search of subsets, or `powers`
    route: str

    @property
    def name(self) -> str:
        return f"{self.shape} x{self.size} {self.family} {self.source} {self.method} {self.route}"

    @property
    def possible(self) -> bool:
        """Whether the manual says that it has an answer. The others are sent too, and may be refused."""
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
            or (route in ("diagnostics", "inference", "stability") and method == "tree")
        )

    def run(self, settings: Settings) -> Row:
        if not settings.includes("shrinkd"):
            return {}
        # No one would refit the lasso for each row, and it has no search: plain CV is the yardstick there.
        route = self.route if self.route in ROUTES and self.route != "leave_one_out" else "cv"
        if (ours := _time(self, settings)).refused and not ours.fault:
            return {"refused": self}
        log(f"  {duration(ours.seconds)}, {duration(ours.processor)} of processor {ours.fault}")
        return {
            "cell": self,
            "ours": ours,
            "lasso": _time(replace(self, method="lasso", route=route), settings),
        }

    def request(self, server: Server) -> tuple[str, dict[str, Any]]:
        columns, sources = _table(server, self.shape, self.size, self.family)
        family = {"name": self.family} | ({"theta": 2} if self.family == "negative_binomial" else {})
        body = {"data": sources[self.source], "target": "y", "family": family}
        if self.route == "select":
            most = {"max_terms": 3} if self.shape == "wide" and self.method == "forward" else {}
            return "select", body | {"search": self.method} | most
        if self.method == "powers":
            curve = {"column": columns[0], "basis": "fractional_polynomial", "degree": 2}
            return "cv", body | {"folds": 4, "features": [curve, *columns[1:]]}
        body["method"] = METHODS[self.method]
        if self.method == "bounded_ridge":
            body["bounds"] = dict.fromkeys(columns, (0, None))
        address, fields = ROUTES[self.route]
        if self.route in AT_A_LAMBDA and self.method != "ols":
            top = _largest_lambda(server, encode(body | {"n_lambdas": 1}))
            body["lambda"] = top / (2e4 if self.method in UNSELECTIVE else 20)
        if self.route == "predict":
            return address, {"model": server.post("/v1/fit", encode(body))[1]["model"], "data": body["data"]}
        return address, body | fields


@cache
def _time(cell: Cell, settings: Settings) -> Outcome:
    """The cap is on the clock, so a request that other load held up gets two more tries."""
    for _ in range(3):
        outcome = _attempt(cell, settings)
        if outcome.fault != STOPPED or outcome.processor > outcome.seconds / 4:
            break
    return outcome


def _attempt(cell: Cell, settings: Settings) -> Outcome:
    """The best of the repeats that fit in a fiftieth of a second."""
    server, runs = _server(min(settings.cap, CAP)), []
    start, before = time.perf_counter(), server.processor_seconds()
    try:
        address, fields = cell.request(server)
        body = encode(fields)
        while len(runs) < settings.repeats and sum(seconds for seconds, _ in runs) < 0.02:
            before = server.processor_seconds()
            seconds, answer = server.post(f"/v1/{address}", body)
            runs.append((seconds, server.processor_seconds() - before))
    except ServerError as error:
        expected = "answered 422" in (text := str(error)) and (
            not cell.possible or any(words in text for words in EXPECTED)
        )
        spent = time.perf_counter() - start, server.processor_seconds() - before
        if "SHRINKD_MAX_REQUEST_SECONDS" in text:
            return Outcome(*spent, STOPPED)
        late = "slow to refuse" if not cell.possible and spent[1] > 1 else ""
        return Outcome(*spent, late if expected else text.split('"errors"')[0], refused=True)
    codes = [warning["code"] for warning in answer["warnings"] if "separation" not in warning["message"]]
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
    ends = Counter(ours.fault or "answered" for ours, _ in found.values())
    log(f"{sum('refused' in row for row in rows)} rightly refused; {dict(ends)}")
    return [row for *_, row in sorted(ranked, key=lambda entry: entry[:2], reverse=True)]


def _cells(size: int, shape: str, family: str, source: str) -> Iterator[Cell]:
    cell = partial(Cell, shape, size, family, source)
    if source == "stored" and shape not in STORED[family]:
        return
    # Once it is read, an inline table is like a stored one. So the larger shapes only time the lasso.
    everything = source == "stored" or shape == "small"
    for method, route in product(METHODS if everything else ["lasso"], ROUTES):
        # Without a shortcut, that is the `cv` route with as many folds as rows.
        if route != "leave_one_out" or (family == "gaussian" and method in ("ridge", "ols")):
            yield cell(method, route)
    if everything:
        yield cell("powers", "cv")
        for search in {"wide": ["forward"], "square": SEARCHES[1:]}.get(shape, SEARCHES):
            yield cell(search, "select")


CASES = [cell for table in product((1, 10), SHAPES, STORED, ("stored", "inline")) for cell in _cells(*table)]
