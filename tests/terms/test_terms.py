import copy
import json
from itertools import combinations_with_replacement, cycle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from solvers.design.learning import learn_encoding
from solvers.design.terms import Coding, Columns, Interaction, Steps
from solvers.design.terms.polynomials import POWERS, Polynomial
from solvers.design.terms.splines import NaturalSpline, Spline
from solvers.path.sample import Sample
from solvers.path.splits import Splits
from solvers.path.study import Study
from solvers.types.table import Labels, Table
from tests.terms.examples import BASES, FAMILIES, FEATURES, rows_of, values_of

R = json.loads(Path(__file__).with_name("r_bases.json").read_text())


def table_of(x):
    return Table(["x"], np.array([x], float), ["x"])


def learned(term, x, weights=None):
    weights = np.ones(len(x)) if weights is None else weights
    return term.learn(Columns(table_of(x), {}), weights, Coding(False, False))


def codes(answer):
    return [warning["code"] for warning in answer["warnings"]]


@pytest.mark.parametrize(
    ("name", "term"),
    [
        ("polynomial", Polynomial("x", 4)),
        ("spline_knots", Spline("x", (80, 110, 150))),
        ("spline_df", Spline("x", df=6)),
        ("natural_knots", NaturalSpline("x", (80, 150))),
        ("natural_df", NaturalSpline("x", df=4)),
        ("natural_line", NaturalSpline("x", df=1)),
    ],
)
def test_columns_are_those_of_r_inside_and_outside_the_range(name, term):
    assert_allclose(learned(term, R["x"]).encode(Columns(table_of(R["new"]), {})), R[name], atol=1e-12)


def test_polynomials_are_orthogonal_under_the_weights_even_far_from_zero():
    random = np.random.default_rng(0)
    x, weights = 1e9 + random.uniform(size=200), random.uniform(size=200)
    basis = learned(Polynomial("x", 12), x, weights).encode(Columns(table_of(x), {}))
    assert_allclose(basis * weights / weights.mean() @ basis.T, np.eye(12), atol=1e-10)
    assert_allclose(basis @ weights, 0, atol=1e-10)


def test_tied_values_leave_no_interval_empty():
    assert learned(Steps("x", bins=4), [0] * 20 + [2, 3]).cuts == (2,)
    assert learned(Steps("x", bins=3), [1, 2, 3, 4, 5, 6, 7]).cuts == (3, 5)


@pytest.mark.parametrize(("features", "family"), list(zip(FEATURES * 2, cycle(FAMILIES))))
def test_one_row_scores_as_it_does_among_many(ask, predict, columns, features, family):
    model = ask("fit", features=features, family=family[0], target=family[1], **{"lambda": 0.002})["model"]
    together = predict(model)
    assert not together["warnings"]
    for row in (0, 101):
        assert_allclose(
            values_of(predict(model, rows_of(columns, [row])))[0], values_of(together)[row], 1e-13
        )


@pytest.mark.parametrize("features", FEATURES)
def test_each_fold_learns_from_its_training_rows_alone(ask, predict, columns, features):
    request = {"features": features, "weights": "w", "tolerance": 1e-9}
    cv = ask("cv", folds={"kind": "given", "ids": "fold"}, lambdas=[0.01], **request)
    errors, fold = np.zeros(len(columns["y"])), np.array(columns["fold"])
    for k in range(3):
        fit = ask("fit", data={"columns": rows_of(columns, fold != k)}, **request, **{"lambda": 0.01})
        held_out = rows_of(columns, fold == k)
        errors[fold == k] = (values_of(predict(fit["model"], held_out)) - held_out["y"]) ** 2
    assert cv["mean"][0] == pytest.approx(np.average(errors, weights=columns["w"]), rel=1e-7)


def test_terms_that_learn_nothing_share_one_gram_and_stay_sparse():
    random = np.random.default_rng(0)
    labels = {"g": Labels(random.integers(0, 4, 500), list("abcd"))}
    table = Table(["x", "g"], random.normal(size=(1, 500)), ["x"], labels)
    features = [Steps("x", (0.0, 1.0)), "g", Interaction(("x", "g"))]
    assert Splits.of(Sample.of(Study(table, features, random.normal(size=500)))).sums is not None
    design = learn_encoding(table, features, np.ones(500), intercept=True, unpenalized=()).design(table)
    assert (design.p, design.entries_per_row) == (19, 3)


