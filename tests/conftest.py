import pytest
from fastapi.testclient import TestClient

from app.main import create_app
from app.settings import Settings


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """The service, in this process, with a store of its own."""
    with TestClient(create_app(Settings(store=str(tmp_path_factory.mktemp("store"))))) as client:
        client.app.state.warming.result()
        yield client
