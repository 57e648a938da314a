"""The manual's examples run and print what it shows, its links resolve, and it leaves nothing out."""

import json
import re
import shutil
import socket
import subprocess
from pathlib import Path
from threading import Thread

import polars as pl
import pytest
import uvicorn

from solvers.families import FAMILIES
from solvers.methods import METHODS
from tests.cases.tables import columns

ROOT = Path(__file__).parent.parent
README, API, TUTORIAL = ROOT / "README.md", ROOT / "docs/api.md", ROOT / "docs/tutorial.md"
PAGES = [README, *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
CARS = {"data": columns("mtcars"), "target": "mpg"}

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


def blocks(page, *languages):
    return [text for language, text in FENCE.findall(page.read_text("utf-8")) if language in languages]


def curls(page):
    return [block for block in blocks(page, "sh") if block.startswith("curl")]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def links(page):
    """Each link within the project, as a file and an anchor."""
    found = re.findall(r'(?:\]\(|src=")([^)"]+)', re.sub(r"`[^`]*`", "", prose(page)))
    parts = [link.partition("#") for link in found if "://" not in link]
    return [((page.parent / file).resolve() if file else page, anchor) for file, _, anchor in parts]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def served(client):
    """Puts the service on a free port, and gives a function that points an example at it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(client.app, lifespan="off", log_config=None))
        thread = Thread(target=server.run, args=[[listener]])
        thread.start()
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        yield lambda example: re.sub(r"(localhost|127\.0\.0\.1):8000", address, example)
        server.should_exit = True
        thread.join()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def shell(commands):
    script = f'curl() {{ command curl --silent --show-error --fail "$@"; }}\n{commands}'
    return subprocess.run(["sh", "-ec", script], stdout=subprocess.PIPE, check=True, timeout=60).stdout


@needs_curl
def test_the_readme_s_request_gets_the_answer_shown(served):
    answer = json.loads(shell(served(curls(README)[0])), parse_float=lambda text: round(float(text), 2))
    shown = json.loads(blocks(README, "json")[0])
    assert {name: answer[name] for name in shown} == shown


@needs_curl
@each([page for page in PAGES[1:] if curls(page)])
def test_a_page_s_curl_commands_succeed(client, post, served, page):
    table = pl.DataFrame(CARS["data"]["columns"])
    table.write_csv("policies.csv")
    table.write_excel("book.xlsx", "Motor")
    table.write_parquet("large.parquet")
    Path("request.json").write_text(json.dumps(CARS))
    model = post("/v1/fit", CARS | {"lambda": 1, "save": True})["model_id"]
    job = client.post("/v1/cv", json=CARS, headers={"Prefer": "respond-async"}).headers["Location"]
    for commands in curls(page):
        shell(served(commands).replace("/v1/jobs/ID", job).replace('"ID"', f'"{model}"'))


@each([page for page in PAGES if blocks(page, "python")])
def test_a_page_s_python_prints_what_it_shows(served, capsys, page):
    names = {}
    for code in [blocks(TUTORIAL, "python")[0], *blocks(page, "python")]:
        exec(served(code), names)
    assert capsys.readouterr().out == "".join(blocks(page, "text"))


def test_the_model_document_and_the_error_shown_are_real(client, post):
    document, error = map(json.loads, blocks(API, "json")[-2:])
    assert client.post("/v1/models", json=document).status_code == 201
    assert post("/v1/fit", CARS | {"standardise": True}, 422) == error


@each(PAGES)
def test_links_resolve(page):
    for file, anchor in links(page):
        assert file.exists() and (not anchor or anchor in anchors(file)), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert not set(PAGES[1:]) - {file for file, _ in links(README)}


def test_the_api_page_names_every_route_method_family_and_field(client):
    spec, text = client.get("/openapi.json").json(), API.read_text("utf-8")
    schemas = spec["components"]["schemas"]
    titles = [route + part for route in ("Fit", "Path", "Cv", "Predict") for part in ("Request", "Answer")]
    titles += [title for title in schemas if re.fullmatch(r"(?!Compared).*(Method|Family|Folds)", title)]
    fields = {field for title in [*titles, "ModelDocument"] for field in schemas[title]["properties"]}
    assert not {path for path in spec["paths"] if f"{path}`" not in text}
    assert not {*METHODS, *FAMILIES, *fields} - set(re.findall(r'[`"](\w+)[`"]', text))
