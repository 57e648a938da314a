"""Dense, sparse and categorical forms of one problem agree."""

import numpy as np
import pytest
from scipy import sparse

from solvers.design import encoding, rounded
from solvers.design.blocks import Dense, Sparse
from solvers.design.learning import learn_encoding
from solvers.design.matrix import Design
from solvers.design.sparsity import has_sparse_gram
from solvers.types import mapped
from solvers.types.table import Labels, Table
from tests.solvers.problems import draw, request


@pytest.mark.parametrize(
    ("n", "p", "count"), [(1, 1, 1), (7, 5, 3), (61, 13, 9), (2600, 6, 5), (530, 140, 8)]
)
def test_products_equal_numpys(n, p, count):
    random = np.random.default_rng(n)
    dense, thin = (
        1e6 + random.normal(size=(p + 1, n)),
        sparse.random_array((n, p), density=0.3, rng=random, format="csr"),
    )
    places = [np.arange(0, 2 * p, 2), np.arange(1, 2 * p, 2)]
    X = np.empty((n, 2 * p))
    X[:, places[0]], X[:, places[1]] = dense[1:].T, thin.toarray()
    raw = Design(n, [Dense.of(dense, np.arange(1, p + 1)), Sparse.of(thin)], places)
    weights = random.dirichlet(np.ones(n))
    means, variances = raw.moments(weights)
    assert means == pytest.approx(weights @ X)
    assert variances == pytest.approx(weights @ (X - means) ** 2, abs=1e-9)

    factor, b, r = random.random(2 * p), random.normal(size=(count, 2 * p)), random.normal(size=(count, n))
    design, Z, rows = (
        raw.standardized(means, factor),
        (X - means) * factor,
        np.flatnonzero(np.arange(n) % 3 != 1),
    )
    np.testing.assert_allclose(design.times(b), b @ Z.T, atol=1e-11)
    np.testing.assert_allclose(design.dots(r), r @ Z, atol=1e-11)
    np.testing.assert_allclose(
        design.dots(r[:, n // 2 :], slice(n // 2, n)), r[:, n // 2 :] @ Z[n // 2 :], atol=1e-11
    )
    ones = np.column_stack([Z, np.ones(n)])[rows]
    np.testing.assert_allclose(design.gram(rows, weights[rows]), ones.T * weights[rows] @ ones, atol=1e-11)
    some = np.arange(0, 2 * p, 3)
    np.testing.assert_allclose(
        design.select(some).take(rows).times(b[:, some]), b[:, some] @ Z[rows][:, some].T, atol=1e-11
    )


@pytest.mark.parametrize("family", ["gaussian", "logit", "multinomial", "tweedie"])
@pytest.mark.parametrize(("n", "levels"), [(400, 5), (90, 80)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("method", ["elastic_net", "ridge"])
def test_three_forms_of_one_problem(post, family, n, levels, weighted, method):
    numbers, y = draw(0, n, 2, family)
    numbers[:, 1] += 1e7
    codes = [np.random.default_rng(seed).permutation(n) % levels for seed in range(3)]
    X = np.hstack([numbers, *(np.eye(levels)[code] for code in codes)])
    shared = {
        "method": method,
        "standardize": "columns",
        "lambdas": [0.2, 0.05],
        "tolerance": 1e-7,
        "folds": 3,
    }
    dense = request(
        X, y, family, **shared, **({"weights": np.resize([1.0, 0.3, 2.0], n)} if weighted else {})
    )
    rows, cols = X.nonzero()
    triplets = {
        "shape": X.shape,
        "rows": rows.tolist(),
        "cols": cols.tolist(),
        "values": X[rows, cols].tolist(),
    }
    table = {"a": X[:, 0].tolist(), "b": X[:, 1].tolist(), "y": y.tolist()}
    table |= {f"c{k}": [f"l{code:02}" for code in each] for k, each in enumerate(codes)}
    forms = [{"data": {"X": triplets, "y": y.tolist()}}, {"data": {"columns": table}, "target": "y"}]

    def figures(answer):
        values = answer["fit"]["coefficients"].values()
        return np.append([list(v.values()) if isinstance(v, dict) else v for v in values], answer["mean"])

    expected = figures(post("/v1/cv", dense))
    for form in forms:
        assert figures(post("/v1/cv", {**dense, **form})) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_levels_give_one_answer_as_dense_or_sparse_columns(post, monkeypatch, family):
    X, y = draw(0, 200, 3)
    texts = {"k": ["uvw"[i % 3] for i in range(200)], "m": ["yes" if x > 0 else "no" for x in X[:, 2]]}
    columns = {"a": X[:, 0].tolist(), "b": X[:, 1].tolist(), "y": np.abs(y).round().tolist(), **texts}
    features = ["k", "a", "m", {"interaction": ["k", "b"]}, {"interaction": ["k", "m"]}]
    body = {"data": {"columns": columns}, "target": "y", "features": features, "family": family}
    body |= {"method": "elastic_net", "lambda": 0.01}
    dense = post("/v1/fit", body)["coefficients"]
    monkeypatch.setattr(encoding, "FEW_LEVELS", 0)
    monkeypatch.setattr(Design, "packed", lambda design: design)
    assert post("/v1/fit", body)["coefficients"] == pytest.approx(dense, abs=1e-7)


@pytest.mark.parametrize("gaps", [False, True])
def test_a_streamed_table_gives_the_same_answer(client, post, monkeypatch, gaps):
    X, y = draw(0, 3000, 4)
    table = np.column_stack([X, y, np.ones(3000)])
    if gaps:
        table[5, 0], table[17, 4], table[40, 5] = np.nan, np.nan, 0
    text = "x0,x1,x2,x3,y,w\n" + "\n".join(",".join(map(repr, row)) for row in table.tolist())
    stored = {"data": {"dataset": client.post("/v1/datasets", content=text).json()["id"]}, "target": "y"}
    monkeypatch.setattr(mapped, "STREAMED_BYTES", 0)
    monkeypatch.setattr(mapped, "_STRETCH", 700)
    monkeypatch.setattr(mapped, "need_memory", lambda *_: pytest.fail("The rows were copied to memory."))
    streamed = post("/v1/cv", {**stored, "weights": "w", "missing": "drop"})
    kept = np.delete(np.arange(3000), [5, 17, 40] * gaps)
    assert streamed["mean"] == pytest.approx(post("/v1/cv", request(X[kept], y[kept]))["mean"], rel=1e-12)


def test_imputed_columns_and_terms_of_a_streamed_table_go_to_a_file(client, post, monkeypatch):
    X, y = draw(0, 1200, 3)
    X[::7, 0] = X[::11, 1] = np.nan
    rows = (f"{a},{b},{c},{'uvw'[i % 3]},{d}" for i, (a, b, c, d) in enumerate(np.column_stack([X, y])))
    stored = client.post("/v1/datasets", content="a,b,c,k,y\n" + "\n".join(rows)).json()["id"]
    features = ["a", "k", {"column": "b", "basis": "natural_spline", "df": 3}, "c"]
    body = {"data": {"dataset": stored}, "target": "y", "features": features, "missing": "impute"}
    held, sizes, spill = post("/v1/cv", body), set(), mapped._spill
    monkeypatch.setattr(mapped, "STREAMED_BYTES", 0)
    monkeypatch.setattr(mapped, "_spill", lambda *given: sizes.add(len(out := spill(*given))) or out)
    assert post("/v1/cv", body) == held
    assert sizes == {8 * 1200 * (1 + 3 + 3)}
    assert post("/v1/fit", {**body, "features": ["k"], "lambda": 0.01})["converged"]


@pytest.mark.parametrize(
    ("route", "options", "field"),
    [
        ("cv", {}, "mean"),
        ("cv", {"metric": "mae", "weights": "w", "n_lambdas": 5}, "mean"),
        ("cv", {"family": "poisson", "folds": 3, "n_lambdas": 5}, "mean"),
        ("fit", {"method": "ols", "features": ["a", "b", "c"]}, "coefficients"),
        ("fit", {"method": "lad_lasso", "lambda": 0.01}, "coefficients"),
    ],
)
def test_a_long_streamed_table_is_imputed_where_it_lies(client, post, monkeypatch, route, options, field):
    n = rounded.MOST_ROWS + 1
    X, y = draw(0, n, 3)
    table = np.column_stack([X + 100, np.full(n, 0.1), np.abs(y).round(), 1 + np.arange(n) % 3])
    table[::7, 0] = table[:900, 1] = table[::5, 3] = np.nan
    text = "a,b,c,flat,y,w\n" + "\n".join(",".join(map(repr, row)) for row in table.tolist())
    data = {"dataset": client.post("/v1/datasets", content=text).json()["id"]}
    body = {"data": data, "target": "y", "features": ["a", "b", "c", "flat"], "missing": "impute", **options}
    held = post(f"/v1/{route}", body)
    scoring = {"data": data, "model": held.get("fit", held)["model"]}
    predictions = post("/v1/predict", scoring)["predictions"]
    monkeypatch.setattr(mapped, "STREAMED_BYTES", 0)
    monkeypatch.setattr(encoding, "stacked", lambda *_: pytest.fail("The columns were copied."))
    streamed = post(f"/v1/{route}", body)
    assert streamed[field] == pytest.approx(held[field], rel=1e-6)
    assert streamed["warnings"] == held["warnings"]
    assert post("/v1/predict", scoring)["predictions"] == pytest.approx(predictions, rel=1e-9)


@pytest.mark.parametrize("n", [5000, 20000])
def test_one_long_row_fills_the_gram_matrix(n):
    p = 1000
    thin = sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n) % p)))
    full = sparse.vstack([thin, np.ones((1, p))], format="csr")
    assert has_sparse_gram(Design(n, [Sparse.of(thin)], [np.arange(p)]))
    assert not has_sparse_gram(Design(n + 1, [Sparse.of(full)], [np.arange(p)]))


def test_columns_are_found_alike_by_search_and_by_index():
    names = [f"x{j}" for j in range(20)]
    table = Table(names, np.arange(20.0)[:, None], names)
    for j in [*range(19, -1, -1), 19]:
        assert table[f"x{j}"] == [j] and f"z{j}" not in table


def test_a_level_is_seen_however_late_it_comes():
    labels = {"c": Labels(np.repeat([0, 2], [5000, 1]), ["a", "unused", "z"])}
    table = Table(["c"], np.empty((0, 5001)), [], labels)
    encoding = learn_encoding(table, ["c"], np.ones(5001), intercept=True, unpenalized=None)
    assert encoding.names == ["c[z]"]
    assert encoding.design(table).times(np.ones((1, 1)))[0].tolist() == [0] * 5000 + [1]
