import numpy as np
import pytest
from pytest import approx
from scipy import signal, stats

from solvers.inference.bayes.marginals import mixing
from tests.cases.tables import columns
from tests.solvers.problems import draw, request

ROUTE = "/v1/posterior"
DIABETES = {"data": columns("diabetes"), "target": "progression"}


def field(answer, name):
    return np.array([each[name] for each in (answer["intercept"], *answer["coefficients"].values())])


@pytest.mark.parametrize("convention", ["glmnet", "mean", "rss"])
@pytest.mark.parametrize("method", ["ridge", "lasso"])
def test_the_mode_is_the_fit_at_the_same_lambda(post, method, convention):
    body = {"data": columns("credit"), "target": "Balance", "weights": "Cards", "lambda": 5}
    body |= {"method": method, "convention": convention}
    answer, fit = post(ROUTE, body | {"draws": 100}), post("/v1/fit", body)
    assert field(answer, "mode") == approx([fit["intercept"], *fit["coefficients"].values()])
    if method == "ridge":  # The mean is found apart from the fit.
        assert field(answer, "mean") == approx(field(answer, "mode"))


def log_density(points, X, y, answer):
    """Park and Casella's posterior, at rows of slopes over sigma and, last, log sigma."""
    n, ratios, log_sigma = len(y), points[:, :-1], points[:, -1]
    squares = n * (np.outer(np.exp(-log_sigma), y) - ratios @ X.T).var(axis=1)
    rates = answer["park_casella_lambda"] * X.std(axis=0) * np.sqrt(n)
    return (1 - n) * log_sigma - squares / 2 - np.abs(ratios) @ rates


def mode_of(answer):
    return np.append(field(answer, "mode")[1:] / answer["sigma"]["mode"], np.log(answer["sigma"]["mode"]))


def test_the_lasso_maximizes_the_density_that_is_sampled(post):
    X, y = draw(0, 40, 4)
    answer = post(ROUTE, request(X, y, draws=100) | {"lambda": 0.4})
    steps = 1e-4 * np.vstack([np.zeros(5), np.eye(5), -np.eye(5)])
    assert not mode_of(answer).all()
    assert log_density(mode_of(answer) + steps, X, y, answer).argmax() == 0


@pytest.mark.parametrize(("n", "p"), [(40, 5), (12, 30)])
def test_the_gaussian_posterior_is_the_textbook_one(post, n, p):
    X, y = draw(1, n, p)
    X[:, 3] = 2 * X[:, 0] + X[:, 1]
    weights, offset = np.random.default_rng(1).gamma(2, size=(2, n))
    fields = {"convention": "rss", "standardize": False, "penalty_factors": {"x0": 0, "x1": 3}, "level": 0.9}
    answer = post(
        ROUTE, request(X, y, method="ridge", weights=weights, offset=offset, **fields) | {"lambda": 2}
    )
    A, y, df = np.column_stack([np.ones(n), X]), y - offset, n - 2
    inverse = np.linalg.inv(A.T * weights @ A + 2 * np.diag([0, 0, 3] + [1] * (p - 2)))
    mean = inverse @ (A.T * weights @ y)
    squares = (y * weights) @ (y - A @ mean)
    exact = stats.t(df, mean, np.sqrt(inverse.diagonal() * squares / df))
    assert field(answer, "upper") == approx(exact.ppf(0.95))
    assert field(answer, "sd") == approx(exact.std())
    variance = stats.invgamma(df / 2, scale=squares / 2)
    assert answer["sigma"]["lower"] ** 2 == approx(variance.ppf(0.05))
    assert answer["sigma"]["mean"] == approx(variance.expect(np.sqrt))
    name, density = next(iter(answer["densities"].items()))
    assert density["posterior"] == approx(exact.pdf(np.array(density["x"])[:, None])[:, 1 + int(name[1:])])


