"""What the dataset routes take and answer with."""

from typing import Literal

from pydantic import BaseModel, Field

from app.schemas.base import Schema
from app.schemas.options import InlineDataField
from app.tables.source import Kind


class DatasetRequest(Schema):
    """A table to store, as a fit would take it inline."""

    data: InlineDataField = Field(description="The table. A matrix's `y` is stored as the column `y`.")

    @classmethod
    def refuse_field(cls, name: str) -> str:
        return f'{super().refuse_field(name)} Send a table as {{"data": ...}}, as a fit takes it.'


class ColumnSummary(BaseModel):
    name: str = Field(description="The name to use in `target`, `features` and the like.")
    type: Literal["number", "category", Kind] = Field(
        description="How the column was read. A `number`, `category` or `boolean` is a feature by default, "
        "and `row_labels` are skipped. Any other type is a feature only if `features` lists it."
    )
    missing: int = Field(description="How many rows have no value.")
    n_levels: int | None = Field(description="How many different texts a text column has.")
    preview: list[float | str | bool | None] = Field(description="The first five values, as they were read.")


class DatasetOutline(BaseModel):
    id: str = Field(description='Use it as `{"data": {"dataset": id}}`. The same table gets the same id.')
    n_rows: int = Field(description="The number of rows of data.")
    n_columns: int = Field(description="The number of columns.")


class Dataset(DatasetOutline):
    columns: list[ColumnSummary] = Field(description="Every column, in the file's order.")
    warnings: list[dict[str, str]] = Field(description="Always empty: what is in doubt is refused.")


class DatasetList(BaseModel):
    datasets: list[DatasetOutline] = Field(description="The stored datasets, in the order of their ids.")
    next: str | None = Field(description="The `after` that gives the next page, if there is one.")
    warnings: list[dict[str, str]] = Field(description="Always empty.")
