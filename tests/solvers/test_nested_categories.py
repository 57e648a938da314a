"""Levels inside coarser levels leave directions that plain sweeps take thousands of turns over."""

import numpy as np
import pytest

from solvers.engines import least_squares, restriction
from solvers.penalties import sweeper
from tests.solvers.problems import random_options
from tests.solvers.test_sweeps import sparse_path


def nested(seed, family):
    """Towns in districts in regions, each town's height, and makes that cross them all."""
    random = np.random.default_rng(seed)
    town, make = random.integers(120, size=1500), random.integers(40, size=1500)
    codes = [(town // 30, 4), (town, 120), (make, 40), (town // 3, 40)]
    X = np.hstack(
        [random.normal(size=(120, 1))[town], *(np.eye(count)[each][:, 1:] for each, count in codes)]
    )
    eta = 0.4 * X @ random.normal(size=X.shape[1])
    y = {
        "gaussian": eta + random.normal(size=1500),
        "poisson": random.poisson(np.exp(eta + 1)),
        "logit": eta + random.logistic(size=1500) > 0,
    }[family]
    return X, 1.0 * y


@pytest.fixture
def slides(monkeypatch):
    """The leaders of all slides. Sweeps get these small tables, few turns, and no factor to fall back on."""
    for engine in (least_squares, restriction):
        monkeypatch.setattr(engine, "suits_sweeps", lambda design, penalty: len(penalty.lower) > 5)
    monkeypatch.setattr("solvers.path.problem.needs_screening", lambda size, n: True)
    monkeypatch.setattr("solvers.engines.quadratic.has_sparse_gram", lambda design: not design.is_dense)
    monkeypatch.setattr(sweeper, "MOST_FORMED", 0)
    monkeypatch.setattr(sweeper, "PATIENCE", (300, 300))
    monkeypatch.setattr(sweeper, "FEW", 1)
    seen, slide = [], sweeper.sweeps.slide
    monkeypatch.setattr(sweeper.sweeps, "slide", lambda *given: seen.extend(given[-1]) or slide(*given))
    return seen


@pytest.mark.parametrize("family", ["gaussian", "poisson", "logit"])
@pytest.mark.parametrize("seed", range(6))
def test_nested_levels_converge_in_few_sweeps(post, slides, family, seed):
    X, y = nested(seed, family)
    fields = random_options(seed, *X.shape, family) | {"intercept": True}
    method = {"name": "elastic_net", "l1_ratio": [1.0, 0.5][seed % 2]}
    path, recomputed = sparse_path(post, X, y, family, method=method, **fields)
    assert slides
    assert path["converged"] and recomputed.max() <= 1e-4


def test_slides_save_most_sweeps(post, slides, monkeypatch):
    turns, sweep = [], sweeper.Sweeper._sweep
    monkeypatch.setattr(sweeper.Sweeper, "_sweep", lambda *given: turns.append(1) or sweep(*given))
    sparse_path(post, *nested(0, "gaussian"), "gaussian")
    few = len(turns)
    monkeypatch.setattr("solvers.design.factored.FEWEST_LEVELS", 1000)
    sparse_path(post, *nested(0, "gaussian"), "gaussian")
    assert len(turns) - few > 3 * few
