"""What all schemas share: strict types, and unknown fields refused with the nearest known name."""

from collections.abc import Collection
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from solvers.types.errors import nearest, quoted

# Names from other tools, whose counterparts here are not spelled alike.
_FOREIGN = {
    "alpha": "`alpha` means different things in other tools. For glmnet's mix of the two penalties, use "
    '`l1_ratio`, as in "method": {"name": "elastic_net", "l1_ratio": 0.5}. For scikit-learn\'s strength of '
    "the penalty, use `lambda`, on the scale that `convention` sets.",
}
_SYNONYMS = {
    "alphas": "lambdas",
    "cv": "folds",
    "fit_intercept": "intercept",
    "foldid": "folds",
    "logistic": "binomial",
    "lower_limits": "bounds",
    "random_state": "seed",
    "response": "target",
    "sample_weight": "weights",
    "thresh": "tolerance",
    "tol": "tolerance",
    "type_measure": "metric",
    "upper_limits": "bounds",
}


def fault(message: str, *at: str | int) -> PydanticCustomError:
    """An error for a validator to raise. `at` leads from the validated value to the fault."""
    return PydanticCustomError("refusal", "{message}", {"at": at, "message": message})


def unknown(what: str, name: str, known: Collection[str]) -> str:
    spelling = name[:80].lower().replace(".", "_")
    hint = nearest(_SYNONYMS.get(spelling, spelling), known) or f" Known here: {quoted(list(known), 30)}."
    return f"Unknown {what} {quoted([name])}.{hint}"


class Schema(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, frozen=True)

    @classmethod
    @cache
    def names(cls) -> dict[str, None]:
        """The fields as JSON spells them, in order."""
        return dict.fromkeys(field.alias or name for name, field in cls.model_fields.items())

    @classmethod
    def refuse_field(cls, name: str) -> str:
        return _FOREIGN.get(name) or unknown("field", name, cls.names())

    @model_validator(mode="before")
    @classmethod
    def _only_known_fields(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            raise fault("Expected a JSON object.")
        known = cls.names()
        for name in fields:
            if name not in known:
                raise fault(cls.refuse_field(name), name)
        return fields


class Notice(Schema):
    """Something to know before relying on an answer."""

    code: str = Field(description="A stable name for the kind of warning.")
    message: str = Field(description="What happened, and what to do about it.")


class Answer(Schema):
    warnings: list[Notice] = Field(description="What to know before relying on this answer.")
