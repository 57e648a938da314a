"""Dates in their usual spellings, as days since 1970."""

import re
from typing import Literal

import numpy as np
import polars as pl

from solvers.types.arrays import Floats
from solvers.types.errors import Refusal, quoted

DateOrder = Literal["day_first", "month_first"]

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = rf"(?P<m>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>am|pm)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
# `a` and `b` are the day and the month, in an order that the column has to show.
_SPELLINGS = [
    rf"^{_WEEKDAY}{date}{_TIME}$"
    for date in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
        rf"(?P<a>\d\d?)[-/.](?P<b>\d\d?)[-/.]{_YEAR}",
        rf"{_DAY}[- /]?{_NAME}[- /,]*{_YEAR}",
        rf"{_NAME}[- /]{_DAY}[- /,]+{_YEAR}",
        rf"{_NAME}[- /]{_YEAR}",
        r"(?P<y>(?:19|20)\d\d)[-/](?P<m>0[1-9]|1[0-2])",
        r"(?P<m>0?[1-9]|1[0-2])[-/](?P<y>(?:19|20)\d\d)",
    )
]
_ANY = re.compile("|".join(re.sub(r"\?P<\w+>", "?:", spelling) for spelling in _SPELLINGS), re.IGNORECASE)
_PARTS = ["y", "m", "d", "a", "b", "hour", "minute", "second", "half", "sign", "zone_hour", "zone_minute"]


class AmbiguousDate(Refusal):
    """Day and month could stand either way round. Callers add the remedy that they offer."""


def looks_like_date(text: str) -> bool:
    return _ANY.match(text.strip()) is not None


def read_dates(name: str, texts: pl.Series, order: DateOrder | None = None) -> Floats:
    """Days since 1970 for each text, and NaN for one that is no date."""
    parts = _parts(texts.str.strip_chars().str.to_lowercase())
    if order is not None or parts["a"].null_count() == len(parts):
        return _days(parts, order or "day_first")
    one, other = _days(parts, "day_first"), _days(parts, "month_first")
    unread = np.isnan(one).sum(), np.isnan(other).sum()
    differing = np.flatnonzero(np.abs(one - other) > 0)
    if unread[0] == unread[1] and len(differing):
        raise AmbiguousDate(
            f"In column {quoted([name])}, the date {quoted([texts[int(differing[0])]])} "
            "could have its day or its month first."
        )
    return one if unread[0] <= unread[1] else other


def _parts(texts: pl.Series) -> pl.DataFrame:
    """Each text's year, month and so on, by the first spelling that fits it."""
    left = texts.to_frame("text").with_row_index()
    found = [pl.DataFrame(schema=dict.fromkeys(_PARTS, pl.String))]
    for spelling in _SPELLINGS:
        fits = left["text"].str.contains(spelling)
        found.append(
            left.filter(fits).select("index", pl.col("text").str.extract_groups(spelling).struct.unnest())
        )
        left = left.filter(~fits)
        if left.is_empty():
            break
    return pl.concat([*found, left.select("index")], how="diagonal").sort("index")


def _days(parts: pl.DataFrame, order: DateOrder) -> Floats:
    def number(part: str) -> pl.Expr:
        return pl.col(part).cast(pl.Float64, strict=False).fill_null(0)

    day, month = ("a", "b") if order == "day_first" else ("b", "a")
    year = pl.col("y").cast(pl.Int32, strict=False)
    year = pl.when(year < 69).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    months = pl.coalesce("m", month).replace(_MONTHS, [str(i + 1) for i in range(12)])
    date = pl.format("{}-{}-{}", year, months, pl.coalesce("d", day, pl.lit("1")))
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "pm"))
    zone = (60 * number("zone_hour") + number("zone_minute")) * pl.when(sign="-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + number("minute") - zone) + number("second")
    whole = date.str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64)
    return np.asarray(parts.select(86400 * whole + seconds).to_series().to_numpy() / 86400)
