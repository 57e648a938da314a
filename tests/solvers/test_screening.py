"""Wide paths are screened with rounded columns, which must never hide a violation."""

import numpy as np
import pytest

from solvers.design.matrix import Design
from solvers.engines import continuation
from tests.solvers.problems import draw, kkt, random_options, request


@pytest.mark.parametrize(("n", "p"), [(1, 3), (31, 9), (64, 4), (700, 70)])
def test_rough_products_stay_within_their_bound(n, p):
    random = np.random.default_rng(n)
    X = random.standard_t(2, size=(p, n)) * 10.0 ** random.uniform(-8, 8, (p, 1)) + 1e3
    X[0], X[1] = 5.0, np.arange(n) == 0
    r = np.vstack([random.normal(size=(4, n)) + 1, X[2], np.zeros(n)])
    centre, factor = X[:, 0].copy(), 1 / (X.std(axis=1) + 1e-3)
    Z = (X.T - centre) * factor
    rough, norms, errors = Design.of(X).standardized(centre, factor).rough_dots(r)
    rounding = 1e-9 * np.abs(r) @ np.abs(Z)
    assert (np.abs(rough - r @ Z) <= np.outer(norms, errors) + rounding).all()
    assert (errors <= 1e-3 * np.linalg.norm(Z, axis=0)).all()


@pytest.mark.parametrize("n", [50, 20_000])
def test_a_rough_gram_matrix_is_close_and_never_indefinite(n):
    """The long table is rounded in stretches, which differ in their means; the first has no weight."""
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(90, n)) + 7, random.random(n) * (np.arange(n) > n // 8) * 50 / n
    X[0], X[1] = np.linspace(-2, 2, n), 0.1
    means, gram = Design.of(X).rough_moments(weights)
    assert means == pytest.approx(np.average(X, axis=1, weights=weights), rel=1e-12)
    assert gram == pytest.approx(np.cov(X, aweights=weights, bias=True) * weights.sum(), abs=0.02)
    assert np.linalg.eigvalsh(gram).min() > -1e-11
    assert not gram[1].any()


@pytest.mark.parametrize("family", ["gaussian", "logit", "poisson", "multinomial"])
@pytest.mark.parametrize("correlation", [0.3, 0.9999])
def test_screened_paths_report_their_true_certificate(post, family, correlation):
    """Nearly equal columns leave the rounded pulls hardly a correct digit."""
    X, y = draw(2, 110, 1000, family, correlation)
    body = request(X, y, family, **random_options(len(family), *X.shape, family))
    path = post("/v1/path", {**body, "n_lambdas": 40, "lambda_min_ratio": 0.01 * (1 - correlation) ** 0.25})
    assert path["converged"]
    assert path["kkt"] == pytest.approx(kkt(body, path, family), abs=3e-6)


def test_the_way_to_lambda_zero_stops_short_of_rounding_error(post, monkeypatch):
    solved, solve = [], continuation.solve_in_blocks
    monkeypatch.setattr(
        continuation, "solve_in_blocks", lambda *given: solved.extend(given[2]) or solve(*given)
    )
    X, y = draw(0, 20, 300, "gaussian", 0.3)
    fit = post("/v1/fit", {**request(X, y, "gaussian"), "budget": 1e6})
    assert fit["converged"]
    assert fit["lambda"] == 0
    assert min(filter(None, solved)) > 1e-12 * max(solved)
