"""The one pipeline. The command line, the server and every adapter call `Pipeline.evaluate`."""

import logging
import os
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pydantic import JsonValue

from ..agent.agent import Agent, Measured
from ..agent.feedback import Feedback
from ..cache.database import StoreError
from ..cache.evaluations import Sample, StoredEvaluation
from ..cache.store import Store
from ..cache.tasks import StoredTask
from ..harness.errors import UsageError
from ..harness.primary import Harness, Primary, PrimaryRunner
from ..harness.result import Auxiliary, Insight, Result
from ..harness.sandbox.workers import Workers
from ..harness.task import Task
from . import results


@dataclass(frozen=True)
class Request:
    task: Task
    program: Path
    results_dir: Path | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    run: str = ""
    """The experiment that this belongs to. By default, the `experiment_root`."""
    experiment_root: Path | None = None
    generation: int | None = None
    parent_id: str | None = None
    auxiliary: bool = True
    use_dynamic: bool = True
    use_static: bool = False

    @property
    def run_name(self) -> str:
        return self.run or str(self.experiment_root or "")


@dataclass(frozen=True)
class Evaluation:
    id: str
    task: str
    result: Result
    record: dict[str, JsonValue]
    """The content of `metrics.json`."""
    log: str
    """The failure's reason and the program's own output, fit for a prompt."""


class Pipeline:
    """Safe to share between threads. Keep one open: its workers stay warm."""

    def __init__(self, home: Path | None = None, primary: PrimaryRunner | None = None) -> None:
        self.store = Store(home)
        self.workers = Workers()
        self.agent = Agent(self.store, self.workers)
        self._primary = primary or Harness(self.workers)
        self._feedback = Feedback(self.store)

    def evaluate(
        self, request: Request, cancel: threading.Event | None = None, on_scored: Callable[[], None] | None = None
    ) -> Evaluation:
        """Evaluate one program. `on_scored` is called when the evaluator is done, before any wait for a model."""
        if not os.path.exists(request.program):
            raise UsageError(f"Can't read the program {request.program}: there is no such file. Check the path.")
        stored = self.store.tasks.register(request.task)
        if request.results_dir:
            results.clear(request.results_dir)

        primary = self._primary.evaluate(
            request.task,
            request.program,
            files_to=request.results_dir,
            output_source=stored.output_source,
            hidden=[self.store.home],
            cancel=cancel,
        )
        if on_scored:
            on_scored()
        stored = self._learn(stored, primary)
        measured = self._measure(request, stored, primary, cancel)
        result = self._with_feedback(request, stored, _merged(primary.result, measured), measured)
        result = self._keep(request, stored, primary, result, measured)

        record, log = results.record_of(result, primary.extra), results.engine_log(primary)
        if request.results_dir:
            results.write(request.results_dir, result, record, whole_log=primary.log, log=log)
        return Evaluation(request.id, stored.name, result, record, log)

    def close(self) -> None:
        self.agent.close()
        self._primary.close()
        self.workers.close()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _learn(self, stored: StoredTask, primary: Primary) -> StoredTask:
        """The first correct program fixes the source of a task's outputs, until the evaluator returns one itself."""
        source = primary.output_source
        if primary.output is None or (stored.output_source and source in (stored.output_source, "public")):
            return stored
        fixed = source if primary.result.correct else stored.output_source
        return self.store.tasks.learn(stored.name, entry=primary.entry, output_source=fixed)

    def _measure(
        self, request: Request, stored: StoredTask, primary: Primary, cancel: threading.Event | None
    ) -> Measured:
        if not request.auxiliary or primary.output is None:
            errors = {"output": primary.output_error} if primary.output_error and request.auxiliary else {}
            return Measured(Auxiliary(errors=errors), {}, {}, [])
        return self.agent.measure(
            request.task,
            stored,
            Sample(primary.output, primary.result.combined_score, primary.result.correct),
            run=request.run_name,
            experiment_root=request.experiment_root,
            use_dynamic=request.use_dynamic,
            use_static=request.use_static,
            cancel=cancel,
        )

    def _with_feedback(self, request: Request, stored: StoredTask, result: Result, measured: Measured) -> Result:
        text = self._feedback.compose(
            result,
            task=stored.name,
            run=request.run_name,
            revision=request.task.revision,
            measurements=measured.measurements,
            primary_metric_name=stored.primary_metric_name,
        )
        return result.model_copy(update={"text_feedback": text})

    def _keep(
        self, request: Request, stored: StoredTask, primary: Primary, result: Result, measured: Measured
    ) -> Result:
        """Store the evaluation, if it says anything about the program. The result says what could not be stored."""
        if result.failure and result.failure.kind in ("evaluator_error", "cancelled"):
            return result
        evaluation = StoredEvaluation(
            task=stored.name,
            id=request.id,
            run=request.run_name,
            revision=request.task.revision,
            program_hash=primary.program_hash,
            generation=request.generation,
            parent_id=request.parent_id,
            combined_score=result.combined_score,
            correct=result.correct,
            penalised=result.penalised,
            failure=result.failure.kind if result.failure else None,
            seconds=result.stages.verification.seconds + result.stages.performance.seconds,
        )
        try:
            most = request.task.settings.max_stored_mb << 20
            problem = self.store.evaluations.add(evaluation, primary.output, measured.measurements, max_bytes=most)
        except StoreError as error:
            logging.getLogger("auxeval").warning("%s", problem := str(error))
        if problem is None:
            return result
        return result.model_copy(update={"insights": [*result.insights, Insight(label="not_stored", text=problem)]})


def _merged(result: Result, measured: Measured) -> Result:
    """Where the evaluator uses a metric's name itself, it keeps the name, and the metric gets a suffix."""
    names = {name: f"{name}_auxeval" for name in measured.metrics if name in result.public_metrics}
    return result.model_copy(
        update={
            "public_metrics": result.public_metrics | {names.get(k, k): v for k, v in measured.metrics.items()},
            "auxiliary_metric_definitions": {names.get(k, k): v for k, v in measured.definitions.items()},
            "auxiliary": measured.auxiliary,
        }
    )
