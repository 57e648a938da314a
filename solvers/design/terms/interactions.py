"""Products of terms."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from solvers.design.terms.base import (
    Coding,
    Columns,
    Compound,
    Encoder,
    Feature,
    Indicators,
    Term,
    name_of,
    names_of,
)
from solvers.design.terms.categories import Categorical, Category, Intervals, Levels, Steps
from solvers.design.terms.polynomials import FractionalPolynomial, Orthogonal, Polynomial, Powers
from solvers.design.terms.splines import BSplines, NaturalSpline, NaturalSplines, Spline
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.errors import Notice, Refusal, TooLarge, quoted
from solvers.types.options import option

MOST_FACTORS = 6
MOST_COLUMNS = 1_000_000

Factor = str | Categorical | Polynomial | Steps | Spline | NaturalSpline | FractionalPolynomial
LearnedFactor = str | Levels | Orthogonal | Intervals | BSplines | NaturalSplines | Powers


@dataclass(frozen=True)
class Product(Compound):
    """An interaction: every product of one column of each factor. A bare name is a numeric column."""

    basis = "interaction"

    factors: tuple[LearnedFactor, ...] = option(description="The terms, with what they learned.")
    cells: tuple[tuple[str, ...], ...] = option(
        description="The combinations of levels that have columns, with a level of each factor that is a "
        "category. With no such factor, it is one empty combination."
    )

    def __post_init__(self) -> None:
        _require_factors(self.factors, "factors")
        known = [set(category.coded) for category in self.categories]
        fits = (
            len(cell) == len(known) and all(map(set.__contains__, known, cell, strict=True))
            for cell in self.cells
        )
        if not all(fits) or len(set(self.cells)) < len(self.cells) or not (known or self.cells):
            raise Refusal("`cells` must list combinations of the factors' levels, each once.", "cells")
        if max(len(self.cells), 1) * self.values_per_row > MOST_COLUMNS:
            raise TooLarge(f"The interaction {quoted([self.name])} has over {MOST_COLUMNS:,} columns.")

    @property
    def parents(self) -> tuple[str, ...]:
        return tuple(map(name_of, self.factors))

    @property
    def name(self) -> str:
        return ":".join(self.parents)

    @property
    def parts(self) -> tuple[str | Encoder, ...]:
        return self.factors

    @cached_property
    def categories(self) -> list[Category]:
        return [factor for factor in self.factors if isinstance(factor, Category)]

    @cached_property
    def numeric(self) -> list[str | Encoder]:
        return [factor for factor in self.factors if not isinstance(factor, Category)]

    @property
    def width(self) -> int:
        return len(self.cells) * self.values_per_row

    @property
    def is_category(self) -> bool:
        return not self.numeric

    @property
    def values_per_row(self) -> int:
        return prod(len(names_of(factor)) for factor in self.numeric)

    @property
    def names(self) -> list[str]:
        """Cell by cell, and within a cell the last numeric factor varies fastest."""
        template = [None if isinstance(factor, Category) else names_of(factor) for factor in self.factors]
        names: list[str] = []
        for levels in map(iter, self.cells):
            parts = [
                own or [f"{name}[{next(levels)}]"] for name, own in zip(self.parents, template, strict=True)
            ]
            names += map(":".join, product(*parts))
        return names

    def encode(self, columns: Columns) -> Floats | Indicators:
        values = None
        for factor in self.numeric:
            own = (
                columns.numeric(factor)[None]
                if isinstance(factor, str)
                else np.asarray(factor.encode(columns))
            )
            values = own if values is None else (values[:, None] * own).reshape(-1, own.shape[1])
        if not self.categories:
            return np.asarray(values)
        return Indicators(self._cell_of(columns)[0], values)

    def outside(self, columns: Columns) -> dict[str, Mask]:
        novel = {self.name: self._cell_of(columns)[1]} if len(self.categories) > 1 else {}
        return super().outside(columns) | novel

    def _cell_of(self, columns: Columns) -> tuple[Ints, Mask]:
        """Each row's cell or -1, and the rows whose levels all have columns, but never came together."""
        places = [{level: k for k, level in enumerate(category.coded)} for category in self.categories]
        cells = [
            np.array([place[cell[k]] for cell in self.cells], np.int64) for k, place in enumerate(places)
        ]
        keys = _keys(self.categories, cells)
        rows = _keys(self.categories, [category.encode(columns).codes for category in self.categories])
        order = np.argsort(keys)
        found = np.append(order, -1)[np.searchsorted(keys[order], rows)]
        known = np.append(keys, -1)[found] == rows
        return np.where(known, found, -1), ~known & (rows >= 0)


