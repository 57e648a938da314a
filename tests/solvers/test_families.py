"""Each family against finite differences, and its plain fit against R."""

import typing

import numpy as np
import pytest

from solvers.families import FAMILIES
from tests.cases.tables import columns, frame
from tests.solvers.problems import draw, request


def every_link():
    for family in FAMILIES.values():
        required = {"theta": 3.0} if family.name == "negative_binomial" else {}
        links = typing.get_args(typing.get_type_hints(family).get("link")) or [None]
        for link in links:
            yield pytest.param(
                family(**required, **({"link": link} if link else {})), id=f"{family.name}-{link}"
            )


@pytest.mark.parametrize("family", list(every_link()))
def test_score_information_and_deviance(family):
    random = np.random.default_rng(0)
    eta = random.uniform(0.3, 1.5, (3 if family.name == "multinomial" else 1, 20))
    y = 1.0 * random.integers(3, size=20) if len(eta) > 1 else random.uniform(0.1, 0.9, 20)
    step = 1e-6 * np.eye(len(eta))[0, :, None]
    slope = (family.deviance(eta + step, y) - family.deviance(eta - step, y)) / 2e-6
    assert family.loss(eta, y)[1][0] == pytest.approx(-slope / 2, abs=1e-7)

    expected = y if len(eta) > 1 else family.mean(eta)[0]
    change = (family.loss(eta - step, expected)[1] - family.loss(eta + step, expected)[1]) / 2e-6
    for k in range(len(eta)):
        assert family.information(eta)(0, k) == pytest.approx(change[k], abs=1e-7)
    if len(eta) == 1:
        assert family.deviance(eta, expected) == pytest.approx(0, abs=1e-12)


# From R 4's glm(y ~ wt + qsec, weights = rep(1:4, 8)) on mtcars: wt's coefficient, the standard errors of
# the intercept and wt, qsec's p-value, the dispersion, the deviance and the AIC.
R_TABLES = """
gaussian identity mpg -5.41310048 5.20044929 0.420241887 0.000218240531 14.3153757 415.145896 155.400247
gaussian log mpg -0.289558028 0.202967424 0.0184117337 1.88136494e-05 9.40227737 272.666044 141.948015
gamma log mpg -0.276212058 0.216748074 0.0175151443 3.12552661e-05 0.0248674648 0.68859916 328.618413
gamma inverse mpg 0.0140689608 0.0108770428 0.00093939014 4.7431145e-05 0.0265615292 0.752182763 335.69461
inverse_gaussian log mpg -0.2697511 0.2280338 0.01759681 6.248945e-05 0.001494699 0.03952828 336.8338
inverse_gaussian inverse_squared mpg 0.0013643 0.0013254 0.00011743 0.00061908 0.00221498 0.0652215 376.896
poisson log carb 0.214345216 0.790926892 0.0659907297 4.28431841e-08 1 23.4089829 251.815513
poisson sqrt carb 0.184160827 0.687241687 0.0555351522 8.14600651e-07 1 25.2530109 253.659542
negative_binomial log hp 0.279274875 0.627399943 0.0506244746 2.29870241e-08 1 12.0927835 819.453908
binomial logit share -0.29850487 2.83917254 0.231532804 0.763221164 1 15.8383048 59.2682526
binomial cloglog share -0.201935737 1.84155659 0.153820926 0.701888751 1 15.7912307 59.2211784
"""


@pytest.mark.parametrize("line", R_TABLES.strip().splitlines(), ids=lambda line: "-".join(line.split()[:2]))
def test_the_plain_table_is_rs(post, line):
    name, link, target, *expected = line.split()
    weights, data = np.resize([1, 2, 3, 4], 32), columns("mtcars")
    data["columns"]["share"] = (np.round(weights * frame("mtcars").gear / 6) / weights).tolist()
    family = {"name": name, "link": link, **({"theta": 5} if name == "negative_binomial" else {})}
    body = {"data": data, "target": target, "features": ["wt", "qsec"], "weights": weights.tolist()}
    fit = post("/v1/fit", {**body, "method": "ols", "family": family})
    table, errors = fit["summary"], fit["summary"]["std_errors"]
    found = [fit["coefficients"]["wt"], errors["(Intercept)"], errors["wt"], table["p_values"]["qsec"]]
    found += [table["dispersion"], table["deviance"], table["aic"]]
    assert found == pytest.approx(list(map(float, expected)), rel=1e-5)


def test_a_binomial_aic_does_not_round_its_weights(post):
    weights, cars = np.resize([0.3, 1.4, 2.5], 32), frame("mtcars")
    body = {"data": columns("mtcars"), "target": "am", "features": ["wt"], "weights": weights.tolist()}
    fit = post("/v1/fit", {**body, "method": "ols", "family": "binomial"})
    eta = fit["intercept"] + fit["coefficients"]["wt"] * cars.wt
    assert fit["summary"]["aic"] == pytest.approx(2 * weights @ (np.logaddexp(0, eta) - cars.am * eta) + 4)


