import csv
import io
import sqlite3
from contextlib import closing
from itertools import cycle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

from app.routes.examples import examples_of
from tests.terms.examples import BASES, FAMILIES, FEATURES, values_of

LINKS = [
    ({"name": "gaussian", "link": "log"}, "amount"),
    ({"name": "poisson", "link": "sqrt"}, "count"),
    ({"name": "gamma", "link": "inverse"}, "amount"),
    ({"name": "gamma", "link": "identity"}, "amount"),
    ({"name": "inverse_gaussian", "link": "inverse_squared"}, "amount"),
]
AWKWARD = ["=1+1", "it's", 'say "hi"', "`; DROP TABLE t; --", "a,b\nc\\", "@é", "-2", "eta"]


@pytest.fixture(scope="module")
def export(client):
    def send(model, status=200, **fields):
        reply = client.post("/v1/export", json={"model": model, **fields})
        assert reply.status_code == status, reply.text
        return reply.content.decode("utf-8-sig")

    return send


@pytest.fixture(scope="module")
def select(export):
    """Runs a model's expression on a table in SQLite."""

    def run(model, table, **fields):
        with closing(sqlite3.connect(":memory:")) as database:
            names = ", ".join('"' + name.replace('"', '""') + '"' for name in table)
            database.execute(f"CREATE TABLE t ({names})")
            rows = zip(*table.values(), strict=True)
            database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(table))})", rows)
            found = database.execute(f"SELECT {export(model, format='sql', **fields)} FROM t").fetchall()
        return np.array(found, float).squeeze()

    return run


def linear(coefficients, family="gaussian"):
    model = {"format": "shrinkd.model", "version": 1, "family": family, "fills": {}, "dates": []}
    return model | {"features": list(coefficients), "intercept": 0.0, "coefficients": coefficients}


def table_of(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("method", ["ridge", "tree"])
@pytest.mark.parametrize(("features", "family"), list(zip(FEATURES, cycle(FAMILIES[:-1]))))
def test_sql_scores_every_term_as_predict_does(ask, predict, select, columns, method, features, family):
    fit = ask(
        "fit", method=method, features=features, family=family[0], target=family[1], **{"lambda": 0.0002}
    )
    rows = columns | {"x": [0.2, 11, 3, 5.5, *columns["x"][4:]]}
    assert fit["selected"]
    assert_allclose(select(fit["model"], rows), values_of(predict(fit["model"], rows)), 1e-11, 1e-15)


@pytest.mark.parametrize("scale", ["response", "link"])
@pytest.mark.parametrize(("family", "target"), FAMILIES + LINKS)
def test_sql_inverts_every_link(ask, predict, select, columns, family, target, scale):
    model = ask("fit", features=["z", "h"], family=family, target=target, **{"lambda": 0.001})["model"]
    assert_allclose(select(model, columns, scale=scale), values_of(predict(model, scale=scale)), 1e-12)


def test_sql_keeps_the_digits_of_small_probabilities(select):
    x = np.linspace(-36, 36, 721)
    for link, expected in (("probit", ndtr(x)), ("cloglog", -np.expm1(-np.exp(x)))):
        model = linear({"x": 1.0}, {"name": "binomial", "link": link})
        assert_allclose(select(model, {"x": x.tolist()}), expected, 1e-10)


def test_sql_has_offsets_fills_dates_and_numbered_levels(ask, predict, select, columns):
    days = (np.datetime64("2020-01-01") + np.arange(len(columns["x"]))).astype(str).tolist()
    table = columns | {name: [None, *columns[name][1:]] for name in ("x", "g", "fold")}
    table |= {"day": days, "flag": [value > 0 for value in columns["z"]]}
    features = [BASES[0], "g", "flag", {"column": "fold", "basis": "categorical"}]
    features.append({"column": "day", "basis": "steps", "bins": 3})
    request = {"family": "poisson", "target": "count", "exposure": "w", "offset": "z", "missing": "impute"}
    model = ask("fit", data={"columns": table}, method="ols", features=features, **request)["model"]
    assert_allclose(select(model, table), values_of(predict(model, table)), 1e-12)


def test_sql_gives_null_where_predict_refuses(ask, select):
    model = ask("fit", method="ols", features=[BASES[6], "g"])["model"]
    table = {"x": [1, "2.5", None, "", 0, 1, 1], "g": ["a", "b", "a", "a", "a", "new", None]}
    assert np.isnan(select(model, table)).tolist() == [False] * 2 + [True] * 5
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        select(model, {"g": ["a"]})


def test_sql_of_a_large_model_stays_within_the_parsers_limits(ask, predict, select):
    weights = {f"x{j}": float(j) for j in range(1500)}
    assert select(linear(weights), dict.fromkeys(weights, (1,))) == sum(weights.values())
    table = {"x": list(range(2500)), "y": [k * (-1) ** k for k in range(2500)]}
    method = {"name": "tree", "min_leaf": 1, "max_depth": 1000}
    model = ask("fit", data={"columns": table}, method=method, **{"lambda": 0})["model"]
    assert select(model, table).tolist() == predict(model, table)["predictions"]


@pytest.mark.parametrize("method", ["ridge", "tree"])
def test_names_and_levels_stay_text(ask, predict, select, export, method):
    random = np.random.default_rng(0)
    table = {name: random.choice(AWKWARD, 200).tolist() for name in AWKWARD[:4]}
    table |= {name: random.normal(size=200).tolist() for name in AWKWARD[4:]}
    data = {"columns": table | {"y": random.choice(AWKWARD, 200).tolist()}}
    model = ask("fit", data=data, method=method, family="multinomial", **{"lambda": 0.01})["model"]
    assert_allclose(select(model, table), values_of(predict(model, table)), 1e-11)
    rows = table_of(export(model))
    assert [row["name"].removeprefix("'") for row in rows[1:]] == list(model["coefficients"])
    assert not [
        cell for row in rows for cell in (row["term"], row["name"], row["meaning"]) if cell[:1] in {*"=+-@"}
    ]


def test_the_table_has_every_digit_and_the_reference_levels(ask, export):
    fit = ask("fit", method="ols", features=["z", "h", BASES[1]], family="poisson", target="count", save=True)
    assert export(fit["model_id"]) == export(fit["model"])
    rows = table_of(export(fit["model"]))
    assert [(row["term"], row["name"], row["meaning"]) for row in rows[2:]] == [
        ("h", "h[u]", "reference"),
        ("h", "h[v]", ""),
        ("x", "x[1]", "x < 3"),
        ("x", "x[2]", "3 <= x < 5.5"),
        ("x", "x[3]", "x >= 5.5"),
    ]
    for title, field, neutral in (("coefficient", "", 0), ("relativity", "exp_", 1)):
        expected = {"(Intercept)": fit[f"{field}intercept"], "h[u]": neutral, "x[1]": neutral}
        assert {row["name"]: float(row[title]) for row in rows} == expected | fit[f"{field}coefficients"]


def test_what_cannot_be_exported_is_refused(export):
    assert "apart" in export(linear({"x": 1.0, "X": 2.0}), 422, format="sql")
    assert "NUL" in export(linear({"x\0": 1.0}), 422, format="sql")
    assert "damaged" in export(linear({"x": 1.0}) | {"features": []}, 422)


def test_the_examples_run(export):
    table, sql = (export(**example["value"]) for example in examples_of("export").values())
    assert table_of(table)[-1]["relativity"] == repr(float(np.exp(0.5)))
    assert "`years`" in sql
