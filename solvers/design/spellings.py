"""What the spelling of a category's levels tells about them."""

import re
from collections.abc import Sequence
from unicodedata import normalize

_BAND = re.compile(
    r"(?:(?P<below><=?|≤|under|below|up to)|(?P<above>>=?|≥|over|above))?[\s(\[$€£]*"
    r"(?P<start>-?(?:inf\b|\d{1,3}(?:,000)+|\d+(?:\.\d+)?(?:e[-+]\d+)?))(?P<thousands>k\b)?",
    re.IGNORECASE,
)
# Case has a meaning in short codes, such as the ratings Aaa and AAA, and in genotypes, such as AaBb.
_CODE = re.compile(r".{0,3}|(?:([a-z])(?:/?\1)++[\W_]?)++", re.IGNORECASE)


def respelled(levels: Sequence[str]) -> str | None:
    """Words for the first two that differ only in spaces, case, a last full stop or Unicode's forms."""
    loose = "".join(normalize("NFKC", "\0".join(levels)).split()).casefold().replace(".", "").split("\0")
    if len(set(loose)) == len(loose) == len(levels):
        return None  # They differ in more than that, which is known far sooner for all at once.
    seen: dict[str, str] = {}
    for level in levels:
        plain = " ".join(normalize("NFKC", level).split())
        key = plain if _CODE.fullmatch(plain) else plain.removesuffix(".").casefold()
        if (other := seen.setdefault(key, level)) is not level:
            return f"the levels {other[:80]!r} and {level[:80]!r}, which look like two spellings of one"
    return None


def rising_order(levels: Sequence[str]) -> list[int]:
    """The levels' positions: by their numbers if all are bands, such as <25 and 25-99, or else as is."""
    keys = []
    for level in levels:
        if (band := _BAND.match(level)) is None:
            return list(range(len(levels)))
        start = float(band["start"].replace(",", "")) * (1000 if band["thousands"] else 1)
        keys.append((start, bool(band["above"]) - bool(band["below"])))
    return sorted(range(len(keys)), key=keys.__getitem__)
