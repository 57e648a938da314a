"""Seeded problems, and their optimality conditions written out with no help from the solvers."""

import numpy as np
from scipy import special, stats

FAMILIES = {
    "gaussian": {"name": "gaussian"},
    "gaussian-log": {"name": "gaussian", "link": "log"},
    "logit": {"name": "binomial"},
    "probit": {"name": "binomial", "link": "probit"},
    "cloglog": {"name": "binomial", "link": "cloglog"},
    "multinomial": {"name": "multinomial"},
    "poisson": {"name": "poisson"},
    "gamma": {"name": "gamma"},
    "tweedie": {"name": "tweedie", "power": 1.3},
    "inverse_gaussian": {"name": "inverse_gaussian"},
    "negative_binomial": {"name": "negative_binomial", "theta": 2},
}
VARIANCES = {
    "gaussian-log": lambda mean: 1,
    "poisson": lambda mean: mean,
    "gamma": lambda mean: mean**2,
    "tweedie": lambda mean: mean**1.3,
    "inverse_gaussian": lambda mean: mean**3,
    "negative_binomial": lambda mean: mean + mean**2 / 2,
}


def draw(seed, n, p, family="gaussian", correlation=0.5):
    random = np.random.default_rng(seed)
    X = np.sqrt(1 - correlation) * random.normal(size=(n, p)) + np.sqrt(correlation) * random.normal(
        size=(n, 1)
    )
    eta = X[:, :3] @ [0.7, -0.6, 0.4][:p]
    if family == "gaussian":
        return X, 2 * eta + random.normal(size=n)
    if family == "multinomial":
        return X, np.argmax(np.outer(eta, [1, 0, -1]) + random.gumbel(size=(n, 3)), axis=1)
    if FAMILIES[family]["name"] == "binomial":
        return X, 1.0 * (random.random(n) < special.expit(1.5 * eta))
    if family in ("poisson", "tweedie", "negative_binomial"):
        return X, 1.0 * random.poisson(np.exp(eta + 0.5))
    return X, random.gamma(5, np.exp(eta / 2) / 5)


def request(X, y, family="gaussian", **fields):
    arrays = {name: value.tolist() for name, value in fields.items() if isinstance(value, np.ndarray)}
    return {"data": {"X": X.tolist(), "y": y.tolist()}, "family": FAMILIES[family], **fields, **arrays}


def coefficients(answer, p):
    """A fit's or a path's intercepts `(L, K)` and coefficients `(L, K, p)`."""

    def by_class(value):
        values = np.array(list(value.values()) if isinstance(value, dict) else [value], float)
        return values.reshape(len(values), -1).T

    intercepts = by_class(answer.get("intercepts", answer.get("intercept")))
    beta = np.zeros((*intercepts.shape, p))
    for name, value in answer["coefficients"].items():
        beta[:, :, int(name[1:])] = by_class(value)
    return intercepts, beta


def score(family, eta, y):
    """Minus the derivative of half the unit deviance, for `(K, n)` predictors."""
    if family == "gaussian":
        return y - eta
    if family == "multinomial":
        return (y == np.arange(len(eta))[:, None]) - special.softmax(eta, axis=0)
    if family == "logit":
        return y - special.expit(eta)
    if family == "probit":
        sign = 2 * y - 1
        return sign * np.exp(stats.norm.logpdf(eta) - stats.norm.logcdf(sign * eta))
    if family == "cloglog":
        hazard = np.exp(np.clip(eta, -500, 6))
        return np.where(y == 1, hazard / np.expm1(hazard), -hazard)
    mean = np.exp(eta)
    return (y - mean) * mean / VARIANCES[family](mean)


def kkt(body, answer, family="gaussian"):
    """The elastic net's certificate at each of the answer's lambdas, from its coefficients."""
    X, y = np.array(body["data"]["X"]), np.array(body["data"]["y"])
    (n, p), intercept, convention = X.shape, body.get("intercept", True), body.get("convention", "glmnet")
    given, offset = (
        np.array(body.get("weights", np.ones(n)), float),
        np.array(body.get("offset", np.zeros(n))),
    )
    w = given / given.sum()
    scales = np.sqrt(w @ (X - w @ X) ** 2) if body.get("standardize", True) else np.ones(p)
    Z = (X - intercept * (w @ X)) / scales
    factors = np.array([body.get("penalty_factors", {}).get(f"x{j}", 1) for j in range(p)], float)
    low, high = np.array([body.get("bounds", {}).get(f"x{j}", [None] * 2) for j in range(p)], float).T
    rho = answer["method"].get("l1_ratio", float(answer["method"]["name"] == "lasso"))
    ridge, unit = 1.0, 1.0
    if convention == "glmnet":
        factors /= factors.mean()
        if family == "gaussian":
            ridge = 1 / np.sqrt(w @ (y - offset - intercept * (w @ (y - offset))) ** 2)
    elif convention == "rss":
        ridge, unit = 2.0, 0.5 / given.sum()

    worst = []
    lambdas = unit * np.atleast_1d(answer.get("lambdas", answer.get("lambda")))
    for lambda_, constants, beta in zip(lambdas, *coefficients(answer, p), strict=True):
        assert not (beta < low).any() and not (beta > high).any()
        residuals = w * score(family, constants[:, None] + beta @ X.T + offset, y)
        slope, kink = (
            residuals @ Z - lambda_ * factors * (1 - rho) * ridge * beta * scales,
            lambda_ * factors * rho,
        )
        up = np.where(beta == high, 0, slope - np.where(beta >= 0, kink, -kink))
        down = np.where(beta == low, 0, -slope - np.where(beta <= 0, kink, -kink))
        worst.append(max(up.max(), down.max(), intercept * np.abs(residuals.sum(axis=1)).max(), 0) / lambda_)
    return np.array(worst)


def random_options(seed, n, p, family):
    """A random mix of the shared fields."""
    random = np.random.default_rng(seed)
    some = [f"x{j}" for j in random.permutation(p)]
    choices = {
        "weights": random.gamma(2, size=n) * (random.random(n) > 0.1),
        "offset": 0.3 * random.normal(size=n),
        "penalty_factors": dict(zip(some, [0, 3.0, 0.2], strict=False)),
        "bounds": dict(zip(some[::-1], [[0, None], [-0.05, 0.05], [0.1, 2], [None, -0.01]], strict=False)),
        "intercept": False,
        "standardize": False,
        "convention": str(random.choice(["mean", "rss"])),
    }
    if family == "multinomial":
        del choices["offset"]
    return {name: value for name, value in choices.items() if random.random() < 0.35}
