"""Dates in their usual spellings, as days since 1970."""

import re
from typing import Literal

import numpy as np
import polars as pl

from solvers.types.arrays import Floats

DateOrder = Literal["day_first", "month_first", "year_first"]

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
        rf"{_NAME}[- /](?P<y>\d{{4}})",
        rf"(?P<y>\d{{4}})[- /]{_NAME}",
        rf"{_NAME}-(?P<y>\d\d)",
        r"q(?P<q>[1-4])[- /]?(?P<y>\d{4})",
        r"(?P<y>\d{4})[- /]?q(?P<q>[1-4])",
        r"(?P<y>(?:19|20)\d\d)[-/](?P<m>0[1-9]|1[0-2])",
        r"(?P<m>0?[1-9]|1[0-2])[-/](?P<y>(?:19|20)\d\d)",
    )
]
_ANY = re.compile("|".join(re.sub(r"\?P<\w+>", "?:", spelling) for spelling in _SPELLINGS), re.IGNORECASE)
_PARTS = [
    "y",
    "q",
    "m",
    "d",
    "a",
    "b",
    "hour",
    "minute",
    "second",
    "half",
    "sign",
    "zone_hour",
    "zone_minute",
]


class AmbiguousDate(Exception):
    """Day and month could stand either way round."""


def looks_like_date(text: str) -> bool:
    return _ANY.match(text.strip()) is not None


def iso_date(days: float) -> str:
    return str(np.datetime64(round(days * 86400), "s")).removesuffix("T00:00:00")


def read_dates(texts: pl.Series, order: DateOrder | None = None) -> Floats:
    """Days since 1970 for each text, and NaN for one that is no date."""
    parts = _parts(texts.str.strip_chars().str.to_lowercase())
    if order is not None or parts["a"].null_count() == len(parts):
        return _days(parts, order or "day_first")
    orders: list[DateOrder] = ["day_first", "month_first"]
    if texts.str.contains(r"^\d\d-\d\d-\d\d\b").all():
        orders.append("year_first")
    readings = {each: _days(parts, each) for each in orders}
    fewest = min(np.isnan(days).sum() for days in readings.values())
    best, *rivals = (each for each, days in readings.items() if np.isnan(days).sum() == fewest)
    if any((np.abs(readings[best] - readings[rival]) > 0).any() for rival in rivals):
        raise AmbiguousDate
    return readings[best]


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
    if order == "year_first":
        day, month = "y", "b"
        year = pl.coalesce("a", "y").cast(pl.Int32, strict=False)
    days = pl.coalesce("d", pl.when(pl.col("a").is_not_null()).then(day), pl.lit("1"))
    quarter = (3 * pl.col("q").cast(pl.Int32) - 2).cast(pl.String)
    year = pl.when(year < 69).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    months = pl.coalesce("m", month, quarter).replace(_MONTHS, [str(i + 1) for i in range(12)])
    date = pl.format("{}-{}-{}", year, months, days)
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "pm"))
    zone = (60 * number("zone_hour") + number("zone_minute")) * pl.when(sign="-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + number("minute") - zone) + number("second")
    whole = date.str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64)
    return np.asarray(parts.select(86400 * whole + seconds).to_series().to_numpy() / 86400)
