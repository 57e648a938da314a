"""The LAD-lasso and the Dantzig selector against HiGHS, on programs written from their definitions."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse import csr_array

from solvers.engines.linear import foresight, sifting
from solvers.methods import Dantzig, LadLasso
from solvers.path.method import Grid
from solvers.path.problem import Problem
from solvers.path.sample import Sample
from solvers.path.study import Study
from solvers.selection.fit import fit
from solvers.selection.trace import trace
from solvers.types.errors import TooLarge
from solvers.types.table import Table

KINDS = ["plain", "wide", "integers", "duplicates", "wild", "sparse", "perfect", "binary wide", "collinear"]


@dataclass
class Case:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    factors: np.ndarray
    bounds: np.ndarray
    options: dict
    sparse: bool

    def study(self):
        names = [f"x{j}" for j in range(self.X.shape[1])]
        table = Table(names, csr_array(self.X.T) if self.sparse else self.X.T.copy(), names)
        bounds = [tuple(end if np.isfinite(end) else None for end in pair) for pair in self.bounds]
        by_name = {"penalty_factors": dict(zip(names, self.factors, strict=True))}
        by_name["bounds"] = dict(zip(names, bounds, strict=True))
        return Study(table, names, self.y, self.weights, self.offset, **by_name, **self.options)

    def standardized(self):
        """Columns of unit length, their bounds, what a unit of each costs, and their lengths."""
        w = self.weights / self.weights.sum()
        means = w @ self.X
        deviations = np.sqrt(w @ (self.X - means) ** 2)
        v = self.factors / (self.factors.mean() if self.options["convention"] == "glmnet" else 1)
        costs = v if self.options["standardize"] else v / deviations
        Z = (self.X - means * self.options["intercept"]) / deviations
        return Z, self.bounds * deviations[:, None], costs, deviations


def draw(kind, seed, size=1):
    random = np.random.default_rng([seed, KINDS.index(kind)])
    n, p = (15 * size, 40 * size) if "wide" in kind else (60 * size, 8 * size)
    X = random.normal(size=(n, p)) + random.normal(size=(n, 1))
    if kind in ("integers", "binary wide", "sparse"):
        X = np.round(X) if kind == "integers" else 1.0 * (X > 1)
        X[:2] = [[0], [1]]
    if kind == "collinear":
        X = X[:, :1] + 1e-3 * X
    y = X[:, :3] @ [2, -1, 0.5] + (kind != "perfect") * random.standard_t(2, n)
    if kind in ("integers", "binary wide", "duplicates"):
        y = np.round(y / 2)
    if kind == "duplicates":
        X[:, -1], X[:, -2], X[:, -3] = X[:, 0], -3 * X[:, 1], X[:, 0] + X[:, 1]
        X[n // 2 :], y[n // 2 :] = X[: n // 2], y[: n // 2]
    if kind == "wild":
        X, y = (X + 100) * 10 ** random.uniform(-8, 8, p), 1e9 * y + 1e11

    def sometimes():
        return random.random() < 0.35

    factors, bounds = np.ones(p), np.tile([-np.inf, np.inf], (p, 1))
    if sometimes():
        factors = random.choice([0.5, 1, 3], p)
        factors[[3, -1]] = 0
    if sometimes():
        bounds[:3] = (
            np.array([[-np.inf, 0.6], [0, np.inf], [0.05, 0.5]]) * y.std() / X[:, :3].std(axis=0)[:, None]
        )
    options = {"convention": random.choice(["glmnet", "mean", "rss"]), "intercept": not sometimes()}
    options["standardize"] = kind == "wild" or not sometimes()
    weights = random.integers(1, 5, n) * 1.0 if sometimes() else np.ones(n)
    offset = random.integers(-1, 2, n) * 1.0 * sometimes()
    return Case(X, y + offset, weights, offset, factors, bounds, options, kind == "sparse")


def split_bounds(bounds):
    """For the positive parts, then the negative parts."""
    return np.maximum(np.vstack([bounds, -bounds[:, ::-1]]), 0)


def lad_excess(case, quantile, lambda_, intercept, beta):
    """How far the objective is above HiGHS's minimum, as a share of the response's spread."""
    Z, bounds, costs, deviations = case.standardized()
    w, y, n = case.weights / case.weights.sum(), case.y - case.offset, len(case.y)
    costs = costs * lambda_ / (case.weights.sum() if case.options["convention"] == "rss" else 1)
    free, spread = np.inf if case.options["intercept"] else 0, y.std()
    best = linprog(
        np.concatenate([costs, costs, 2 * quantile * w, 2 * (1 - quantile) * w, [0]]),
        A_eq=np.hstack([Z, -Z, np.eye(n), -np.eye(n), np.ones((n, 1))]),
        b_eq=y / spread,
        bounds=[*split_bounds(bounds / spread), *[(0, None)] * (2 * n), (-free, free)],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    r = y - intercept - case.X @ beta
    return (2 * w @ (r * (quantile - (r < 0))) + costs @ np.abs(beta * deviations)) / spread - best.fun


def dantzig_minimum(case, lambda_):
    """HiGHS's result, and a function that gives any coefficients' norm and worst excess on a constraint."""
    Z, bounds, costs, deviations = case.standardized()
    w, y = case.weights / case.weights.sum(), case.y - case.offset
    spread = y.std()
    room = costs * lambda_ / (2 * case.weights.sum() if case.options["convention"] == "rss" else 1) / spread
    G, c = Z.T * w @ Z, Z.T * w @ (y - case.options["intercept"] * (w @ y)) / spread
    best = linprog(
        np.tile(costs, 2),
        A_ub=np.block([[G, -G], [-G, G]]),
        b_ub=np.concatenate([room + c, room - c]),
        bounds=split_bounds(bounds / spread),
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )

    def judge(beta):
        b = beta * deviations / spread
        return costs @ np.abs(b), (np.abs(c - G @ b) - room).max()

    return best, judge


def solutions(case, method, count=8):
    result = trace(case.study(), method, Grid(count=count), tolerance=1e-8)
    assert result.converged, result.kkt
    betas = np.zeros((count, case.X.shape[1]))
    betas[:, [int(name[1:]) for name in result.names]] = result.coefficients[:, 0].T
    assert ((case.bounds[:, 0] <= betas) & (betas <= case.bounds[:, 1])).all()
    sizes = np.abs(betas * case.X.std(axis=0)) / case.y.std()
    assert not ((sizes > 0) & (sizes < 1e-13)).any(), "a zero is not exact"
    return result.lambdas, result.intercepts[0], betas


def check_lad(case, quantile):
    lambdas, intercepts, betas = solutions(case, LadLasso(quantile))
    for at in (0, 1, 3, 7):
        assert abs(lad_excess(case, quantile, lambdas[at], intercepts[at], betas[at])) < 1e-8
    rest, penalized = np.clip(0, *case.bounds.T), case.factors > 0
    assert (betas[0] == rest)[penalized].all()
    if (betas[-1] != rest)[penalized].any():
        below = fit(case.study(), LadLasso(quantile), 0.9999 * lambdas[0])
        assert (below.model.coefficients[0] != rest)[penalized].any(), "the grid starts too high"


def check_dantzig(case):
    lambdas, _, betas = solutions(case, Dantzig())
    for at in (0, 1, 3, 7):
        best, judge = dantzig_minimum(case, lambdas[at])
        norm, excess = judge(betas[at])
        assert norm == pytest.approx(best.fun, rel=1e-6, abs=1e-9)
        assert excess < 1e-9


@pytest.fixture(params=["whole", "sifted"])
def seed(request, monkeypatch):
    if request.param == "sifted":
        monkeypatch.setattr(sifting, "SMALL", 0)
    return 10 * (request.param == "sifted")


@pytest.mark.parametrize("kind", KINDS)
def test_lad_lasso_reaches_the_minimum(kind, seed):
    for step, quantile in enumerate((0.5, 0.8, 0.1)):
        check_lad(draw(kind, seed + step, 2), quantile)


@pytest.mark.parametrize("kind", ["plain", "integers", "duplicates", "sparse", "wild"])
def test_lad_lasso_reaches_the_minimum_by_leaps(kind, monkeypatch):
    monkeypatch.setattr(sifting, "SMALL", 0)
    monkeypatch.setattr(sifting, "FAR", 0)
    monkeypatch.setattr("solvers.engines.linear.quantile.ROWS_EACH", 1)
    standing, leaps = sifting.Sifter._standing, []
    monkeypatch.setattr(sifting.Sifter, "_standing", lambda *each: leaps.append(each[2]) or standing(*each))
    for seed, quantile in enumerate((0.5, 0.8)):
        check_lad(draw(kind, seed, 3), quantile)
    assert np.isfinite(leaps).any()


@pytest.mark.parametrize("kind", KINDS)
def test_dantzig_reaches_the_minimum(kind, seed):
    for step in range(3):
        check_dantzig(draw(kind, seed + step, 2))


@pytest.mark.parametrize("method", [LadLasso(0.7), Dantzig()])
def test_the_certificate_rejects_a_neighbours_solution_or_duals(method, monkeypatch):
    problem = Problem.of(Sample.of(draw("plain", 1).study()))
    sifter, seen = method.sifter(problem, 1e-8), []
    certified = sifter.program.certified
    monkeypatch.setattr(sifter.program, "certified", lambda points: seen.append(points) or certified(points))
    assert sifter.path(method.span(problem)[0] * np.array([0.5, 0.02])).kkt.max() < 1e-10
    for fields in (["lambdas"], ["x", "products"], ["duals", "gradients"]):
        swapped = replace(seen[-1], **{field: getattr(seen[-1], field)[::-1].copy() for field in fields})
        assert certified(swapped).kkt.min() > 1e-3


def test_a_tall_count_that_is_mostly_zero_starts_its_path_at_zero():
    random = np.random.default_rng(0)
    X = random.poisson(0.4, size=(4000, 12)) * 1.0
    y, names = random.poisson(0.1 + 0.5 * X[:, 0]) * 1.0, list("abcdefghijkl")
    study = Study(Table(names, X.T.copy(), names), names, y)
    path = trace(study, LadLasso(), Grid(count=2, min_ratio=1 - 1e-7), tolerance=1e-8)
    assert path.converged
    assert path.quality.n_selected.tolist() == [0, 1]


@pytest.mark.parametrize("method", [LadLasso(), LadLasso(0.8), Dantzig()])
def test_too_many_coefficients_are_foreseen(method, monkeypatch):
    random, names = np.random.default_rng(0), [f"x{j}" for j in range(400)]
    X = random.normal(size=(400, 300))
    study = Study(Table(names, X, names), names, X[:5].sum(axis=0) + random.normal(size=300))
    count = len(fit(study, method, 0.05).selected)
    monkeypatch.setattr(sifting, "STILL_QUICK", 10)
    monkeypatch.setattr(foresight, "MOST_COEFFICIENTS", int(1.25 * count))
    assert fit(study, method, 0.05).converged
    monkeypatch.setattr(foresight, "MOST_COEFFICIENTS", int(0.75 * count))
    with pytest.raises(TooLarge, match=f"limit of about {int(0.75 * count)} non-zero"):
        fit(study, method, 0.05)
