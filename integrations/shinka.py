"""ShinkaEvolve: a scheduler that takes the place of its own."""

import asyncio
import re
import threading
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, TypeVar

from pydantic import JsonValue

from ..harness.errors import UsageError
from ..harness.files import write_atomic
from ..service.pipeline import Request
from .backend import Backend, RunStopped, stop_message
from .shinka_task import runner_task

ID_FILE = "evaluation_id"
"""In each generation's results, so that a child finds its parent's id, also after a restart."""
POLL_SECONDS = 0.1

Runner = TypeVar("Runner")


class Results(TypedDict):
    correct: dict[str, bool]
    metrics: dict[str, JsonValue]
    stdout_log: str
    stderr_log: str


def attach(
    runner: Runner, evaluator: Path | str | None = None, *, auxiliary: bool = True, **settings: object
) -> Runner:
    """Make a `ShinkaEvolveRunner` evaluate through auxeval, and return it.

    `evaluator` replaces the job configuration's. `settings` win over that configuration and `auxeval.toml`.
    With `auxiliary=False` the run keeps the sandbox and the feedback on failures, and has no auxiliary metrics.
    """
    _rewire(runner, Scheduler(runner, evaluator, auxiliary, settings))
    return runner


def _rewire(runner: Any, scheduler: "Scheduler") -> None:
    runner.scheduler.shutdown()
    runner.scheduler = scheduler
    # The runner copied this flag into its parts when it was made.
    runner.evo_config.use_text_feedback = runner.prompt_sampler.use_text_feedback = True
    if runner.meta_summarizer:
        runner.meta_summarizer.sync_summarizer.use_text_feedback = True
    # Its own clock would count queueing and the wait for a module. The harness times the evaluator alone.
    runner._is_job_hung = _never_hung
    run_async = runner.run_async

    async def run_until_fault() -> None:
        try:
            await run_async()
        except RunStopped as stop:
            raise UsageError(str(stop)) from None
        finally:
            scheduler.shutdown()
        scheduler.raise_fault()

    runner.run_async = run_until_fault


def _never_hung(*_: object, **__: object) -> bool:
    return False


@dataclass(frozen=True)
class _Job:
    results: "asyncio.Task[Results | None]"
    cancel: threading.Event

    @property
    def ended(self) -> bool:
        return self.results.done() and (self.cancel.is_set() or self.results.result() is not None)


class Scheduler:
    """What `ShinkaEvolveRunner` asks of its `JobScheduler`."""

    def __init__(self, runner: Any, evaluator: Path | str | None, auxiliary: bool, settings: dict[str, object]) -> None:
        self._runner = runner
        self._root = Path(runner.results_dir).resolve()
        self._task = runner_task(runner, evaluator, settings)
        self._auxiliary = auxiliary
        self._backend = Backend()
        self._threads = ThreadPoolExecutor(runner.max_evaluation_jobs, "auxeval")
        self._jobs: dict[str, _Job] = {}
        self._fault: Exception | None = None

    def run(self, exec_fname_t: str, results_dir_t: str) -> tuple[Results, float]:
        started = time.perf_counter()
        try:
            results = self._evaluate(exec_fname_t, results_dir_t)
        except Exception as fault:
            # The runner would catch an Exception, and store generation 0 as correct.
            raise RunStopped(stop_message(fault)) from fault
        return results, time.perf_counter() - started

    async def submit_async_nonblocking(self, exec_fname_t: str, results_dir_t: str) -> str:
        job_id, cancel = uuid.uuid4().hex, threading.Event()
        self._jobs[job_id] = _Job(asyncio.create_task(self._work(job_id, exec_fname_t, results_dir_t, cancel)), cancel)
        return job_id

    async def batch_check_status_async(self, jobs: Sequence[Any]) -> list[bool]:
        """True while a job runs. One that met a fault never ends, so that the runner stores no verdict on it."""
        ours = [self._jobs[job.job_id] for job in jobs]
        if ours:
            await asyncio.wait([job.results for job in ours], timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        return [not job.ended for job in ours]

    async def get_job_results_async(self, job_id: str, results_dir: str) -> Results | None:
        # The job is kept: the runner asks again when its database was busy.
        return await asyncio.shield(self._jobs[job_id].results)

    async def cancel_job_async(self, job_id: str) -> bool:
        self._jobs[job_id].cancel.set()
        return True

    def shutdown(self) -> None:
        for job in self._jobs.values():
            job.cancel.set()
        self._threads.shutdown(cancel_futures=True)
        self._backend.close()

    def raise_fault(self) -> None:
        if self._fault:
            raise UsageError(stop_message(self._fault)) from self._fault

    async def _work(self, job_id: str, program: str, results_dir: str, cancel: threading.Event) -> Results | None:
        try:
            parent_id = await self._parent_id(job_id)
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._threads, self._evaluate, program, results_dir, parent_id, cancel)
        except Exception as fault:
            if not cancel.is_set():
                self._fault = self._fault or fault
                # Without the second, the runner would wait for ever.
                self._runner.should_stop.set()
                self._runner.finalization_complete.set()
            return None

    async def _parent_id(self, job_id: str) -> str | None:
        """The runner lists a job, with its parent, before it lets this task start."""
        job = self._runner.submitted_jobs.get(job_id)
        parent = await self._runner.async_db.get_async(job.parent_id) if job and job.parent_id else None
        if parent is None:
            return None
        # Copies on other islands keep this key. The first program has none.
        file = self._root / f"gen_{parent.metadata.get('source_generation', 0)}" / "results" / ID_FILE
        return file.read_text() if file.exists() else None

    def _evaluate(
        self, program: str, results_dir: str, parent_id: str | None = None, cancel: threading.Event | None = None
    ) -> Results:
        path, results = Path(program).resolve(), Path(results_dir).resolve()
        generation = re.fullmatch(r"gen_(\d+)", results.parent.name)
        request = Request(
            task=self._task.load(),
            program=path,
            results_dir=results,
            experiment_root=self._root,
            generation=int(generation[1]) if generation else None,
            parent_id=parent_id,
            auxiliary=self._auxiliary,
        )
        evaluation = self._backend.evaluate(request, cancel)
        write_atomic(results / ID_FILE, evaluation.id)
        correct = {"correct": evaluation.result.correct}
        return Results(correct=correct, metrics=evaluation.record, stdout_log="", stderr_log=evaluation.log)
