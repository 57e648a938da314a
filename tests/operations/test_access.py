import sys

import pytest
from pydantic import ValidationError

from app.cli import main
from app.settings import Settings

CSV = "x,y\n1,2\n2,3\n4,4\n"


def test_every_route_under_v1_needs_a_key_and_says_so(start):
    service = start(api_keys="first")
    spec = service.get("/openapi.json").json()
    assert spec["components"]["securitySchemes"]["ApiKey"]["scheme"] == "bearer"
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            guarded = path.startswith("/v1/")
            assert ("security" in operation) == guarded
            for headers in ({}, {"Authorization": "Bearer firs"}, {"X-API-Key": ""}):
                assert service.request(method, path, headers=headers).status_code == (401 if guarded else 200)


def test_a_key_sees_only_its_own(start, submit, ended, small):
    keyed, keyless = start(api_keys="team:old, team:new,other"), start()
    keyed.headers["Authorization"] = "Bearer old"
    dataset = keyed.post("/v1/datasets", content=CSV).json()["id"]
    job = submit(keyed, small | {"save": True}, **{"Idempotency-Key": "a"})
    model = ended(keyed, job)["result"]["model_id"]
    urls = [f"/v1/datasets/{dataset}", f"/v1/models/{model}", job]
    uses = {
        "/v1/path": {"data": {"dataset": dataset}, "target": "y"},
        "/v1/predict": {"model": model, "data": {"X": [[1, 2]]}},
    }
    del keyed.headers["Authorization"]
    for service, key, own in [(keyed, "other", False), (keyless, "", False), (keyed, "new", True)]:
        service.headers["X-API-Key"] = key
        assert len(service.get("/v1/datasets").json()["datasets"]) == own
        assert all(service.post(route, json=body).is_success == own for route, body in uses.items())
        for method in ("GET", "DELETE"):
            assert all(service.request(method, url).is_success == own for url in urls)
        submit(service, small, **{"Idempotency-Key": "a"})  # It would be refused as a different request.


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "page.example:8000", "Origin": "http://page.example:8000"}, 403),
        ({"Host": "[bad"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "127.0.0.1:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
    ],
)
def test_without_keys_only_its_own_pages_may_call(client, small, headers, status):
    reply = client.post("/v1/fit", json=small, headers=headers)
    assert reply.status_code == status and "access-control-allow-origin" not in reply.headers


def test_a_listed_host_is_answered(start):
    assert (
        start(allowed_hosts="Fits.example").get("/v1/datasets", headers={"Host": "fits.example"}).is_success
    )


@pytest.mark.parametrize("keys", [",", "a,", "a,b:a", "a b", "../x:key", "name:"])
def test_keys_that_are_in_doubt_stop_the_start(keys):
    with pytest.raises(ValidationError):
        Settings(api_keys=keys)


@pytest.mark.parametrize(
    ("host", "setting", "starts"),
    [
        ([], {}, True),
        (["--host", "::1"], {}, True),
        (["--host", "0.0.0.0"], {}, False),
        (["--host", ""], {}, False),
        (["--host", "0.0.0.0"], {"SHRINKD_API_KEYS": "secret"}, True),
        (["--host", "0.0.0.0"], {"SHRINKD_ALLOW_ANONYMOUS": "true"}, True),
        ([], {"SHRINKD_API_KEYS": "secret,secret"}, False),
    ],
)
def test_beyond_loopback_needs_keys_or_consent(monkeypatch, capsys, host, setting, starts):
    monkeypatch.setattr("app.server.serve", lambda *_: sys.exit(0))
    monkeypatch.setattr("sys.argv", ["shrinkd", *host])
    for name, value in setting.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit) as stopped:
        main()
    said = capsys.readouterr().err
    assert (stopped.value.code == 0) == starts == ("SHRINKD_API_KEYS" not in said)
    assert "secret" not in said


def test_an_id_is_never_a_path(start, tmp_path, small):
    service = start()
    bait = tmp_path / "bait.json"
    bait.write_text(service.post("/v1/fit", json=small | {"save": True}).text)
    for name in ("../../bait", str(bait)[:-5], f"file://{bait}", "..", "*", "a\0"):
        body = {"model": name, "data": {"X": [[1, 2]]}}
        assert "There is no model" in service.post("/v1/predict", json=body).text
        assert "There is no dataset" in service.post("/v1/fit", json={"data": {"dataset": name}}).text
    for kind in ("models", "datasets", "jobs"):
        for name in ("%2E%2E", "%2E%2E%2F%2E%2E%2Fbait", "%2A"):
            assert service.delete(f"/v1/{kind}/{name}").status_code == 404
    assert bait.exists()
