"""Separation among many sparse columns, which is found from the fit, with no Hessian."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from solvers.engines import separation
from solvers.families import Binomial, Multinomial, Poisson
from solvers.methods import Lasso
from solvers.path.method import Grid
from solvers.path.study import Study
from solvers.selection.trace import trace
from solvers.types.errors import Refusal
from solvers.types.table import Table

FAMILIES = [Binomial(), Poisson(), Multinomial()]


def path_to_zero(family, culprit, **fields):
    """Noise, and a last column that marks some rows whose response is 0, or is noise too."""
    random = np.random.default_rng(0)
    X = random.normal(size=(12, 600)) * (random.random((12, 600)) < 0.3)
    y = 1.0 * random.integers(0, 2 if family.name == "binomial" else 3, 600)
    X[-1] = (y == 0) * (X[-1] > 1) if culprit else X[-1]
    X[0, 0], y[0] = 40.0, y[X[0].argmax()]
    names = [f"x{j}" for j in range(12)]
    study = Study(Table(names, csr_array(X), names), names, y, family=family, **fields)
    return trace(study, Lasso(), Grid(np.array([0.01, 0.0])), tolerance=1e-8)


@pytest.fixture(autouse=True)
def all_are_many(monkeypatch):
    monkeypatch.setattr(separation, "MANY", 0)
    monkeypatch.setattr(separation, "_kept_curvatures", lambda loss, point: np.zeros(loss.design.n))
    monkeypatch.setattr(separation, "_flat_coefficients", lambda *_: np.arange(0))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_column_that_separates_some_rows_is_named(family):
    with pytest.raises(Refusal, match="separation along 'x11':"):
        path_to_zero(family, True)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_finite_fit_is_not_refused(family):
    assert path_to_zero(family, False).converged
    assert path_to_zero(family, True, bounds={"x11": (-20, 20)}).converged
