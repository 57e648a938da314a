"""Kernels that stand in for numpy, or for Python's loops, against those."""

import numpy as np
import pytest
from scipy import sparse, special

from solvers.engines.restriction import Restriction
from solvers.families import Binomial, Gamma, Multinomial, NegativeBinomial, Poisson, Tweedie
from solvers.kernels.compile import stamp
from solvers.kernels.exponential import exponentials, log_one_plus
from solvers.methods import ElasticNet
from solvers.path.problem import Problem
from solvers.path.sample import Sample
from solvers.path.study import Study
from solvers.types.table import Labels, Table

FAMILIES = [Binomial(), Multinomial(), Poisson(), Gamma(), Tweedie(power=1.3), NegativeBinomial(2.0)]


@np.errstate(all="ignore")
def test_the_exponential_and_logarithm_are_right_to_the_last_digits():
    random, ends = np.random.default_rng(0), [0, np.inf, np.nan, 5e-324, 709.78, 709.79, 1.7e308]
    x = np.r_[random.uniform(-760, 720, 5000), random.normal(size=5000), ends, np.negative(ends)]
    np.testing.assert_allclose(exponentials(x), np.exp(x), rtol=5e-16, atol=1e-323)
    x = np.r_[np.exp(x), ends]
    np.testing.assert_allclose(list(map(log_one_plus, x)), np.log1p(x), rtol=1e-15)


def test_the_logistic_loss_keeps_its_digits_far_out():
    eta, y = np.tile([-1e300, -800, -40, 0, 40, 800, 1e300, np.nan], 2), np.repeat([0.0, 1.0], 8)
    loss, score = Binomial().loss(eta[None], y)
    np.testing.assert_allclose(loss[0], -special.log_expit((2 * y - 1) * eta), rtol=1e-15)
    np.testing.assert_allclose(score[0], y - special.expit(eta), atol=1e-16)


def problem_of(family, layout):
    """Over two tiles of rows, of which a fifth are held out."""
    random, n = np.random.default_rng(1), 1111
    X, names = random.normal(size=(6, n)) + 3, list("abcdef")
    y = {"binomial": random.integers(2, size=n), "multinomial": random.integers(3, size=n)}.get(
        family.name, 1 + random.poisson(np.exp(X[0] / 3))
    )
    labels = {"level": Labels(random.integers(45, size=n), [f"{k:02}" for k in range(45)])}
    table = {
        "dense": Table(names, X, names, {}),
        "mixed": Table(["a", "level", *names[1:]], X, names, labels),
        "sparse": Table(names, sparse.csr_array(X * (X > 3.5)), names, {}),
    }[layout]
    offset = None if family.name == "multinomial" else random.normal(size=n) / 3
    study = Study(
        table, table.names, 1.0 * y, random.random(n), offset, family=family, intercept=layout != "sparse"
    )
    training = np.arange(n) % 5 > 0
    return Problem.learn(Sample.of(study), True, int(training.sum()), lambda: training)


@pytest.mark.parametrize("layout", ["dense", "mixed", "sparse"])
@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_a_compiled_pass_is_that_of_the_designs_products(family, layout):
    loss, random = problem_of(family, layout).loss, np.random.default_rng(2)
    working = np.flatnonzero(random.random(loss.size) < 0.8)
    part = Restriction(loss, working)
    intercepts, values = (
        random.normal(size=(11, loss.predictors)) * loss.intercept,
        random.normal(size=(11, len(working))) / 9,
    )
    assert part.brief_pass
    found, expected = (
        loss.evaluation(*part.evaluate(part.pack(intercepts, values))),
        loss.evaluate(working, intercepts, values),
    )
    assert found.deviance == pytest.approx(expected.deviance, rel=1e-12)
    assert found.pull == pytest.approx(expected.pull[:, working], abs=1e-12)
    assert found.intercept_pull == pytest.approx(expected.intercept_pull, abs=1e-12)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_compiled_steps_are_pythons(family, monkeypatch):
    """Far within the loose tolerance, so by the same steps."""
    problem, lambdas = problem_of(family, "mixed"), np.geomspace(0.05, 1e-4, 30)
    compiled = ElasticNet().path(problem, lambdas, 1e-3)
    monkeypatch.setattr(Restriction, "brief_pass", None)
    stepwise = ElasticNet().path(problem, lambdas, 1e-3)
    assert compiled.meets(1e-3)
    assert compiled.values == pytest.approx(stepwise.values, abs=1e-9)


def test_a_kernel_on_disk_goes_stale_with_what_it_imports(tmp_path):
    (tmp_path / "outer.py").write_text("from solvers.kernels.middle import f\n")
    (tmp_path / "middle.py").write_text("from solvers.kernels.inner import (\n    g,\n)\n")
    stamps = set()
    for version in "121":
        (tmp_path / "inner.py").write_text(version)
        stamp.cache_clear()
        stamps.add(stamp(tmp_path / "outer.py"))
    assert len(stamps) == 2
