"""Prometheus metrics. With several workers each writes to a file, and any of them reports the sum."""

import os
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

_BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        requests = Counter(
            "glmserve_requests", "Requests answered", ["method", "route", "status"], registry=registry
        )
        seconds = Histogram(
            "glmserve_request_seconds", "Time to answer", ["route"], registry=registry, buckets=_BUCKETS
        )
        self.in_flight = Gauge(
            "glmserve_requests_in_flight",
            "Requests under way",
            registry=registry,
            multiprocess_mode="livesum",
        )
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)

    def count(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests(method, route, status).inc()
        self._seconds(route).observe(seconds)

    def report(self, jobs: dict[str, int]) -> bytes:
        registry = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            registry = CollectorRegistry()
            MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        lines = ["# HELP glmserve_jobs Jobs kept", "# TYPE glmserve_jobs gauge"]
        lines += [f'glmserve_jobs{{state="{state}"}} {count}' for state, count in jobs.items()]
        return generate_latest(registry) + "\n".join([*lines, ""]).encode()
