"""Exporting a model."""

from typing import Literal

from pydantic import Field

from app.schemas.base import Schema
from app.schemas.model import ModelField


class ExportRequest(Schema):
    """A model, and the form to write it in."""

    model: ModelField = Field(description="The `model` that a fit answered with, or a saved model's id.")
    format: Literal["csv", "sql"] = Field(
        "csv", description="A table of the coefficients, or an expression that scores a table's rows."
    )
    dialect: Literal["sqlite", "postgresql"] = Field("sqlite", description="For `sql`: the database.")
    scale: Literal["response", "link"] = Field(
        "response", description="For `sql`: as in `/v1/predict`, `link` gives the linear predictor."
    )
