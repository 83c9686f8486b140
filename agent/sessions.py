"""Sealed jobs that stay open with a module compiled, so that an output costs one message and no fork."""

import contextlib
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from ..harness.sandbox.job import JobEnded
from ..harness.sandbox.workers import IDLE_SECONDS, MAX_IDLE, Workers
from ..harness.worker.blob import Blob
from . import policy

_ENTRY = f"{__package__}.execution:serve"
_START_SECONDS = 120
_GRACE_SECONDS = 1.5
"""The job stops a slow module itself, and names the line. Past this margin it is stuck in C code, and is killed."""

_Name = Annotated[str, Field(max_length=policy.MAX_NAME + 1)]
_Text = Annotated[str, Field(max_length=policy.MAX_TEXT)]


class Outcome(BaseModel):
    """One run of a module, as the job reports it. The job is not trusted."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, extra="forbid")

    values: dict[_Name, float | _Text] = Field(default_factory=dict[str, float | str], max_length=policy.MAX_METRICS)
    """A number, or why there is none."""
    definitions: dict[_Name, dict[_Name, _Text]] = Field(
        default_factory=dict[str, dict[str, str]], max_length=policy.MAX_METRICS
    )
    line: int | None = Field(default=None, gt=0, le=policy.MAX_BYTES)
    message: _Text | None = None

    @property
    def failure(self) -> policy.Refusal | None:
        return None if self.message is None else policy.Refusal(self.line, self.message)


_OUTCOMES = TypeAdapter(list[Outcome])


class Session:
    """Once a method has raised `JobEnded`, the session is dead."""

    def __init__(self, workers: Workers, code: str, *, seconds: float, sandbox: bool) -> None:
        self.code = code
        self.idle_since: float | None = None
        self._seconds = seconds
        with contextlib.ExitStack() as opened:
            job = workers.sealed_job(_ENTRY, preload=("numpy",), memory_mb=policy.MEMORY_MB, sandbox=sandbox)
            self._job = opened.enter_context(job)
            self._job.send([code, seconds])
            if refusals := [outcome.failure for outcome in self._receive(_START_SECONDS) if outcome.failure]:
                raise policy.ModuleRefused(refusals)
            self._opened = opened.pop_all()

    def definitions(self) -> Outcome:
        return next(self._ask("definitions", (), 1))

    def measure(self, outputs: Sequence[Blob]) -> Iterator[Outcome]:
        return self._ask("measure", outputs, len(outputs))

    def close(self) -> None:
        self._opened.close()

    def _ask(self, request: str, outputs: Sequence[Blob], owed: int) -> Iterator[Outcome]:
        self._job.send(request, *outputs)
        while owed:
            outcomes = self._receive(self._seconds + _GRACE_SECONDS)
            if not 0 < len(outcomes) <= owed:
                raise JobEnded("crashed", "sent the wrong number of results")
            owed -= len(outcomes)
            yield from outcomes

    def _receive(self, timeout: float) -> list[Outcome]:
        try:
            return _OUTCOMES.validate_python(self._job.receive(timeout)[0])
        except ValidationError:
            raise JobEnded("crashed", "sent results that can't be read") from None


class Sessions:
    """Safe to share between threads. A session serves one module only, so one module can't touch another's values."""

    def __init__(self, workers: Workers, *, seconds: float, sandbox: bool) -> None:
        self._workers = workers
        self._seconds = seconds
        self._sandbox = sandbox
        self._lock = threading.Lock()
        self._idle: list[Session] = []
        self._closed = threading.Event()
        self._evictor = threading.Thread(target=self._evict_in_time, name="auxeval-sessions", daemon=True)

    @contextlib.contextmanager
    def lease(self, code: str, *, fresh: bool = False) -> Generator[Session]:
        """Raises `ModuleRefused`, `JobEnded`, or `UsageError` if the system can't confine a job."""
        session = None if fresh else self._take(code)
        session = session or Session(self._workers, code, seconds=self._seconds, sandbox=self._sandbox)
        try:
            yield session
        except BaseException:
            session.close()
            raise
        session.idle_since = time.monotonic()
        with self._lock:
            self._idle.append(session)
            if self._evictor.ident is None:
                self._evictor.start()
        self._evict()

    def forget(self, code: str) -> None:
        """Give a module's workers back, for the next module to use."""
        while session := self._take(code):
            session.close()

    def close(self) -> None:
        self._closed.set()
        self._evict()

    def _take(self, code: str) -> Session | None:
        with self._lock:
            session = next((session for session in reversed(self._idle) if session.code == code), None)
            if session:
                self._idle.remove(session)
            return session

    def _evict_in_time(self) -> None:
        while not self._closed.wait(IDLE_SECONDS / 4):
            self._evict()

    def _evict(self) -> None:
        oldest = time.monotonic() - IDLE_SECONDS
        with self._lock:
            recent = [] if self._closed.is_set() else self._idle[-MAX_IDLE:]
            kept = [session for session in recent if (session.idle_since or 0) > oldest]
            evicted, self._idle = [session for session in self._idle if session not in kept], kept
        for session in evicted:
            session.close()
