"""What the LAD-lasso and the Dantzig selector answer, beyond their coefficients."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import linprog

N = 61
METHODS = ["dantzig", "lad_lasso"]
random = np.random.default_rng(0)
X = random.normal(size=(N, 4)) * [1, 10, 0.1, 1]
Y = X @ [2, -0.1, 0, 0] + random.standard_t(3, N)
GROUPS = random.choice(["a", "b", "c"], N)
DATA = {"data": {"X": X.tolist(), "y": Y.tolist()}}
UPPER = {"name": "lad_lasso", "quantile": 0.8}


def loss(residuals, quantile=0.8):
    return 2 * np.mean(residuals * (quantile - (residuals < 0)))


def quantile_regression(columns, quantile=0.8):
    """The intercept and slopes, which are the multipliers of the dual program."""
    design = np.column_stack([np.ones(N), columns])
    zeros = np.zeros(design.shape[1])
    return -linprog(-Y, A_eq=design.T, b_eq=zeros, bounds=(quantile - 1, quantile)).eqlin.marginals


def estimates(fit):
    return np.array([fit["intercept"], *fit["coefficients"].values()])


def norm(fit):
    return np.abs(list(fit["standardized_coefficients"].values())).sum()


def test_lambda_zero_is_plain_quantile_regression(post):
    fit = post("/v1/fit", DATA | {"method": UPPER, "lambda": 0})
    assert estimates(fit) == pytest.approx(quantile_regression(X))
    residuals, metrics = Y - fit["intercept"] - X @ estimates(fit)[1:], fit["metrics"]
    assert metrics["mean_deviance"] == pytest.approx(loss(residuals))
    assert metrics["deviance_explained"] == pytest.approx(1 - loss(residuals) / loss(Y - np.quantile(Y, 0.8)))
    density = stats.laplace_asymmetric(2.0, scale=loss(residuals) / 2 / 0.4)
    assert metrics["aic"] == pytest.approx(-2 * density.logpdf(residuals).sum() + 2 * 6)


def test_lambda_zero_drops_a_level_and_refuses_collinear_columns(post):
    columns = {"y": Y.tolist(), "x": X[:, 0].tolist(), "g": GROUPS.tolist()}
    body = {"data": {"columns": columns}, "target": "y", "method": "lad_lasso", "lambda": 0}
    assert list(post("/v1/fit", body)["coefficients"]) == ["x", "g[b]", "g[c]"]
    columns["twice"] = (2 * X[:, 0]).tolist()
    assert "collinear" in post("/v1/fit", body, 422)["detail"]


def test_refit_and_norm_ratio_use_the_methods_own_loss(post):
    fit = post("/v1/fit", DATA | {"method": UPPER, "lambda": 0.15, "refit": True})
    assert fit["selected"] == ["x0"]
    assert estimates(fit["refit"]) == pytest.approx([*quantile_regression(X[:, :1]), 0, 0, 0])
    path = post("/v1/path", DATA | {"method": UPPER, "lambdas": [0.15, 0]})
    unshrunk = np.abs(quantile_regression(X)[1:]) @ X.std(axis=0)
    assert path["norm_ratio"] == pytest.approx([norm(fit) / unshrunk, 1])


@pytest.mark.parametrize("method", [UPPER, "dantzig"])
def test_cross_validation_scores_folds_by_the_methods_own_loss(post, method):
    ids, scores = np.arange(N) % 3, []
    body = {"method": method, "folds": {"kind": "given", "ids": ids.tolist()}, "lambdas": [0.1]}
    answer = post("/v1/cv", DATA | body)
    for fold in range(3):
        kept, held = ids != fold, ids == fold
        data = {"X": X[kept].tolist(), "y": Y[kept].tolist()}
        model = post("/v1/fit", {"data": data, "method": method, "lambda": 0.1})["model"]
        predicted = post("/v1/predict", {"model": model, "data": {"X": X[held].tolist()}})["predictions"]
        null = np.quantile(Y[kept], 0.8, method="inverted_cdf") if method == UPPER else Y[kept].mean()
        residuals = Y[held] - predicted, Y[held] - null
        scores.append([loss(r) if method == UPPER else np.mean(r * r) for r in residuals])
    expected = np.average(scores, axis=0, weights=np.bincount(ids))
    assert [answer["mean"][0], answer["null_score"]] == pytest.approx(expected)


@pytest.mark.parametrize("method", METHODS)
def test_a_budget_is_spent_exactly_at_its_equivalent_lambda(post, method):
    body = DATA | {"method": method}
    spent = post("/v1/fit", body | {"budget": 1.5})
    assert spent["converged"]
    assert norm(spent) == pytest.approx(1.5, rel=1e-8)
    sides = [post("/v1/fit", body | {"lambda": spent["lambda"] * shift}) for shift in (1 + 1e-7, 1 - 1e-7)]
    assert norm(sides[0]) < 1.5 < norm(sides[1])
    share = (1.5 - norm(sides[0])) / (norm(sides[1]) - norm(sides[0]))
    assert estimates(spent) == pytest.approx((1 - share) * estimates(sides[0]) + share * estimates(sides[1]))
    assert post("/v1/fit", body | {"budget": 0})["selected"] == []
    slack = post("/v1/fit", body | {"budget": 100})
    assert slack["lambda"] == 0
    assert estimates(slack) == pytest.approx(estimates(post("/v1/fit", body | {"lambda": 0})))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", ["poisson", {"name": "gaussian", "link": "log"}])
def test_other_families_are_refused(post, method, family):
    body = {"data": {"X": X.tolist(), "y": np.abs(Y).round().tolist()}, "method": method, "family": family}
    for route, more in [("fit", {"lambda": 0}), ("fit", {"budget": 1}), ("path", {}), ("cv", {})]:
        assert post(f"/v1/{route}", body | more, 422)["errors"][0]["pointer"].endswith("/family")


def test_the_quantile_is_not_tuned(post):
    refusal = post("/v1/cv", DATA | {"method": {"name": "lad_lasso", "quantile": [0.5, 0.9]}}, 422)
    assert "cannot be compared" in refusal["detail"]


def test_bounds_give_the_dantzig_selector_a_least_lambda(post):
    body = DATA | {"method": "dantzig", "bounds": {"x0": [None, 1]}}
    least = post("/v1/path", body)["lambdas"][-1]
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    G, c, one = Z.T @ Z / N, Z.T @ Y / N, np.ones((4, 1))
    bounds = [(None, X[:, 0].std()), *[(None, None)] * 4]
    minimax = linprog([0, 0, 0, 0, 1], np.block([[G, -one], [-G, -one]]), [*c, *-c], bounds=bounds)
    assert least == pytest.approx(minimax.fun)
    for lambda_ in (0, 0.999 * least):
        assert f"{least:.3f}"[:4] in post("/v1/fit", body | {"lambda": lambda_}, 422)["detail"]
    assert post("/v1/cv", body)["lambda_min"] >= least * (1 - 1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_response_gives_its_intercept(post, method):
    fit = post("/v1/cv", {"data": {"X": X.tolist(), "y": [7.0] * N}, "method": method})["fit"]
    assert (fit["intercept"], fit["selected"], fit["converged"]) == (7, [], True)


def test_the_lad_lasso_shrugs_off_outliers(post):
    random, truth = np.random.default_rng(1), np.array([3, -2, 1.5] + [0] * 17)
    columns = random.normal(size=(200, 20))
    clean = columns @ truth + random.normal(size=200)
    spoiled = clean + 200 * (random.random(200) < 0.1)

    def error(method, y):
        body = {"data": {"X": columns.tolist(), "y": y.tolist()}, "method": method, "rule": "min"}
        return np.linalg.norm(estimates(post("/v1/cv", body)["fit"])[1:] - truth)

    assert error("lad_lasso", spoiled) < 1.5 * error("lad_lasso", clean) < 1
    assert error("lasso", spoiled) > 5 * error("lad_lasso", spoiled)
