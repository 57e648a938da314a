"""Seeded random problems for the structured penalties, and their objectives written again for cvxpy."""

from dataclasses import dataclass
from itertools import pairwise

import cvxpy as cp
import numpy as np

from solvers.families import FAMILIES
from solvers.methods import Cap, FusedLasso, GroupLasso
from solvers.path.method import Method
from solvers.path.study import Study
from solvers.types.table import Table

KINDS = ("group", "sparse group", "cap", "cap overlap", "max", "max overlap", "chain", "graph", "steps only")


@dataclass
class Case:
    study: Study
    method: Method
    X: np.ndarray
    sets: list[list[int]]  # the groups, or the edges
    factors: np.ndarray
    limits: np.ndarray

    def scales(self):
        w = self.study.weights / self.study.weights.sum()
        variances = w @ (self.X - w @ self.X) ** 2 if self.study.standardize else np.ones(self.X.shape[1])
        if isinstance(self.method, FusedLasso):
            linked = np.eye(len(variances), dtype=bool)
            for j, k in self.sets:
                both = np.flatnonzero(linked[j] | linked[k])
                linked[np.ix_(both, both)] = True
            variances = linked @ variances / linked.sum(axis=1)
        return np.sqrt(variances)

    def penalty(self, beta):
        b, v, method = cp.multiply(self.scales(), beta), self.factors, self.method
        rho = getattr(method, "l1_ratio", 0)
        if isinstance(method, FusedLasso):
            j, k = np.array(self.sets).T
            return rho * v @ cp.abs(b) + (1 - rho) * np.sqrt(v[j] * v[k]) @ cp.abs(b[j] - b[k])
        groups = filter(None, ([j for j in group if v[j]] for group in self.sets))
        if isinstance(method, Cap):
            return sum(v[g].mean() * cp.norm(b[g], method.norm) for g in groups)
        return rho * v @ cp.abs(b) + (1 - rho) * sum(
            v[g].mean() * len(g) ** 0.5 * cp.norm(b[g]) for g in groups
        )

    def objective(self, intercept, beta, lambda_):
        study = self.study
        eta, y, w = self.X @ beta + intercept * study.intercept, study.response, study.weights
        losses = {
            "gaussian": (y - eta) ** 2 / 2,
            "binomial": cp.logistic(eta) - cp.multiply(y, eta),
            "poisson": cp.exp(eta) - cp.multiply(y, eta),
            "gamma": cp.multiply(y, cp.exp(-eta)) + eta,
        }
        unit = 0.5 / w.sum() if study.convention == "rss" else 1
        return w / w.sum() @ losses[study.family.name] + lambda_ * unit * self.penalty(beta)

    def reference(self, lambda_):
        """cvxpy's intercept and coefficients."""
        intercept, beta = cp.Variable(), cp.Variable(self.X.shape[1])
        bounded = np.flatnonzero(np.isfinite(self.limits[:, 0]))
        within = [beta[j] >= self.limits[j, 0] for j in bounded] + [
            beta[j] <= self.limits[j, 1] for j in bounded
        ]
        cp.Problem(cp.Minimize(self.objective(intercept, beta, lambda_)), within).solve("CLARABEL")
        return intercept.value, np.clip(beta.value, *self.limits.T)


def random_case(kind, seed, family="gaussian", shape=None):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    n, p = shape or (int(rng.choice([25, 80])), int(rng.choice([8, 15, 40])))
    X = rng.normal(size=(n, p)) + rng.choice([0, 1, 5]) * rng.normal(size=(n, 1))
    X = X.cumsum(axis=1) if rng.random() < 0.3 else X
    eta = X @ np.repeat(rng.normal(size=p) * (rng.random(p) < 0.5), 3)[:p] + 0.3 * rng.normal(size=n)
    eta = (eta - eta.mean()) / eta.std()
    y = {
        "gaussian": eta + 0.3 * rng.normal(size=n),
        "binomial": 1.0 * (eta + rng.logistic(size=n) > 0),
        "poisson": 1.0 * rng.poisson(np.exp(0.7 * eta)),
        "gamma": rng.gamma(2, np.exp(0.5 * eta)),
    }[family]
    X, names = X * rng.uniform(0.3, 3, p) + rng.normal(size=p), [f"x{j}" for j in range(p)]
    factors, limits = np.ones(p), np.tile([-np.inf, np.inf], (p, 1))
    if rng.random() < 0.4:
        factors = rng.uniform(0.5, 2, p) * (np.arange(p) != rng.integers(p))
    if rng.random() < 0.4:
        limits[rng.choice(p, p // 2)] = [(0, 9), (-0.02, 0.03), (-9, 0)][rng.integers(3)]
    study = Study(
        Table(names, np.ascontiguousarray(X.T), names, {}),
        names,
        y,
        rng.uniform(0.3, 2, n),
        family=FAMILIES[family](),
        convention=str(rng.choice(["mean", "rss"])),
        standardize=bool(rng.random() < 0.8),
        intercept=bool(rng.random() < 0.8),
        penalty_factors=dict(zip(names, factors, strict=True)),
        bounds={name: tuple(limit) for name, limit in zip(names, limits, strict=True) if limit[1] < np.inf},
    )
    method, sets = _structure(kind, rng, names)
    return Case(study, method, X, sets, factors, limits)


def _structure(kind, rng, names):
    p = len(names)
    if kind in ("chain", "graph", "steps only"):
        edges = {pair for pair in pairwise(range(p)) if kind == "chain" or rng.random() < 0.9}
        if kind != "chain" and rng.random() < 0.8:
            edges |= {tuple(sorted(rng.choice(p, 2, replace=False).tolist())) for _ in range(p // 2)}
        named = None if kind == "chain" else [(names[j], names[k]) for j, k in edges]
        return FusedLasso(0.0 if kind == "steps only" else rng.uniform(0.05, 0.9), edges=named), list(edges)
    cuts = np.sort(rng.choice(np.arange(1, p), p // 4, replace=False))
    sets = [part.tolist() for part in np.split(rng.permutation(p), cuts)]
    if "overlap" in kind:
        sets += [rng.choice(p, rng.integers(1, 6), replace=False).tolist() for _ in range(p // 3)]
        sets += [list(range(start, p)) for start in (0, p // 2, p - 2)] * int(rng.random() < 0.3)
    groups = {f"g{g}": [names[j] for j in members] for g, members in enumerate(sets)}
    if "group" in kind:
        return GroupLasso(groups, l1_ratio=rng.uniform(0.1, 0.9) * (kind != "group")), sets
    return Cap(groups, norm="inf" if "max" in kind else float(rng.choice([1.3, 1.5, 2, 2, 4, 20]))), sets
