"""Numbers as people write them: with either decimal mark, thousands marks, currency or per cent."""

import re

import numpy as np
import polars as pl

from app.tables.files.options import Decimal
from solvers.types.arrays import Floats

MARKS: dict[Decimal, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}  # Decimal, thousands.
CURRENCY = r"[$€£¥₹]"
EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"

_ROUGHLY = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")


def is_number(text: str) -> bool:
    return _ROUGHLY.fullmatch(text) is not None


def bare(texts: pl.Series) -> pl.Series:
    """Only the sign, digits and marks: `($1 234.50)` becomes `-1234.50`, and `5%` becomes `5e-2`."""
    texts = texts.str.replace_all(rf"^'|\s*{CURRENCY}\s*", "").str.replace(r"^[−–]\s*", "-")
    texts = texts.str.replace(r"^\((.*)\)$|^(.*\d)-$", "-${1}${2}").str.replace(r"\s*%$", "e-2")
    is_spaced = texts.str.contains(r"^[-+]?[1-9]\d{0,2}([\s'’]\d{3})+([.,]\d+)?(e-2)?$")
    return texts.str.replace_all(r"[\s'’]", "").zip_with(is_spaced, texts)


def parse(texts: pl.Series, decimal: Decimal) -> Floats:
    """The value of each bare text, or NaN."""
    mark, thousands = MARKS[decimal]
    whole = rf"\d*|[1-9]\d{{0,2}}([{thousands}]\d{{2,3}})*[{thousands}]\d{{3}}"
    fits = texts.str.contains(rf"^[-+]?(({whole})([{mark}]\d*)?([eE][-+]?\d+)?|(?i:inf|infinity))$")
    plain = texts.str.replace_all(thousands, "", literal=True).str.replace(mark, ".", literal=True)
    return np.where(fits.to_numpy(), plain.cast(pl.Float64, strict=False).to_numpy(), np.nan)


def shown_decimal(texts: pl.Series) -> Decimal | None:
    """The decimal mark under which more of the bare texts are numbers, if there is one."""
    point, comma = (np.count_nonzero(~np.isnan(parse(texts, decimal))) for decimal in MARKS)
    return None if point == comma else "point" if point > comma else "comma"
