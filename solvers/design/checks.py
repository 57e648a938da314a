"""Checks on a table's columns and on per-row values, for fitting and for scoring alike."""

from collections.abc import Sequence

import numpy as np

from solvers.types.arrays import Floats, Ints, Mask
from solvers.types.errors import Refusal, nearest, quoted
from solvers.types.table import Column, Labels, Table


def row_of(rows: Mask | int, numbers: Ints | None = None) -> str:
    """The first of these rows, as the caller counts; `numbers` maps ours to theirs once some are dropped."""
    first = rows if isinstance(rows, int) else int(rows.argmax())
    return f"row {first if numbers is None else numbers[first]} (counting from 0)"


def require_columns(table: Table, names: Sequence[str], *at: str) -> None:
    if not table.run_of(names) and (absent := set(names).difference(table.positions, table.labels)):
        ordered = [name for name in names if name in absent]
        hint = nearest(ordered[0], set(table.names).difference(names))
        raise Refusal(f"The data has no column {quoted(ordered)}.{hint}", *at)


def require_length(column: Column, n: int, role: str) -> None:
    if len(column) != n:
        raise Refusal(f"There are {len(column)} values for {role} but {n} rows. Give one value a row.", role)


def numbers(column: Column, what: str, *at: str) -> Floats:
    if isinstance(column, Labels):
        raise Refusal(
            f"{what} holds text, such as {quoted(column.levels[:1])}, where numbers are needed.", *at
        )
    return column


def total_offset(offset: Floats | None, exposure: Floats | None, rows: Ints | None = None) -> Floats | None:
    """The offset plus the exposure's logarithm."""
    if exposure is None:
        return offset
    if (exposure <= 0).any():
        raise Refusal(
            f"The exposure is zero or negative in {row_of(exposure <= 0, rows)}. Its logarithm is an offset, "
            "so it must be positive: leave such rows out.",
            "exposure",
        )
    return np.log(exposure) if offset is None else offset + np.log(exposure)
