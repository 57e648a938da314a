"""Ridge's degrees of freedom by each shortcut, against the trace of the hat matrix at the null model."""

import numpy as np
import pytest

from solvers.engines import ridge
from tests.solvers.problems import draw, kkt, request


def trace_of_hat(X, y, family, weights, factors, intercept, lambda_):
    w = weights / weights.sum()
    Z = (X - intercept * (w @ X)) / np.sqrt(w @ (X - w @ X) ** 2)
    if family == "multinomial":
        shares = np.bincount(y, w) if intercept else np.full(3, 1 / 3)
        between = np.diag(shares) - np.outer(shares, shares)
    else:
        share = w @ y if intercept else 0.5
        between = np.array([[1.0 if family == "gaussian" else share * (1 - share)]])
    hessian = np.kron(between, Z.T * w @ Z)
    penalty = np.diag(np.tile(lambda_ * factors, len(between)))
    return np.trace(np.linalg.pinv(hessian + penalty, hermitian=True, rcond=1e-12) @ hessian)


@pytest.mark.parametrize("family", ["gaussian", "logit", "multinomial"])
@pytest.mark.parametrize(("n", "p", "sparse"), [(300, 110, False), (60, 130, False), (70, 150, True)])
@pytest.mark.parametrize("lambdas", [[0.05], [3.0, 0.05, 1e-7]], ids=["one", "several"])
@pytest.mark.parametrize("intercept", [True, False])
def test_degrees_of_freedom(post, monkeypatch, family, n, p, sparse, lambdas, intercept):
    """The sparse table is swept down to the last lambda, which is too soft for that."""
    for name, value in {"MOST_DENSE": 10, "gram_outweighs": lambda *_: True}.items():
        monkeypatch.setattr(f"solvers.design.sparsity.{name}", value)
    monkeypatch.setattr(ridge, "MOST_ROTATED", 10)
    (X, y), random = draw(3, n, p, family, 0.2), np.random.default_rng(3)
    if sparse:
        X[:, 3:] *= (random.random((n, p - 3)) < 0.05) | (np.arange(n)[:, None] == np.arange(3, p) % n)
        X[:, 0] *= random.random(n) < 0.4
    weights, factors = random.gamma(3, size=n), np.r_[0, 2.5, np.ones(p - 2)]
    body = request(X, y, family, weights=weights, lambdas=lambdas, method={"name": "ridge"})
    body |= {"convention": "mean", "intercept": intercept, "penalty_factors": {"x0": 0, "x1": 2.5}}
    rows, cols = X.nonzero()
    cells = {"shape": X.shape, "rows": rows.tolist(), "cols": cols.tolist(), "values": X[rows, cols].tolist()}
    path = post("/v1/path", body | ({"data": {"X": cells, "y": y.tolist()}} if sparse else {}))
    assert path["converged"] and kkt(body, path, family).max() < 1.01e-4
    expected = [trace_of_hat(X, y, family, weights, factors, intercept, each) for each in lambdas]
    assert path["df"] == pytest.approx(expected, rel=1e-6)
