"""Every solution's `kkt` is recomputed from its coefficients, for every family and engine."""

from dataclasses import replace

import cvxpy
import numpy as np
import pytest

from solvers.engines import least_squares, loss, newton, quadratic, restriction
from solvers.engines.continuation import certified
from solvers.families import Binomial
from solvers.path.problem import Problem
from solvers.path.sample import Sample
from solvers.path.study import Study
from solvers.types.table import Table
from tests.cases.tables import columns
from tests.solvers.problems import FAMILIES, coefficients, draw, kkt, random_options, request

METHODS = ["lasso", {"name": "elastic_net", "l1_ratio": 0.3}, "ridge"]
SHAPES = {"tall": (150, 8), "wide": (40, 230)}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", FAMILIES)
def test_paths_and_fits_meet_their_tolerance(post, family, shape):
    n, p = SHAPES[shape]
    for seed, method in enumerate(METHODS, 10 * list(FAMILIES).index(family)):
        body = request(*draw(seed, n, p, family), family, method=method, **random_options(seed, n, p, family))
        path = post("/v1/path", {**body, "n_lambdas": 15, "lambda_min_ratio": 0.01})
        assert path["converged"]
        assert kkt(body, path, family).max() <= 1e-4
        assert path["kkt"] == pytest.approx(kkt(body, path, family), abs=1e-9)
        fit = post("/v1/fit", {**body, "lambda": path["lambdas"][9]})
        assert fit["converged"]
        assert kkt(body, fit, family) <= 1.01e-8


@pytest.mark.parametrize(("family", "floor"), [("logit", 5e-7), ("multinomial", 2e-7), ("poisson", 1e-5)])
def test_a_tolerance_below_rounding_error_gets_what_float64_allows(post, family, floor):
    """With no intercept, columns far from zero make that error large."""
    for seed in range(5):
        X, y = draw(seed, 150, 100, family)
        body = request(X + 1000, y, family, method="ridge", intercept=False, tolerance=1e-10)
        path = post("/v1/path", body | {"lambdas": [0.1, 0.03, 0.01, 0.003, 0.001]})
        assert path["converged"] and kkt(body, path, family).max() < floor


