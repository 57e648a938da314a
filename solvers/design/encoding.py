"""The features of a model, and the design that they make of a table."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.sparse import csr_array, hstack

from solvers.design.blocks import Block, Dense, Sparse
from solvers.design.matrix import Design
from solvers.design.terms import Categorical, Coding, Encoder, Indicators, Term
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.errors import Refusal, nearest, quoted
from solvers.types.lazy import lazy
from solvers.types.table import Column, Labels, Table, as_labels, is_missing, label_of

INTERCEPT = "(Intercept)"

Fills = Mapping[str, float | str]


@dataclass(frozen=True, eq=False)
class Encoding:
    """All that scoring needs of the features: a bare name is a numeric column, used as it is.

    `fills` holds the values that stand in for missing ones.
    """

    features: Sequence[str | Encoder]
    fills: Fills = field(default_factory=dict)

    @lazy
    def encoders(self) -> dict[int, Encoder]:
        """The features that are not bare columns, by their position."""
        if set(map(type, self.features)) <= {str}:
            return {}
        return {at: feature for at, feature in enumerate(self.features) if not isinstance(feature, str)}

    @lazy
    def bare(self) -> list[str]:
        return [feature for feature in self.features if isinstance(feature, str)]

    @lazy
    def starts(self) -> Ints:
        """Where each feature's columns start, and at last their count."""
        widths = np.ones(len(self.features), np.int64)
        widths[list(self.encoders)] = [len(encoder.names) for encoder in self.encoders.values()]
        return np.concatenate([[0], widths.cumsum()])

    @lazy
    def names(self) -> list[str]:
        """A name for each column of the design."""
        if not self.encoders:
            return self.bare
        return [name for f in self.features for name in ([f] if isinstance(f, str) else f.names)]

    @lazy
    def term_names(self) -> list[str]:
        return [feature if isinstance(feature, str) else feature.name for feature in self.features]

    @lazy
    def sources(self) -> list[str]:
        """The table's columns that it reads."""
        return sources_of(self.features)

    def span(self, position: int) -> slice:
        """The design's columns for the feature at this position."""
        return slice(int(self.starts[position]), int(self.starts[position + 1]))

    def columns_named(self, name: str, *at: str | int) -> slice:
        """The design's columns that a term's or a coefficient's name stands for."""
        if name not in self._spans:
            raise Refusal(f"There is no feature {quoted([name])}.{nearest(name, self._spans)}", *at)
        return self._spans[name]

    def column(self, table: Table, name: str) -> Column:
        return filled(table, self.fills, name)

    def design(self, table: Table) -> tuple[Design, list[slice]]:
        """The unscaled design, which reads the table in place where it can, and its categories' columns."""
        computed = {at: encoder.encode(partial(self.column, table)) for at, encoder in self.encoders.items()}
        stored = np.ones(len(self.features), bool)
        stored[list(computed)] = False
        picks = np.zeros(len(self.features), np.int64)
        picks[stored] = np.fromiter(map(table.positions.__getitem__, self.bare), np.int64, len(self.bare))
        for at in np.flatnonzero(stored & _must_be_copied(table)[picks]).tolist():
            computed[at] = np.asarray(self.column(table, str(self.features[at])))[None]
            stored[at] = False

        dense = {at: part for at, part in sorted(computed.items()) if not isinstance(part, Indicators)}
        levels = {at: part for at, part in computed.items() if isinstance(part, Indicators)}
        parts: list[tuple[Block, Ints]] = []
        sparse: list[tuple[csr_array, Ints]] = []
        if stored.any() and isinstance(table.numbers, csr_array):
            sparse.append((table.numbers[picks[stored]].T.tocsr(), self.starts[:-1][stored]))
        elif stored.any():
            parts.append((Dense.of(table.numbers, picks[stored]), self.starts[:-1][stored]))
        if dense:
            parts.append((Dense.of(np.concatenate(list(dense.values()))), self._places(dense)))
        if levels:
            widths = np.diff(self.starts)[list(levels)]
            sparse.append((_indicator_matrix(list(levels.values()), widths), self._places(levels)))
        if sparse:
            parts.append(_one_block(sparse))
        design = Design(table.n_rows, [block for block, _ in parts], [place for _, place in parts])
        return design, [self.span(at) for at in levels]

    def _places(self, positions: Iterable[int]) -> Ints:
        return np.concatenate([np.arange(self.starts[at], self.starts[at + 1]) for at in positions])

    @lazy
    def _spans(self) -> dict[str, slice]:
        spans = {name: slice(j, j + 1) for j, name in enumerate(self.names)}
        return spans | {encoder.name: self.span(at) for at, encoder in self.encoders.items()}


