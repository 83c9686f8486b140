"""The figures that Prometheus collects. No label holds a user's text, so their number is fixed."""

from collections.abc import Callable
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from ..harness.result import FailureKind
from .records import Job

BUCKETS = (0.005, 0.025, 0.05, 0.1, 0.25, 1, 5, 15, 60, 300, 900, 3600)


class Monitor:
    def __init__(self, *, workers: int, queued: Callable[[], int], running: Callable[[], int]) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Gauge("auxeval_workers", "Slots for evaluations", registry=registry).set(workers)
        Gauge("auxeval_jobs_queued", "Jobs that wait for a slot", registry=registry).set_function(queued)
        Gauge("auxeval_jobs_running", "Jobs that have started and not ended", registry=registry).set_function(running)
        self.accepted = Counter("auxeval_jobs_accepted", "Jobs accepted", registry=registry)
        self.refused = Counter("auxeval_requests_refused", "Requests refused", ["code"], registry=registry)
        self.queue_seconds = Histogram("auxeval_queue_seconds", "Time queued", buckets=BUCKETS, registry=registry)
        self.job_seconds = Histogram(
            "auxeval_job_seconds", "Time from start to end", buckets=BUCKETS, registry=registry
        )
        self._ended = Counter("auxeval_jobs", "Jobs that have ended", ["status"], registry=registry)
        self._failures = Counter("auxeval_failures", "Results with a failure", ["kind"], registry=registry)
        self._sources = Counter("auxeval_auxiliary", "Results by source of metrics", ["source"], registry=registry)
        # A series that appears only at its first event hides that event from rate().
        for status in ("completed", "failed", "cancelled"):
            self._ended.labels(status)
        for kind in get_args(FailureKind):
            self._failures.labels(kind)

    def ended(self, job: Job) -> None:
        self._ended.labels(job.status).inc()
        if result := job.evaluation_result:
            self._sources.labels(result.auxiliary.source).inc()
            if result.failure:
                self._failures.labels(result.failure.kind).inc()

    def text(self) -> bytes:
        return generate_latest(self._registry)
