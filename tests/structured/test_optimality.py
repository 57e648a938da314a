"""The structured penalties against cvxpy, and their certificates against wrong answers."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from solvers.engines.continuation import certified
from solvers.methods import FusedLasso, GroupLasso
from solvers.path.method import Grid
from solvers.path.problem import Problem
from solvers.path.sample import Sample
from solvers.penalties import group_sweeper
from solvers.selection.fit import fit
from solvers.selection.trace import trace
from tests.structured.problems import KINDS, random_case

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate", "ignore:.*approximated")

FAMILIES = ["gaussian", "binomial", "gaussian", "poisson", "gamma"]


def assert_no_worse_than_cvxpy(case, found):
    intercept, beta = case.reference(found.lambda_)
    theirs = case.objective(intercept, cp.Constant(beta), found.lambda_).value
    ours = case.objective(found.model.intercepts[0], cp.Constant(found.model.coefficients[0]), found.lambda_)
    assert found.converged
    assert -1e-5 < ours.value - theirs < 1e-9
    assert (np.clip(found.model.coefficients[0], *case.limits.T) == found.model.coefficients[0]).all()


@pytest.mark.parametrize("seed", range(1, 6))
@pytest.mark.parametrize("kind", KINDS)
def test_paths_converge_and_fits_match_cvxpy(kind, seed):
    case = random_case(kind, seed, FAMILIES[seed - 1])
    path = trace(case.study, case.method, Grid(count=12))
    assert path.converged
    assert_no_worse_than_cvxpy(case, fit(case.study, case.method, path.lambdas[2 * seed - 1]))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_screened_wide_fit_matches_cvxpy(kind, family):
    case = random_case(kind, 2, family, (30, 210))
    top = trace(case.study, case.method, Grid(count=1)).lambdas[0]
    assert_no_worse_than_cvxpy(case, fit(case.study, case.method, 0.1 * top))


@pytest.mark.parametrize(("family", "sweeps"), [("gaussian", 200), ("binomial", 200), ("gaussian", 2)])
@pytest.mark.parametrize("kind", ["group", "sparse group"])
def test_sweeps_and_their_fallback_match_cvxpy(kind, family, sweeps, monkeypatch):
    monkeypatch.setattr(group_sweeper, "PATIENCE", (sweeps, sweeps))
    case = random_case(kind, 3, family, (40, 240))
    case.study, case.limits[:] = replace(case.study, bounds={}), (-np.inf, np.inf)
    top = trace(case.study, case.method, Grid(count=1)).lambdas[0]
    assert_no_worse_than_cvxpy(case, fit(case.study, case.method, 0.03 * top))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_the_grid_starts_where_the_penalty_first_gives_way(kind, seed):
    case = random_case(kind, seed)
    top = trace(case.study, case.method, Grid(count=1)).lambdas[0]
    at, below = (fit(case.study, case.method, top * share) for share in (1, 0.99))
    assert at.converged and below.converged
    assert case.penalty(cp.Constant(at.model.coefficients[0])).value == 0
    assert case.penalty(cp.Constant(below.model.coefficients[0])).value > 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_budget_is_spent_exactly(kind):
    case = random_case(kind, 4, shape=(60, 12))
    target = fit(case.study, case.method, 0.2 * trace(case.study, case.method, Grid(count=1)).lambdas[0])
    found = fit(
        case.study, case.method, budget=float(case.penalty(cp.Constant(target.model.coefficients[0])).value)
    )
    assert found.lambda_ == pytest.approx(target.lambda_, rel=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_certificate_rejects_the_solution_of_a_nearby_lambda(kind):
    case = random_case(kind, 5, shape=(60, 12))
    problem = case.method.posed(Problem.of(Sample.of(case.study)))
    lambdas = case.method.span(problem)[0] * np.array([1, 0.3, 0.03])
    path, penalty = case.method.path(problem, lambdas, 1e-8), case.method.penalty(problem)
    assert (certified(problem.loss, penalty, path).kkt <= 1e-8).all()
    assert (certified(problem.loss, penalty, replace(path, lambdas=0.99 * lambdas)).kkt > 1e-4).all()


def test_a_fused_path_is_the_same_on_a_problem_that_was_not_posed():
    case = random_case("chain", 1, shape=(60, 12))
    problem, lambdas = Problem.of(Sample.of(replace(case.study, standardize=True))), np.array([0.02])
    posed = FusedLasso().posed(problem)
    plain, own = (each.in_data_units(FusedLasso().path(each, lambdas, 1e-8))[1] for each in (problem, posed))
    assert not np.allclose(problem.scales, posed.scales)
    assert own.any() and plain == pytest.approx(own)


def test_nearly_equal_columns_in_a_group_share_its_coefficient():
    case = random_case("group", 0, shape=(50, 8))
    table = case.study.table
    table.numbers[1] = table.numbers[0] + 1e-9 * table.numbers[1]
    study = replace(case.study, bounds={}, penalty_factors={}, convention="mean")
    found = fit(study, GroupLasso({"twins": ["x0", "x1"]}), 1e-3)
    first, second = found.model.coefficients[0, :2]
    assert found.converged and first != 0 and first == pytest.approx(second, rel=1e-5)
