import numpy as np
import pytest
from pytest import approx

from tests.solvers.problems import FAMILIES, draw, request

ROUTE = "/v1/bias-variance"
TRUTH = {"intercept": 1, "coefficients": {"x0": 1.5, "x2": -1}, "sigma": 2}


@pytest.mark.parametrize(("n", "p"), [(40, 5), (15, 40)])
def test_ridge_follows_its_hat_matrix(post, n, p):
    X, y = draw(0, n, p)
    weights, offset = np.random.default_rng(0).gamma(2, size=(2, n))
    fields = {"convention": "rss", "standardize": False, "weights": weights, "offset": offset, "truth": TRUTH}
    answer = post(ROUTE, request(X, y, method="ridge", lambdas=[30, 2], **fields))
    A, mean, shares = np.column_stack([np.ones(n), X]), 1 + 1.5 * X[:, 0] - X[:, 2], weights / weights.sum()
    for k, lambda_ in enumerate([30, 2]):
        hat = A @ np.linalg.solve(A.T * weights @ A + lambda_ * np.diag([0] + [1] * p), A.T * weights)
        bias, variance = shares @ (hat @ mean - mean) ** 2, shares @ (hat**2 @ (4 / weights))
        assert (answer["bias_squared"][k], answer["variance"][k]) == approx((bias, variance))
        assert answer["test_error"][k] == approx(shares @ (4 / weights) + bias + variance)


@pytest.mark.parametrize("truth", [TRUTH, {}])
@pytest.mark.parametrize(("n", "p"), [(150, 5), (30, 40)])
def test_simulation_agrees_with_the_closed_form(post, n, p, truth):
    X, y = draw(1, n, p)
    body = request(X, y, truth=truth, lambdas=[10, 1], weights=np.random.default_rng(1).uniform(1, 3, n))
    exact = post(ROUTE, body | {"method": "ridge"})
    nearly = {"name": "elastic_net", "l1_ratio": 1e-9}
    simulated = post(ROUTE, body | {"method": nearly, "simulations": 200})
    assert exact["exact"] and not simulated["exact"]
    assert simulated["bias_squared"] == approx(exact["bias_squared"], rel=0.15)
    assert simulated["variance"] == approx(exact["variance"], rel=0.2)
    assert (
        np.abs(np.subtract(simulated["test_error"], exact["test_error"])) < 5 * np.array(simulated["se"])
    ).all()


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "multinomial"])
def test_each_family_is_drawn_with_its_own_mean_and_variance(post, family):
    """With no features the fit is the weighted mean, whose variance is the noise over the number of rows."""
    X, y = draw(2, 50, 3, family)
    body = request(X, y, family, method="ols", features=[], simulations=200, weights=np.full(50, 3))
    answer = post(ROUTE, body)
    assert answer["variance"][0] == approx(answer["noise"] / 50, rel=0.3)
    assert answer["bias_squared"][0] < 0.05 * answer["variance"][0]


def test_a_truth_that_is_not_linear_leaves_bias_with_no_penalty(post):
    x = np.linspace(-1, 1, 41)
    table = {"x": x.tolist(), "y": [0.0] * 41, "mean": (x * x).tolist()}
    body = {"data": {"columns": table}, "target": "y", "truth": {"mean": "mean", "sigma": 0.01}}
    answer = post(ROUTE, body | {"method": "ols"})
    assert answer["bias_squared"] == approx([(x * x).var()], rel=1e-3)
    assert not answer["warnings"]
    body |= {"method": "ols", "features": ["x"], "truth": {"mean": table["mean"], "sigma": 0.01}}
    assert post(ROUTE, body) == answer


def test_the_fitted_truth_is_least_squares_or_for_wide_data_the_lasso(post):
    tall, wide = (request(*draw(3, 40, p), simulations=10, n_lambdas=20) for p in (5, 60))
    answer, fit = post(ROUTE, tall), post("/v1/fit", request(*draw(3, 40, 5), method="ols"))
    assert answer["truth"]["coefficients"] == approx(fit["coefficients"])
    assert answer["truth"]["sigma"] == approx(fit["summary"]["residual_std_error"])
    assert answer["bias_squared"][0] > answer["bias_squared"][-1]
    assert post(ROUTE, wide)["truth"]["source"] == "lasso"
