"""Levels inside coarser levels leave directions that plain sweeps take thousands of turns over."""

from dataclasses import replace

import numpy as np
import pytest

from solvers.engines import least_squares, restriction
from solvers.engines.continuation import solve_path
from solvers.families import InverseGaussian
from solvers.kernels import momentum
from solvers.path.problem import Problem
from solvers.path.sample import Sample
from solvers.path.study import Study
from solvers.penalties import sweeper
from solvers.types.table import Labels, Table
from tests.solvers.problems import random_options
from tests.solvers.test_sweeps import sparse_path


def nested(seed, family):
    """Towns in districts in regions, each town's height, and makes that cross them all."""
    random = np.random.default_rng(seed)
    town, make = random.integers(120, size=1500), random.integers(40, size=1500)
    codes = [(town // 30, 4), (town, 120), (make, 40), (town // 3, 40)]
    X = np.hstack(
        [random.normal(size=(120, 1))[town], *(np.eye(count)[each][:, 1:] for each, count in codes)]
    )
    eta = 0.4 * X @ random.normal(size=X.shape[1])
    y = {
        "gaussian": eta + random.normal(size=1500),
        "poisson": random.poisson(np.exp(eta + 1)),
        "logit": eta + random.logistic(size=1500) > 0,
    }[family]
    return X, 1.0 * y


@pytest.fixture
def slides(monkeypatch):
    """Whether each sweep slid. They get these small tables, few turns, and no factor to fall back on."""
    for engine in (least_squares, restriction):
        monkeypatch.setattr(engine, "suits_sweeps", lambda design, penalty, *_: len(penalty.lower) > 5)
    monkeypatch.setattr("solvers.path.problem.needs_screening", lambda size, n: True)
    monkeypatch.setattr("solvers.engines.quadratic.has_sparse_gram", lambda design: not design.is_dense)
    monkeypatch.setattr(sweeper, "MOST_FORMED", 0)
    monkeypatch.setattr(sweeper, "PATIENCE", (300, 300))
    monkeypatch.setattr(sweeper, "FEW", 1)
    seen, descend = [], momentum.descend

    def counted(*given):
        seen.extend([given[2] is not None and given[2][1].any()] * (turns := descend(*given)))
        return turns

    monkeypatch.setattr(momentum, "descend", counted)
    return seen


@pytest.mark.parametrize("family", ["gaussian", "poisson", "logit"])
@pytest.mark.parametrize("seed", range(6))
def test_nested_levels_converge_in_few_sweeps(post, slides, family, seed):
    X, y = nested(seed, family)
    fields = random_options(seed, *X.shape, family) | {"intercept": True}
    method = {"name": "elastic_net", "l1_ratio": [1.0, 0.5][seed % 2]}
    path, recomputed = sparse_path(post, X, y, family, method=method, **fields)
    assert any(slides)
    assert path["converged"] and recomputed.max() <= 1e-4


def test_slides_save_most_sweeps(post, slides, monkeypatch):
    sparse_path(post, *nested(0, "gaussian"), "gaussian")
    few = len(slides)
    monkeypatch.setattr("solvers.design.factored.FEWEST_LEVELS", 1000)
    sparse_path(post, *nested(0, "gaussian"), "gaussian")
    assert len(slides) - few > 3 * few


def levels_request(family, counts, nest=False):
    """Over 1000 levels of 12 rows each, with two numbers and a second category."""
    random = np.random.default_rng(0)
    fine = np.arange(12 * counts[0]) % counts[0]
    coarse = fine % counts[1] if nest else random.integers(counts[1], size=len(fine))
    X = random.normal(size=(len(fine), 2))
    y = random.gamma(5, np.exp(0.3 * X[:, 0] + 0.3 * random.normal(size=counts[0])[fine]) / 5)
    columns = {"a": X[:, 0].tolist(), "b": X[:, 1].tolist(), "y": y.tolist()}
    columns |= {"fine": [f"f{k:04}" for k in fine], "coarse": [f"c{k:04}" for k in coarse]}
    Z = np.hstack([X, np.eye(counts[0])[fine], np.eye(counts[1])[coarse]])
    return {"data": {"columns": columns}, "target": "y", "family": family, "standardize": False}, Z, y


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
@pytest.mark.parametrize(("second", "nest"), [(5, True), (150, False)])
def test_ridge_on_many_levels_has_the_freedom_of_its_eigenvalues(post, family, second, nest):
    body, Z, y = levels_request(family, (1010, second), nest)
    path = post("/v1/path", body | {"method": "ridge", "convention": "mean", "n_lambdas": 12})
    curvatures = y / y.mean() if family == "gamma" else np.ones(len(y))
    Z = Z - curvatures @ Z / curvatures.sum()
    values = np.linalg.eigvalsh(Z.T * curvatures @ Z / len(y))
    values = values[values > 1e-12]
    assert path["converged"]
    assert path["df"] == pytest.approx(
        [(values / (values + each)).sum() for each in path["lambdas"]], abs=1e-4
    )
    assert path["df"][0] < 0.011 and path["df"][-1] > 0.99 * len(values)


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
@pytest.mark.parametrize("nest", [False, True])
def test_sweeps_find_the_same_norm_ratio_as_a_triangle(post, monkeypatch, family, nest):
    body = levels_request(family, (1010, 5), nest)[0] | {"n_lambdas": 5, "tolerance": 1e-8}
    with monkeypatch.context() as patch:
        patch.setattr("solvers.engines.plain.triangle", None)
        swept = post("/v1/path", body)["norm_ratio"]
    monkeypatch.setattr("solvers.design.sparsity.MOST_DENSE", 4000)
    assert (swept[-1] is None) == nest
    exact = post("/v1/path", body)["norm_ratio"]
    assert swept == (exact if nest else pytest.approx(exact, rel=1e-4))


@pytest.mark.parametrize("most_decomposed", [4000, 1000])
def test_ridges_grid_reaches_the_soft_directions_of_collinear_columns(post, monkeypatch, most_decomposed):
    """The response follows the small difference of two columns, which only a tiny lambda lets through."""
    monkeypatch.setattr("solvers.engines.ridge.MOST_UNSCREENED", most_decomposed)
    body, Z, _ = levels_request("gaussian", (1010, 5))
    body["data"]["columns"] |= {"b": (Z[:, 0] + 1e-3 * Z[:, 1]).tolist(), "y": Z[:, 1].tolist()}
    assert post("/v1/path", body | {"method": "ridge", "n_lambdas": 8})["deviance_explained"][-1] > 0.95


def test_a_row_that_lost_its_curvature_does_not_derail_newton(post):
    """With no intercept, the first lambdas leave thin levels' counts far from their means."""
    random = np.random.default_rng(1)
    levels = np.append(np.arange(700), 700 * random.random(7300) ** 3).astype(int)
    y = random.poisson(np.exp(0.3 * random.normal(size=700)[levels] + 2.5))
    data = {"columns": {"g": [f"g{k}" for k in levels], "y": y.tolist()}}
    body = {"data": data, "target": "y", "family": "poisson", "intercept": False}
    assert post("/v1/path", body | {"lambdas": np.geomspace(0.3, 3e-5, 10).tolist()})["converged"]


@pytest.mark.parametrize("seed", range(5, 8))
def test_a_shortened_step_leads_downhill_after_a_wild_one(post, seed):
    """The inverse Gaussian's loss flattens as a mean grows, so thin levels' first steps go very far."""
    random = np.random.default_rng(seed)
    levels = random.integers(700, size=1800)
    y = random.wald(np.exp(0.5 * random.normal(size=700))[levels], 4)
    data = {"columns": {"g": [f"g{k}" for k in levels], "y": y.tolist()}}
    body = {"data": data, "target": "y", "family": "inverse_gaussian", "lambda_min_ratio": 0.003}
    assert post("/v1/path", body | {"n_lambdas": 39})["converged"]


def test_a_level_whose_curvature_has_underflowed_comes_back():
    random = np.random.default_rng(0)
    names, y = [f"g{k}" for k in range(700)], random.wald(1, 4, size=2100)
    table = Table(["g"], np.empty((0, 2100)), [], {"g": Labels(np.arange(2100) % 700, names)})
    problem = Problem.of(Sample.of(Study(table, ["g"], y, family=InverseGaussian())))
    far = replace(problem.loss.null, lambdas=np.ones(1), support=np.arange(1), values=np.array([[40.0]]))
    far = replace(far, intercepts=far.intercepts + 40 * problem.centre[0] * problem.factor[0])
    assert solve_path(problem.loss, problem.elastic_net(1.0), np.array([0.01]), 1e-6, far).kkt[0] <= 1e-6
