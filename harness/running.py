"""Runs an evaluator on a program in a warm worker, and gathers what it reports."""

import contextlib
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from . import access
from .contract import Contract
from .errors import UsageError
from .program import Program
from .report import Ending, Progress, Report, Test, read_events
from .result import Failure
from .sandbox import environment, places
from .sandbox.job import Job, JobEnded
from .sandbox.rules import Ruleset
from .sandbox.worker import Cancelled, Spec, Worker, WorkerDied
from .sandbox.workers import Workers
from .saved import move_saved
from .task import Task
from .worker import evaluation

# A program must not choose what runs outside its sandbox, so only these are imported ahead for it.
_COMMON_LIBRARIES = re.compile(
    r"(numpy|pandas|networkx|sympy|numba|cvxpy|shapely|sklearn|matplotlib(\.pyplot)?"
    r"|scipy(\.(optimize|spatial|linalg|sparse|stats|signal|special|interpolate|integrate|ndimage|fft))?)(?=\.|$)"
)
_MESSAGE = TypeAdapter[Test | Progress | Ending](Test | Progress | Ending)
_ATTEMPTS = 6


@dataclass(frozen=True)
class Order:
    task: Task
    contract: Contract
    program: Program
    files_to: Path | None
    output_source: str | None
    hidden: Sequence[Path]
    cancel: threading.Event | None


def run(workers: Workers, order: Order) -> Report:
    """A worker's death is not the program's fault, so the job runs again on another."""
    for _ in range(_ATTEMPTS):
        try:
            with workers.lease(_spec(order.task), _libraries(order), order.cancel) as worker:
                try:
                    report = _run_once(worker, order)
                    if worker.alive:
                        return report
                except (OSError, UsageError):
                    if worker.alive:  # Otherwise it took its folders with it.
                        raise
        except Cancelled:
            return _ended(Failure(kind="cancelled", message="The evaluation was cancelled."))
        except WorkerDied as error:
            message = f"The evaluator's Python did not start: {error}. Check the `python` setting (3.9 or newer)."
            return _ended(Failure(kind="evaluator_error", message=message))
    # Only a program that is not confined can be the cause.
    kind = "evaluator_error" if order.task.settings.sandbox else "crashed"
    return _ended(Failure(kind=kind, message=f"The evaluation lost its worker {_ATTEMPTS} times in a row."))


def _ended(failure: Failure) -> Report:
    return Report(ending=Ending(failure=failure))


def _spec(task: Task) -> Spec:
    settings = task.settings
    return Spec(
        python=shutil.which(settings.python) or settings.python if settings.python else sys.executable,
        environment=environment.for_task(settings),
        sandbox=settings.sandbox,
        network=settings.network,
        writable=tuple(map(os.path.realpath, settings.write)),
        owner=f"{task.evaluator} {task.revision}",
    )


def _libraries(order: Order) -> list[str]:
    names = [evaluation.__name__, *order.contract.libraries]
    if not order.contract.sets_environment:
        own = {path.stem for path in order.program.beside}
        for name in (name for file in order.program.files if b"environ" not in file.data for name in file.imports):
            top = name.partition(".")[0]
            common = _COMMON_LIBRARIES.match(name)
            if common and top not in own and not os.path.exists(order.task.folder / f"{top}.py"):
                names.append(common[0])
    return list(dict.fromkeys(names))


def _run_once(worker: Worker, order: Order) -> Report:
    settings = order.task.settings
    report = Report()
    hidden = [*order.hidden, *([order.files_to] if order.files_to else [])]
    confined = access.rulesets(worker, order.task, order.contract, order.program, hidden)
    with contextlib.closing(Job(worker, settings.memory_mb, order.cancel)) as job:
        with confined if settings.sandbox else contextlib.nullcontext(dict[str, Ruleset]()) as rulesets:
            job.start(f"{evaluation.__name__}:serve", str(order.task.cwd or os.getcwd()), rulesets)
        job.send(_instructions(worker, order))
        if settings.sandbox:
            access.prepare(worker)
        _listen(job, report, settings.timeout)
        job.end()
    report.log, report.program_log = job.log.text(), job.program_log.text()
    report.events = read_events(job.events.text(), worker.refused)
    if order.files_to and not job.worker_died:
        move_saved(Path(worker.scratch.results), order.files_to, order.task.folder)
    return report


def _instructions(worker: Worker, order: Order) -> dict[str, object]:
    task, settings, scratch = order.task, order.task.settings, worker.scratch
    guards = ["files", *([] if settings.network else ["network"])] if settings.sandbox else []
    writable = [*scratch.folders, scratch.events, scratch.program_log, places.SHARED_MEMORY, *worker.spec.writable]
    program = [str(path) for path in (order.program.path, *order.program.beside)]
    judge = [str(task.evaluator), str(task.folder), *order.contract.outside]
    return {
        "evaluator": str(task.evaluator),
        "program": program[0],
        "scene": [scratch.root, program, judge, writable, guards],
        "kind": order.contract.kind,
        "verify": order.contract.verifies,
        "args": settings.args,
        "thresholds": settings.cascade_thresholds,
        "output_source": order.output_source,
    }


def _listen(job: Job, report: Report, timeout: float) -> None:
    since = time.monotonic()
    deadline = since + timeout
    try:
        while report.stage != "stopped":
            value, blobs = job.receive(deadline - time.monotonic())
            message = _MESSAGE.validate_python(value)
            if isinstance(message, Test):
                report.tests.append(message)
            elif isinstance(message, Progress):
                report.seconds[report.stage] = -since + (since := time.monotonic())
                report.stage = message.stage
            else:
                report.ending, report.output = message, next(iter(blobs), None)
                break
    except JobEnded as ended:
        words = f"ran longer than the limit of {timeout:g} s" if ended.kind == "timeout" else ended.message
        report.ending = Ending(failure=Failure(kind=ended.kind, message=f"The evaluation {words}."))
    except ValidationError:
        report.ending = Ending(failure=Failure(kind="crashed", message="The evaluation sent a damaged report."))
    report.seconds[report.stage] = time.monotonic() - since
