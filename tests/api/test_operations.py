def test_the_probes_answer(client):
    assert client.get("/healthz").json() == {"status": "ok"}
    assert client.get("/readyz").json() == {"status": "ok"}


def test_the_root_leads_to_swagger_ui(client):
    assert client.get("/").url.path == "/docs"


def test_an_unknown_route_is_a_problem(client):
    reply = client.get("/v1/nothing")
    assert reply.status_code == reply.json()["status"] == 404
    assert reply.headers["content-type"] == "application/problem+json"
