"""A term of every kind and a response for every family, for the table in `conftest`."""

import numpy as np

BASES = [
    {"column": "x", "basis": "polynomial", "degree": 4},
    {"column": "x", "basis": "steps", "cuts": [3, 5.5]},
    {"column": "x", "basis": "steps", "bins": 4},
    {"column": "x", "basis": "spline", "knots": [4, 6]},
    {"column": "x", "basis": "natural_spline", "df": 4},
    {"column": "x", "basis": "fractional_polynomial", "powers": [-0.5, 0, 0, 2], "shift": 1},
    {"column": "x", "basis": "fractional_polynomial", "degree": 2},
]
FEATURES = [
    *([basis, "z"] for basis in BASES),
    ["x", "z", {"interaction": ["x", "z"]}],
    ["g", "h", {"interaction": ["g", "h"]}],
    [BASES[4], "g", {"interaction": ["g", "x"]}],
    [{"interaction": ["z", BASES[1], "h"]}],
    [{"interaction": [BASES[6], {"column": "z", "basis": "polynomial", "degree": 2}]}],
]
FAMILIES = [
    ("gaussian", "y"),
    ("binomial", "event"),
    ({"name": "binomial", "link": "probit"}, "event"),
    ({"name": "binomial", "link": "cloglog"}, "event"),
    ("multinomial", "kind"),
    ("poisson", "count"),
    ("gamma", "amount"),
    ("tweedie", "count"),
    ("inverse_gaussian", "amount"),
    ({"name": "negative_binomial", "theta": 2}, "count"),
]


def rows_of(columns, rows):
    return {name: np.array(values, object)[rows].tolist() for name, values in columns.items()}


def values_of(answer):
    """Predictions as an array, with a column for each label of a multinomial model."""
    return np.array(
        [list(each.values()) if isinstance(each, dict) else each for each in answer["predictions"]]
    )
