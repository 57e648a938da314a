"""The rows that a study uses, checked."""

from dataclasses import dataclass, replace

import numpy as np

from solvers.design.checks import numbers, require_columns, require_length, row_of, total_offset
from solvers.design.encoding import sources_of
from solvers.families.base import Family, Label, OutOfRange
from solvers.path.folds import Partition
from solvers.path.study import Study
from solvers.types.arrays import Floats, Ints, Mask, unit_weights
from solvers.types.errors import Notice, Refusal, quoted
from solvers.types.mapped import release
from solvers.types.table import Column, Table, is_missing, rows_of


@dataclass(frozen=True)
class RowCounts:
    """Rows that were used, dropped for missing values or ignored for zero weight, and cells filled in."""

    used: int
    dropped: int
    weightless: int
    imputed: dict[str, int]


@dataclass(frozen=True, eq=False)
class Sample:
    """Every weight is positive, and `offset` includes the exposure.

    `rows` are the caller's numbers for these rows, or None when all are used.
    """

    study: Study
    table: Table
    family: Family
    y: Floats
    classes: tuple[Label, ...] | None
    weights: Floats
    offset: Floats | None
    fold_key: Column | None
    rows: Ints | None
    counts: RowCounts

    @classmethod
    def of(cls, study: Study) -> Sample:
        table, sources = study.table, sources_of(study.features)
        require_columns(table, sources, "features")
        if study.exposure is not None and study.family.link_name not in ("log", "cloglog"):
            raise Refusal(
                f"An exposure needs a log or cloglog link, and this model's is {study.family.link_name}. "
                "Use a family such as poisson, or give it as weights or an offset.",
                "exposure",
            )
        given = {"target": study.response, "weights": study.weights, "offset": study.offset}
        given |= {"exposure": study.exposure, "folds": study.fold_key}
        roles = {role: column for role, column in given.items() if column is not None}
        for role, column in roles.items():
            require_length(column, table.n_rows, role)
        rows, counts = _usable_rows(study, roles, table.incomplete.intersection(sources))
        if rows is not None:
            table, roles = (
                table.take(rows, sources),
                {role: rows_of(column, rows) for role, column in roles.items()},
            )

        amounts = {
            role: numbers(roles[role], _title(study, role), role)
            for role in roles.keys() - {"target", "folds"}
        }
        try:
            response = study.family.read(roles["target"])
        except OutOfRange as fault:
            where = row_of(fault.row, rows)
            raise Refusal(
                f"{_title(study, 'target')} is {fault.what} in {where}. {fault.remedy}", "target"
            ) from None
        weights = amounts["weights"] if "weights" in amounts else unit_weights(table.n_rows)
        offset = total_offset(amounts.get("offset"), amounts.get("exposure"), rows)
        release(response.y)
        return cls(
            study,
            table,
            response.family,
            response.y,
            response.classes,
            weights,
            offset,
            roles.get("folds"),
            rows,
            counts,
        )

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def predictors(self) -> int:
        """How many linear predictors a row has."""
        return len(self.classes or ()) if self.family.name == "multinomial" else 1

    def take(self, rows: Ints) -> Sample:
        """A copy of some rows, as for an inner cross-validation."""
        return replace(
            self,
            table=self.table.take(rows, sources_of(self.study.features)),
            y=self.y[rows],
            weights=self.weights[rows],
            offset=None if self.offset is None else self.offset[rows],
            fold_key=None if self.fold_key is None else self.fold_key[rows],
            rows=rows if self.rows is None else self.rows[rows],
        )

    def partition(self) -> Partition:
        random = np.random.default_rng(self.study.seed)
        return self.study.folds.split(self.n, self.fold_key, self.family.strata(self.y), random)

    def notices(self) -> list[Notice]:
        notices, counts = [], self.counts
        if counts.dropped:
            notices.append(Notice("rows_dropped", f"Rows dropped for missing values: {counts.dropped}."))
        if counts.imputed:
            filled = (
                f"Missing values imputed: {sum(counts.imputed.values())}, in {quoted(list(counts.imputed))}."
            )
            notices.append(Notice("values_imputed", filled))
        return notices


def _title(study: Study, role: str) -> str:
    name = study.column_names.get(role)
    return f"The {role} array" if name is None else f"The {role} column {quoted([name])}"


def _usable_rows(
    study: Study, roles: dict[str, Column], incomplete: frozenset[str]
) -> tuple[Ints | None, RowCounts]:
    """Rows of zero weight count for nothing. Of the others, those with gaps go as `missing` says."""
    n = study.table.n_rows
    suspects = {role: column for role, column in roles.items() if np.count_nonzero(is_missing(column))}
    if not (suspects or incomplete) and study.weights is None:
        return None, RowCounts(n, 0, 0, {})
    weighty: Mask = np.ones(n, bool)
    if study.weights is not None:
        weights = numbers(study.weights, _title(study, "weights"), "weights")
        if (weights < 0).any():
            where = row_of(weights < 0)
            raise Refusal(
                f"{_title(study, 'weights')} is negative in {where}. Weights must be zero or more.", "weights"
            )
        weighty = weights != 0
        release(weights)
    kept = weighty.copy()

    def drop(column: Column, title: str, at: str, remedy: str) -> None:
        if not (gaps := is_missing(column) & weighty).any():
            return
        if study.missing == "error":
            raise Refusal(
                f"{title} has a missing value in {row_of(gaps)}, and {gaps.sum()} in all. "
                f"Fill them in, or set missing to {remedy}.",
                at,
            )
        kept[gaps] = False

    for role, column in suspects.items():
        drop(column, _title(study, role), role, "'drop'")
    gappy = [name for name in study.table.names if name in incomplete] if incomplete else []
    for name in gappy if study.missing != "impute" else []:
        drop(study.table[name], f"Column {quoted([name])}", "data", "'drop' or 'impute'")
    imputed = {name: count for name in gappy if (count := int((is_missing(study.table[name]) & kept).sum()))}
    used, weightless = int(np.count_nonzero(kept)), n - int(np.count_nonzero(weighty))
    if not used:
        cause = (
            "All weights are zero"
            if weightless == n
            else f"Every row has a missing value (see {quoted(gappy or list(roles))})"
        )
        raise Refusal(f"{cause}, so no rows are left to fit.", "weights" if weightless == n else "data")
    narrow: type[np.integer] = np.int32 if n < 2**31 else np.int64
    rows = None if used == n else np.flatnonzero(kept).astype(narrow)
    return rows, RowCounts(used, n - used - weightless, weightless, imputed)
