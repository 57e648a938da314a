"""The forms of `data`, for the OpenAPI document. `app.tables.inline` does the decoding."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Cell = float | str | bool | None


class _Form(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Inline(_Form):
    totals: Literal["error", "keep"] = Field(
        "error", description="A fit refuses a row that looks like the total of others, unless this is `keep`."
    )


class ColumnsData(_Inline):
    """A table by columns: the quickest form to send inline."""

    columns: dict[str, list[Cell]] = Field(
        description="Each column's values, all of one type. Text is a category or a date; null is missing."
    )


class RecordsData(_Inline):
    """A table by rows."""

    records: list[dict[str, Cell]] = Field(
        description="One object a row, each with the same names. Null is a missing value."
    )


class DatasetData(_Form):
    """A table that was uploaded earlier."""

    dataset: str = Field(description="The `id` that `POST /v1/datasets` answered with.")


class SparseMatrix(_Form):
    """The cells that are not zero, each given once."""

    shape: tuple[int, int] = Field(description="The number of rows and of columns.")
    rows: list[int] = Field(description="Each cell's row, counting from 0.")
    cols: list[int] = Field(description="Each cell's column, counting from 0.")
    values: list[float | None] = Field(description="Each cell's value. Null is missing.")


class MatrixData(_Inline):
    """A numeric matrix and its response."""

    X: list[list[float | None]] | SparseMatrix = Field(description="Rows of numbers, or a sparse matrix.")
    y: list[Cell] | None = Field(None, description="The response, one value a row. Not needed to predict.")
    feature_names: list[str] | None = Field(None, description="The columns' names: x0, x1, … by default.")


InlineData = ColumnsData | RecordsData | MatrixData
Data = ColumnsData | RecordsData | DatasetData | MatrixData
