"""Each kind of feature in SQL: the sum of its columns times the coefficients `b`."""

from collections.abc import Iterable, Iterator, Sequence
from functools import singledispatch

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from solvers.design.regions import Among, Between, Regions
from solvers.design.terms import Encoder, Intervals, Levels, Product
from solvers.design.terms.base import names_of
from solvers.design.terms.polynomials import Orthogonal, Powers
from solvers.design.terms.splines import BSplines
from solvers.export.dialects import Dialect, as_number, cases, chained, number
from solvers.types.arrays import Floats


@singledispatch
def effect(feature: str | Encoder, b: Floats, sql: Dialect) -> str:
    assert isinstance(feature, str), "Every encoder has a function below."
    return f"{number(b[0])} * {sql.numeric(feature)}"


@effect.register(Levels)
@effect.register(Intervals)
def _category(category: Levels | Intervals, b: Floats, sql: Dialect) -> str:
    tests = _tests(category, sql)
    pairs = zip(category.coded, b, strict=True)
    return cases(((tests[level], number(value)) for level, value in pairs if value), "0.0")


@effect.register
def _polynomial(polynomial: Orthogonal, b: Floats, sql: Dialect) -> str:
    """As products over the roots: expanded powers would lose digits, and the recurrence doubles in length."""
    u, norms = f"{sql.numeric(polynomial.column)} - {number(polynomial.centre)}", polynomial.norms

    def column(degree: int) -> str:
        roots = eigvalsh_tridiagonal(polynomial.shifts[:degree], norms[1:degree])
        factors = (f"(({u} - {number(root)}) / {number(norms[k + 1])})" for k, root in enumerate(roots))
        return " * ".join([number(b[degree - 1] / norms[0]), *factors])

    return _total(column(k + 1) for k in np.flatnonzero(b).tolist())


@effect.register
def _powers(powers: Powers, b: Floats, sql: Dialect) -> str:
    x = sql.numeric(powers.column)
    x = f"({x} + {number(powers.shift)})" if powers.shift else x
    sql.require(f"{x} > 0")
    return _total(
        " * ".join([number(value), *[f"power({x}, {number(power)})"] * (power != 0), *[f"ln({x})"] * times])
        for value, power, times in zip(b, powers.powers, powers.logarithms, strict=True)
        if value
    )


@effect.register
def _spline(spline: BSplines, b: Floats, sql: Dialect) -> str:
    x, pieces = sql.numeric(spline.column), spline.pieces
    *inner, last = (
        horner(cubic, f"(({x} - {number(origin)}) / {number(pieces.unit)})")
        for cubic, origin in zip(b @ pieces.coefficients, pieces.origins, strict=True)
    )
    return cases(zip((f"{x} < {number(end)}" for end in pieces.breaks), inner, strict=True), last)


@effect.register
def _interaction(product: Product, b: Floats, sql: Dialect) -> str:
    by_cell = b.reshape(len(product.cells), -1)
    if not product.categories:
        return _of_products(product.numeric, by_cell[0], sql)
    tests = [_tests(category, sql) for category in product.categories]
    branches = (
        (
            " AND ".join(map(dict.__getitem__, tests, cell, strict=True)),
            _of_products(product.numeric, own, sql),
        )
        for cell, own in zip(product.cells, by_cell, strict=True)
        if own.any()
    )
    return cases(branches, "0.0")


@effect.register
def _tree(regions: Regions, b: Floats, sql: Dialect) -> str:
    """One flat list of rules: nested ones would overflow a parser."""
    owners = {name: (feature, j) for feature in regions.features for j, name in enumerate(names_of(feature))}
    categories = {f.name: _spelled(f, sql) for f in regions.features if isinstance(f, Levels)}
    values: dict[str, str] = {}

    def tests(name: str, condition: Between | Among) -> Iterator[str]:
        if isinstance(condition, Among):
            value, spellings = categories[name]
            listed = ", ".join(spellings[level] for level in sorted(condition.levels)) or "NULL"
            yield f"{value} {'NOT ' * condition.excluded}IN ({listed})"
            return
        if name not in values:
            values[name] = _column(*owners[name], sql)
        if condition.low > -np.inf:
            yield f"{values[name]} >= {number(condition.low)}"
        if condition.high < np.inf:
            yield f"{values[name]} < {number(condition.high)}"

    rules = (
        chained((test for name in rule for test in tests(name, rule[name])), " AND ", "")
        for rule in regions.conditions()
    )
    return cases(zip(rules, map(number, b[:-1]), strict=False), number(b[-1])) if len(b) > 1 else number(b[0])


def horner(coefficients: Floats, u: str) -> str:
    """A polynomial from its constant up, bracketed on the left, where a parser needs the least stack."""
    *lower, text = map(number, np.trim_zeros(coefficients, "b").tolist() or [0.0])
    for coefficient in reversed(lower):
        text = f"({text} * {u} + {coefficient})"
    return text


def _total(parts: Iterable[str]) -> str:
    return chained(parts, " + ", "0.0")


def _column(feature: str | Encoder, j: int, sql: Dialect) -> str:
    if isinstance(feature, str):
        return sql.numeric(feature)
    return f"({effect(feature, np.eye(1, len(feature.names), j)[0], sql)})"


def _of_products(factors: Sequence[str | Encoder], b: Floats, sql: Dialect) -> str:
    if len(factors) < 2:
        return effect(factors[0], b, sql) if factors else number(b[0])
    first, rows = factors[0], b.reshape(len(names_of(factors[0])), -1)
    used = np.flatnonzero(rows.any(axis=1)).tolist()
    return _total(f"{_column(first, j, sql)} * {_of_products(factors[1:], rows[j], sql)}" for j in used)


def _spelled(category: Levels, sql: Dialect) -> tuple[str, dict[str, str]]:
    """The column and its levels: as numbers if all are, so that 4 and 4.0 are one level."""
    numbers = [value for value in map(as_number, category.levels) if value is not None]
    if len(numbers) == len(category.levels):
        value, spellings = sql.numeric(category.column), list(map(number, numbers))
    else:
        value, spellings = sql.text(category.column), list(map(sql.literal, category.levels))
    sql.require(f"{value} IN ({', '.join(spellings)})")
    return value, dict(zip(category.levels, spellings, strict=True))


def _tests(category: Encoder, sql: Dialect) -> dict[str, str]:
    """For each level, the condition that a row has it."""
    if isinstance(category, Levels):
        value, spellings = _spelled(category, sql)
        return {level: f"{value} = {spelling}" for level, spelling in spellings.items()}
    assert isinstance(category, Intervals)
    x, cuts = sql.numeric(category.column), list(map(number, category.cuts))
    return {
        str(k + 1): " AND ".join(
            [f"{x} >= {cut}" for cut in cuts[k - 1 : k] if k] + [f"{x} < {cut}" for cut in cuts[k : k + 1]]
        )
        or "1 = 1"
        for k in range(len(cuts) + 1)
    }
