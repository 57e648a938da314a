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


def test_the_lasso_maximizes_the_density_that_is_sampled(post):
    X, y = draw(0, 40, 4)
    answer = post(ROUTE, request(X, y, draws=100) | {"lambda": 0.4})
    lengths, rate = X.std(axis=0) * np.sqrt(40), answer["park_casella_lambda"]

    def log_density(point):  # of the slopes over sigma, and log sigma
        squares = (y / np.exp(point[4]) - X @ point[:4]).var() * 40
        return -39 * point[4] - squares / 2 - rate * np.abs(point[:4]) @ lengths

    mode = np.append(field(answer, "mode")[1:] / answer["sigma"]["mode"], np.log(answer["sigma"]["mode"]))
    assert not mode.all()
    assert all(
        log_density(mode + step) < log_density(mode) for step in 1e-4 * np.vstack([np.eye(5), -np.eye(5)])
    )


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
def test_the_sampler_agrees_with_importance_sampling(post, n, p):
    X, y = draw(3, n, p)
    answer = post(ROUTE, request(X, y := y / y.std(), draws=40_000) | {"lambda": 0.5})
    random, lengths = np.random.default_rng(0), X.std(axis=0) * np.sqrt(n)
    # Slopes over sigma come from their prior, and sigma from its posterior with no features.
    ratios = random.laplace(0, 1 / (answer["park_casella_lambda"] * lengths), (300_000, p))
    sigma = np.sqrt(n / random.chisquare(n - 1, len(ratios)))
    weights = np.exp(n * (sigma**-2 - (y / sigma[:, None] - ratios @ X.T).var(axis=1)) / 2)
    assert weights.sum() ** 2 / (weights @ weights) > 10_000
    slopes = ratios * sigma[:, None]
    draws = np.column_stack(
        [y.mean() - slopes @ X.mean(axis=0) + sigma * random.normal(size=len(sigma)) / n**0.5, slopes]
    )
    sd = field(answer, "sd")
    assert field(answer, "mean") / sd == approx(np.average(draws, 0, weights) / sd, abs=0.04)
    upper = np.quantile(draws, 0.975, axis=0, weights=weights, method="inverted_cdf")
    assert field(answer, "upper") / sd == approx(upper / sd, abs=0.15)
    assert answer["sigma"]["mean"] == approx(np.average(sigma, 0, weights), rel=0.02)


def test_park_and_casella_s_diabetes_results(post):
    answer = post(ROUTE, DIABETES)
    assert answer["park_casella_lambda"] == approx(0.237, abs=0.005)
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
