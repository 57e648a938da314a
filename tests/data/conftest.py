import pytest


@pytest.fixture
def upload(client):
    """Uploads a file, and gives the answer."""

    def send(content, status=201, **options):
        response = client.post("/v1/datasets", content=content, params=options)
        assert response.status_code == status, response.text
        return response.json()

    return send


@pytest.fixture
def read(client, upload):
    """Uploads a file, and gives the source that a fit would see."""
    return lambda content, **options: client.app.state.context_for("").datasets.open(
        upload(content, **options)["id"]
    )


@pytest.fixture
def refusal(upload):
    """Uploads a file that must be refused, and gives the reason."""
    return lambda content, **options: upload(content, 422, **options)["detail"]