def test_ridge_lambda_maximizes_the_marginal_likelihood(post):
    X, y = draw(2, 30, 6)
    found = post(ROUTE, request(X, y, method="ridge", convention="rss", standardize=False, intercept=False))

    def evidence(lambda_):
        covariance = np.eye(30) + X @ X.T / lambda_
        return -np.linalg.slogdet(covariance)[1] - 30 * np.log(y @ np.linalg.solve(covariance, y))

    assert evidence(found["lambda"]) > max(evidence(found["lambda"] * step) for step in (0.999, 1.001))


@pytest.mark.parametrize(("n", "p"), [(8, 3), (6, 10)])
def test_the_sampler_agrees_with_metropolis(post, n, p):
    X, y = draw(3, n, p)
    answer, random = post(ROUTE, request(X, y, draws=40_000) | {"lambda": 0.4}), np.random.default_rng(0)
    points, kept = np.tile(mode_of(answer), (1000, 1)), []
    heights = log_density(points, X, y, answer)
    for step in range(1500):
        tried = points + random.uniform(-1, 1, points.shape) * p**-0.5
        reached = log_density(tried, X, y, answer)
        moved = reached - heights > np.log(random.random(len(points)))
        points[moved], heights[moved] = tried[moved], reached[moved]
        kept += [points.copy()] * (step > 400 and step % 20 == 0)
    sigma, sd = np.exp(np.vstack(kept)[:, -1]), field(answer, "sd")
    slopes = np.vstack(kept)[:, :-1] * sigma[:, None]
    intercepts = random.normal(y.mean() - slopes @ X.mean(axis=0), sigma / np.sqrt(n))
    draws = np.column_stack([intercepts, slopes])
    assert field(answer, "mean") / sd == approx(draws.mean(axis=0) / sd, abs=0.04)
    assert field(answer, "upper") / sd == approx(np.quantile(draws, 0.975, axis=0) / sd, abs=0.15)
    assert answer["sigma"]["mean"] == approx(sigma.mean(), rel=0.02)


def test_park_and_casella_s_diabetes_results(post):
    answer = post(ROUTE, DIABETES)
    assert answer["park_casella_lambda"] == approx(0.237, abs=0.003)
    assert answer["converged"] and min(field(answer, "ess")) > 2000
    clear = [name for name, each in answer["coefficients"].items() if each["lower"] * each["upper"] > 0]
    assert clear == ["sex", "bmi", "bp", "s5"]
    again = post(ROUTE, DIABETES | {"lambda": answer["lambda"], "draws": 100})
    assert again["park_casella_lambda"] == approx(answer["park_casella_lambda"], rel=1e-5)
    assert not again["converged"] and again["warnings"][0]["code"] == "poor_mixing"
    for density in answer["densities"].values():
        assert np.trapezoid(density["posterior"], density["x"]) == approx(1, abs=0.01)


def test_mixing_measures_autocorrelation_and_stuck_chains():
    chains = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(2, 4, 20_000)))
    chains[1, 0] += 2
    ess, r_hat = mixing(chains)
    assert ess[0] == approx(80_000 * 0.2 / 1.8, rel=0.1)
    assert r_hat[0] < 1.002 and r_hat[1] > 1.1 and ess[1] < 100


def test_pure_noise_is_said_to_drive_lambda_to_its_edge(post):
    X, y = draw(0, 50, 3)
    y -= np.column_stack([X, np.ones(50)]) @ np.linalg.lstsq(np.column_stack([X, np.ones(50)]), y)[0]
    for method in ("ridge", "lasso"):
        assert [each["code"] for each in post(ROUTE, request(X, y, method=method))["warnings"]] == [
            "lambda_at_edge"
        ]


def test_the_default_number_of_draws_fits_the_limit(post, monkeypatch):
    monkeypatch.setattr("solvers.inference.bayes.laplace.MOST_VALUES", 11 * 203)
    assert post(ROUTE, DIABETES)["draws"] == 200
    assert "up to 203 draws" in post(ROUTE, DIABETES | {"draws": 204}, 413)["detail"]
