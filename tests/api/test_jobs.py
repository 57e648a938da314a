import time

from app.routes.examples import examples_of


def test_job(client, post):
    body = next(iter(examples_of("cv").values()))["value"]
    h = {"Prefer": "respond-async", "Idempotency-Key": "a"}
    r = client.post("/v1/cv", json=body, headers=h)
    assert r.status_code == 202, r.text
    assert client.post("/v1/cv", json=body, headers=h).json()["id"] == r.json()["id"]
    while (job := client.get(r.headers["location"]).json())["status"] in ("queued", "running"):
        time.sleep(0.01)
    assert job["result"] == post("/v1/cv", body)
    assert client.delete(r.headers["location"]).status_code == 204
    assert client.get(r.headers["location"]).status_code == 404
