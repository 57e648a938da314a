"""Subset selection against brute force. `tests/cases/subsets.jsonl` holds it to R's values."""

from functools import cache
from itertools import combinations
from typing import get_args

import numpy as np
import pytest
from scipy.special import fdtrc, xlogy

from solvers.subsets.criteria import Criterion
from solvers.subsets.rules import Kind

N = 70


class Trial:
    """A seeded table of correlated numbers and two categories, and every subset's fit by plain IRLS."""

    def __init__(self, seed, family="gaussian", collinear=False):
        random = np.random.default_rng(seed)
        x = random.normal(size=(4, N)) + random.normal(size=N)
        g, h = random.permutation(N) % 6, random.permutation(N) % 3
        self.columns = {"a": x[0], "g": g, "b": x[1], "c": x[2], "h": h, "d": x[3]}
        if collinear:
            self.columns |= {"sum": x[0] + x[1], "h": g // 2}
        self.w, self.offset, self.family = random.uniform(0.5, 2, N), random.normal(size=N) / 5, family
        eta = random.normal(size=4) @ x / 5 + random.normal(size=6)[g] / 4 + self.offset
        self.y = random.poisson(np.exp(eta + 1)) if family == "poisson" else random.normal(eta)
        self.fit = cache(self.fit)

    def body(self, **fields):
        columns = {k: [f"l{i}" for i in v] if k in "gh" else v.tolist() for k, v in self.columns.items()}
        columns |= {"y": self.y.tolist(), "w": self.w.tolist(), "o": self.offset.tolist()}
        roles = {"target": "y", "weights": "w", "offset": "o", "family": self.family}
        return {"data": {"columns": columns}, **roles, **fields}

    def design(self, terms):
        parts = [np.eye(6)[v] if k in "gh" else v for k, v in self.columns.items() if k in terms]
        return np.column_stack([np.ones(N), *parts])

    def fit(self, terms, held_out=()):
        """The deviance, the df, and each row's deviance."""
        X, y, w = self.design(terms), self.y, self.w * ~np.isin(np.arange(N), held_out)
        counts = self.family == "poisson"
        eta, mu = (np.log(y + 1), y + 1) if counts else (y, y)
        for _ in range(9 if counts else 1):
            variance = mu if counts else 1
            root, z = np.sqrt(w * variance), eta - self.offset + (y - mu) / variance
            b, _, rank, _ = np.linalg.lstsq(X * root[:, None], z * root, 1e-10)
            eta = X @ b + self.offset
            mu = np.exp(eta) if counts else eta
        rows = 2 * (xlogy(y, y / mu) - y + mu) if counts else (y - mu) ** 2
        return w @ rows, rank - 1, rows

    def aic(self, terms):
        """Up to a constant."""
        deviance, df, _ = self.fit(frozenset(terms))
        return (N * np.log(deviance) if self.family == "gaussian" else deviance) + 2 * df

    def subsets(self, size):
        return list(map(frozenset, combinations(self.columns, size)))


def table(X, y):
    return {"data": {"X": X.tolist(), "y": y.tolist()}}


def codes(answer):
    return {warning["code"] for warning in answer["warnings"]}


@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize(("family", "seeds"), [("gaussian", 12), ("poisson", 3)])
def test_best_subset_is_exact(post, family, seeds, collinear):
    for seed in range(seeds):
        trial, force = Trial(seed, family, collinear), {"c"} if seed % 3 == 2 else set()
        answer = post("/v1/select", trial.body(criterion="aic", force=list(force)))
        allowed = [[s for s in trial.subsets(size) if force <= s] for size in range(8)]
        assert len(answer["steps"]) >= 5
        for size, step in enumerate(answer["steps"], 1):
            deviance, df, _ = trial.fit(frozenset(step["selected"]))
            assert (len(step["selected"]), step["df"]) == (size, df)
            assert step["deviance"] == pytest.approx(deviance)
            assert deviance == pytest.approx(min(trial.fit(s)[0] for s in allowed[size]))
        assert force <= set(answer["selected"])
        assert trial.aic(answer["selected"]) == pytest.approx(min(trial.aic(s) for a in allowed for s in a))
        assert ("collinear_columns" in codes(answer)) == collinear


@pytest.mark.parametrize(
    ("family", "intercept"), [("multinomial", True), ("binomial", False), ("gamma", True)]
)
def test_best_subset_agrees_with_a_fit_of_every_subset(post, family, intercept):
    random = np.random.default_rng(0)
    X = random.normal(size=(90, 6)) + random.normal(size=(90, 1))
    z = X @ random.normal(size=6) / 3 + random.logistic(size=90)
    y = {"multinomial": np.digitize(z, [-1, 1]), "binomial": 1 * (z > 0), "gamma": np.exp(z / 2)}[family]
    body = table(X, y) | {"family": family, "intercept": intercept}
    steps = post("/v1/select", body)["steps"]
    assert len(steps) == 6
    for size, step in enumerate(steps, 1):
        subsets = combinations([f"x{j}" for j in range(6)], size)
        fits = [post("/v1/fit", body | {"method": "ols", "features": list(each)}) for each in subsets]
        assert step["deviance"] == pytest.approx(min(fit["summary"]["deviance"] for fit in fits), rel=1e-9)


def test_the_best_subset_need_not_have_the_least_deviance_of_its_size(post):
    random = np.random.default_rng(3)
    x, level = random.normal(size=200), np.arange(200) % 40
    y = 0.3 * x + random.normal(size=200)
    columns = {"x": x.tolist(), "wide": [f"l{i}" for i in level], "y": y.tolist()}
    answer = post("/v1/select", {"data": {"columns": columns}, "target": "y"})
    assert (answer["steps"][0]["selected"], answer["selected"], answer["chosen_step"]) == (
        ["wide"],
        ["x"],
        None,
    )


@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("search", ["forward", "backward", "stepwise"])
def test_each_step_is_the_best_one_and_the_last_leaves_none(post, search, family, collinear):
    for seed in range(3):
        trial = Trial(seed, family, collinear)
        steps = post("/v1/select", trial.body(search=search, criterion="aic"))["steps"]
        models = [frozenset(step["selected"]) for step in steps]
        for step, model, following in zip(steps, models, [*models[1:], models[-1]], strict=True):
            assert (step["deviance"], step["df"]) == pytest.approx(trial.fit(model)[:2])
            moves = {"forward": trial.columns.keys() - model, "backward": model}.get(search, trial.columns)
            best = min(trial.aic(other) for other in [model, *(model ^ {term} for term in moves)])
            redundant = following < model and trial.fit(following)[1] == step["df"]
            assert redundant or trial.aic(following) == pytest.approx(best)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_cross_validation_redoes_the_search_in_every_fold(post, family):
    trial, ids = Trial(1, family), np.arange(N) % 3
    body = trial.body(criterion="cv", rule="min", folds={"kind": "given", "ids": ids.tolist()})
    answer, totals = post("/v1/select", body), np.zeros(7)
    for fold in range(3):
        rows = np.flatnonzero(ids == fold)
        for size in range(7):
            best = min((trial.fit(s, tuple(rows)) for s in trial.subsets(size)), key=lambda fit: fit[0])
            totals[size] += trial.w[rows] @ best[2][rows] / trial.w.sum()
    assert [answer["null_score"], *(step["score"] for step in answer["steps"])] == pytest.approx(totals)
    assert len(answer["selected"]) == totals.argmin()


@pytest.mark.parametrize("search", get_args(Kind))
@pytest.mark.parametrize("criterion", get_args(Criterion))
def test_every_search_and_criterion_finds_a_strong_signal(post, search, criterion):
    random = np.random.default_rng(0)
    X = random.normal(size=(150, 4))
    eta = X[:, 0] - X[:, 2]
    classes = (np.outer(eta, [-1, 0, 1]) + random.gumbel(size=(150, 3))).argmax(axis=1)
    responses = {
        "gaussian": random.normal(eta),
        "gamma": random.gamma(3, np.exp(eta)),
        "multinomial": classes,
    }
    for family, y in responses.items():
        options = {"family": family, "search": search, "criterion": criterion, "force": ["x3"], "folds": 3}
        answer = post("/v1/select", table(X, y) | options)
        assert {"x0", "x2", "x3"} <= set(answer["selected"])
        assert (
            answer["selected"]
            == answer["fit"]["selected"]
            == answer["steps"][answer["chosen_step"]]["selected"]
        )
        unused = {"criterion_unused"} if answer["criterion"] != criterion else set()
        assert codes(answer) == {"selection_ignored"} | unused == codes(answer["fit"])


@pytest.mark.parametrize("search", ["best_subset", "forward", "backward", "stepwise"])
@pytest.mark.parametrize("criterion", ["aic", "f_test", "cv"])
def test_max_terms_holds(post, search, criterion):
    X = np.random.default_rng(0).normal(size=(60, 5))
    body = table(X[:, :4], X @ [4, 1, 3, 2, 0.1]) | {"search": search, "criterion": criterion, "max_terms": 2}
    assert post("/v1/select", body)["selected"] == ["x0", "x2"]


def test_purposeful_selection_keeps_a_confounder_and_retries_the_rest(post):
    # Orthonormal parts make each effect exact.
    parts = np.linalg.qr(np.column_stack([np.ones(100), np.random.default_rng(0).normal(size=(100, 7))]))[0]
    _, a, b, c, d, e, f, noise = 10 * parts.T
    columns = {"main": a, "confounder": 0.9 * a + 0.3 * b, "big": c, "echo": c + d, "masked": e, "idle": f}
    y = a + 0.4 * columns["confounder"] + 8 * c + 0.4 * e + noise
    data = {"columns": {name: values.tolist() for name, values in (columns | {"y": y}).items()}}
    answer = post("/v1/select", {"data": data, "target": "y", "search": "purposeful", "force": ["main"]})
    assert answer["criterion"] == "f_test"
    assert [(step["action"], step["term"]) for step in answer["steps"]][1:] == [
        ("drop", "echo"),
        ("add", "masked"),
    ]
    data["columns"]["y"] = (y + 0.4 * a - 5 * c).tolist()
    steps = post("/v1/select", {"data": data, "target": "y", "search": "purposeful"})["steps"]
    [kept] = [step for step in steps if step["action"] == "keep"]
    assert kept["term"] == "confounder" and "confounder" in steps[-1]["selected"]
    assert kept["p_value"] == pytest.approx(fdtrc(1, 96, 0.12**2 / (1.16 / 96)))


@pytest.mark.parametrize("search", ["best_subset", "forward", "backward", "stepwise"])
def test_a_perfect_fit_takes_no_more_terms_than_it_needs(post, search):
    X = np.random.default_rng(0).normal(size=(30, 6))
    assert post("/v1/select", table(X, 5 + X[:, 1] - X[:, 4]) | {"search": search})["selected"] == [
        "x1",
        "x4",
    ]
    assert post("/v1/select", table(X, np.full(30, 5.0)) | {"search": search})["selected"] == []


@pytest.mark.parametrize("search", get_args(Kind))
def test_of_copies_the_first_is_chosen(post, search):
    X = np.random.default_rng(0).normal(size=(50, 5))
    body = table(np.hstack([X[:, :4], -3 * X[:, :4]]), X @ [1, 1, 1, 1, 0.3]) | {"search": search}
    assert post("/v1/select", body)["selected"] == ["x0", "x1", "x2", "x3"]


def test_a_forced_column_that_others_span_is_named(post):
    answer = post("/v1/select", Trial(0, collinear=True).body(force=["a", "b", "sum"]))
    assert "aliased_column" in codes(answer["fit"]) and answer["fit"]["coefficients"]["sum"] == 0


def test_more_columns_than_rows(post):
    random = np.random.default_rng(0)
    X = random.normal(size=(40, 70))
    body = table(X, y := 3 * X[:, 5] - 3 * X[:, 50] + random.normal(size=40))
    forward = post("/v1/select", body | {"search": "forward"})
    assert forward["criterion"] == "cv"
    assert {"x5", "x50"} <= set(forward["selected"]) and len(forward["selected"]) < 6
    assert "more_columns_than_rows" in codes(forward)
    assert post("/v1/select", body | {"search": "forward", "criterion": "aic"})["fit"]["metrics"]["df"] == 19

    pairs = (np.column_stack([np.ones(40), X[:, pair]]) for pair in combinations(range(70), 2))
    least = min(np.linalg.lstsq(pair, y)[1][0] for pair in pairs)
    assert post("/v1/select", body | {"max_terms": 3})["steps"][1]["deviance"] == pytest.approx(least)

    for fields in ({"search": "backward"}, {"search": "stepwise"}, {"search": "best_subset"}):
        assert "forward" in post("/v1/select", body | fields, 422)["detail"]
    assert "cv" in post("/v1/select", body | {"search": "forward", "criterion": "cp"}, 422)["detail"]


def test_a_search_that_cannot_finish_is_refused_with_the_alternative(post):
    X = np.random.default_rng(0).normal(size=(200, 81))
    assert "stepwise" in post("/v1/select", table(X[:, 1:], X[:, 0]), 422)["detail"]
    counts = table(X[:, 1:41], 1 * (X[:, 0] > 0)) | {"family": "binomial"}
    assert "max_terms" in post("/v1/select", counts, 422)["detail"]
    for criterion in ("bic", "cv"):
        slow = table(X[:, 1:49], X[:, 0]) | {"time_limit": 0.05, "criterion": criterion}
        assert "did not finish in 0.05 seconds" in post("/v1/select", slow, 422)["detail"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"force": ["summ"]}, "Did you mean 'sum'"),
        ({"force": ["a", "b"], "max_terms": 1}, "more than max_terms"),
        ({"method": "lasso"}, "no penalty"),
        ({"penalty_factors": {"a": 0}}, "`force`"),
        ({"bounds": {"a": [0, 1]}}, "bounds"),
        ({"family": "tweedie", "criterion": "aic"}, "Set criterion to cv"),
        ({"intercept": False}, "Add it to force"),
        ({"search": "stepwise", "criterion": "f_test", "p_enter": 0.2}, "p_remove"),
    ],
)
def test_what_has_no_answer_is_refused(post, fields, words):
    assert words in post("/v1/select", Trial(0, "poisson", True).body(**fields), 422)["detail"]


@pytest.mark.parametrize("criterion", ["bic", "t_test"])
def test_a_choice_that_separates_is_refused(post, criterion):
    X = np.random.default_rng(0).normal(size=(40, 3))
    body = table(X, 1 * (X[:, 1] > 0)) | {"family": "binomial", "criterion": criterion}
    assert "separation along 'x1'" in post("/v1/select", body, 422)["detail"]


def test_a_choice_that_separates_points_to_smaller_models(post):
    X = np.random.default_rng(0).normal(size=(40, 3))
    body = table(X, 1 * (X[:, 0] + X[:, 1] > 0)) | {"family": "binomial"}
    assert "set max_terms to 1" in post("/v1/select", body, 422)["detail"]
    assert len(post("/v1/select", body | {"max_terms": 1})["selected"]) == 1
