"""`store-1` is as the first release wrote it, and `store-1.json` as it answered. Never write them again."""

import json
import shutil
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parent / "store-1"
ANSWERS = json.loads(SAMPLES.with_suffix(".json").read_bytes())
DATA = {"dataset": ANSWERS["dataset"]["id"]}


@pytest.fixture
def service(start, tmp_path):
    shutil.copytree(SAMPLES, tmp_path / "store")
    return start()


def test_a_dataset_keeps_its_columns_and_their_kinds(service):
    assert service.get(f"/v1/datasets/{DATA['dataset']}").json() == ANSWERS["dataset"]
    refusal = service.post("/v1/path", json={"data": DATA, "target": "claims"}).json()["detail"]
    assert "'policy' looks like an identifier" in refusal and "'start'" in refusal


def test_models_of_every_term_a_tree_and_several_classes_score_as_they_did(service):
    for model_id, expected in ANSWERS["predictions"].items():
        for model in (model_id, service.get(f"/v1/models/{model_id}").json()):
            scored = service.post("/v1/predict", json={"model": model, "data": DATA}).json()
            assert scored["predictions"] == [pytest.approx(row, rel=1e-12) for row in expected]


def test_a_plain_model_scores_a_plain_dataset(service):
    data = {"dataset": "3c7a4b0f5ed67f45f1d830ef7c3220a9"}
    scored = service.post("/v1/predict", json={"model": "8305ec4a8fd10048858a33d9dcdb4942", "data": data})
    assert scored.json()["predictions"] == pytest.approx([3, 15, 7, 19])  # 1 + 2 x + 10 [zone is b]


def test_a_finished_job_keeps_its_result_and_its_plot(service):
    url = f"/v1/jobs/{ANSWERS['job']['id']}"
    assert service.get(url).json() == ANSWERS["job"]
    assert "lambda_1se" in service.get(url, headers={"Accept": "image/svg+xml"}).text


def test_an_interrupted_job_ends_as_its_finished_twin_did(service, ended):
    for job in ("01a2d5b3a84b5d435ff5a2742ddfc426", "01a2d5b3c55b07bac5750d63f419e51b"):
        result = ended(service, f"/v1/jobs/{job}")["result"]
        assert result["coefficients"] == pytest.approx({"x": 2, "zone[b]": 10})
