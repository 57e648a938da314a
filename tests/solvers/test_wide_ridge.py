"""Ridge on more columns than rows, against closed forms and scipy."""

import numpy as np
import pytest
from scipy.optimize import nnls

from tests.solvers.problems import coefficients, draw, request

PLAIN = {"method": "ridge", "convention": "rss", "standardize": False, "intercept": False}
LAMBDAS = [100.0, 3.0, 0.1]


@pytest.mark.parametrize("large", [0, 3, 150])
def test_columns_on_wildly_different_scales(post, large):
    X, y = draw(0, 25, 220)
    X[:, :large] *= 1e5
    answer = post("/v1/path", request(X, y, lambdas=LAMBDAS, **PLAIN))
    for lambda_, [found] in zip(LAMBDAS, coefficients(answer, 220)[1], strict=True):
        lengths = np.linalg.norm(stacked := np.vstack([X, lambda_**0.5 * np.eye(220)]), axis=0)
        expected = np.linalg.lstsq(stacked / lengths, np.append(y, np.zeros(220)))[0]
        assert found * lengths == pytest.approx(expected, abs=1e-6 * np.abs(expected).max())


def test_non_negative_coefficients(post):
    X, y = draw(1, 25, 220)
    bounds = {f"x{j}": [0, None] for j in range(220)}
    answer = post("/v1/path", request(X, y, lambdas=LAMBDAS, bounds=bounds, tolerance=1e-9, **PLAIN))
    for lambda_, [found] in zip(LAMBDAS, coefficients(answer, 220)[1], strict=True):
        expected = nnls(np.vstack([X, lambda_**0.5 * np.eye(220)]), np.append(y, np.zeros(220)))[0]
        assert found == pytest.approx(expected, abs=1e-8)
        assert np.array_equal(found == 0, expected == 0)