def learn_encoding(
    table: Table,
    features: Sequence[str | Term],
    weights: Floats,
    *,
    intercept: bool,
    unpenalized: Collection[str] | None,
) -> Encoding:
    """Learn from the rows of positive weight. `unpenalized` names features, or is None for all."""
    fills = learn_fills(table, table.incomplete.intersection(sources_of(features)), weights)
    learned: list[str | Encoder] = list(features)  # type: ignore[arg-type]
    needs_constant = not intercept
    for at, feature in enumerate(features):
        if isinstance(feature, str) and feature not in table.labels:
            continue
        term = Categorical(feature) if isinstance(feature, str) else feature
        coding = Coding(unpenalized is not None and term.name not in unpenalized, needs_constant)
        learned[at] = term.learn(partial(filled, table, fills), weights, coding)
        needs_constant &= not term.has_levels
    encoding = Encoding(learned, fills)
    names = [*encoding.names, INTERCEPT]
    if len(set(names)) < len(names):
        twice = [name for name, count in Counter(names).items() if count > 1]
        message = (
            f"Two coefficients would be named {quoted(twice)}. List each feature once, or rename a column."
        )
        raise Refusal(message, "features")
    return encoding


def learn_fills(table: Table, names: Iterable[str], weights: Floats) -> dict[str, float | str]:
    """The weighted mean of each numeric column, and the heaviest level of each text column."""
    fills: dict[str, float | str] = {}
    for name in sorted(names):
        column = table[name]
        known = ~is_missing(column) & (weights > 0)
        if not known.any():
            raise Refusal(f"Column '{name}' has no value to impute from. Leave it out of features.", "data")
        if isinstance(column, Labels):
            fills[name] = column.levels[int(np.bincount(column.codes[known], weights[known]).argmax())]
        else:
            anchor = column[known.argmax()]  # so that a constant column stays exactly constant
            fills[name] = float(anchor + np.average(column[known] - anchor, weights=weights[known]))
    return fills


def filled(table: Table, fills: Fills, name: str) -> Column:
    column = table[name]
    if name not in table.incomplete:
        return column
    fill, missing = fills[name], is_missing(column)
    if not isinstance(fill, str) and not isinstance(column, Labels):
        return np.where(missing, fill, column)
    codes = np.zeros(len(column), np.int64)
    known = as_labels(column[~missing])
    codes[~missing] = known.codes
    levels = list(dict.fromkeys([*known.levels, label_of(fill)]))
    codes[missing] = levels.index(label_of(fill))
    return Labels(codes, levels)


def sources_of(features: Sequence[str | Term | Encoder]) -> list[str]:
    """The table's columns that these features read."""
    if set(map(type, features)) <= {str}:
        return list(features)  # type: ignore[arg-type]
    return list(dict.fromkeys(name for f in features for name in ((f,) if isinstance(f, str) else f.sources)))


def _must_be_copied(table: Table) -> Mask:
    """Numeric columns that cannot be read in place: those with gaps, and full ones of a sparse table,
    which may lie too far from zero to be centred implicitly."""
    copied = np.zeros(len(table.numeric_names) + 1, bool)
    copied[[table.positions[name] for name in table.incomplete if name in table.positions]] = True
    if isinstance(table.numbers, csr_array):
        copied[:-1] |= np.diff(table.numbers.indptr) > 0.9 * table.n_rows
    return copied


def _indicator_matrix(categories: Sequence[Indicators], widths: Ints) -> csr_array:
    columns = np.stack([category.codes.astype(np.int32, copy=False) for category in categories], axis=1)
    present = columns >= 0
    columns += (widths.cumsum() - widths).astype(np.int32)
    starts = np.concatenate([[0], present.sum(axis=1).cumsum()]).astype(np.int32)
    return csr_array((np.ones(starts[-1]), columns[present], starts), shape=(len(columns), widths.sum()))


def _one_block(parts: Sequence[tuple[csr_array, Ints]]) -> tuple[Sparse, Ints]:
    if len(parts) == 1:
        return Sparse.of(parts[0][0]), parts[0][1]
    places = np.concatenate([place for _, place in parts])
    order = np.argsort(places)
    return Sparse.of(hstack([matrix for matrix, _ in parts], format="csr")[:, order]), places[order]
