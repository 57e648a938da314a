"""A peer's least-squares path behind the least FastAPI that serves it, to show what HTTP costs any tool.

A table stays in memory with its dummies made, and the fit runs on the event loop: neither costs it anything.
"""

import argparse
import importlib
import io
import json
import uuid
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import uvicorn
from fastapi import FastAPI, Request
from pydantic import BaseModel

from benchmarks.problem import Problem, feature_names

app = FastAPI()
stored: dict[str, tuple[Problem, list[str]]] = {}


class PathRequest(BaseModel):
    data: dict[str, str]
    lambdas: list[float]


@app.get("/readyz")
async def ready() -> bool:
    return True


@app.post("/v1/datasets")
async def upload(request: Request) -> dict[str, str]:
    frame, name = pd.read_csv(io.BytesIO(await request.body())), uuid.uuid4().hex
    y, numbers = frame.pop("y").to_numpy(float), frame.select_dtypes("number")
    codes = [frame[column].factorize(sort=True)[0] for column in frame if column not in numbers]
    problem = Problem(np.asfortranarray(numbers), y, codes=np.array(codes).T if codes else None)
    stored[name] = Problem(problem.design, y), feature_names(problem)
    return {"id": name}


@app.post("/v1/path")
async def path(request: PathRequest) -> dict[str, Any]:
    problem, names = stored[request.data["dataset"]]
    solution = app.state.tool.path(replace(problem, lambdas=np.array(request.lambdas)), **app.state.options)
    intercepts, *slopes = solution.coefficients[:, :, 0].T.tolist()
    coefficients = dict(zip(names, slopes, strict=True))
    return {"lambdas": solution.lambdas.tolist(), "intercepts": intercepts, "coefficients": coefficients}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("script", type=Path)
    parser.add_argument("options", type=json.loads)
    parser.add_argument("--port", type=int)
    arguments = parser.parse_args()
    app.state.tool = importlib.import_module(f"benchmarks.peers.tools.{arguments.script.stem}")
    app.state.options = arguments.options
    warnings.simplefilter("ignore")  # kkt reports on convergence
    uvicorn.run(app, port=arguments.port, log_level="warning")
