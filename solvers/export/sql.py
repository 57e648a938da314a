"""A model as one SQL expression over its table's columns."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Literal

import numpy as np
from scipy.special import erfcx

from solvers.export.dialects import Dialect, chained, listed, number
from solvers.export.effects import effect, horner
from solvers.families.positive import EXPONENTS
from solvers.model import Model
from solvers.types.errors import Refusal, quoted


def scoring_sql(
    model: Model,
    sql: Dialect,
    labels: Sequence[str],
    offset: str | None,
    exposure: str | None,
    scale: Literal["response", "link"],
) -> str:
    """`offset` and `exposure` name columns. A multinomial model has an expression for each of `labels`."""
    _require_distinct([*model.encoding.sources, *filter(None, (offset, exposure))], sql)
    shifts = [] if offset is None else [sql.numeric(offset)]
    if exposure is not None:
        sql.require(f"{sql.numeric(exposure)} > 0")
        shifts.append(f"ln({sql.numeric(exposure)})")
    with np.errstate(all="ignore"):
        sums = [_predictor(model, k, shifts, sql) for k in range(len(model.intercepts))]
    scorable = chained(sql.needs, "\n  AND ", "1 = 1")
    if len(sums) == 1:
        value = sums[0] if scale == "link" else _mean(model, sums[0])
        return f"CASE WHEN {scorable}\nTHEN {value}\nEND\n"
    values = sums if scale == "link" else (_share(sums, k) for k in range(len(sums)))
    pairs = zip(values, labels, strict=True)
    return (
        ",\n".join(
            listed(f"CASE WHEN {scorable}\nTHEN {value}\nEND AS {sql.name(label)}" for value, label in pairs)
        )
        + "\n"
    )


def _predictor(model: Model, k: int, shifts: list[str], sql: Dialect) -> str:
    encoding = model.encoding
    own = (
        (feature, model.coefficients[k, encoding.span(at)]) for at, feature in enumerate(encoding.features)
    )
    effects = (effect(feature, b, sql) for feature, b in own if b.any())
    return chained(chain([number(model.intercepts[k])], effects, shifts), "\n  + ", "")


def _mean(model: Model, eta: str) -> str:
    family, link = model.family, model.family.link_name
    if family.is_least_squares:
        return eta
    if link == "log":
        return f"exp({eta})"
    if link == "logit":
        mean = f"1 / (1 + {_exp('-eta')})"
    elif link == "cloglog":
        small = f"{_exp('eta')} * (1 - {_exp('eta')} / 2)"  # where the difference would lose its digits
        mean = f"CASE WHEN eta < -12 THEN {small} WHEN eta > 5 THEN 1.0 ELSE 1 - exp(-exp(eta)) END"
    elif link == "probit":
        tail = f"CASE WHEN abs(eta) > 37 THEN 0.0 ELSE {_tail()} END"
        mean = f"CASE WHEN eta < 0 THEN {tail} ELSE 1 - {tail} END"
    else:
        mean = f"CASE WHEN eta > 0 THEN power(eta, {number(1 / EXPONENTS[link])}) END"
    return _given(mean, {"eta": eta})


def _share(sums: list[str], k: int) -> str:
    odds = chained((_exp(f"(eta{other} - eta{k})") for other in range(len(sums))), " + ", "")
    return _given(f"1 / {odds}", {f"eta{other}": eta for other, eta in enumerate(sums)})


def _given(expression: str, values: dict[str, str]) -> str:
    """A subquery names what would otherwise be written out many times."""
    named = ",\n".join(
        listed(f"CAST({value} AS DOUBLE PRECISION) AS {name}" for name, value in values.items())
    )
    return f"(SELECT {expression}\nFROM (SELECT {named}) AS predictor)"


def _exp(x: str) -> str:
    """Databases differ on overflow: some fail."""
    return f"exp(CASE WHEN {x} > 700 THEN 700.0 WHEN {x} < -700 THEN -700.0 ELSE {x} END)"


@cache
def _tail() -> str:
    """The normal distribution's tail beyond `abs(eta)`, for which databases have no common function.

    With `t = 3 / (3 + abs(eta))`, the tail over `t exp(-eta^2 / 2)` is smooth, and a polynomial meets it.
    """
    u = np.polynomial.chebyshev.chebpts1(25)
    smooth = erfcx((6 / (u + 1) - 3) / np.sqrt(2)) / (u + 1)
    powers = np.polynomial.Chebyshev.fit(u, smooth, 24, [-1, 1]).convert(kind=np.polynomial.Polynomial).coef
    series = horner(powers.astype(np.float64), "(6 / (3 + abs(eta)) - 1)")
    return f"{series} * exp(-eta * eta / 2) * 3 / (3 + abs(eta))"


def _require_distinct(columns: list[str], sql: Dialect) -> None:
    seen: dict[bytes, str] = {}
    for name in columns:
        if (other := seen.setdefault(sql.identity(name), name)) != name:
            message = f"The database cannot tell columns {quoted([other, name])} apart. Rename one and refit."
            raise Refusal(message, "model")
