"""The features of a model, and the design that they make of a table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack

from solvers.design.blocks import Block, Dense, Sparse
from solvers.design.matrix import Design
from solvers.design.terms import Columns, Encoder, Indicators, Term
from solvers.design.terms.base import Fills, name_of, names_of
from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.errors import Refusal, TooLarge, nearest, quoted, repeated
from solvers.types.lazy import lazy
from solvers.types.mapped import spilled, spills
from solvers.types.table import Table
from solvers.types.watch import checkpoint, need_columns, need_memory

INTERCEPT = "(Intercept)"
MOST_COMPUTED = 500_000_000  # values of terms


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
        if are_bare(self.features):
            return {}
        return {at: feature for at, feature in enumerate(self.features) if not isinstance(feature, str)}

    @lazy
    def bare(self) -> list[str]:
        if not self.encoders:
            return list(self.features)  # type: ignore[arg-type]
        return [feature for feature in self.features if isinstance(feature, str)]

    @lazy
    def starts(self) -> Ints:
        """Where each feature's columns start, and at last their count."""
        starts = np.arange(len(self.features) + 1)
        if self.encoders:
            more = np.zeros(len(starts), np.int64)
            more[1:][list(self.encoders)] = [encoder.width - 1 for encoder in self.encoders.values()]
            starts += more.cumsum()
        return starts

    @lazy
    def names(self) -> list[str]:
        """A name for each column of the design."""
        if not self.encoders:
            return self.bare
        need_names(int(self.starts[-1]))
        return [name for f in self.features for name in names_of(f)]

    @lazy
    def positions(self) -> dict[str, int]:
        """Each coefficient's column in the design."""
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @lazy
    def term_names(self) -> list[str]:
        return list(map(name_of, self.features)) if self.encoders else self.bare

    @lazy
    def sources(self) -> list[str]:
        """The table's columns that it reads."""
        return sources_of(self.features)

    def span(self, position: int) -> slice:
        """The design's columns for the feature at this position."""
        return slice(int(self.starts[position]), int(self.starts[position + 1]))

    def columns_named(self, name: str, *at: str | int) -> slice:
        """The design's columns that a term's or a coefficient's name stands for."""
        if name in self._shared_names:
            message = f"Several features are named {quoted([name])}. Name their coefficients, or keep one."
            raise Refusal(message, *at)
        if name not in self._spans:
            raise Refusal(f"There is no feature {quoted([name])}.{nearest(name, self._spans)}", *at)
        return self._spans[name]

    def design(self, table: Table, rows: Ints | None = None) -> tuple[Design, list[slice]]:
        """The unscaled design, which reads the table in place where it can, and its categories' columns.

        `rows` are the caller's numbers for the table's rows.
        """
        if self.bare and not (self.encoders or table.incomplete) and isinstance(table.numbers, np.ndarray):
            return Design(
                table.n_rows, [Dense.of(table.numbers, table.places(self.bare))], [self.starts[:-1]]
            ), []
        values = table.n_rows * sum(encoder.values_per_row for encoder in self.encoders.values())
        if values > MOST_COMPUTED:
            message = f"The terms would take over {MOST_COMPUTED:,} values. Use smaller ones, or fewer rows."
            raise TooLarge(message, "features")
        stored = np.ones(len(self.features), bool)
        stored[list(self.encoders)] = False
        picks = np.zeros(len(self.features), np.int64)
        picks[stored] = table.places(self.bare)
        stored &= ~_must_be_copied(table)[picks]
        dense, computed, levels = self._computed(Columns(table, self.fills, rows), np.flatnonzero(~stored))
        parts: list[tuple[Block, Ints]] = []
        sparse: list[tuple[csr_array | csc_array, Ints]] = []
        if stored.any() and isinstance(table.numbers, csr_array):
            sparse.append((table.numbers[picks[stored]].T, self.starts[:-1][stored]))
        elif stored.any():
            parts.append((Dense.of(table.numbers, picks[stored]), self.starts[:-1][stored]))
        if dense:
            parts.append((Dense.of(computed), self._places(dense)))
        if levels:
            widths = np.diff(self.starts)[list(levels)]
            sparse.append((_indicator_matrix(list(levels.values()), widths), self._places(levels)))
        if sparse:
            parts.append(_one_block(sparse))
        design = Design(table.n_rows, [block for block, _ in parts], [place for _, place in parts])
        return design, [self.span(at) for at, part in levels.items() if part.values is None]

    @np.errstate(all="ignore")  # What overflows is refused later, by name.
    def _computed(self, columns: Columns, positions: Ints) -> tuple[list[int], Floats, dict[int, Indicators]]:
        """Which of these features are dense, and their columns; and the indicators of the others."""
        table, dense, levels = columns.table, [], {}
        counts = [self.encoders[at].values_per_row if at in self.encoders else 1 for at in positions.tolist()]
        in_file = spills(table.numbers, table.n_rows * sum(counts))
        held = max(counts) if in_file else sum(counts)
        need_memory(24 * table.n_rows * held, "the terms' columns")

        def pieces() -> Iterator[Floats]:
            for at in positions.tolist():
                feature = self.features[at]
                part = (
                    np.asarray(columns(feature))[None]
                    if isinstance(feature, str)
                    else feature.encode(columns)
                )
                if not isinstance(part, Indicators):
                    dense.append(at)
                    yield part
                elif self.starts[at + 1] > self.starts[at]:
                    levels[at] = part
                    entries = sum(self.encoders[other].values_per_row for other in levels) if in_file else 0
                    need_memory(24 * table.n_rows * (held + entries), "the terms' columns")

        if in_file:
            return dense, spilled(table.numbers, pieces(), table.n_rows), levels
        return dense, np.concatenate([np.empty((0, table.n_rows)), *pieces()]), levels

    def _places(self, positions: Iterable[int]) -> Ints:
        return np.concatenate([np.arange(self.starts[at], self.starts[at + 1]) for at in positions])

    @lazy
    def _shared_names(self) -> set[str]:
        return set(repeated(self.term_names)) if self.encoders else set()

    @lazy
    def _spans(self) -> dict[str, slice]:
        spans = {name: slice(j, j + 1) for j, name in enumerate(self.names)}
        return spans | {encoder.name: self.span(at) for at, encoder in self.encoders.items()}


