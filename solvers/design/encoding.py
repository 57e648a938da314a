"""The features of a model, and the design that they make of a table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack

from solvers.design.blocks import Block, Dense, Sparse
from solvers.design.gappy import Gappy
from solvers.design.matrix import Design
from solvers.design.rounded import MOST_ROWS
from solvers.design.terms import Columns, Encoder, Indicators, Term
from solvers.design.terms.base import Fills, name_of, names_of
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Refusal, TooLarge, nearest, quoted, repeated
from solvers.types.mapped import spills, stacked
from solvers.types.table import Table
from solvers.types.watch import checkpoint, need_columns, need_memory

INTERCEPT = "(Intercept)"
MOST_COMPUTED = 500_000_000  # values of terms
FEW_LEVELS, FEW_VALUES = 4, 1 << 17  # to a category on average, and in all their columns


@dataclass(frozen=True, eq=False)
class Encoding:
    """All that scoring needs of the features: a bare name is a numeric column, used as it is.

    `fills` holds the values that stand in for missing ones.
    """

    features: Sequence[str | Encoder]
    fills: Fills = field(default_factory=dict)

    @cached_property
    def encoders(self) -> dict[int, Encoder]:
        """The features that are not bare columns, by their position."""
        if are_bare(self.features):
            return {}
        return {at: feature for at, feature in enumerate(self.features) if not isinstance(feature, str)}

    @cached_property
    def bare(self) -> list[str]:
        if not self.encoders:
            return list(self.features)  # type: ignore[arg-type]
        return [feature for feature in self.features if isinstance(feature, str)]

    @cached_property
    def starts(self) -> Ints:
        """Where each feature's columns start, and at last their count."""
        if not self.encoders:
            return np.arange(len(self.features) + 1)
        return np.array([0, *accumulate(1 if isinstance(f, str) else f.width for f in self.features)])

    @cached_property
    def names(self) -> list[str]:
        """A name for each column of the design."""
        if not self.encoders:
            return self.bare
        need_names(int(self.starts[-1]))
        return [name for f in self.features for name in names_of(f)]

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each coefficient's column in the design."""
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached_property
    def term_names(self) -> list[str]:
        return list(map(name_of, self.features)) if self.encoders else self.bare

    @cached_property
    def sources(self) -> list[str]:
        """The table's columns that it reads."""
        return sources_of(self.features)

    @cached_property
    def categories(self) -> list[slice]:
        """The columns of each feature that puts a row in one of its levels."""
        return [self.span(at) for at, each in self.encoders.items() if each.is_category and each.width]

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

    def design(self, table: Table, rows: Ints | None = None) -> Design:
        """The unscaled design, which reads the table in place where it can.

        `rows` are the caller's numbers for the table's rows.
        """
        if table.n_rows * sum(encoder.values_per_row for encoder in self.encoders.values()) > MOST_COMPUTED:
            message = f"The terms would take over {MOST_COMPUTED:,} values. Use smaller ones, or fewer rows."
            raise TooLarge(message, "features")
        thin = self._thin(table.n_rows)
        computed = [at for at, each in self.encoders.items() if each.width and at not in thin]
        stored, picks = self._bare_positions, table.places(self.bare)
        if copied := self._copied(table):
            kept = ~np.isin(picks, copied)
            computed, stored, picks = sorted(computed + stored[~kept].tolist()), stored[kept], picks[kept]
        columns = Columns(table, self.fills, rows)
        parts: list[tuple[Block, Ints]] = []
        sparse: list[tuple[csr_array | csc_array, Ints]] = []
        if len(picks) and isinstance(table.numbers, csr_array):
            sparse.append((table.numbers[picks].T, self.starts[stored]))
        elif len(picks):
            block = Dense.of(table.numbers, picks)
            if not copied and self._gappy(table):
                block = Gappy.filled(block, np.array([self.fills.get(name, np.nan) for name in self.bare]))
            parts.append((block, self.starts[stored]))
        if computed:
            parts.append((Dense.of(self._dense(columns, computed)), self._places(computed)))
        if thin:
            sparse.append((_indicator_matrix(columns, list(thin.values())), self._places(thin)))
        if sparse:
            parts.append(_one_block(sparse))
        return Design(table.n_rows, [block for block, _ in parts], [place for _, place in parts])

    def _thin(self, n_rows: int) -> dict[int, Encoder]:
        """The encoders whose columns are kept sparse. A few short ones are quicker to make and read dense."""
        thin, width, entries = {}, 0, 0
        for at, each in self.encoders.items():
            if each.width > each.values_per_row or (each.is_category and each.width):
                thin[at], width, entries = each, width + each.width, entries + each.values_per_row
        return {} if width < FEW_LEVELS * entries and width * n_rows < FEW_VALUES else thin

    def _copied(self, table: Table) -> list[int]:
        """Numeric columns that are not read in place. Full ones of a sparse table may lie too far from zero
        to be centred implicitly. Those with gaps are quicker to read once filled, unless they fill a file."""
        gappy = [table.positions[name] for name in self._gappy(table)]
        if isinstance(table.numbers, csr_array):
            return gappy + np.flatnonzero(np.diff(table.numbers.indptr) > 0.9 * table.n_rows).tolist()
        return [] if table.n_rows > MOST_ROWS and spills(table.numbers, table.n_rows * len(gappy)) else gappy

    def _gappy(self, table: Table) -> frozenset[str]:
        return table.incomplete and table.incomplete.intersection(self.bare)

    @np.errstate(all="ignore")  # What overflows is refused later, by name.
    def _dense(self, columns: Columns, positions: list[int]) -> Floats:
        """The columns of these features, in memory or in a file."""

        def piece(feature: str | Encoder) -> Floats:
            if isinstance(feature, str):
                return np.asarray(columns(feature))[None]
            part = feature.encode(columns)
            return part.dense(feature.width) if isinstance(part, Indicators) else part

        table, pieces = columns.table, (piece(self.features[at]) for at in positions)
        widths = [self.encoders[at].width if at in self.encoders else 1 for at in positions]
        need_memory(24 * table.n_rows * max(widths), "computing a term")
        return stacked(table.numbers, pieces, (sum(widths), table.n_rows), "the terms' columns")

    def _places(self, positions: Iterable[int]) -> Ints:
        return np.fromiter(
            chain(*(range(self.starts[at], self.starts[at + 1]) for at in positions)), np.int64
        )

    @cached_property
    def _bare_positions(self) -> Ints:
        if not self.encoders:
            return np.arange(len(self.features))
        return np.array([at for at in range(len(self.features)) if at not in self.encoders], np.int64)

    @cached_property
    def _shared_names(self) -> set[str]:
        return set(repeated(self.term_names)) if self.encoders else set()

    @cached_property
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


