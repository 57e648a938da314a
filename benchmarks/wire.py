"""A problem as a request, and an answer as a solution."""

import io
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from benchmarks.problem import Problem, Solution, feature_names, numeric_names

PARQUET = "application/vnd.apache.parquet"


def row_fields(problem: Problem, task: str) -> dict[str, np.ndarray]:
    fields = {"weights": problem.weights, "offset": problem.offset, "folds": problem.folds}
    return {
        name: values
        for name, values in fields.items()
        if values is not None and (name != "folds" or task in ("cv", "compare"))
    }


def table(problem: Problem, task: str = "path") -> pl.DataFrame:
    """A dense or categorical problem's columns."""
    columns: dict[str, Any] = dict(zip(numeric_names(problem), problem.X.T, strict=True))
    for j, codes in enumerate(() if problem.codes is None else problem.codes.T):
        columns[f"c{j}"] = pl.Series([f"L{level:05}" for level in range(codes.max() + 1)]).gather(codes)
    y = problem.y.astype(int) if problem.family["name"] in ("binomial", "multinomial") else problem.y
    return pl.DataFrame(columns | {"y": y} | row_fields(problem, task))


def parquet(frame: pl.DataFrame) -> bytes:
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def matrix(problem: Problem) -> dict[str, Any]:
    """A sparse problem's `data`, to send inline or to store."""
    X = problem.X.tocoo()
    return {"X": {"shape": X.shape, "rows": X.row, "cols": X.col, "values": X.data}, "y": problem.y}


def request(problem: Problem, task: str, data: dict[str, Any] | None = None) -> dict[str, Any]:
    """The request on the stored `table(problem, task)` or `matrix(problem)`, or with the latter inline."""
    body: dict[str, Any] = {"method": problem.method, "family": problem.family}
    if sparse.issparse(problem.X):
        body |= {"data": data, "target": "y"} if data else {"data": matrix(problem)}
        body |= row_fields(problem, task)
    else:
        body |= {"data": data, "target": "y"} | {name: name for name in row_fields(problem, task)}
    if "folds" in body:
        body["folds"] = {"kind": "given", "ids": body["folds"]}
    if task in ("path", "cv"):
        body["lambdas"] = problem.lambdas
    if problem.codes is not None:
        body["standardize"] = "columns"  # as the peers scale their dummies
    if problem.bounds is not None:
        body["bounds"] = dict.fromkeys(feature_names(problem), problem.bounds)  # infinity is sent as null
    return body


def solution(problem: Problem, answer: dict[str, Any]) -> Solution:
    """The path in an answer, or its one fit: in a comparison, the lasso's."""
    answer = next((each for each in answer.get("methods", ()) if each["label"] == "lasso"), answer)
    fit = answer.get("fit", answer)
    lambdas = np.array(fit["lambdas"] if "intercepts" in fit else [fit.get("lambda") or 0.0])
    intercepts = _by_class(fit["intercepts"] if "intercepts" in fit else fit["intercept"], len(lambdas))
    coefficients = np.zeros((len(lambdas), 1 + len(names := feature_names(problem)), intercepts.shape[1]))
    coefficients[:, 0] = intercepts
    positions = {name: j for j, name in enumerate(names, start=1)}
    for name, values in fit["coefficients"].items():
        coefficients[:, positions[name]] = _by_class(values, len(lambdas))
    return Solution(lambdas, coefficients)


def _by_class(values: Any, count: int) -> np.ndarray:
    """Lambda × class, from numbers or `{label: value}`, at one lambda or along a path."""
    if isinstance(values, dict):
        return np.column_stack([values[label] for label in sorted(values, key=lambda x: (len(x), x))])
    if isinstance(values, list) and isinstance(values[0], dict):
        return np.vstack([_by_class(value, 1) for value in values])
    return np.reshape(values, (count, 1))
