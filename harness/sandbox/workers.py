"""The pool of warm workers."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Generator, Sequence
from typing import Self

from ..errors import UsageError
from . import environment, places, rules
from .job import Job
from .visibility import readable_parts
from .worker import Spec, Worker, WorkerDied

IDLE_SECONDS = 900
"""Long enough to outlast a slow model between two candidates."""
MAX_IDLE = max(8, 2 * (os.cpu_count() or 1))

_START_ATTEMPTS = 3


class Workers:
    """Safe to share between threads. A worker runs one job at a time, and more start on demand."""

    def __init__(self, *, idle_seconds: float = IDLE_SECONDS, max_idle: int = MAX_IDLE) -> None:
        self._idle_seconds = idle_seconds
        self._max_idle = max_idle
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._cold: set[tuple[str, str]] = set()
        """Modules that each job of a Python must import for itself."""
        self._closed = threading.Event()
        self._evicting = False

    @contextlib.contextmanager
    def lease(self, spec: Spec, modules: Sequence[str], cancel: threading.Event | None = None) -> Generator[Worker]:
        """A worker that has imported `modules`, as far as that is safe. Raises `WorkerDied` if none will start."""
        worker = self._warm(spec, modules, cancel)
        try:
            yield worker
            try:
                worker.scratch.empty()
            except OSError:
                worker.spoil()
        except BaseException:
            worker.close()
            raise
        self._release(worker)

    @contextlib.contextmanager
    def sealed_job(
        self, entry: str, *, preload: tuple[str, ...], memory_mb: int, sandbox: bool = True
    ) -> Generator[Job]:
        """A job that reads only the Python environment, and has no writes, network, environment or processes."""
        spec = Spec(sys.executable, environment.for_modules(), sandbox, sealed=True)
        failure: BaseException | None = None
        try:
            with self.lease(spec, (*preload, entry.partition(":")[0])) as worker:
                job = Job(worker, memory_mb)
                with contextlib.closing(job):
                    job.start(entry, "/", _sealed_rules(worker) if sandbox else {})
                    try:
                        yield job
                    except (Exception, GeneratorExit) as error:
                        failure = error  # The caller's trouble is no reason to lose a warm worker.
                    job.end()
        except WorkerDied as error:
            raise UsageError(f"Can't start a worker for metric modules: {error}.") from error
        if failure:
            raise failure

    def close(self) -> None:
        self._closed.set()
        self._evict(keep=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _warm(self, spec: Spec, modules: Sequence[str], cancel: threading.Event | None) -> Worker:
        deaths = 0
        while True:
            wanted = [name for name in modules if (spec.python, name) not in self._cold]
            worker = self._take(spec)
            fresh = worker is None
            worker = worker or Worker(spec)
            missing = [name for name in wanted if name not in worker.loaded]
            try:
                if fresh and spec.sandbox:
                    worker.confine()
                unsafe = worker.preload(missing, cancel) if missing or fresh else None
            except BaseException as error:
                worker.close()
                deaths += 1
                if not isinstance(error, WorkerDied) or deaths == _START_ATTEMPTS:
                    raise
                if deaths == _START_ATTEMPTS - 1:  # Perhaps an import kills it. The job will show which.
                    modules = []
                continue
            if unsafe is None:
                return worker
            self._cold.add((spec.python, unsafe))
            worker.close()

    def _take(self, spec: Spec) -> Worker | None:
        while True:
            with self._lock:
                worker = next((worker for worker in reversed(self._idle) if worker.spec == spec), None)
                if worker is None:
                    return None
                self._idle.remove(worker)
            if worker.usable:
                return worker
            worker.close()

    def _release(self, worker: Worker) -> None:
        worker.idle_since = time.monotonic()
        with self._lock:
            self._idle.append(worker)
            if not self._evicting:
                self._evicting = True
                threading.Thread(target=self._evict_in_time, name="auxeval-evictor", daemon=True).start()
        self._evict(keep=0 if self._closed.is_set() else self._max_idle)

    def _evict_in_time(self) -> None:
        while not self._closed.wait(self._idle_seconds / 4):
            self._evict(keep=self._max_idle)

    def _evict(self, *, keep: int) -> None:
        with self._lock:
            recent = [worker for worker in self._idle if time.monotonic() - worker.idle_since < self._idle_seconds]
            kept = recent[max(len(recent) - keep, 0) :]
            evicted, self._idle = [worker for worker in self._idle if worker not in kept], kept
        for worker in evicted:
            worker.close()


def _sealed_rules(worker: Worker) -> dict[str, rules.Ruleset]:
    if not worker.rulesets:
        projects = (part for folder in worker.projects for part in readable_parts(folder))
        made = rules.Ruleset().allow(rules.READ, [*worker.installed, *projects, *places.DEVICES])
        worker.rulesets["rules"] = made.allow(rules.LIST, worker.projects)
    return worker.rulesets
