"""Types of fields that several requests and answers share."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Raw
from pydantic import Field, Strict

from app.schemas.data import Data, InlineData
from app.schemas.parsing import undecoded
from app.schemas.variants import candidates_of, one_of
from solvers.design.regions import Regions
from solvers.design.terms import ENCODERS, TERMS, Encoder, Term
from solvers.families import FAMILIES, Family
from solvers.methods import METHODS
from solvers.path.folds import FOLDS, Folds, Random
from solvers.path.method import Method

Label = bool | int | float | str
NonNegative = Annotated[float, Field(ge=0)]
Interval = Annotated[tuple[float | None, float | None], Strict(False)]

# These types are built at run time. A type checker is told what each one validates to.
if TYPE_CHECKING:
    MethodField = Method
    CandidatesField = list[Method]
    FamilyField = Family
    TermField = Term
    EncoderField = Encoder
    FoldsField = Folds
    DataField = Raw
    InlineDataField = Raw
    PerRowField = Raw | None
else:
    MethodField = one_of(METHODS, "name", "method")
    CandidatesField = candidates_of(METHODS, "name", "method")
    FamilyField = one_of(FAMILIES, "name", "family")
    TermField = one_of(TERMS, "basis", "term", by_name=False)
    EncoderField = one_of(ENCODERS | {Regions.basis: Regions}, "basis", "encoder", by_name=False)
    FoldsField = one_of(FOLDS, "kind", "folds", by_count=Random)
    DataField = undecoded(Data)
    InlineDataField = undecoded(InlineData)
    PerRowField = undecoded(str | list[float | None] | None)
