import numpy as np
import pytest


@pytest.fixture(scope="session")
def columns():
    """A small table with a response for every family."""
    random, n = np.random.default_rng(7), 240
    x, z = random.uniform(1, 9, n), random.normal(size=n)
    g, h = random.choice(["a", "b", "c"], n), random.choice(["u", "v"], n)
    signal = np.sin(x) + 0.5 * z * (g == "b") + 0.4 * (h == "v")
    table = {
        "x": x,
        "z": z,
        "g": g,
        "h": h,
        "w": random.integers(1, 4, n),
        "fold": np.arange(n) % 3,
        "y": signal + random.normal(size=n) / 2,
        "count": random.poisson(np.exp(signal)),
        "amount": random.gamma(8, np.exp(signal / 2) / 8),
        "event": np.where(signal + random.logistic(size=n) > 0, "yes", "no"),
        "kind": np.array(["low", "mid", "top"])[np.digitize(signal + random.logistic(size=n), [-0.5, 1])],
    }
    return {name: values.tolist() for name, values in table.items()}


@pytest.fixture(scope="session")
def ask(post, columns):
    """Posts a request about that table."""

    def send(route, status=200, **fields):
        return post(f"/v1/{route}", {"data": {"columns": columns}, "target": "y", **fields}, status)

    return send


@pytest.fixture(scope="session")
def predict(post, columns):
    def send(model, rows=columns, status=200, **fields):
        return post("/v1/predict", {"model": model, "data": {"columns": rows}, **fields}, status)

    return send