@pytest.mark.parametrize(
    ("features", "method", "names"),
    [
        (["x", "g", ["x", "g"]], "ols", ["x:g[b]", "x:g[c]"]),
        (["x", "g", ["x", "g"]], "lasso", ["x:g[a]", "x:g[b]", "x:g[c]"]),
        (["x", "h", ["h", "x"]], "lasso", ["h[v]:x"]),
        (["h", ["h", "x"]], "ols", ["h[u]:x", "h[v]:x"]),
        (["g", "h", ["g", "h"]], "ols", ["g[b]:h[v]", "g[c]:h[v]"]),
        ([BASES[1], "z", ["x", "z"]], "ols", ["x[2]:z", "x[3]:z"]),
    ],
)
def test_an_interaction_drops_a_level_only_where_a_margin_stands_for_it(ask, features, method, names):
    terms = [{"interaction": each} if isinstance(each, list) else each for each in features]
    fit = ask("fit", features=terms, method=method, **{"lambda": 0.1 * (method != "ols")})
    assert [name for name in fit["coefficients"] if ":" in name] == names


def test_an_interaction_is_the_product_that_its_names_say(ask, columns):
    x, z, g = (np.array(columns[name]) for name in "xzg")
    powers = {"column": "x", "basis": "fractional_polynomial", "powers": [0, 2]}
    fit = ask("fit", method="ols", features=[{"interaction": [powers, "g", "z"]}])
    by_hand = {f"x[{k}]:g[{c}]:z": f * (g == c) * z for k, f in ((1, np.log(x)), (2, x * x)) for c in "abc"}
    solution = np.linalg.lstsq(np.column_stack([*by_hand.values(), x**0]), columns["y"])[0]
    assert fit["coefficients"] == pytest.approx(dict(zip(by_hand, solution[:-1], strict=True)))


@pytest.mark.parametrize(("family", "target"), [FAMILIES[0], FAMILIES[4], FAMILIES[5]])
def test_searched_powers_have_the_least_deviance_beside_the_other_features(ask, family, target):
    def fit(**options):
        features = ["g", {"column": "x", "basis": "fractional_polynomial", **options}, "z"]
        return ask("fit", method="ols", features=features, family=family, target=target, weights="w")

    pairs = combinations_with_replacement(POWERS, 2)
    best = min(pairs, key=lambda powers: fit(powers=powers)["summary"]["deviance"])
    assert fit(degree=2)["model"]["features"][1]["powers"] == list(best)


def test_powers_are_searched_alone_beside_a_feature_that_separates(ask, columns):
    curve = {"column": "x", "basis": "fractional_polynomial", "degree": 2}
    body = {
        "data": {"columns": columns | {"twin": columns["event"]}},
        "target": "event",
        "family": "binomial",
    }
    alone, beside = (
        ask("fit", features=[curve, *more], **body, **{"lambda": 0.01}) for more in ([], ["twin"])
    )
    assert beside["model"]["features"][0]["powers"] == alone["model"]["features"][0]["powers"]


def test_a_logarithm_of_zero_is_refused_by_name_in_fitting_and_scoring(ask, predict, columns):
    features = [{"column": "x", "basis": "fractional_polynomial", "powers": [0]}]
    data = {"columns": columns | {"x": [None, 1, 0, *columns["x"][3:]]}}
    refusal = ask("fit", 422, data=data, method="ols", features=features, missing="drop")
    assert "'x' is zero or negative in row 2" in refusal["detail"]
    model = ask("fit", method="ols", features=features)["model"]
    assert "'x' is zero or negative in row 1" in predict(model, {"x": [1, -1]}, 422)["detail"]


@pytest.mark.parametrize("features", [[basis] for basis in BASES] + FEATURES[-2:])
def test_scoring_warns_outside_the_range_and_refuses_text(ask, predict, features):
    model, rows = ask("fit", method="ols", features=features)["model"], {"z": [0, 0], "h": ["u", "v"]}
    [warning] = predict(model, rows | {"x": [5, 12]})["warnings"]
    assert warning["code"] == "extrapolated"
    assert "'x'" in warning["message"]
    assert "row 1" in warning["message"]
    assert "'x' holds text" in predict(model, rows | {"x": ["a", "b"]}, 422)["detail"]