@np.errstate(all="ignore")
def _indicator_matrix(columns: Columns, encoders: Sequence[Encoder]) -> csr_array:
    """Every row starts with its entries for each encoder. Those of a level with no column are dropped."""
    shape = n, width = columns.table.n_rows, sum(encoder.values_per_row for encoder in encoders)
    need_memory(24 * n * width, "the levels' columns")
    indices, values = np.empty(shape, np.int32), np.ones(shape)
    first, entry, has_gaps = 0, 0, False
    for encoder in encoders:
        part, count = encoder.encode(columns), encoder.values_per_row
        assert isinstance(part, Indicators)
        entries = slice(entry, entry := entry + count)
        np.add(
            part.codes * count, np.arange(first, first + count, dtype=np.int32)[:, None], indices.T[entries]
        )
        if part.values is not None:
            values[:, entries] = part.values.T
        if part.codes.min() < 0:
            values[np.flatnonzero(part.codes < 0), entries], has_gaps = 0, True
        first += encoder.width
    starts = np.arange(0, values.size + 1, width, dtype=np.int32)
    matrix = csr_array((values.ravel(), indices.ravel(), starts), shape=(n, first))
    if has_gaps:
        matrix.eliminate_zeros()
    return matrix


def _one_block(parts: Sequence[tuple[csr_array | csc_array, Ints]]) -> tuple[Sparse, Ints]:
    if len(parts) == 1:
        return Sparse.of(parts[0][0]), parts[0][1]
    places = np.concatenate([place for _, place in parts])
    order = np.argsort(places)
    return Sparse.of(hstack([matrix for matrix, _ in parts], format="csr")[:, order]), places[order]
