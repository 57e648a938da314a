"""From the features that a caller names to their encoding, learned from the training rows."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from solvers.design.encoding import INTERCEPT, Encoding, need_names, sources_of
from solvers.design.terms import Categorical, Coding, Columns, Encoder, Interaction, Term
from solvers.design.terms.base import name_of
from solvers.kernels.gaps import known_mean
from solvers.kernels.parallel import chunks
from solvers.types.arrays import Floats, read_only
from solvers.types.errors import Refusal, quoted, repeated
from solvers.types.mapped import release
from solvers.types.table import Column, Labels, Table, is_missing


@np.errstate(all="ignore")
def learn_encoding(
    table: Table,
    features: Sequence[str | Term],
    weights: Floats,
    *,
    intercept: bool,
    unpenalized: Collection[str] | None,
) -> Encoding:
    """Learn from the rows of positive weight. `unpenalized` names features, or is None for all."""
    if table.run_of(features) and not table.incomplete and INTERCEPT not in table:
        return Encoding(features)  # type: ignore[arg-type]
    fills = learn_fills(table, table.incomplete.intersection(sources_of(features)), weights, features)
    columns, terms = Columns(table, fills), _as_terms(table, features)
    learned: list[str | Encoder] = list(terms)  # type: ignore[arg-type]
    needs_constant, width = not intercept, 0
    for at, term in enumerate(terms):
        if isinstance(term, str):
            continue
        coding = Coding(unpenalized is not None and term.name not in unpenalized, needs_constant)
        learned[at] = encoder = term.learn(columns, weights, coding)
        release(table.numbers)
        need_names(width := width + encoder.width)
        needs_constant &= not term.has_levels
    encoding = Encoding(learned, fills)
    names = [*encoding.names, INTERCEPT]
    if len(set(names)) < len(names):
        twice = repeated(names)
        message = (
            f"Two coefficients would be named {quoted(twice)}. List each feature once, or rename a column."
        )
        raise Refusal(message, "features")
    return encoding


def _as_terms(table: Table, features: Sequence[str | Term]) -> list[str | Term]:
    """The features spelled out: a text column is a category, and an interaction knows its neighbours."""

    def spelled(feature: str | Term) -> str | Term:
        return Categorical(feature) if isinstance(feature, str) and feature in table.labels else feature

    terms = list(map(spelled, features)) if table.labels else list(features)
    if Interaction not in set(map(type, terms)):
        return terms
    named: dict[str, list[str | Term]] = {}
    for term in terms:
        if not isinstance(term, Interaction):
            named.setdefault(name_of(term), []).append(term)
    named = {name: [spelled(name)] for name in table.labels} | named
    terms = [term.resolved(named) if isinstance(term, Interaction) else term for term in terms]
    present = {frozenset(term.interaction if isinstance(term, Interaction) else [term]) for term in terms}
    return [term.among(present) if isinstance(term, Interaction) else term for term in terms]


def learn_fills(
    table: Table, names: Collection[str], weights: Floats, features: Sequence[str | Term]
) -> dict[str, float | str]:
    """The heaviest level of each column that is read as a category; of others, the weighted mean."""
    fills: dict[str, float | str] = {}
    categories = _categories(features) if names else set()
    for name in sorted(names):
        column = table[name]
        fill = (
            _heaviest(column, weights)
            if isinstance(column, Labels) or name in categories
            else _mean(column, weights)
        )
        if fill is None:
            raise Refusal(f"Column '{name}' has no value to impute from. Leave it out of features.", "data")
        fills[name] = fill
    return fills


def _heaviest(column: Column, weights: Floats) -> float | str | None:
    if not (known := ~is_missing(column) & (weights > 0)).any():
        return None
    if isinstance(column, Labels):
        return column.levels[int(np.bincount(column.codes[known], weights[known]).argmax())]
    values, codes = np.unique(column[known], return_inverse=True)
    release(column)
    return float(values[np.bincount(codes, weights[known]).argmax()])


def _mean(column: Floats, weights: Floats) -> float | None:
    parts = []
    for rows in chunks(slice(0, len(column)), 1 << 20):
        parts.append(known_mean(read_only(column[rows]), read_only(weights[rows])))
        release(column)
    mean, weight = known_mean(*map(read_only, np.transpose(parts)))
    return mean if weight else None


def _categories(features: Iterable[str | Term]) -> set[str]:
    nested = [_categories(term.interaction) for term in features if isinstance(term, Interaction)]
    return {term.column for term in features if isinstance(term, Categorical)}.union(*nested)
