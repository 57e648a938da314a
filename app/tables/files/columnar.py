"""Parquet and Arrow, whose columns come with their types."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from app.tables.files.cells import TextColumn, check_options, groups, loses_digits
from app.tables.files.options import ReadOptions
from app.tables.kinds import check_names
from app.tables.source import Kind, Named
from solvers.types.errors import Refusal, TooLarge, quoted

MAX_ROWS = 200_000_000

_MARKS = {b"PAR1": "Parquet", b"ARROW1": "Arrow", b"\xff\xff\xff\xff": "Arrow stream"}
_READERS: dict[str, Callable[..., pl.DataFrame]] = {
    "Parquet": pl.read_parquet,
    "Arrow": pl.read_ipc,
    "Arrow stream": pl.read_ipc_stream,
}


def format_of(head: bytes) -> str | None:
    return next((form for mark, form in _MARKS.items() if head.startswith(mark)), None)


def read_columns(file: Path, form: str, options: ReadOptions, max_bytes: int) -> Iterator[Named]:
    read = _READERS[form]
    with _readable(form):
        names = list(pl.read_parquet_schema(file)) if form == "Parquet" else read(file, n_rows=0).columns
        check_names(names)
        if form == "Parquet":  # A few bytes of it can stand for billions of rows.
            n_rows = pl.scan_parquet(file).select(pl.len()).collect().item()
        else:
            n_rows = read(file, columns=[0]).height
    if n_rows == 0:
        raise Refusal("The table is empty: it has no rows.")
    if n_rows > MAX_ROWS or 8 * n_rows * len(names) > max_bytes:
        raise TooLarge(f"A table may have {MAX_ROWS:,} rows, and {max_bytes:,} bytes at 8 bytes a cell.")
    check_options(options, names)
    for group in groups(len(names), n_rows):
        with _readable(form):
            columns = read(file, columns=None if len(group) == len(names) else list(group)).get_columns()
        while columns:
            yield _typed(columns.pop(0), options)


@contextmanager
def _readable(form: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        duplicate = isinstance(error, pl.exceptions.DuplicateError)
        cause = "has duplicate column names" if duplicate else "is damaged, cut short or encrypted"
        raise Refusal(f"The {form} file {cause}. Write it again.") from None


def _typed(series: pl.Series, options: ReadOptions) -> Named:
    name, dtype = series.name, series.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object) or isinstance(dtype, pl.BaseExtension):
        raise Refusal(f"Column {quoted([name])} holds lists, structures or bytes. Leave it out of the file.")
    if name in options.text or dtype in (pl.String, pl.Categorical, pl.Enum):
        return TextColumn(name, series.cast(pl.String), options).as_declared()
    kind: Kind | None = "boolean" if dtype == pl.Boolean else None
    if dtype in (pl.Date, pl.Datetime):
        kind, values = "date", series.dt.epoch("us").to_numpy() / 1e6 / 86400
    elif dtype.is_temporal():
        values = series.cast(pl.Duration("us")).to_physical().to_numpy() / 1e6
    else:
        values = series.cast(pl.Float64).to_numpy()
    if dtype.is_integer() and loses_digits(series, values):
        return TextColumn(name, series.cast(pl.String), options).as_declared()
    if not np.isfinite(values).all() or options.missing:
        absent = np.isnan(values) | np.isin(values, pl.Series(options.missing).cast(float, strict=False))
        values = np.where(absent, np.nan, values)
        if (infinite := np.isinf(values)).any():
            raise Refusal(
                f"Column {quoted([name])}, row {infinite.argmax() + 1}, is infinite. "
                f"Correct it, or add `missing={values[infinite.argmax()]}` to count it as missing."
            )
    return Named(name, values, kind)
