"""A model's coefficients as a table that a spreadsheet opens."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

import numpy as np

from solvers.design.encoding import INTERCEPT
from solvers.design.regions import Between, Regions
from solvers.design.terms import Encoder, Intervals, Levels
from solvers.design.terms.base import name_of, names_of
from solvers.design.terms.polynomials import Powers
from solvers.model import Model
from solvers.types.table import label_of

# What a spreadsheet would take for a formula, a number or a date. Leading apostrophes get one more.
_NOT_TEXT = re.compile(r"[=+\-@'\s]|[\W\d_]*([eE][\W\d]+)?\Z")


def coefficient_csv(model: Model, labels: Sequence[str], dates: Collection[str]) -> str:
    """A multinomial model has a column for each of `labels`. Reference levels are listed, with no effect."""
    encoding, link = model.encoding, model.family.link_name
    rows = [(INTERCEPT, INTERCEPT, "")]
    for feature in encoding.features:
        rows += [(name_of(feature), name, meaning) for name, meaning in _meanings(feature, dates)]
    known = dict(zip(encoding.names, model.coefficients.T.tolist(), strict=True))
    known[INTERCEPT], nothing = model.intercepts.tolist(), [0.0] * len(model.intercepts)
    values = np.array([known.get(name, nothing) for _, name, _ in rows])
    titles = [f"coefficient[{label}]" for label in labels] if len(nothing) > 1 else ["coefficient"]
    if len(nothing) == 1 and link in ("log", "logit"):
        titles.append("relativity" if link == "log" else "odds_ratio")
        with np.errstate(over="ignore"):
            values = np.hstack([values, np.exp(values)])
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["term", "name", *titles, "meaning"])
    for (term, name, meaning), numbers in zip(rows, values.tolist(), strict=True):
        writer.writerow([_as_text(term), _as_text(name), *numbers, _as_text(meaning)])
    return out.getvalue()


def _meanings(feature: str | Encoder, dates: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each row's name, and what that leaves unsaid."""
    names = names_of(feature)
    meanings = [""] * len(names)
    if isinstance(feature, Levels):
        names = feature.level_names
        meanings = ["reference" * (level == feature.reference) for level in feature.levels]
    elif isinstance(feature, Intervals):
        names, ends = feature.level_names, [-np.inf, *feature.cuts, np.inf]
        meanings = [Between(*pair).text(feature.column, dates) for pair in pairwise(ends)]
    elif isinstance(feature, Powers):
        x = f"({feature.column} + {label_of(feature.shift)})" if feature.shift else feature.column
        pairs = zip(feature.powers, feature.logarithms, strict=True)
        meanings = [
            " * ".join([f"{x}^{power:g}"] * (power != 0) + [f"log({x})"] * times) for power, times in pairs
        ]
    elif isinstance(feature, Regions):
        meanings = feature.rules(dates)
    return zip(names, meanings, strict=True)


def _as_text(cell: str) -> str:
    return f"'{cell}" if cell and _NOT_TEXT.match(cell) else cell
