"""Bringing a saved run into the store."""

import math
import tempfile
import threading
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ..cache.evaluations import StoredEvaluation
from ..cache.store import Store
from ..harness.errors import UsageError
from ..harness.primary import Harness, Primary
from ..harness.program import source_hash
from ..harness.settings import Settings
from ..harness.task import Task
from ..harness.worker.blob import Blob
from .jsonl import read_jsonl
from .openevolve_runs import is_openevolve_run, read_openevolve
from .saved import Damaged, Saved, SavedRun, Unreadable
from .shinka_runs import DATABASES, is_shinka_run, read_shinka


@dataclass(frozen=True)
class Step:
    """What became of one record."""

    where: str
    status: Literal["added", "completed", "present", "skipped"]
    """A `completed` record was there already, and has now gained its output."""
    has_output: bool = False
    rescored: bool = False
    """Run again, it got another score or verdict."""
    problem: str | None = None


def read_run(given: Path) -> SavedRun:
    """A JSON Lines file, or the folder of a ShinkaEvolve or OpenEvolve run."""
    path = given.expanduser().resolve()
    if path.name in DATABASES and path.is_file():
        path = path.parent
    if path.is_file():
        return read_jsonl(path)
    if not path.is_dir():
        raise UsageError(f"{given} is not a file or a folder. Give a JSON Lines file or the folder of a saved run.")
    if is_shinka_run(path):
        return read_shinka(path)
    if is_openevolve_run(path):
        return read_openevolve(path)
    inside = [place for place in sorted(path.glob("*/")) if is_shinka_run(place) or is_openevolve_run(place)]
    hint = f" Import the runs inside it one at a time, such as {inside[0]}." if inside else ""
    raise UsageError(
        f"{given} holds neither a ShinkaEvolve run (programs.sqlite) nor an OpenEvolve run (checkpoints).{hint}"
    )


