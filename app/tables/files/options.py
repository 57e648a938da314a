"""What a caller can say about a file to settle what it leaves ambiguous."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from app.tables.dates import DateOrder

Decimal = Literal["point", "comma"]


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    charset: str | None = Field(
        None, description="A text file's encoding, such as `windows-1252`, when it is not UTF-8."
    )
    delimiter: Literal["comma", "semicolon", "tab", "pipe", "space"] | None = Field(
        None, description="What separates cells. All but `space` are recognized unaided."
    )
    decimal: Decimal | None = Field(
        None, description="The decimal mark: `1,234` is 1234 with `point`, and 1.234 with `comma`."
    )
    dates: DateOrder | None = Field(None, description="How to read a date such as `01/02/2024`.")
    sheet: str | None = Field(None, description="The name of the sheet, when a workbook has several.")
    header_row: int | None = Field(
        None, ge=0, le=1000, description="The row of column names, counting from 1. With 0 they are x0, x1, …"
    )
    footer_rows: int | None = Field(
        None, ge=0, le=1000, description="How many rows to leave out at the end, such as totals and notes."
    )
    totals: Literal["error", "drop", "keep"] = Field(
        "error", description="What to do with rows that look like totals or subtotals of other rows."
    )
    short_rows: Literal["error", "pad"] = Field(
        "error", description="With `pad`, the cells that a short row lacks at its end are missing values."
    )
    missing: list[str] = Field([], description="More spellings of a missing value, such as `-999`.")
    text: list[str] = Field([], description="Columns to keep as categories, exactly as they are written.")
