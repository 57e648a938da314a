"""The neighbours of a fitted model, against a fit of each by scipy."""

import numpy as np
import pytest
from scipy.optimize import minimize

from solvers.engines.neighbours import Neighbourhood
from solvers.engines.plain import solve_plain
from solvers.families import FAMILIES
from solvers.path.problem import Problem
from solvers.path.sample import Sample
from solvers.path.study import Study
from solvers.subsets.likelihood import LikelihoodFits
from solvers.types.table import Table
from tests.solvers import problems


def fitted(X, y, family, inside, **fields):
    names, options = [f"x{j}" for j in range(X.shape[1])], dict(problems.FAMILIES[family])
    family = FAMILIES[options.pop("name")](**options)
    study = Study(Table(names, X.T.copy(), names, {}), names, 1.0 * y, family=family, **fields)
    problem = Problem.of(Sample.of(study), penalized=False)
    return problem, solve_plain(problem.loss, np.array(inside, int), *problem.bounds, 1e-9)[0]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("family", ["gaussian", "logit", "cloglog", "multinomial", "poisson", "gamma"])
def test_each_neighbour_has_the_deviance_of_its_own_fit(family, intercept):
    X, y = problems.draw(0, 150, 60, family)
    weights, inside = np.resize([1.0, 3.0, 0.5], 150), [0, 3, 4, 5]
    problem, point = fitted(X, y, family, inside, weights=weights, intercept=intercept)
    changes = [[j] for j in range(60)] + [[0, 4], [1, 2], [2, 9, 30]]
    found = (near := Neighbourhood(problem.loss, point)).deviances(list(map(np.array, changes)))
    if family != "gaussian":
        outside = np.setdiff1d(np.arange(60), inside)
        assert near.with_each(outside) == pytest.approx(found[outside], rel=1e-9)
    for at in (0, 1, 4, 7, 59, 60, 61, 62):
        columns = np.column_stack([X[:, np.setxor1d(inside, changes[at])], np.full(150, intercept)])

        def loss(b, columns=columns):
            eta = b.reshape(problem.predictors, -1) @ columns.T
            deviance = problem.sample.family.deviance(eta, problem.sample.y) @ weights
            return deviance, -2 * (problems.score(family, eta, y) * weights @ columns).ravel()

        best = minimize(loss, np.zeros(problem.predictors * columns.shape[1]), jac=True, tol=1e-7)
        assert found[at] == pytest.approx(best.fun / weights.sum(), rel=1e-9)


@pytest.mark.parametrize("family", ["gaussian", "logit"])
def test_a_collinear_neighbour_is_left_open(family):
    X, y = problems.draw(0, 80, 4, family)
    X[:, 2] = X[:, 0] - X[:, 1]
    problem, point = fitted(X, y, family, [0, 1])
    found = (near := Neighbourhood(problem.loss, point)).deviances([np.array([2]), np.array([3])])
    assert np.isnan(found).tolist() == [True, False]
    assert family == "gaussian" or np.isnan(near.with_each(np.array([2, 3]))).tolist() == [True, False]


@pytest.mark.parametrize("criterion", ["aic", "cv", "f_test"])
@pytest.mark.parametrize("family", ["logit", "multinomial"])
def test_floors_spare_fits_and_change_no_step(post, monkeypatch, family, criterion):
    X, y = problems.draw(1, 300, 16, family)
    body = {"data": {"X": X.tolist(), "y": y.tolist()}, "family": problems.FAMILIES[family], "folds": 2}
    body |= {"search": "stepwise", "criterion": criterion}
    neighbours, counts, answers = LikelihoodFits.neighbours, [], []

    def counted(fits, terms, changes):
        counts[-1] += len(changes)
        return neighbours(fits, terms, changes)

    monkeypatch.setattr(LikelihoodFits, "neighbours", counted)
    for first in (1, 16):
        monkeypatch.setattr("solvers.subsets.stepwise.FIRST", first)
        counts.append(0)
        answers.append([step["selected"] for step in post("/v1/select", body)["steps"]])
    assert answers[0] == answers[1]
    assert counts[0] < counts[1]


def test_a_step_away_from_a_level_that_separates_reaches_the_minimum(post):
    random = np.random.default_rng(5)
    n = int(random.choice([25, 120]))
    X, y = problems.draw(5, n, 5, "multinomial")
    levels = random.choice(list("abcde"), n, p=[0.4, 0.3, 0.2, 0.07, 0.03])
    columns = {"g": levels.tolist(), **{f"x{j}": X[:, j].tolist() for j in range(5)}, "y": y.tolist()}
    weights = problems.random_options(5, n, 5, "multinomial")["weights"].tolist()
    body = {"data": {"columns": columns}, "target": "y", "family": "multinomial", "weights": weights}
    step = post("/v1/select", body | {"search": "backward"})["steps"][1]
    alone = post("/v1/fit", body | {"method": "ols", "features": step["selected"]})
    assert (step["term"], step["deviance"]) == ("g", pytest.approx(alone["summary"]["deviance"], rel=1e-10))
