"""Conjugate gradients stand in for a large multinomial's Hessians, which must never show in an answer."""

import numpy as np
import pytest

from solvers.engines import likelihood, separation
from solvers.penalties import conjugate
from tests.solvers.problems import coefficients, draw, kkt, random_options, request

FAMILY = "multinomial"


@pytest.fixture
def by_products(monkeypatch):
    """Gives small tables so many products a step. Returns, for each step to come, whether they ran out."""

    def allow(worth):
        steps, solve = [], conjugate.ConjugateSolver.solve

        def watched(self, *task):
            found = solve(self, *task)
            steps.append(self.outdone)
            return found

        for name in ("FEWEST_PRODUCTS", "MOST_COMPILED"):
            monkeypatch.setattr(likelihood, name, 0)
        monkeypatch.setattr(conjugate, "worth_in_products", lambda *_: worth)
        monkeypatch.setattr(conjugate.ConjugateSolver, "solve", watched)
        return steps

    return allow


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("n", "p"), [(200, 30), (40, 40), (40, 90)])
def test_ridge_paths_meet_their_tolerance(post, by_products, seed, n, p):
    X, y = draw(seed, n, p, FAMILY)
    X[:, -1] = X[:, -2] - X[:, -3]
    fields = random_options(seed, n, p, FAMILY) | {"bounds": {}, "n_lambdas": 4 + 5 * seed}
    plain = post("/v1/path", body := request(X, y, FAMILY, method="ridge", **fields))
    steps = by_products(np.inf)
    path = post("/v1/path", body)
    assert steps and path["converged"] and kkt(body, path, FAMILY).max() <= 1e-4
    for name in ("lambdas", "df"):
        assert path[name] == pytest.approx(plain[name], rel=1e-6)
    assert path["deviance_explained"] == pytest.approx(plain["deviance_explained"], abs=1e-3)


def test_collinear_columns_take_no_more_products(post, by_products):
    """A start outside the span of the steps would leave a residual that none of them can remove."""
    X, y = draw(0, 60, 60, FAMILY)
    steps = by_products(300)
    assert post("/v1/path", request(X, y, FAMILY, method="ridge", lambda_min_ratio=1e-6))["converged"]
    assert steps and not any(steps)


def test_a_constant_column_stays_at_zero(post, by_products):
    X, y = draw(0, 100, 20, FAMILY)
    X[:, 7] = 3.0
    by_products(np.inf)
    assert "x7" not in post("/v1/path", request(X, y, FAMILY, method="ridge"))["coefficients"]


def test_columns_far_from_zero_are_fitted_as_closely(post, by_products):
    """With no intercept, the certificate's allowance for rounding is far more than the tolerance."""
    X, y = draw(0, 100, 100, FAMILY)
    body = request(X + 1000, y, FAMILY, method="ridge", intercept=False) | {"lambda": 1e-3}
    by_products(np.inf)
    assert kkt(body, post("/v1/fit", body), FAMILY).max() < 2e-7


def test_hessians_take_over_where_products_mount(post, by_products):
    X, y = draw(0, 60, 40, FAMILY)
    steps = by_products(15)
    path = post("/v1/path", body := request(X, y, FAMILY, method="ridge"))
    assert len(steps) > 5 and steps.index(True) == len(steps) - 1
    assert path["converged"] and kkt(body, path, FAMILY).max() <= 1e-4


@pytest.mark.parametrize("worth", [1, np.inf])
def test_the_fit_with_no_penalty_is_the_same(post, by_products, worth):
    body = request(*draw(0, 400, 12, FAMILY), FAMILY, method="ols")
    plain = coefficients(post("/v1/fit", body), 12)
    steps = by_products(worth)
    fit = post("/v1/fit", body)
    assert steps and fit["converged"]
    for found, expected in zip(coefficients(fit, 12), plain, strict=True):
        assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("rows", [30, 400])
def test_a_separation_is_still_refused(client, by_products, rows):
    """All of the few rows are separated, and some of the many."""
    X, y = draw(0, rows, 20, FAMILY)
    X[:, -1] = (y == 0) * (X[:, -1] > 0)
    steps = by_products(np.inf)
    answer = client.post("/v1/fit", json=request(X, y, FAMILY, method="ols"))
    assert steps and answer.status_code == 422 and "separation" in answer.json()["detail"]


def test_a_loose_path_to_no_penalty_is_refused_if_it_separates(post, by_products):
    by_products(np.inf)
    body = request(*draw(0, 30, 20, FAMILY), FAMILY, method="ridge", lambdas=[0.1, 0], tolerance=1e-2)
    assert "separation" in post("/v1/path", body, 422)["detail"]


def test_a_multinomials_sure_rows_are_cleared_without_its_hessian(post, monkeypatch):
    X, y = draw(0, 400, 5, FAMILY)
    X[0, 0], y[0] = 40.0, 0
    cleared, unheld = [], separation._unheld
    monkeypatch.setattr(separation, "_unheld", lambda *given: cleared.append(1) or unheld(*given))
    monkeypatch.setattr(separation, "_flat_coefficients", None)
    assert post("/v1/fit", request(X, y, FAMILY, method="ols"))["converged"] and cleared