class Importer:
    """Each record is stored as soon as it is read, so an import that was stopped goes on where it ended."""

    def __init__(self, store: Store, task: str, run: SavedRun, settings: Settings) -> None:
        self._store = store
        self._task = task
        self._stored_task = store.tasks.find(task)
        self._run = run
        self._max_bytes = settings.max_stored_mb << 20
        self._penalty = max(settings.failure_penalty, settings.invalid_penalty)
        self._full = False
        # A run that auxeval evaluated is here already, under ids of its own.
        ours = (found for found in store.evaluations.each(task, str(run.path)) if found.origin == "live")
        self._live = {(found.program_hash, found.generation): found for found in ours}
        self._live_ids: dict[str | None, str] = {}

    def steps(self) -> Generator[Step]:
        """Import what was saved."""
        yield from map(self._imported, self._run.records)

    def steps_with_reruns(self, task: Task, *, workers: int = 1, retry: bool = False) -> Generator[Step]:
        """Import what was saved, and run each program that lacks an output again, in the sandbox."""
        self._store.tasks.register(task)
        running: deque[tuple[Saved, Step, Future[Primary]]] = deque()
        cancel = threading.Event()
        with Harness() as harness, ThreadPoolExecutor(workers) as pool:
            try:
                for record in self._run.records:
                    step = self._imported(record)
                    if isinstance(record, Damaged) or step.status == "skipped" or not self._lacks(record, retry):
                        yield step
                        continue
                    running.append((record, step, pool.submit(self._rerun, harness, task, record, cancel)))
                    # Programs run one at a time until one has fixed where the task's outputs come from.
                    while len(running) >= (workers if self._store.tasks.get(self._task).output_source else 1):
                        yield self._recovered(*running.popleft())
                while running:
                    yield self._recovered(*running.popleft())
            finally:
                cancel.set()

    def _imported(self, record: Saved | Damaged) -> Step:
        if isinstance(record, Damaged):
            return Step(record.where, "skipped", problem=record.reason)
        program_hash = None if record.code is None else source_hash(record.code.encode(errors="replace"))
        if live := self._live.get((program_hash, record.generation)) or self._live.get((program_hash, None)):
            self._live_ids[record.id] = live.id
        found = self._find(record)
        if found and found.origin in ("json", "saved", "unrecovered") and not _agrees(found, record):
            problem = f"the task already has the id {record.id!r}, with another score; ids must be unique in a task"
            return Step(record.where, "skipped", problem=problem)
        if found and (found.output or not _agrees(found, record)):
            return Step(record.where, "present", has_output=bool(found.output))
        output, problem = None, None
        try:
            output = record.output() if record.output else None
        except Unreadable as error:
            problem = f"its output is left out: {error}"
        if found and output is None:
            return Step(record.where, "present", problem=problem)
        self._stored_task = self._stored_task or self._store.tasks.ensure(self._task)
        kept, refusal = self._keep(found or self._evaluation(record, program_hash), output)
        status = "added" if not found else "completed" if kept else "present"
        return Step(record.where, status, has_output=kept, problem=problem or refusal)

    def _find(self, record: Saved) -> StoredEvaluation | None:
        return self._store.evaluations.find(self._task, self._live_ids.get(record.id, record.id))

    def _evaluation(self, record: Saved, program_hash: str | None) -> StoredEvaluation:
        evaluation = StoredEvaluation(
            task=self._task,
            id=record.id,
            run=str(self._run.path),
            program_hash=program_hash,
            generation=record.generation,
            parent_id=self._live_ids.get(record.parent_id, record.parent_id),
            combined_score=record.combined_score,
            correct=record.correct,
            penalised=not record.correct and record.combined_score <= self._penalty,
            origin=self._run.origin,
        )
        return replace(evaluation, created=record.created) if record.created else evaluation

    def _keep(self, evaluation: StoredEvaluation, output: Blob | None) -> tuple[bool, str | None]:
        """Whether the output was stored and, the first time that the cap is reached, why not."""
        refusal = self._store.evaluations.add(evaluation, output, max_bytes=self._max_bytes, overwrite=True)
        was_full, self._full = self._full, self._full or refusal is not None
        return output is not None and refusal is None, None if was_full else refusal

    def _lacks(self, record: Saved, retry: bool) -> bool:
        found = self._find(record)
        if found is None or found.output or record.code is None or self._full:
            return False
        return retry or found.origin != "unrecovered"

    def _rerun(self, harness: Harness, task: Task, record: Saved, cancel: threading.Event) -> Primary:
        with tempfile.TemporaryDirectory(prefix="auxeval-import-") as folder:
            program = Path(folder, record.file_name)
            program.write_text(record.code or "", encoding="utf-8", errors="replace")
            source = self._store.tasks.get(self._task).output_source
            hidden = [self._store.home, *([] if task.evaluator.is_relative_to(self._run.path) else [self._run.path])]
            return harness.evaluate(task, program, output_source=source, hidden=hidden, cancel=cancel)

    def _recovered(self, record: Saved, step: Step, rerun: Future[Primary]) -> Step:
        primary = rerun.result()
        result, evaluation = primary.result, self._find(record)
        assert evaluation is not None
        reason = result.failure.message if result.failure else primary.output_error or "the evaluator found none"
        if result.evaluator_broke:
            if not self._store.evaluations.count_outputs(self._task):
                raise UsageError(f"The evaluator failed on {record.where}: {reason}\nMend it, and import again.")
            return replace(step, problem=f"the evaluator failed: {reason}")
        if primary.output is None:
            self._keep(replace(evaluation, origin="unrecovered"), None)
            # A program that failed in its own run is expected to fail again.
            return replace(step, problem=f"it gave no output when run again: {reason}" if record.correct else None)
        if result.correct and not self._store.tasks.get(self._task).output_source:
            self._store.tasks.learn(self._task, entry=primary.entry, output_source=primary.output_source)
        # A random program's new output belongs with its new score.
        again = replace(
            evaluation,
            combined_score=result.combined_score,
            correct=result.correct,
            penalised=result.penalised,
            failure=result.failure.kind if result.failure else None,
            seconds=result.stages.performance.seconds,
            origin="rerun",
        )
        kept, refusal = self._keep(again, primary.output)
        status = "completed" if kept and step.status == "present" else step.status
        return Step(record.where, status, kept, rescored=not _agrees(again, record), problem=refusal)


def _agrees(evaluation: StoredEvaluation, record: Saved) -> bool:
    return evaluation.correct == record.correct and math.isclose(evaluation.combined_score, record.combined_score)