@pytest.mark.parametrize("family", ["gaussian", "logit", "multinomial", "gamma"])
@pytest.mark.parametrize("correlation", [0.3, 0.999])
def test_sweeps_reach_the_same_tolerance(post, monkeypatch, family, correlation):
    for engine in (least_squares, restriction):
        monkeypatch.setattr(engine, "suits_sweeps", lambda design, penalty, *_: len(penalty.lower) > 5)
    X, y = draw(1, 60, 210, family, correlation)
    body = request(X, y, family, method="elastic_net", **random_options(4, *X.shape, family))
    path = post("/v1/path", {**body, "n_lambdas": 20, "lambda_min_ratio": 0.05})
    assert path["converged"]
    assert kkt(body, path, family).max() <= 1e-4


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("seed", range(4))
def test_many_levels_are_swept_through_a_sparse_gram_matrix(post, monkeypatch, family, seed):
    formed, sparse_gram = [], quadratic.sparse_gram
    monkeypatch.setattr(quadratic, "sparse_gram", lambda *given: formed.append(1) or sparse_gram(*given))
    monkeypatch.setattr(restriction, "suits_sweeps", lambda design, penalty, *_: not design.is_dense)
    monkeypatch.setattr(loss, "MOST_UNSCREENED", [50, 4000][seed % 2])
    monkeypatch.setattr("solvers.design.sparsity.MOST_DENSE", 50)
    monkeypatch.setattr("solvers.design.sparsity.gram_outweighs", lambda *_: True)
    monkeypatch.setattr(least_squares, "FEWEST_SWEPT", 20)
    numbers, y = draw(seed, 400, 2, family)
    levels = np.random.default_rng(seed).integers(90, size=400)
    levels[:90] = np.arange(90)
    X = np.column_stack([numbers[:, 0], np.eye(90)[levels], np.eye(3)[levels % 3], numbers[:, 1] + 50])
    body = request(X, y, family, **random_options(seed, *X.shape, family))
    body.pop("weights", None)  # A level may lose all its rows.
    rows, cols = X.nonzero()
    cells = {"shape": X.shape, "rows": rows.tolist(), "cols": cols.tolist(), "values": X[rows, cols].tolist()}
    path = post(
        "/v1/path", {**body, "data": {**body["data"], "X": cells}, "lambda_min_ratio": 1e-3, "n_lambdas": 30}
    )
    assert formed and path["converged"]
    assert path["kkt"] == pytest.approx(kkt(body, path, family), abs=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_singular_lasso_paths(post, seed):
    """Duplicated, summed and saturating columns make the active set's Gram matrix singular."""
    X, y = draw(seed, 15, 40, correlation=[0, 0.9, 0.9999][seed % 3])
    X[:, 3], X[:, 4], X[:, 5] = X[:, 0], X[:, 0] + X[:, 1], -2 * X[:, 2]
    body = request(X, y, lambda_min_ratio=1e-5, n_lambdas=[5, 60][seed % 2])
    path = post("/v1/path", body)
    assert kkt(body, path).max() <= 1e-4
    assert max(path["n_selected"]) < 15


def test_agrees_with_cvxpy_under_bounds_and_weights(post):
    X, y = draw(3, 50, 70)
    weights, b, intercept = np.linspace(0.5, 2, 50), cvxpy.Variable(70), cvxpy.Variable()
    objective = weights @ cvxpy.square(y - intercept - X @ b) + 4 * (
        0.8 * cvxpy.norm1(b) + 0.2 * cvxpy.sum_squares(b)
    )
    cvxpy.Problem(cvxpy.Minimize(objective), [b >= -0.2, b <= 0.5]).solve(
        "CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11
    )
    bounds = {f"x{j}": [-0.2, 0.5] for j in range(70)}
    method = {"name": "elastic_net", "l1_ratio": 0.8}
    body = request(X, y, method=method, weights=weights, bounds=bounds, convention="rss", standardize=False)
    assert coefficients(post("/v1/fit", {**body, "lambda": 4}), 70)[1][0, 0] == pytest.approx(
        b.value, abs=1e-6
    )


@pytest.mark.parametrize("p", [6, 90])
def test_unscaled_ridge_on_wildly_different_scales(post, p):
    X, y = draw(0, 40, p)
    X = (X - X.mean(axis=0)) * 10.0 ** np.resize([-5, 0, 4], p)
    path = post(
        "/v1/path", request(X, y, method="ridge", convention="rss", standardize=False, lambdas=[10, 0.1])
    )
    for lambda_, found in zip(path["lambdas"], coefficients(path, p)[1][:, 0], strict=True):
        stacked = np.vstack([X, np.sqrt(lambda_) * np.eye(p)])
        lengths = np.linalg.norm(stacked, axis=0)
        exact = np.linalg.lstsq(stacked / lengths, np.append(y - y.mean(), np.zeros(p)))[0] / lengths
        assert X @ found == pytest.approx(X @ exact, abs=1e-5)


def test_a_solve_that_runs_out_of_passes_says_so(post, monkeypatch):
    monkeypatch.setattr(newton, "MOST_PASSES", 1)
    body = request(*draw(0, 100, 5, "logit"), "logit")
    fit = post("/v1/fit", {**body, "lambda": 0.001})
    assert not fit["converged"]
    assert [warning["code"] for warning in fit["warnings"]] == ["not_converged"]
    assert fit["kkt"] == pytest.approx(kkt(body, fit, "logit")[0])


@pytest.mark.parametrize("family", ["gaussian", "logit", "multinomial", "poisson"])
@pytest.mark.parametrize("method", ["lasso", "ridge", "elastic_net"])
def test_a_budget_gives_back_its_lambda(post, family, method):
    body = request(*draw(2, 80, 6, family), family, method=method, convention="mean")
    fit = post("/v1/fit", {**body, "lambda": 0.03})
    b = coefficients({**fit, "coefficients": fit["standardized_coefficients"]}, 6)[1]
    l1, l2 = np.abs(b).sum(), (b * b).sum()
    budget = {"lasso": l1, "ridge": l2, "elastic_net": l1 / 2 + l2 / 4}[method]
    assert post("/v1/fit", {**body, "budget": budget})["lambda"] == pytest.approx(0.03, rel=1e-5)
    assert post("/v1/fit", {**body, "budget": 1e4})["lambda"] == 0


@pytest.mark.parametrize("fields", [{}, {"family": "poisson", "exposure": "Holders"}])
def test_a_lasso_with_tied_levels_has_one_answer(post, fields):
    """Insurance is a balanced table of three categories with four levels each."""
    body = {"data": columns("insurance"), "target": "Claims", **fields}
    path = post("/v1/path", {**body, "n_lambdas": 12, "tolerance": 1e-9})
    renamed = dict(zip(["d1", "d2", "d3", "d4"], "zyxw", strict=True))
    table = body["data"]["columns"]
    other = {"columns": table | {"District": [renamed[level] for level in table["District"]]}}
    for k, lambda_ in enumerate(path["lambdas"]):
        fit = post("/v1/fit", {**body, "data": other, "lambda": lambda_})
        assert fit["converged"]
        for name, values in path["coefficients"].items():
            there = f"District[{renamed[name[9:-1]]}]" if name.startswith("District") else name
            assert fit["coefficients"][there] == pytest.approx(values[k], abs=1e-5)


@pytest.mark.parametrize("family", ["logit", "cloglog"])
def test_a_slow_lambda_is_not_left_with_the_hessian_of_a_later_one(post, family):
    """On a coarse grid that one can have half its curvature, and Newton's steps then swing for ever."""
    for seed in [*range(12), 52, 66, 144]:  # The last ones stall before their turn to lead.
        X, y = draw(seed, 30, 8, family, 0.9)
        X = 1.0 * (X > 1)
        X[:2] = [[0], [1]]
        assert post("/v1/path", request(X, y, family, method="group_lasso", tolerance=1e-8, n_lambdas=30))[
            "converged"
        ]


def test_runaway_coefficients_are_not_excused_as_rounding():
    X, y = draw(0, 40, 2, "logit")
    problem = Problem.of(
        Sample.of(Study(Table(["a", "b"], X.T.copy(), ["a", "b"], {}), ["a", "b"], y, family=Binomial()))
    )
    far = replace(
        problem.loss.null, lambdas=np.array([0.01]), support=np.arange(2), values=np.full((1, 2), 1e17)
    )
    assert certified(problem.loss, problem.elastic_net(1.0), far).kkt[0] > 1


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian", "cloglog"])
@pytest.mark.parametrize("spread", [3, 8])
def test_a_wide_offset_does_not_pass_violations_off_as_rounding(post, family, spread):
    """The response ignores the offset, so the first guess at the intercept has huge scores."""
    X, y = draw(0, 200, 5, family)
    body = request(X, y, family, offset=spread * np.random.default_rng(1).normal(size=200))
    fit = post("/v1/fit", body | {"lambda": 0.01})
    assert fit["converged"] and kkt(body, fit, family)[0] < 2e-8


def test_a_wide_path_converges_at_lambdas_too_small_for_a_rounded_hessian(post):
    for seed in range(30):
        X = (random := np.random.default_rng(seed)).normal(size=(30, 36))
        y = 1.0 * random.poisson(np.exp(np.minimum(1.5 * X[:, :8].sum(axis=1), 6)))
        assert post("/v1/path", request(X, y, "poisson", lambdas=[0.1, 1e-6, 1e-8]))["converged"]


def test_an_outlier_does_not_spoil_the_norm_ratio(post):
    X, y = draw(0, 300, 4, "logit")
    X[np.flatnonzero(y)[0], 0] = -1e6
    path = post("/v1/path", request(X, y, "logit", lambdas=[1e-3]))
    plain = post("/v1/fit", request(X, y, "logit", method="ols", tolerance=1e-12))
    sizes = [abs(path["coefficients"][name][0]) * path["scales"][name] for name in path["scales"]]
    whole = np.abs(list(plain["coefficients"].values())) @ X.std(axis=0)
    assert path["norm_ratio"][0] == pytest.approx(sum(sizes) / whole, rel=1e-6)
