import pytest
from fastapi.testclient import TestClient

from app.main import create_app
from app.routes.computing import OPERATIONS
from app.schemas.problem import Problem
from app.settings import Settings

ANSWERS = {f"/v1/{operation.name}": operation.answer for operation in OPERATIONS}

collect_ignore = ["cluster"]


def pytest_terminal_summary(terminalreporter, config):
    if not any("cluster" in argument for argument in config.args):
        terminalreporter.line(
            "Not run: tests/cluster, which needs SeaweedFS, Dask and PostgreSQL. Use .ci/cluster."
        )


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """The service, in this process, with a store of its own."""
    with TestClient(create_app(Settings(store=str(tmp_path_factory.mktemp("store"))))) as client:
        client.app.state.warming.result()
        yield client


@pytest.fixture(scope="session")
def post(client):
    """Sends a body (JSON, or its bytes), and returns the answer once it has the status and its schema."""

    def send(route, body, status=200):
        reply = client.post(route, **{"content" if isinstance(body, bytes) else "json": body})
        assert reply.status_code == status, reply.text[:1000]
        (ANSWERS[route] if status == 200 else Problem).model_validate(reply.json())
        return reply.json()

    return send
