"""The model document, saved models and scoring."""

import json

import numpy as np
import pytest

from tests.cases.tables import columns, frame

CARS = {"data": columns("mtcars"), "target": "mpg", "lambda": 0.5}
CLAIMS = {"data": columns("insurance"), "target": "Claims", "family": "poisson", "lambda": 0.1}
IRIS = {"data": columns("iris"), "target": "Species", "family": "multinomial", "lambda": 0.05}


def score(post, model, data, status=200, **fields):
    return post("/v1/predict", {"model": model, "data": data, **fields}, status)


def test_predictions_follow_from_the_coefficients(post):
    fit = post("/v1/fit", CLAIMS | {"exposure": "Holders"})
    expected = [
        row["Holders"]
        * fit["exp_intercept"]
        * np.prod([fit["exp_coefficients"][f"{name}[{row[name]}]"] for name in ("District", "Group", "Age")])
        for row in frame("insurance").to_dict("records")
    ]
    assert score(post, fit["model"], CLAIMS["data"])["predictions"] == pytest.approx(expected)
    assert score(post, fit["model"], CLAIMS["data"], scale="link")["predictions"] == pytest.approx(
        np.log(expected)
    )


@pytest.mark.parametrize("request_", [CARS, CLAIMS | {"exposure": "Holders"}, IRIS])
def test_a_model_scores_alike_inline_reordered_and_saved(client, post, request_):
    fit = post("/v1/fit", request_ | {"save": True})
    expected = score(post, fit["model"], request_["data"])
    reordered = json.loads(json.dumps(fit["model"]), object_pairs_hook=lambda pairs: dict(pairs[::-1]))
    assert score(post, reordered, request_["data"]) == expected
    assert score(post, fit["model_id"], request_["data"]) == expected
    assert client.get(f"/v1/models/{fit['model_id']}").json() == fit["model"]
    assert client.post("/v1/models", json=reordered).json()["model_id"] == fit["model_id"]


def test_a_deleted_model_is_gone(client, post):
    cv = post("/v1/cv", {"data": CARS["data"], "target": "mpg", "save": True})
    url = f"/v1/models/{cv['model_id']}"
    assert client.get(url).json() == cv["fit"]["model"]
    assert client.delete(url).status_code == 204
    assert client.get(url).status_code == client.delete(url).status_code == 404
    assert score(post, cv["model_id"], CARS["data"], 422)["errors"][0]["pointer"] == "/model"


def test_nothing_is_stored_unless_asked(client, post):
    store = client.app.state.context_for("").models.store
    before = store.list("models")
    assert "model_id" not in post("/v1/fit", CARS | {"lambda": 0.123})
    assert store.list("models") == before


def test_a_document_of_version_1_stays_readable(post):
    model = {
        "format": "shrinkd.model",
        "version": 1,
        "family": {"name": "poisson", "link": "log"},
        "classes": None,
        "features": [
            "age",
            {"basis": "categorical", "column": "zone", "levels": ["a", "b"], "reference": "a"},
        ],
        "intercept": -2,
        "coefficients": {"age": 0.01, "zone[b]": 0.5},
        "fills": {"age": 40},
        "dates": [],
        "offset": None,
        "exposure": {"column": "years"},
    }
    scored = score(post, model, {"columns": {"zone": ["a", "b"], "age": [30, None], "years": [1, 2]}})
    assert scored["predictions"] == pytest.approx([np.exp(-1.7), 2 * np.exp(-1.1)])
    assert [warning["code"] for warning in scored["warnings"]] == ["values_imputed"]