def test_two_class_multinomial_is_the_logistic_model_halved(post):
    body = request(*draw(0, 200, 3, "logit"), "logit", method="ols")
    logistic, multinomial = post("/v1/fit", body), post("/v1/fit", {**body, "family": "multinomial"})
    assert multinomial["summary"]["aic"] == pytest.approx(logistic["summary"]["aic"])
    for table in (lambda fit: fit["coefficients"], lambda fit: fit["summary"]["std_errors"]):
        assert {name: 2 * value["1"] for name, value in table(multinomial).items()} == pytest.approx(
            table(logistic)
        )


@pytest.mark.parametrize("family", ["logit", "probit", "cloglog", "poisson", "tweedie", "multinomial"])
def test_a_level_that_is_predicted_perfectly_is_refused_only_without_a_penalty(post, family):
    X, y = draw(1, 300, 3, family)
    y[:4] = 0
    zone = ["isle"] * 4 + ["city", "farm"] * 148
    body = request(X, y, family, target="y")
    body["data"] = {"columns": {"a": X[:, 0].tolist(), "b": X[:, 1].tolist(), "zone": zone, "y": y.tolist()}}
    for unpenalized in ({"method": "ols"}, {"lambda": 0}, {"lambda": 0.01, "penalty_factors": {"zone": 0}}):
        assert "separation along 'zone[isle]':" in post("/v1/fit", {**body, **unpenalized}, 422)["detail"]
    assert post("/v1/fit", {**body, "lambda": 1e-4})["converged"]
    assert post("/v1/fit", {**body, "method": "ols", "bounds": {"zone": [-5, 5]}})["converged"]
    assert set(post("/v1/path", {**body, "n_lambdas": 5})["norm_ratio"]) == {None}


@pytest.mark.parametrize("family", ["logit", "poisson", "multinomial"])
@pytest.mark.parametrize("levels", [4, 40])
def test_a_path_has_a_norm_ratio_just_where_the_plain_fit_exists(client, post, family, levels):
    """The last level has five rows, which at times lack an outcome. Few levels are stored densely."""
    exists = set()
    for seed in range(18):
        X, y = draw(seed, 1200, 1, family)
        y = 1.0 * (y > 2) if family == "poisson" else y
        zone = ["last"] * 5 + [f"z{i % levels}" for i in range(1195)]
        columns = {"a": X[:, 0].tolist(), "zone": zone, "y": y.tolist()}
        body = request(X, y, family, target="y") | {"data": {"columns": columns}}
        body["bounds"] = [{}, {"zone": [-9, None]}, {"zone": [None, 9]}][seed % 3]
        fitted = client.post("/v1/fit", json={**body, "method": "ols"}).is_success
        assert (post("/v1/path", {**body, "n_lambdas": 3})["norm_ratio"][-1] is not None) == fitted
        exists.add(fitted)
    assert exists == {True, False}


def test_a_separation_among_light_rows_leaves_no_norm_ratio(post):
    X, y = draw(0, 400, 3, "poisson")
    marked = np.isin(np.arange(400), np.flatnonzero(y == 0)[:3])
    X[:, 2] = X[:, 1] + marked
    body = request(X, y, "poisson", weights=np.where(marked, 1e-4, 1.0), n_lambdas=3)
    assert set(post("/v1/path", body)["norm_ratio"]) == {None}


def test_a_plain_glm_with_too_few_rows_is_refused_by_their_count(post):
    body = request(*draw(0, 20, 30, "logit"), "logit", method="ols")
    assert "31 coefficients need at least as many rows" in post("/v1/cv", body, 422)["detail"]


def test_near_separation_is_fitted(post):
    x = np.append(np.linspace(-50, 50, 400), [-0.5, 0.5])
    y = np.append(x[:400] > 0, [1.0, 0.0])
    fit = post("/v1/fit", request(x[:, None], y, "logit", method="ols"))
    assert fit["converged"]
    assert 1 < fit["coefficients"]["x0"] < 5


def test_a_separable_path_converges(post):
    data = columns("iris")
    data["columns"]["Species"] = [species == "setosa" for species in data["columns"]["Species"]]
    path = post("/v1/path", {"data": data, "target": "Species", "family": "binomial"})
    assert path["converged"]
    assert path["deviance_explained"][-1] > 0.999


def test_steps_that_overflow_are_shortened(post):
    x, y = np.append(np.zeros(2000), 1.0), np.append(np.resize([0.0, 1.0], 2000), 1e9)
    fit = post("/v1/fit", request(x[:, None], y, "poisson", method="ols"))
    assert [fit["intercept"], fit["coefficients"]["x0"]] == pytest.approx(
        [np.log(0.5), np.log(2e9)], rel=1e-6
    )
