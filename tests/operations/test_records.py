"""The log and the metrics."""

import json


def test_the_log_is_json_with_request_ids_and_no_data(start, submit, ended, monkeypatch, capsys):
    service = start(api_keys="team:SECRET")
    service.headers["X-API-Key"] = "SECRET"
    body = {"data": {"columns": {"SECRET": [1, 2, 4], "y": [1, 2, 3]}}, "target": "y", "lambda": 1}
    service.get("/v1/models/SECRET?q=SECRET")
    service.get("/SECRET", headers={"X-Request-ID": 'SECRET "'})
    service.post("/v1/fit", json=body | {"features": ["SECRETS"]})
    monkeypatch.setattr("app.services.fitting.fit", lambda *_, **__: {}["SECRET"])
    broken = service.post("/v1/fit", json=body)
    ended(service, submit(service, body, **{"X-Request-ID": "mine-1"}))
    service.app.state.runner.close()

    text = capsys.readouterr().err
    assert "SECRET" not in text + broken.text + service.get("/metrics").text
    lines = [json.loads(line) for line in text.splitlines()]
    fault, request = (line for line in lines if line["request_id"] == broken.headers["X-Request-ID"])
    assert fault["error"] == "KeyError" and "test_records.py" in fault["stack"][-1]
    assert (request["route"], request["status"], request["owner"]) == ("/v1/fit", 500, "team")
    events = {line["event"] for line in lines if line["request_id"] == "mine-1"}
    assert events == {"request", "job_started", "fault", "job_ended"}


def test_metrics_count_by_route_and_status(start, small):
    service = start()
    for body in (small, small, {}):
        service.post("/v1/fit", json=body)
    service.get("/v1/jobs/1")
    lines = service.get("/metrics").text.splitlines()
    assert 'shrinkd_requests_total{method="POST",route="/v1/fit",status="200"} 2.0' in lines
    assert 'shrinkd_requests_total{method="GET",route="/v1/jobs/{id}",status="404"} 1.0' in lines
    assert 'shrinkd_request_seconds_count{route="/v1/fit"} 3.0' in lines
