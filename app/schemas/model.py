"""The portable model document, and scoring with it."""

from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, model_validator

from app.schemas.base import Answer, Schema, fault
from app.schemas.options import DataField, EncoderField, FamilyField, Label, PerRowField

FORMAT = "shrinkd.model"
VERSION = 1


class Needed(Schema):
    """Values, one a row, that the model was fitted with and that scoring needs too."""

    column: str | None = Field(
        None, description="The column that held them, or null if they came as an array."
    )


class ModelDocument(Schema):
    """All that scoring needs. It stays readable by every later release."""

    format: Literal["shrinkd.model"] = Field(description="Marks this as a model document.")
    version: Literal[1] = Field(description="The version of the document's format.")
    family: FamilyField = Field(description="The family, with its link.")
    classes: list[Label] | None = Field(
        None, description="The response's labels, if it has any. For binomial, the second is the event."
    )
    features: list[str | EncoderField] = Field(
        fail_fast=True,
        description="A name is a numeric column. An object is a term, with what it learned in training.",
    )
    intercept: float | dict[str, float] = Field(description="For multinomial, one for each label.")
    coefficients: dict[str, float | dict[str, float]] = Field(
        description="By name, in the data's units. For multinomial, each has a value for each label."
    )
    fills: dict[str, float | str] = Field(description="What stands in for a missing value, by column.")
    dates: list[str] = Field(description="The columns that hold dates, which count as days since 1970.")
    matrix_width: int | None = Field(
        None, description="If it was fitted on an `X` with no names: how many columns that had."
    )
    offset: Needed | None = Field(None, description="The offset that scoring needs, if any.")
    exposure: Needed | None = Field(None, description="The exposure that scoring needs, if any.")

    @model_validator(mode="before")
    @classmethod
    def _is_readable(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or fields.get("format") != FORMAT:
            raise fault("This is not a model document. Send the `model` field of a fit's answer, unchanged.")
        if type(fields.get("version")) is int and fields["version"] > VERSION:
            raise fault(f"This release reads model documents up to version {VERSION}. Upgrade it.", "version")
        return fields


def _id_or_document(model: Any) -> str | ModelDocument:
    return model if isinstance(model, str) else ModelDocument.model_validate(model)


ModelField = Annotated[str | ModelDocument, PlainValidator(_id_or_document, str | ModelDocument)]


class PredictRequest(Schema):
    """A model, and rows to score."""

    model: ModelField = Field(description="The `model` that a fit answered with, or a saved model's id.")
    data: DataField = Field(description="The rows to score. Columns are matched by name; others are ignored.")
    offset: PerRowField = Field(
        None, description="An array or a column name. Left out, it is the column that the fit used."
    )
    exposure: PerRowField = Field(
        None, description="An array or a column name. Left out, it is the column that the fit used."
    )
    scale: Literal["response", "link"] = Field(
        "response", description="`link` gives the linear predictor, with any offset and exposure in it."
    )
    unseen: Literal["error", "flag"] = Field(
        "error", description="Refuse a level that the model has not seen, or score it with no effect."
    )


class PredictAnswer(Answer):
    """Predictions, in the order of the rows."""

    predictions: list[float] | list[dict[str, float]] = Field(
        description="The mean response. For binomial, the event's probability; for multinomial, each label's."
    )
    labels: list[Label] | None = Field(None, description="For a model of classes: each row's likeliest.")
    unseen_rows: list[int] | None = Field(
        None, description="With `unseen` set to `flag`: the rows, counted from 0, that hold an unseen level."
    )


class SavedAnswer(Answer):
    """A model was stored."""

    model_id: str = Field(description="Use it as `model` in `/v1/predict`. One document always gets one id.")
