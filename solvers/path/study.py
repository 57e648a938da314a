"""What a caller asks to have modelled, whatever the method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from solvers.design.terms import Term
from solvers.families import Family, Gaussian
from solvers.path.folds import Folds, Random
from solvers.types.table import Column, Table

Convention = Literal["glmnet", "mean", "rss"]


@dataclass(frozen=True, eq=False)
class Study:
    """Per-row values are as the caller gave them, unchecked; `Sample.of` checks them.

    `fold_key` is the column that the folds' `key_field` names. `column_names` maps a role ("target",
    "weights", "offset", "exposure", "folds") to its column's name, for messages. `dates` names the
    columns whose numbers are days since 1970.
    """

    table: Table
    features: Sequence[str | Term]
    response: Column
    weights: Column | None = None
    offset: Column | None = None
    exposure: Column | None = None
    family: Family = field(default_factory=Gaussian)
    convention: Convention = "glmnet"
    standardize: bool | Literal["columns"] = True
    intercept: bool = True
    penalty_factors: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    missing: Literal["error", "drop", "impute"] = "error"
    seed: int = 0
    folds: Folds = field(default_factory=Random)
    fold_key: Column | None = None
    column_names: Mapping[str, str] = field(default_factory=dict)
    dates: Sequence[str] = ()
