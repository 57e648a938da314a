"""Dates that stand for levels or labels, such as the quarter 2024Q1, and so stay text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from app.tables.dates import AmbiguousDate, iso_date, read_dates
from app.tables.source import Source
from solvers.design.terms import Categorical, Interaction, Term
from solvers.design.terms.base import Compound, Encoder
from solvers.design.terms.categories import Levels
from solvers.types.table import Labels


def categories_of(features: Sequence[str | Term]) -> set[str]:
    """The columns that these terms read as categories, and as nothing else."""
    categories: set[str] = set()
    others = {feature for feature in features if isinstance(feature, str)}
    for term in features:
        for part in term.interaction if isinstance(term, Interaction) else [term]:
            if not isinstance(part, str):
                (categories if isinstance(part, Categorical) else others).update(part.sources)
    return categories - others


def levels_of(features: Iterable[str | Encoder]) -> Iterator[tuple[str, Sequence[str]]]:
    """Each category of a model, with its levels."""
    for feature in features:
        if isinstance(feature, Levels):
            yield feature.column, feature.levels
        elif isinstance(feature, Compound):
            yield from levels_of(feature.parts)


def with_periods(source: Source, known: Mapping[str, Sequence[str]]) -> Source:
    """The source with the dates among these columns as text. A date takes the spelling of a known level."""
    dated = [name for name in known if source.kinds.get(name) in ("date", "unclear_date")]
    if not dated:
        return source
    labels = {name: _texts(source, name, known[name]) for name in dated if source.kinds[name] == "date"}
    kinds = {name: kind for name, kind in source.kinds.items() if name not in dated}
    return replace(source, table=replace(source.table, labels={**source.table.labels, **labels}), kinds=kinds)


def _texts(source: Source, name: str, levels: Sequence[str]) -> Labels:
    written, days = source.written_dates.get(name), np.asarray(source.table[name])
    if written is not None and (not levels or set(written.levels) <= set(levels)):
        return written
    spellings: dict[float, str] = {}
    for known in filter(None, [written.levels if written else (), levels]):
        with suppress(AmbiguousDate):
            spellings.update(zip(read_dates(pl.Series(known, dtype=pl.String)).tolist(), known, strict=True))
    distinct = np.unique(days[~np.isnan(days)])
    texts, ranks = np.unique(
        [spellings.get(day) or iso_date(day) for day in distinct.tolist()], return_inverse=True
    )
    # A missing day sorts last.
    return Labels(np.append(ranks, -1)[np.searchsorted(distinct, days)], texts.tolist())
