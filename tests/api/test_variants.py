"""A dataclass's options become a schema with no help from `app`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import pytest
from pydantic import create_model

from app.schemas.base import Schema
from app.schemas.encoding import to_json
from app.schemas.parsing import parse, validate
from app.schemas.variants import candidates_of, one_of, written
from solvers.types.errors import Refusal
from solvers.types.options import option


@dataclass(frozen=True)
class Rich:
    """Has every kind of option."""

    name = "rich"

    steps: int = option(2, description="A count.", ge=1)
    norm: float | Literal["inf"] = option("inf", description="A number or a word.", gt=1)
    groups: Mapping[str, tuple[str, ...]] | None = option(None, description="Names by name.")
    edges: tuple[tuple[str, str], ...] = option((), description="Pairs.")
    knots: list[float] | None = option(None, description="Numbers that are not tuned.", gt=0)


@dataclass(frozen=True)
class Pair:
    """Is known by its option."""

    name = "pair"

    pair: tuple[str, str] = option(description="Two names.")


REGISTRY = {"rich": Rich, "pair": Pair}
One = create_model("One", __base__=Schema, method=one_of(REGISTRY, "name", "method"))
Many = create_model("Many", __base__=Schema, method=candidates_of(REGISTRY, "name", "method"))


def test_options_survive_json():
    method = Rich(3, 2.0, {"g": ("a", "b")}, (("a", "b"),), [1.0])
    assert parse(to_json({"method": written(method, "name")}), One).method == method


def test_an_option_named_like_its_class_selects_it():
    assert validate({"method": {"pair": ["a", "b"]}}, One).method == Pair(("a", "b"))


def test_lists_of_numeric_options_expand_to_every_combination():
    method = {"name": "rich", "steps": [1, 2], "norm": [2, "inf"], "knots": [1, 2]}
    expected = [Rich(steps, norm, knots=[1, 2]) for steps in (1, 2) for norm in (2, "inf")]
    assert validate({"method": method}, Many).method == expected


@pytest.mark.parametrize(
    ("options", "at"),
    [
        ({"norm": 1}, ("norm",)),
        ({"knots": [1, 0]}, ("knots", 1)),
        ({"edges": [["a", 1]]}, ("edges", 0, 1)),
        ({"groups": {"g": "ab"}}, ("groups", "g")),
    ],
)
def test_types_and_bounds_hold_at_any_depth(options, at):
    with pytest.raises(Refusal) as refusal:
        validate({"method": {"name": "rich", **options}}, One)
    assert refusal.value.at == ("method", *at)
