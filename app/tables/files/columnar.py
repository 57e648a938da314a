"""Parquet and Arrow, whose columns come with their types."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from app.tables.files.cells import TextColumn, check_options, compact_types, groups, loses_digits
from app.tables.files.options import ReadOptions
from app.tables.names import check_names
from app.tables.source import Kind, Named
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal, TooLarge, quoted

MAX_ROWS = 200_000_000

_MARKS = {b"PAR1": "Parquet", b"ARROW1": "Arrow", b"\xff\xff\xff\xff": "Arrow stream"}


def format_of(head: bytes) -> str | None:
    return next((form for mark, form in _MARKS.items() if head.startswith(mark)), None)


def read_columns(file: Path, form: str, options: ReadOptions, max_bytes: int) -> Iterator[Named]:
    with _readable(form):
        table = _scan(file, form)
        names = table.collect_schema().names()
        check_names(names)
        n_rows = table.select(pl.len()).collect().item()  # A few bytes can stand for billions of rows.
    if (n_rows := n_rows - (options.footer_rows or 0)) <= 0:
        raise Refusal("The table is empty: it has no rows.")
    if n_rows > MAX_ROWS or 8 * n_rows * len(names) > max_bytes:
        raise TooLarge(
            f"A table may have {MAX_ROWS:,} rows, and {max_bytes:,} bytes at 8 bytes a cell "
            "(SHRINKD_MAX_UPLOAD_BYTES)."
        )
    check_options(options, names)
    for group in groups(len(names), n_rows):
        with _readable(form):
            # By number, since polars takes a name such as `*` for a pattern.
            chosen = table.head(n_rows).select(pl.nth(j).alias(str(j)) for j in group)
            columns = chosen.cast(compact_types(chosen, n_rows)).collect(engine="streaming").get_columns()
        for j in group:
            yield _typed(names[j], columns.pop(0), options)


def _scan(file: Path, form: str) -> pl.LazyFrame:
    if form == "Arrow stream":  # It has no index by which to find a column.
        return pl.read_ipc_stream(file).lazy()
    return pl.scan_parquet(file, glob=False) if form == "Parquet" else pl.scan_ipc(file, glob=False)


@contextmanager
def _readable(form: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        duplicate = isinstance(error, pl.exceptions.DuplicateError)
        cause = "has duplicate column names" if duplicate else "is damaged, cut short or encrypted"
        raise Refusal(f"The {form} file {cause}. Write it again.") from None


def _typed(name: str, series: pl.Series, options: ReadOptions) -> Named:
    dtype = series.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object) or isinstance(dtype, pl.BaseExtension):
        raise Refusal(f"Column {quoted([name])} holds lists, structures or bytes. Leave it out of the file.")
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum) or (
        name in options.text and dtype != pl.Duration
    ):
        return TextColumn(name, series, options).as_declared()
    kind: Kind | None = "boolean" if dtype == pl.Boolean else None
    if dtype in (pl.Date, pl.Datetime):
        kind, values = "date", _days(series)
    elif dtype.is_temporal():
        values = series.cast(pl.Duration("us")).to_physical().to_numpy() / 1e6
    else:
        values = series.cast(pl.Float64).to_numpy()
    if dtype.is_integer() and loses_digits(series, values):
        return TextColumn(name, series, options).as_declared()
    if not np.isfinite(values).all() or options.missing:
        absent = np.isnan(values) | np.isin(values, pl.Series(options.missing).cast(float, strict=False))
        values = np.where(absent, np.nan, values)
        if (infinite := np.isinf(values)).any():
            raise Refusal(
                f"Column {quoted([name])}, row {infinite.argmax() + 1}, is infinite. "
                f"Correct it, or add `missing={values[infinite.argmax()]}` to count it as missing."
            )
    return Named(name, values, kind)


def _days(series: pl.Series) -> Floats:
    if series.dtype == pl.Date:
        return series.cast(pl.Float64).to_numpy()
    return series.dt.epoch("us").to_numpy() / 1e6 / 86400