@dataclass(frozen=True)
class Interaction(Term):
    """The products of two or more terms' columns."""

    basis = "interaction"

    interaction: tuple[Factor, ...] = option(
        description="Terms, or names. A name stands for the feature of that name, or else for the column."
    )
    # The factors without which it is still a feature of the model. It is no option: `among` sets it.
    margins: frozenset = frozenset()

    def __post_init__(self) -> None:
        _require_factors(self.interaction, "interaction")

    @property
    def name(self) -> str:
        return ":".join(self.sources)

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(map(name_of, self.interaction))

    @property
    def learned_in_folds(self) -> bool:
        return any(not isinstance(factor, str) and factor.learned_in_folds for factor in self.interaction)

    def resolved(self, named: Mapping[str, Sequence[str | Term]]) -> Interaction:
        """With each name replaced by the feature that bears it."""
        factors: list = []
        for factor in self.interaction:
            meanings = named.get(factor, [factor]) if isinstance(factor, str) else [factor]
            if len(meanings) > 1:
                raise Refusal(
                    f"In the interaction {quoted([self.name])}, {quoted([factor])} could be any of "
                    f"{len(meanings)} features. Write the term itself in its place.",
                    "features",
                )
            factors += meanings
        return replace(self, interaction=tuple(factors))

    def among(self, present: Collection[frozenset]) -> Interaction:
        """`present` holds the factors of each feature. As in R, a category keeps all its levels unless the
        product of the other factors is a feature too, which then stands for its reference level."""
        whole = frozenset(self.interaction)
        return Interaction(self.interaction, frozenset(f for f in whole if whole - {f} in present))

    def learn(self, columns: Columns, weights: Floats, coding: Coding) -> Product:
        factors = [
            f
            if isinstance(f, str)
            else f.learn(columns, weights, Coding(coding.penalized, f not in self.margins))
            for f in self.interaction
        ]
        categories = [factor for factor in factors if isinstance(factor, Category)]
        if not categories:
            return Product(tuple(factors), ((),))
        keys = np.unique(_keys(categories, [category.encode(columns).codes for category in categories]))
        levels = [np.array(category.coded, object) for category in categories]
        codes = np.unravel_index(keys[keys >= 0], list(map(len, levels)))
        return Product(tuple(factors), tuple(zip(*map(np.take, levels, codes, strict=True), strict=True)))

    def notices(self, learned: Encoder) -> list[Notice]:
        assert isinstance(learned, Product)
        pairs = zip(self.interaction, learned.factors, strict=True)
        return [
            notice
            for term, encoder in pairs
            if isinstance(term, Term) and isinstance(encoder, Encoder)
            for notice in term.notices(encoder)
        ]


def _keys(categories: Sequence[Category], codes: Sequence[Ints]) -> Ints:
    """One number for each combination of codes, or -1 where one of them is."""
    sizes = [len(category.coded) for category in categories]
    if prod(sizes) >= 2**62:
        raise TooLarge("An interaction's categories have too many combinations of levels.", "features")
    keys, absent = np.zeros(len(codes[0]), np.int64), np.zeros(len(codes[0]), bool)
    for size, code in zip(sizes, codes, strict=True):
        keys = keys * size + code
        absent |= code < 0
    return np.where(absent, -1, keys)


def _require_factors(factors: Sequence[str | Feature], field: str) -> None:
    if not 2 <= len(factors) <= MOST_FACTORS or len(set(map(name_of, factors))) < len(factors):
        raise Refusal(
            f"An interaction takes 2 to {MOST_FACTORS} terms, each of another column. For a column's "
            "square, use a polynomial.",
            field,
        )
