"""What any table's column names must satisfy."""

from collections.abc import Sequence

from solvers.types.errors import Refusal, TooLarge, quoted, repeated

MAX_COLUMNS = 1_000_000


def check_names(names: Sequence[str], *at: str | int) -> None:
    if not names:
        raise Refusal("The table is empty: it has no columns.", *at)
    check_width(len(names), *at)
    if len(set(names)) < len(names):
        raise Refusal(f"Duplicate column name {quoted(repeated(names))}. Give each column its own name.", *at)


def check_width(n_columns: int, *at: str | int) -> None:
    if n_columns > MAX_COLUMNS:
        raise TooLarge(f"The table has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}.", *at)