def need_names(count: int) -> None:
    checkpoint()
    need_columns(count)
    need_memory(300 * count, "the coefficients' names")


def are_bare(features: Sequence[Any]) -> bool:
    """Whether all are names. Joining them tells that three times as soon as asking for their types."""
    try:
        "".join(features)
    except TypeError:
        return False
    return True


def sources_of(features: Sequence[str | Term | Encoder]) -> list[str]:
    """The table's columns that these features read."""
    if are_bare(features):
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
    """Every row starts with its entries for each category. Those of a level with no column are dropped."""
    counts = [1 if category.values is None else len(category.values) for category in categories]
    shape = n, width = len(categories[0].codes), sum(counts)
    columns, values = np.empty(shape, np.int32), np.ones(shape)
    first, entry, has_gaps = 0, 0, False
    for category, count, own in zip(categories, counts, widths.tolist(), strict=True):
        entries = slice(entry, entry := entry + count)
        np.add(
            category.codes * count,
            np.arange(first, first + count, dtype=np.int32)[:, None],
            columns.T[entries],
        )
        if category.values is not None:
            values[:, entries] = category.values.T
        if (absent := category.codes < 0).any():
            values[absent.nonzero()[0], entries], has_gaps = 0, True
        first += own
    starts = np.arange(0, values.size + 1, width, dtype=np.int32)
    matrix = csr_array((values.ravel(), columns.ravel(), starts), shape=(n, first))
    if has_gaps:
        matrix.eliminate_zeros()
    return matrix


def _one_block(parts: Sequence[tuple[csr_array | csc_array, Ints]]) -> tuple[Sparse, Ints]:
    if len(parts) == 1:
        return Sparse.of(parts[0][0]), parts[0][1]
    places = np.concatenate([place for _, place in parts])
    order = np.argsort(places)
    return Sparse.of(hstack([matrix for matrix, _ in parts], format="csr")[:, order]), places[order]
