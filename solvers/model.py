"""A fitted model: all that scoring needs, and nothing of the training rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from solvers.design.checks import numbers, require_columns, require_length, row_of, total_offset
from solvers.design.encoding import Encoding
from solvers.design.terms import Columns
from solvers.families.base import Family, Label
from solvers.kernels.parallel import parallel_map, shares
from solvers.types.arrays import Floats, Ints
from solvers.types.errors import Notice, Refusal, quoted
from solvers.types.table import Column, Table, as_labels, is_missing


@dataclass(frozen=True, eq=False)
class Prediction:
    """`link` and `mean` are `(K, n)`. `labels` are positions among the model's classes."""

    link: Floats
    mean: Floats
    labels: Ints | None
    unseen_rows: Ints
    notices: list[Notice]


@dataclass(frozen=True, eq=False)
class Model:
    """`coefficients` is `(K, p)` in the data's units. A binomial model's classes are (other, event)."""

    family: Family
    classes: tuple[Label, ...] | None
    encoding: Encoding
    intercepts: Floats
    coefficients: Floats

    def predict(
        self,
        table: Table,
        offset: Column | None = None,
        exposure: Column | None = None,
        *,
        allow_unseen: bool = False,
    ) -> Prediction:
        self._check_columns(table)
        unseen = self._unseen_rows(table, allow_unseen)
        design = self.encoding.design(table)
        parts = shares(design.n, design.n * design.entries_per_row)
        link = np.concatenate(parallel_map(partial(design.times, self.coefficients), parts), axis=1)
        link += self.intercepts[:, None]
        shift = total_offset(_per_row(offset, table, "offset"), _per_row(exposure, table, "exposure"))
        if shift is not None:
            link += shift
        with np.errstate(all="ignore"):
            mean = self.family.mean(link)
        if not np.isfinite(mean).all():
            where = row_of(int(np.isfinite(mean).all(axis=0).argmin()))
            raise Refusal(
                f"The model has no finite prediction for {where}, which lies far outside its data.", "data"
            )
        labels = (
            None if self.classes is None else mean.argmax(axis=0) if len(mean) > 1 else 1 * (mean[0] > 0.5)
        )
        return Prediction(link, mean, labels, unseen, self._range_notices(table))

    def narrowed(self, table: Table) -> Model:
        """Without the features that have no effect. A term that the table supplies stays, to be checked."""
        encoding, widths = self.encoding, np.diff(self.encoding.starts)
        kept = np.zeros(len(widths), bool)
        kept[np.repeat(np.arange(len(widths)), widths)[self.coefficients.any(axis=0)]] = True
        for at, encoder in encoding.encoders.items():
            kept[at] |= all(name in table for name in encoder.sources)
        if kept.all():
            return self
        features = [encoding.features[at] for at in np.flatnonzero(kept).tolist()]
        coefficients = self.coefficients.compress(np.repeat(kept, widths), axis=1)
        return replace(self, encoding=Encoding(features, encoding.fills), coefficients=coefficients)

    def _check_columns(self, table: Table) -> None:
        encoding = self.encoding
        require_columns(table, encoding.sources, "data")
        for name in sorted(table.labels.keys() & encoding.bare if table.labels else ()):
            numbers(table[name], f"Column {quoted([name])}", "data")
        for name in sorted(table.incomplete.intersection(encoding.sources).difference(encoding.fills)):
            raise Refusal(
                f"Column {quoted([name])} has a missing value in {row_of(is_missing(table[name]))}. "
                "Fill it in, or fit the model with missing set to 'impute'.",
                "data",
            )

    def _range_notices(self, table: Table) -> list[Notice]:
        columns, encoders = Columns(table, self.encoding.fills), self.encoding.encoders.values()
        outside = {name: rows for encoder in encoders for name, rows in encoder.outside(columns).items()}
        return [
            Notice(
                "extrapolated",
                f"{quoted([name])} is outside the values it had in training in {rows.sum()} of {len(rows)} "
                f"rows, first in {row_of(rows)}. No data supports its effect there.",
            )
            for name, rows in outside.items()
            if rows.any()
        ]

    def _unseen_rows(self, table: Table, allowed: bool) -> Ints:
        columns, found = Columns(table, self.encoding.fills), np.zeros(table.n_rows, bool)
        for encoder in self.encoding.encoders.values():
            for name, rows in encoder.unseen(columns).items():
                if rows.any() and not allowed:
                    labels = as_labels(columns(name)[rows])
                    raise Refusal(
                        f"Column {quoted([name])} has level {quoted([labels.levels[labels.codes[0]]])} in "
                        f"{row_of(rows)}, which the model has not seen. Set unseen to 'flag' to score such "
                        "levels with no effect.",
                        "data",
                    )
                found |= rows
        return np.flatnonzero(found)


def _per_row(column: Column | None, table: Table, role: str) -> Floats | None:
    if column is None:
        return None
    require_length(column, table.n_rows, role)
    values = numbers(column, f"The {role}", role)
    if np.isnan(values).any():
        raise Refusal(f"The {role} has a missing value in {row_of(np.isnan(values))}. Fill it in.", role)
    return values
