import numpy as np
import pytest

X = np.random.default_rng(0).normal(size=(30, 3))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma", "tweedie"])
@pytest.mark.parametrize(
    "fields", [{"method": "ols"}, {"budget": 1}, {"method": "ridge", "lambda": 0.1}, {"lambda": 0}]
)
def test_a_constant_response_gives_the_intercept_only_model(client, family, fields):
    body = {"data": {"X": X.tolist(), "y": [0.3] * len(X)}, "family": family, **fields}
    answer = client.post("/v1/fit", json=body).json()
    assert answer["selected"] == []
    assert answer["converged"]
    assert [warning["code"] for warning in answer["warnings"]] == ["constant_response"]


def test_lambda_zero_is_passed_over_where_its_fit_is_not_unique(client):
    data = {"X": X[:, [0, 0, 1]].tolist(), "y": (X @ [3, 2, 0.1]).tolist()}
    answer = client.post("/v1/cv", json={"data": data, "lambdas": [2, 1, 0]}).json()
    assert answer["mean"][2] < answer["mean"][1]
    assert answer["lambda_min"] == 1
    assert [warning["code"] for warning in answer["warnings"]] == ["lambda_zero_passed_over"]
    assert client.post("/v1/cv", json={"data": data, "lambdas": [0]}).status_code == 422


@pytest.mark.parametrize(("power", "name"), [(1, "poisson"), (2, "gamma"), (3, "inverse_gaussian")])
def test_tweedie_at_a_whole_power_is_the_family_of_that_name(client, power, name):
    body = {"data": {"X": X[:, :2].tolist(), "y": np.exp(X @ [0.5, 0, 0.3]).tolist()}, "lambda": 0.05}
    tweedie, named = (
        client.post("/v1/fit", json=body | {"family": family}).json()
        for family in ({"name": "tweedie", "power": power}, name)
    )
    assert tweedie["coefficients"] == pytest.approx(named["coefficients"])


def test_tweedie_has_no_zeros_from_a_power_of_two(client):
    body = {"data": {"X": [[1], [2]], "y": [1, 0]}, "lambda": 1, "family": {"name": "tweedie", "power": 2}}
    assert "zero in row 1" in client.post("/v1/fit", json=body).json()["detail"]


@pytest.mark.parametrize(("labels", "positive"), [([False, True], "FALSE"), (["False", "True"], False)])
def test_a_boolean_event_may_be_written_as_text_on_either_side(client, labels, positive):
    family = {"name": "binomial", "positive": positive}
    body = {"data": {"X": [[1], [2]], "y": labels}, "lambda": 0.1, "family": family}
    answer = client.post("/v1/fit", json=body).json()
    assert answer["family"]["positive"] == labels[0]
    assert answer["coefficients"]["x0"] < 0


def test_only_the_ratios_of_penalty_factors_count(client):
    body = {"data": {"X": X[:, :2].tolist(), "y": X.sum(axis=1).tolist()}, "lambda": 0.1}
    plain, vast = (
        client.post("/v1/fit", json=body | {"penalty_factors": {"x0": size, "x1": size}}).json()
        for size in (1, 1e308)
    )
    assert vast["coefficients"] == plain["coefficients"]
