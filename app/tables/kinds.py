"""Telling identifiers, free text and row labels from columns that make sound features."""

import re

import numpy as np

from app.tables.source import Kind, Named
from solvers.types.arrays import Floats
from solvers.types.table import Column, Labels

ROW_LABELS = "(row)"

# What pandas, R and their readers call an index that had no name.
_INDEX_NAME = re.compile(r"|\(row\)|Unnamed: 0(\.\d+)?|__index_level_\d+__|\.\.\.1|row[._]?names")
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uid|key)|id[\W_].*|(policy|claim|customer|account|order|case|row|serial)"
    r"[\W_]?(id|no\.?|nr|num|number)|idx|level_0|row|no\.|nr\.?|#)"
    r"|.*[a-z](Id|ID)|I[Dd][A-Za-z][a-z]+"
)
_COUNTER_NAME = re.compile(r"index|obs|no", re.IGNORECASE)  # or a price index, observed counts, votes against
_MEASUREMENT = re.compile(
    r"[-+]?[$€£¥]? ?[-+]?(\d[\d,.]*[.,]\d+(e[-+]?\d+)?|\d[\d,.]*( ?[%$€£]| [a-z]{1,3}))"
)
_DATE_CODE = re.compile(r"(19|20)\d\d((0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(T\d{4,6}Z?)?|-?W[0-5]\d)")
# "Paid to date" is an amount, and so may be a "start" that is not the whole name.
_DATE_NAME = re.compile(
    r"(?i:(?!(.*[\W_])?to[\W_]?date)(.*[\W_])?(date|datum|dob|timestamp)([\W_].*)?|(birth|start|end)date|birthday"
    r"|day|start|end|inception|expiry)|(?!.*ToDate)(.*[a-z])?Date([A-Z].*)?"
)
_SERIAL_DAYS = (7306, 73051)  # 1920 to 2100, as spreadsheets count
_FEW_ROWS = 10  # Below this, values that never repeat are no sign of anything.
_MANY_LEVELS = 20
_SAMPLE = 100


def with_kind(named: Named) -> Named:
    return named._replace(kind=kind_of(*named))


def kind_of(name: str, column: Column, known: Kind | None = None) -> Kind | None:
    """What is unusual about a column, if anything. `known` is what its reader could tell."""
    if _INDEX_NAME.fullmatch(name):
        return "row_labels"
    if known is not None:
        return known
    if _holds_date_codes(column) or _holds_serial_dates(name, column):
        return "date_code"
    if isinstance(column, Labels):
        return _kind_of_text(column)
    # By its values alone, a numeric key cannot be told from a year or a time trend.
    if (
        len(column) >= _FEW_ROWS
        and not column[0] % 1 > 0
        and (_ID_NAME.fullmatch(name) or _counts_rows(name, column))
    ):
        ordered = np.sort(column)
        if (
            np.count_nonzero(ordered[1:] > ordered[:-1]) + 1 > 0.9 * len(column)
            and not (column % 1 > 0).any()
        ):
            return "identifier"
    return None


def _counts_rows(name: str, column: Floats) -> bool:
    """Also if they were shuffled, or some were left out."""
    return bool(_COUNTER_NAME.fullmatch(name) and np.ptp(column) < 2 * len(column))


def _holds_date_codes(column: Column) -> bool:
    """Whether its values, of which there are several, all read like 20240131 or 2024-W05."""
    if isinstance(column, Labels):
        return len(column.levels) > 1 and all(map(_DATE_CODE.fullmatch, column.levels))
    if column[0] < 19e6 or column[0] > 21e6:  # A missing first value decides nothing.
        return False
    if not 19e6 < np.fmin.reduce(column) < np.fmax.reduce(column) < 21e6:
        return False
    return all(_DATE_CODE.fullmatch(f"{value:.17g}") for value in np.unique(column[~np.isnan(column)]))


def _holds_serial_dates(name: str, column: Column) -> bool:
    """By their values alone, they cannot be told from salaries."""
    if isinstance(column, Labels) or column[0] < _SERIAL_DAYS[0] or not _DATE_NAME.fullmatch(name):
        return False
    return bool(_SERIAL_DAYS[0] <= np.fmin.reduce(column) and np.fmax.reduce(column) <= _SERIAL_DAYS[1])


def _kind_of_text(column: Labels) -> Kind | None:
    n_levels = len(column.levels)
    if n_levels < _FEW_ROWS:
        return None
    distinct = n_levels / np.count_nonzero(column.codes >= 0)
    sample = column.levels[:: max(1, n_levels // _SAMPLE)]
    measurements = sum(_MEASUREMENT.fullmatch(level.strip()) is not None for level in sample)
    if measurements > len(sample) / 2 and (n_levels > _MANY_LEVELS or distinct > 0.5):
        return "numbers_as_text"
    if distinct > 0.5 and sum(len(level.split()) for level in sample) >= 4 * len(sample):
        return "free_text"
    return "identifier" if distinct > 0.9 else None
