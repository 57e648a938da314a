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
