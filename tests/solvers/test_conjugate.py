"""Conjugate gradients stand in for the Hessians of large dense fits, which must never show in an answer."""

import numpy as np
import pytest

from solvers.engines import likelihood, separation
from solvers.penalties import conjugate
from tests.solvers.problems import FAMILIES, coefficients, draw, kkt, random_options, request

LIKELIHOODS = [family for family in FAMILIES if family != "gaussian"]


@pytest.fixture
def by_products(monkeypatch):
    """Gives small tables so many products a step. Returns, for each step to come, whether they ran out."""

    def allow(worth):
        steps, solve = [], conjugate.ConjugateSolver.solve

        def watched(self, *task):
            found = solve(self, *task)
            steps.append(self.outdone)
            return found

        monkeypatch.setattr(likelihood, "FEWEST_PRODUCTS", 0)
        monkeypatch.setattr(conjugate, "worth_in_products", lambda *_: worth)
        monkeypatch.setattr(conjugate.ConjugateSolver, "solve", watched)
        return steps

    return allow


@pytest.mark.parametrize("family", LIKELIHOODS)
@pytest.mark.parametrize(("seed", "n", "p"), [(0, 200, 30), (1, 200, 30), (2, 40, 40), (3, 40, 90)])
def test_ridge_paths_meet_their_tolerance(post, by_products, family, seed, n, p):
    X, y = draw(seed, n, p, family)
    X[:, -1] = X[:, -2] - X[:, -3]
    fields = random_options(seed + len(family), n, p, family) | {"bounds": {}, "n_lambdas": 25}
    plain = post("/v1/path", body := request(X, y, family, method="ridge", **fields))
    steps = by_products(np.inf)
    path = post("/v1/path", body)
    assert steps and path["converged"] and kkt(body, path, family).max() <= 1e-4
    for name in ("lambdas", "df"):
        assert path[name] == pytest.approx(plain[name], rel=1e-6)
    assert path["deviance_explained"] == pytest.approx(plain["deviance_explained"], abs=1e-3)


def test_collinear_columns_take_no_more_products(post, by_products):
    """A start outside the span of the steps would leave a residual that none of them can remove."""
    X, y = draw(0, 60, 60, "multinomial")
    steps = by_products(300)
    assert post("/v1/path", request(X, y, "multinomial", method="ridge", lambda_min_ratio=1e-6))["converged"]
    assert steps and not any(steps)


def test_a_constant_column_stays_at_zero(post, by_products):
    X, y = draw(0, 100, 20, "multinomial")
    X[:, 7] = 3.0
    by_products(np.inf)
    assert "x7" not in post("/v1/path", request(X, y, "multinomial", method="ridge"))["coefficients"]


def test_hessians_take_over_where_products_mount(post, by_products):
    X, y = draw(0, 60, 40, "multinomial")
    steps = by_products(15)
    path = post("/v1/path", body := request(X, y, "multinomial", method="ridge"))
    assert len(steps) > 5 and steps.index(True) == len(steps) - 1
    assert path["converged"] and kkt(body, path, "multinomial").max() <= 1e-4


@pytest.mark.parametrize("family", LIKELIHOODS)
@pytest.mark.parametrize("worth", [1, np.inf])
def test_the_fit_with_no_penalty_is_the_same(post, by_products, family, worth):
    body = request(*draw(0, 400, 12, family), family, method="ols")
    plain = coefficients(post("/v1/fit", body), 12)
    steps = by_products(worth)
    fit = post("/v1/fit", body)
    assert steps and fit["converged"]
    for found, expected in zip(coefficients(fit, 12), plain, strict=True):
        assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("family", ["logit", "multinomial"])
@pytest.mark.parametrize("rows", [30, 400])
def test_a_separation_is_still_refused(client, by_products, family, rows):
    """All of the few rows are separated, and some of the many."""
    X, y = draw(0, rows, 20, family)
    X[:, -1] = (y == 0) * (X[:, -1] > 0)
    steps = by_products(np.inf)
    answer = client.post("/v1/fit", json=request(X, y, family, method="ols"))
    assert steps and answer.status_code == 422 and "separation" in answer.json()["detail"]


def test_a_multinomials_sure_rows_are_cleared_without_its_hessian(post, monkeypatch):
    X, y = draw(0, 400, 5, "multinomial")
    X[0, 0], y[0] = 40.0, 0
    cleared, unheld = [], separation._unheld
    monkeypatch.setattr(separation, "_unheld", lambda *given: cleared.append(1) or unheld(*given))
    monkeypatch.setattr(separation, "_flat_coefficients", None)
    assert post("/v1/fit", request(X, y, "multinomial", method="ols"))["converged"] and cleared
