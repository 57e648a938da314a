"""Runs every reference case in this folder. README.md describes their format."""

import json
from pathlib import Path

import pytest

from tests.cases.tables import columns

CASES = [
    pytest.param(case, id=f"{file.stem}: {case['name']}")
    for file in sorted(Path(__file__).parent.glob("*.jsonl"))
    for case in map(json.loads, file.read_text(encoding="utf-8").splitlines())
]


def assert_holds(expected, actual, rtol, atol, at=""):
    if isinstance(expected, dict) and "between" in expected:
        low, high = expected["between"]
        assert low <= actual <= high, at
    elif isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), at
        for key in expected:
            assert_holds(expected[key], actual[key], rtol, atol, f"{at}/{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), at
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            assert_holds(*pair, rtol, atol, f"{at}/{index}")
    elif type(expected) in (int, float):
        assert type(actual) in (int, float), at
        assert abs(actual - expected) <= rtol * abs(expected) + atol, at
    else:
        assert actual == expected, at


def run(post, route, case, table, **extra):
    body = {**case.get("request", {}), **extra}
    if "data" not in body:
        body["data"] = columns(table, case.get("rows"))
    status = case.get("status", 200)
    answer = post(route, body, status)
    assert_holds(case.get("expect", {}), answer, case.get("rtol", 1e-5), case.get("atol", 0))
    said = json.dumps(answer["warnings" if status == 200 else "errors"]).lower()
    for word in case.get("mentions", []):
        assert word in said
    return answer


@pytest.mark.parametrize("case", CASES)
def test_case(post, case):
    answer = run(post, case["route"], case, case.get("table"))
    if "predict" in case:
        run(post, "/v1/predict", case["predict"], case.get("table"), model=answer.get("fit", answer)["model"])
