"""What Prometheus scrapes. No label comes from a request, so their number is bounded."""

from collections.abc import Callable
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        answered = Counter(
            "shrinkd_requests",
            "Requests that were answered.",
            ["method", "route", "status"],
            registry=registry,
        )
        seconds = Histogram(
            "shrinkd_request_seconds", "The time to answer.", ["route"], buckets=_SECONDS, registry=registry
        )
        self._answered, self._seconds = cache(answered.labels), cache(seconds.labels)
        self._runs = Counter(
            "shrinkd_job_runs", "Runs of jobs, by how they ended.", ["status"], registry=registry
        )

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._answered(method, route, status).inc()
        self._seconds(route).observe(seconds)

    def count_run(self, status: str) -> None:
        self._runs.labels(status).inc()

    def follow(self, name: str, description: str, value: Callable[[], float]) -> None:
        Gauge(f"shrinkd_{name}", description, registry=self._registry).set_function(value)

    def text(self) -> bytes:
        return generate_latest(self._registry)
