"""Numbers as people write them: with either decimal mark, thousands marks, currency or per cent."""

import re

import numpy as np
import polars as pl

from app.tables.files.options import Decimal
from solvers.types.arrays import Floats, Mask

MARKS: dict[Decimal, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}  # Decimal, thousands.
CURRENCY = r"[$€£¥₹]"

_ROUGHLY = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")


def is_number(text: str) -> bool:
    return _ROUGHLY.fullmatch(text) is not None


def any_may_be(texts: pl.Series) -> bool:
    """Whether some text has a digit, and no letter but an exponent's. It spares identifiers the rest."""
    return bool(texts.str.contains(r"(?i)^[^a-df-z]*\d[^a-df-z]*$").any())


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


def shown_decimals(texts: pl.Series) -> list[Decimal]:
    """Each decimal mark without which some bare text is no number, the more frequent first."""
    point, comma = (~np.isnan(parse(texts, decimal)) for decimal in MARKS)
    counts: dict[Decimal, int] = {"point": int((point & ~comma).sum()), "comma": int((comma & ~point).sum())}
    return sorted(filter(counts.__getitem__, counts), key=lambda decimal: -counts[decimal])


def doubtful(texts: pl.Series, decimal: Decimal | None) -> Mask:
    """Texts like `1,234`, unless their mark is the decimal one or other texts show it parting thousands."""
    either_way = texts.str.contains(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$").to_numpy()
    if decimal is None:
        return either_way
    is_parted = texts.str.contains(MARKS[decimal][1], literal=True).to_numpy()
    is_shown = (is_parted & ~either_way & ~np.isnan(parse(texts, decimal))).any()
    return either_way & is_parted & ~is_shown