def test_levels_that_never_came_together_have_no_effect_and_a_warning(ask, predict, columns):
    kept = (np.array(columns["g"]) != "c") | (np.array(columns["h"]) != "v")
    features = [{"interaction": ["g", "h"]}]
    fit = ask("fit", data={"columns": rows_of(columns, kept)}, features=features, **{"lambda": 0.01})
    answer = predict(fit["model"], {"g": ["c"], "h": ["v"]})
    assert (answer["predictions"], codes(answer)) == ([fit["intercept"]], ["extrapolated"])
    assert not predict(fit["model"], rows_of(columns, kept))["warnings"]


def test_knots_that_cannot_be_placed_are_reported(ask):
    fit = ask("fit", method="ols", features=[{"column": "x", "basis": "spline", "knots": [5, 50]}])
    assert (codes(fit), len(fit["coefficients"])) == (["basis_reduced"], 4)


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ({"column": "x", "basis": "spline"}, "either `knots` or `df`"),
        ({"column": "x", "basis": "spline", "df": 2}, "3 or more"),
        ({"column": "x", "basis": "steps", "cuts": [2, 2]}, "greater than the one before"),
        ({"column": "g", "basis": "natural_spline", "df": 2}, "'g' holds text"),
        ({"column": "w", "basis": "polynomial", "degree": 3}, "'w' has 3"),
        ({"column": "x", "basis": "fractional_polynomial", "powers": [4]}, "one or more of -2"),
        ({"interaction": ["x"]}, "2 to 6 terms"),
        ({"interaction": ["x", "nothing"]}, "no column 'nothing'"),
        ({"interaction": ["x", "y"]}, "cannot also be a feature"),
        ({"interaction": ["z", {"column": "x", "basis": "spline", "dof": 4}]}, "Did you mean 'df'"),
    ],
)
def test_bad_terms_are_refused(ask, term, words):
    assert words in ask("fit", 422, method="ols", features=[term])["detail"]


@pytest.mark.parametrize(
    ("features", "change"),
    [
        ([BASES[0]], {"norms": [1, 1]}),
        ([BASES[0]], {"norms": [1, 1, 0, 1, 1]}),
        ([BASES[1]], {"cuts": [5.5, 3]}),
        ([BASES[1]], {"range": [9, 1]}),
        ([BASES[3]], {"knots": [4, 60]}),
        ([BASES[4]], {"knots": [4]}),
        ([BASES[5]], {"powers": [-0.5, 0, 0, 7]}),
        (["g"], {"reference": "d"}),
        ([{"interaction": ["h", "z"]}], {"cells": [["u"], ["w"]]}),
        ([{"interaction": ["x", "z"]}], {"cells": []}),
        ([{"interaction": ["x", "z"]}], {"factors": ["x", {"basis": "interaction"}]}),
    ],
)
def test_a_damaged_term_is_refused(ask, predict, features, change):
    model = copy.deepcopy(ask("fit", method="ols", features=features)["model"])
    model["features"][0] |= change
    assert predict(model, status=422)["errors"][0]["pointer"].lstrip("#").startswith("/model/")


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("other", ["x", "h"])
def test_a_refit_drops_the_first_level_of_an_interaction(post, family, other):
    random = np.random.default_rng(0)
    table = {"x": random.normal(size=90), "g": random.choice(list("abc"), 90), "y": random.poisson(3, 90)}
    table["h"] = random.choice(list("uvw"), 90)
    body = {"data": {"columns": {name: values.tolist() for name, values in table.items()}}, "target": "y"}
    body |= {"features": [other, "g", {"interaction": [other, "g"]}], "family": family}
    plain = post("/v1/fit", body | {"method": "ols"})
    refit = post("/v1/fit", body | {"method": "ridge", "lambda": 0.1, "refit": True})["refit"]
    assert refit["summary"]["std_errors"] == pytest.approx(plain["summary"]["std_errors"])
