"""The durable job queue: accept, run, remember."""

import hashlib
import logging
import threading
import time
import uuid
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from ..cache.database import StoreError
from ..cache.jobs import StoredJob
from ..harness.errors import UsageError
from ..harness.result import Result
from .monitoring import Monitor
from .pipeline import Evaluation, Pipeline, Request
from .records import EvaluateRequest, Job, Refused
from .root import Checked, Root
from .slots import Slots

MAX_STARTS = 10
"""A job that was running each time the server died may be what kills it."""

MAX_FULL_QUEUES = 10
"""The limit on all queued jobs, as a multiple of one task's."""

log = logging.getLogger("auxeval")


@dataclass
class _Live:
    """A job whose reply is not in the store yet."""

    id: str
    task: str
    checked: Checked | None
    """Kept only by a job that starts at once. Links and settings may change while one is queued."""
    reply: str | None = None
    started: bool = False
    since: float = field(default_factory=time.monotonic)
    cancel: threading.Event = field(default_factory=threading.Event)
    watchers: set[Callable[[str], None]] = field(default_factory=set[Callable[[str], None]])

    def state(self) -> str:
        return self.reply or Job(job_id=self.id, status="running" if self.started else "queued").model_dump_json()


class JobQueue:
    """Only one may be open on a store. A job's state is given out as the JSON of a `Job`."""

    def __init__(self, pipeline: Pipeline, root: Root, *, workers: int, max_queue: int, threads: int | None) -> None:
        """`threads` is for the BLAS of tasks that set none."""
        self.workers = workers
        self.running = 0
        self.draining = False
        self.monitor = Monitor(workers=workers, queued=lambda: self.queued, running=lambda: self.running)
        self._pipeline = pipeline
        self._jobs = pipeline.store.jobs
        self._root = root
        self._max_queue = max_queue
        self._threads = threads
        self._slots = Slots(workers)
        self._live: dict[str, _Live] = {}
        self._unsaved: dict[str, str] = {}
        # The event loop takes this lock, so it is never held while the disk is in use.
        self._changed = threading.Condition()
        self._admitting = threading.Lock()
        # The slots bound the threads, and the pool only reuses them.
        self._pool = ThreadPoolExecutor(1 << 16, "job")
        for job in self._jobs.unfinished():
            self._enqueue(job)

    @property
    def queued(self) -> int:
        return self._slots.queued

    def submit(self, request: EvaluateRequest, key: str | None) -> str:
        """The id of the job, which is on disk. Raises `Refused` or `StoreError`."""
        digest = hashlib.sha256(request.model_dump_json().encode()).hexdigest()
        if known := self._known(key, digest):
            return known
        checked = self._root.check(request)
        job = StoredJob(uuid.uuid4().hex, checked.task.key, digest, key)
        with self._admitting:
            if known := self._known(key, digest):
                return known
            self._check_room(job.task_key)
            self._jobs.add(job, checked.request.model_dump_json())
            self._enqueue(job, checked)
        self.monitor.accepted.inc()
        return job.id

    def live_state(self, job_id: str) -> str | None:
        """The state of a job that is still in memory. This never waits for the disk."""
        job = self._live.get(job_id)
        return job.state() if job else None

    def stored_state(self, job_id: str) -> str:
        if reply := self._jobs.reply(job_id):
            return reply
        raise Refused(f"job_id: the store in {self._pipeline.store.home} has no job {job_id[:80]!r}.", 404, "job_id")

    @contextmanager
    def watching(self, job_id: str, watcher: Callable[[str], None]) -> Generator[bool]:
        """Call `watcher` with the job's last state in this server. Gives False if the job is in that state already."""
        with self._changed:
            job = self._live.get(job_id)
            if job and (job.reply or (self.draining and not self.running)):
                job = None
            if job:
                job.watchers.add(watcher)
        try:
            yield job is not None
        finally:
            if job:
                with self._changed:
                    job.watchers.discard(watcher)

    def cancel(self, job_id: str) -> None:
        with self._changed:
            job = self._live.get(job_id)
            if job is None or job.cancel.is_set():
                return
            job.cancel.set()
            if job.started:
                return
            self._slots.remove(job.task, job.id)
        self._finish(job, Job(job_id=job.id, status="cancelled"))

    def drain(self) -> None:
        """Accept and start no more, and wait for the running jobs. Queued ones stay on disk for the next server."""
        with self._changed:
            self.draining = True
            self._changed.wait_for(lambda: not self.running)
            for job in self._live.values():
                self._tell(job)
        self._pool.shutdown()
        self._save_unsaved()

    def _known(self, key: str | None, digest: str) -> str | None:
        if key is None or (job := self._jobs.with_key(key)) is None:
            return None
        if job.digest != digest:
            message = f"Idempotency-Key: job {job.id} was made with this key and another request. Use a new key."
            raise Refused(message, 409, "Idempotency-Key")
        return job.id

    def _check_room(self, task: str) -> None:
        with self._changed:
            if self.draining:
                raise Refused("The server is stopping. Send the job again once it is back.", 503)
            if self._slots.queued_of(task) >= self._max_queue or self.queued >= MAX_FULL_QUEUES * self._max_queue:
                raise Refused("The queue is full. Send the job again later, or raise the server's --max-queue.", 429)

    def _enqueue(self, job: StoredJob, checked: Checked | None = None) -> None:
        with self._changed:
            live = self._live[job.id] = _Live(job.id, job.task_key, checked)
            self._slots.add(job.task_key, job.id)
            self._start_next()
            if not live.started:
                live.checked = None

    def _start_next(self) -> None:
        while not self.draining and (job_id := self._slots.take()):
            job = self._live[job_id]
            job.started = True
            self.running += 1
            self._pool.submit(self._work, job)

    def _work(self, job: _Live) -> None:
        self.monitor.queue_seconds.observe(time.monotonic() - job.since)
        try:
            with self.monitor.job_seconds.time():
                self._finish(job, self._evaluate(job))
        except UsageError as error:
            self._finish(job, Job(job_id=job.id, status="failed", error=_printable(str(error))))
        except Exception as error:
            log.exception("Job %s met a fault in auxeval.", job.id)
            message = f"A fault in auxeval: {error!r}. The server's log has the details."
            self._finish(job, Job(job_id=job.id, status="failed", error=_printable(message)))
        finally:
            with self._changed:
                self._slots.remove(job.task, job.id)
                self.running -= 1
                self._start_next()
                self._changed.notify_all()

    def _evaluate(self, job: _Live) -> Job:
        def free_slot() -> None:
            with self._changed:
                self._slots.scored(job.task, job.id)
                self._start_next()

        started = self._jobs.start(job.id)
        if started.starts > MAX_STARTS:
            raise UsageError(
                f"The server died {MAX_STARTS} times while this job ran, so it was not started again. "
                "If the machine ran out of memory, lower memory_mb or --workers."
            )
        checked = job.checked or self._root.check(EvaluateRequest.model_validate_json(started.request))
        with self._root.opened(job.id, checked) as request:
            return _reply(self._pipeline.evaluate(self._with_threads(request), job.cancel, free_slot))

    def _with_threads(self, request: Request) -> Request:
        settings = request.task.settings
        if settings.threads or not self._threads:
            return request
        settings = settings.model_copy(update={"threads": self._threads})
        return replace(request, task=replace(request.task, settings=settings))

    def _finish(self, job: _Live, reply: Job) -> None:
        text = reply.model_dump_json()
        saved = self._save(job.id, text)
        self.monitor.ended(reply)
        if reply.error:
            log.warning("Job %s failed: %r", job.id, reply.error)
        with self._changed:
            job.reply = text
            self._tell(job)
            if saved:
                del self._live[job.id]
            else:
                self._unsaved[job.id] = text
        if saved:
            self._save_unsaved()

    def _tell(self, job: _Live) -> None:
        while job.watchers:
            job.watchers.pop()(job.state())

    def _save(self, job_id: str, reply: str) -> bool:
        try:
            self._jobs.finish(job_id, reply)
        except StoreError as error:
            log.warning("The reply of job %s is held in memory until it can be stored. %s", job_id, error)
            return False
        return True

    def _save_unsaved(self) -> None:
        for job_id, reply in self._unsaved.copy().items():
            if not self._save(job_id, reply):
                return
            with self._changed:
                self._unsaved.pop(job_id, None)
                self._live.pop(job_id, None)


def _printable(message: str) -> str:
    """A file name that is not UTF-8 leaves characters in a message that JSON can't hold."""
    return message.encode(errors="replace").decode()


def _reply(evaluation: Evaluation) -> Job:
    failure = evaluation.result.failure
    broke = evaluation.result.evaluator_broke
    return Job(
        job_id=evaluation.id,
        status="failed" if broke else "cancelled" if failure and failure.kind == "cancelled" else "completed",
        evaluation_result=evaluation.result,
        task=evaluation.task,
        extra={key: value for key, value in evaluation.record.items() if key not in Result.model_fields},
        log=evaluation.log,
        error=failure.message if failure and broke else None,
    )
