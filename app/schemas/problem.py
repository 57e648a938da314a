"""The shape of an error. `app.problems` writes it."""

from pydantic import Field

from app.schemas.base import Schema


class Fault(Schema):
    """One thing that is wrong with a request."""

    pointer: str = Field(description="A JSON pointer to the field at fault; empty for the whole request.")
    message: str = Field(description="The cause and the way out. Rows are counted from 0.")


class Problem(Schema):
    """An RFC 9457 problem."""

    title: str = Field(description="The name of the HTTP status.")
    status: int = Field(description="The HTTP status.")
    detail: str = Field(description="The messages of `errors`, joined.")
    errors: list[Fault] = Field(description="What is wrong, and where.")
