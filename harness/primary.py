"""The primary evaluation: validate, verify, measure."""

import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

from pydantic import JsonValue

from . import running, scoring, sources
from .contract import read_contract
from .program import Program, read_program
from .redaction import Redactor
from .report import Event, Report
from .result import Failure, Result, Validation
from .sandbox import environment
from .sandbox.workers import Workers
from .task import Task
from .validation import validate
from .worker.blob import Blob

LIKE_FAILURES = 5
"""This many different programs in a row that fail alike raise a warning about the set-up."""


@dataclass(frozen=True)
class Primary:
    result: Result
    """With no auxiliary part yet. Its `text_feedback` is the evaluator's own."""
    program_hash: str = ""
    output: Blob | None = None
    output_source: str | None = None
    output_error: str | None = None
    entry: str = ""
    extra: dict[str, JsonValue] = field(default_factory=dict[str, JsonValue])
    """The evaluator's other keys. For OpenEvolve's kind, its `artifacts`."""
    log: str = ""
    program_log: str = ""
    refusals: tuple[tuple[str, str], ...] = ()
    """What the sandbox refused: the setting that would allow it, and the path or address."""


class PrimaryRunner(Protocol):
    def evaluate(
        self,
        task: Task,
        program: Path,
        *,
        files_to: Path | None = None,
        output_source: str | None = None,
        hidden: Sequence[Path] = (),
        cancel: threading.Event | None = None,
    ) -> Primary: ...

    def close(self) -> None: ...


class Harness:
    """Safe to share between threads."""

    def __init__(self, workers: Workers | None = None) -> None:
        self._workers = workers or Workers()
        self._harmless: dict[str, set[Event]] = {}
        self._streaks: dict[str, tuple[str, set[str]]] = {}

    def evaluate(
        self,
        task: Task,
        program: Path,
        *,
        files_to: Path | None = None,
        output_source: str | None = None,
        hidden: Sequence[Path] = (),
        cancel: threading.Event | None = None,
    ) -> Primary:
        """Score a program, which is a file or a folder. Files that the evaluator saves move to `files_to`."""
        started = time.monotonic()
        candidate = read_program(program, task.folder)
        failure = validate(task, candidate)
        seconds = time.monotonic() - started
        if failure:
            return Primary(scoring.invalid(failure, task.settings, seconds), candidate.hash)

        order = running.Order(task, read_contract(task), candidate, files_to, output_source, hidden, cancel)
        report = running.run(self._workers, order)
        harmless = self._harmless.setdefault(task.key, set())
        result = scoring.score(report, task.settings, Validation(passed=True, seconds=seconds), harmless)
        if result.correct and result.combined_score and len(harmless) < 1_000:
            harmless.update(scoring.refusals(report))
        self._watch_streak(task, candidate, result.failure)
        return _primary(task, candidate, report, result)

    def close(self) -> None:
        self._workers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _watch_streak(self, task: Task, program: Program, failure: Failure | None) -> None:
        reason = failure.message.partition("\n")[0] if failure and failure.kind != "cancelled" else ""
        earlier, programs = self._streaks.get(task.key, ("", set[str]()))
        if reason != earlier or not reason:
            programs = set[str]()
        self._streaks[task.key] = (reason, programs)
        if reason and len(programs) < LIKE_FAILURES and program.hash not in programs:
            programs.add(program.hash)
            if len(programs) == LIKE_FAILURES:
                logging.getLogger("auxeval").warning(
                    "%d programs in a row failed alike: %s\nThe set-up may be at fault. Try a program that you know "
                    "is good: auxeval doctor PROGRAM --evaluator %s",
                    *(LIKE_FAILURES, Redactor(environment.secrets(task.settings)).text(reason), task.evaluator),
                )


def _primary(task: Task, program: Program, report: Report, result: Result) -> Primary:
    facts, verdict = report.ending.output, report.ending.verdict
    believed = not (result.failure and result.failure.kind in ("tampered", "evaluator_error"))
    trees = [file.parsed for file in program.files if not isinstance(file.parsed, SyntaxError)]
    entries = (sources.describe_function(tree, name) for name in facts.functions[:3] for tree in trees[:20])
    secrets = Redactor(environment.secrets(task.settings))
    leaks = report.output is not None and secrets.found_in(report.output)
    if result.evaluator_broke and result.failure and "gave no result" in result.failure.message:
        last_words = "\n".join(report.log.strip().splitlines()[-1:])[:300]
        failure = result.failure.model_copy(update={"message": f"{result.failure.message} {last_words}".strip()})
        result = result.model_copy(update={"failure": failure})
    return Primary(
        result=secrets.record(result),
        program_hash=program.hash,
        output=report.output if believed and not leaks else None,
        output_source=facts.source,
        output_error="The output holds a secret from the environment, so it was dropped." if leaks else facts.error,
        entry="\n\n".join(filter(None, entries)),
        extra=secrets.record(verdict.metrics).extra if verdict and believed else {},
        log=secrets.text(report.log),
        program_log=secrets.with_values(result.private_metrics).text(report.program_log),
        refusals=tuple((scoring.SETTING_FOR[event.kind], event.text) for event in scoring.refusals(report)),
    )