@pytest.mark.parametrize(
    ("damage", "pointer"),
    [
        ({"format": "other"}, "/model"),
        ({"version": 2}, "/model/version"),
        ({"features": ["wt"]}, "/model/coefficients"),
        ({"features": ["wt", "hp", "wt"]}, "/model/features"),
        ({"coefficients": {"wt": 1, "hp": None}}, "/model/coefficients/hp"),
        ({"coefficients": {"wt": 1, "hp": {"a": 1}}}, "/model/coefficients"),
        ({"family": "multinomial"}, "/model/classes"),
        ({"family": "multinomial", "classes": ["a", "b"]}, "/model/intercept"),
        ({"family": {"name": "binomial", "positive": "a"}, "classes": ["a", "b"]}, "/model/classes"),
        ({"classes": ["a", "b"]}, "/model/classes"),
        ({"fills": {"wt": "heavy"}}, "/model/fills"),
        ({"exposure": {"column": "wt"}}, "/model/exposure"),
    ],
)
def test_a_damaged_document_is_refused(client, post, damage, pointer):
    model = post("/v1/fit", CARS | {"features": ["wt", "hp"]})["model"] | damage
    assert score(post, model, CARS["data"], 422)["errors"][0]["pointer"] == pointer
    assert client.post("/v1/models", json=model).status_code == 422


def test_an_exposure_that_came_as_an_array_is_needed_to_score(post):
    holders = frame("insurance").Holders.tolist()
    model = post("/v1/fit", CLAIMS | {"features": ["Age"], "exposure": holders})["model"]
    assert "`exposure`" in score(post, model, CLAIMS["data"], 422)["detail"]
    predictions = score(post, model, CLAIMS["data"], exposure=holders)["predictions"]
    assert sum(predictions) == pytest.approx(frame("insurance").Claims.sum())
    assert score(post, model, CLAIMS["data"], exposure="Holders")["predictions"] == predictions
    assert "no offset" in score(post, model, CLAIMS["data"], 422, exposure=holders, offset=holders)["detail"]


def test_unseen_levels_may_be_flagged(post):
    fit = post("/v1/fit", CLAIMS | {"features": ["Age"]})
    scored = score(post, fit["model"], {"columns": {"Age": ["<25", "unknown"]}}, unseen="flag")
    assert scored["unseen_rows"] == [1]
    assert scored["predictions"][1] == pytest.approx(fit["exp_intercept"])
    assert [warning["code"] for warning in scored["warnings"]] == ["unseen_levels"]


def test_a_number_is_not_taken_for_a_date(post):
    data = {"columns": {"day": ["2024-01-01", "2024-01-02", "2024-01-04"], "y": [1, 2, 4]}}
    model = post("/v1/fit", {"data": data, "target": "y", "features": ["day"], "method": "ols"})["model"]
    assert score(post, model, {"columns": {"day": ["2024-01-09"]}})["predictions"] == pytest.approx([9])
    assert "'day'" in score(post, model, {"columns": {"day": [20240109]}}, 422)["detail"]


def test_a_matrix_with_no_names_must_keep_its_width(post):
    model = post("/v1/fit", {"data": {"X": [[1], [2], [4]], "y": [2, 4, 8]}, "method": "ols"})["model"]
    assert score(post, model, {"X": [[1, 3]]}, 422)["errors"][0]["pointer"] == "/data/X"
    named = {"X": [[1, 3]], "feature_names": ["ones", "x0"]}
    assert score(post, model, named)["predictions"] == pytest.approx([6])


@pytest.mark.parametrize("lambda_", [2, 100])
def test_columns_with_no_effect_are_optional(post, lambda_):
    gears = {"column": "gear", "basis": "categorical"}
    fit = post("/v1/fit", CARS | {"features": ["qsec", gears, "wt", "drat", "cyl"], "lambda": lambda_})
    assert set(fit["selected"]) <= {"wt", "cyl"}
    full = CARS["data"]["columns"]
    few = {"wt": full["wt"], "cyl": full["cyl"], "qsec": [None] * 32}
    answer = score(post, fit["model"], {"columns": few})
    expected = fit["intercept"] + sum(
        fit["coefficients"][name] * np.array(few[name]) for name in ("wt", "cyl")
    )
    assert answer["predictions"] == pytest.approx(expected) and not answer["warnings"]
    assert "has not seen" in score(post, fit["model"], {"columns": few | {"gear": [7] * 32}}, 422)["detail"]
