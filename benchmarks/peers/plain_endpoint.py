"""The endpoint that a team would write for itself, with FastAPI, pandas and scikit-learn."""

import argparse
import uuid
from typing import Any

import pandas as pd
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel, Field
from sklearn.linear_model import Lasso, LassoCV
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

app = FastAPI()
saved: dict[str, Pipeline] = {}


class Data(BaseModel):
    columns: dict[str, list[float]]


class Request(BaseModel):
    data: Data
    target: str
    lambda_: float = Field(1.0, alias="lambda")
    lambdas: list[float] | None = None
    save: bool = False


class Scoring(BaseModel):
    model: str
    data: dict[str, list[dict[str, float]]]


def fitted(model: Any, frame: pd.DataFrame, target: str) -> dict[str, Any]:
    y, scaler = frame.pop(target), StandardScaler()
    slopes = model.fit(scaler.fit_transform(frame), y).coef_ / scaler.scale_
    return {
        "lambda": float(model.alpha_ if isinstance(model, LassoCV) else model.alpha),
        "intercept": float(model.intercept_ - slopes @ scaler.mean_),
        "coefficients": dict(zip(frame.columns, slopes.tolist(), strict=True)),
    }


@app.get("/readyz")
def ready() -> bool:
    return True


@app.post("/v1/fit")
def fit(request: Request) -> dict[str, Any]:
    if request.save:
        frame, model_id = pd.DataFrame(request.data.columns), uuid.uuid4().hex
        y = frame.pop(request.target)
        saved[model_id] = make_pipeline(StandardScaler(), Lasso(request.lambda_)).fit(frame, y)
        return {"model_id": model_id}
    return fitted(Lasso(request.lambda_), pd.DataFrame(request.data.columns), request.target)


@app.post("/v1/predict")
def predict(request: Scoring) -> dict[str, Any]:
    return {"predictions": saved[request.model].predict(pd.DataFrame(request.data["records"])).tolist()}


@app.post("/v1/cv")
def cv(request: Request) -> dict[str, Any]:
    frame = pd.DataFrame(request.data.columns)
    model = LassoCV(alphas=request.lambdas, cv=PredefinedSplit(frame.pop("folds")))
    return {"fit": fitted(model, frame, request.target)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int)
    uvicorn.run(app, port=parser.parse_args().port, log_level="warning")
