import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

from app.plots import PLOTS
from app.routes.examples import examples_of
from tests.cases.tables import columns

SVG = {"Accept": "image/svg+xml"}
MTCARS = {"data": columns("mtcars"), "target": "mpg"}


def texts(reply):
    assert reply.status_code == 200, reply.text
    assert reply.headers["content-type"] == "image/svg+xml"
    return [node.text for node in ElementTree.fromstring(reply.content).findall(".//{*}text")]


@pytest.mark.parametrize("route", PLOTS)
def test_every_routes_examples_can_be_drawn(client, route):
    for example in examples_of(route).values():
        assert len(texts(client.post(f"/v1/{route}", json=example["value"], headers=SVG))) > 5


def test_the_cv_plot_marks_the_answers_lambdas(client, post):
    answer, drawn = post("/v1/cv", MTCARS), texts(client.post("/v1/cv", json=MTCARS, headers=SVG))
    assert {f"{name} = {answer[name]:.4g}" for name in ("lambda_min", "lambda_1se")} <= set(drawn)


def test_names_are_shown_as_typed(client):
    names = ["$x^2$ costs $5", "<script>&", "_größe", "面积", "a\x00b"]
    table = dict(zip([*names, "y"], list(columns("mtcars")["columns"].values())[:6], strict=True))
    drawn = texts(client.post("/v1/path", json={"data": {"columns": table}, "target": "y"}, headers=SVG))
    assert {*names[:4], "a b"} <= set(drawn)


@pytest.mark.parametrize(
    ("route", "fields"),
    [
        ("path", {"method": "ols"}),
        ("path", {"method": "tree"}),
        ("path", {"lambdas": [1e9]}),
        ("cv", {"lambdas": [1, 0]}),
        ("fit", {"lambda": 1e9}),
        ("path", {"target": "cyl", "family": "multinomial", "n_lambdas": 5}),
    ],
)
def test_answers_with_little_to_draw(client, route, fields):
    assert texts(client.post(f"/v1/{route}", json=MTCARS | fields, headers=SVG))


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("image/png", "image/png"),
        ("*/*, image/png", "image/png"),
        ("application/json, image/png", "application/json"),
        ("image/png;q=0.5, application/json", "application/json"),
        ("text/html,image/webp,*/*;q=0.8", "application/json"),
        ("image/gif", "application/problem+json"),
    ],
)
def test_negotiation(client, accept, expected):
    reply = client.post("/v1/fit", json=MTCARS | {"lambda": 1}, headers={"Accept": accept})
    assert reply.headers["content-type"] == expected
    assert reply.content.startswith(b"\x89PNG") == (expected == "image/png")


def test_a_finished_job_has_the_same_plot(client):
    location = client.post("/v1/cv", json=MTCARS, headers={"Prefer": "respond-async"}).headers["location"]
    while client.get(location).json()["status"] in ("queued", "running"):
        time.sleep(0.02)
    assert (
        client.get(location, headers=SVG).content == client.post("/v1/cv", json=MTCARS, headers=SVG).content
    )


def test_starting_does_not_import_matplotlib():
    check = "import sys, app.main; app.main.create_app(); sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
