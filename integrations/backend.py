"""Where an engine's programs are evaluated: in this process, or on the server that AUXEVAL_URL names."""

import logging
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from ..harness.errors import UsageError
from ..harness.task import Task, load_task
from ..service.pipeline import Evaluation, Pipeline, Request

TIMEOUT_WITHOUT_LIMIT = 3600.0
RETRY_SECONDS = 1.0

_inherited: list[object] = []


class RunStopped(SystemExit):
    """Ends an engine that would catch an Exception and record it as a verdict on the program."""


def stop_message(fault: Exception) -> str:
    return f"auxeval stopped the run, and no program was recorded as bad because of it. {fault}"


class _Place(Protocol):
    def evaluate(self, request: Request, cancel: threading.Event | None = None) -> Evaluation: ...

    def close(self) -> None: ...


class Backend:
    """Safe to share between threads. It starts at the first evaluation, and again after `close`."""

    def __init__(self, home: Path | None = None) -> None:
        self._home = home
        self._lock = threading.Lock()
        self._place: _Place | None = None
        self._busy = 0

    def evaluate(self, request: Request, cancel: threading.Event | None = None) -> Evaluation:
        """A verdict on the program. Any fault that is not the program's is raised, so that no engine records it."""
        with self._lock:
            place = self._place = self._place or self._open()
            self._busy += 1
        try:
            evaluation = place.evaluate(request, cancel)
            # One stumble, such as a file caught half saved, must not end a run of hours.
            if evaluation.result.evaluator_broke and not (cancel or threading.Event()).wait(RETRY_SECONDS):
                evaluation = place.evaluate(request, cancel)
        finally:
            with self._lock:
                self._busy -= 1
        if evaluation.result.evaluator_broke and (failure := evaluation.result.failure):
            raise UsageError(
                f"The evaluator {request.task.evaluator} failed, so the program got no verdict: {failure.message}"
            )
        return evaluation

    def close(self) -> None:
        """End the warm workers and close the store, unless an evaluation is using them."""
        with self._lock:
            if self._place and not self._busy:
                self._place.close()
                self._place = None

    def disown(self) -> None:
        """In a fork: what is open belongs to the parent, and closing it here would close it there."""
        _inherited.append(self._place)
        self._lock, self._place, self._busy = threading.Lock(), None, 0

    def _open(self) -> _Place:
        if not _server_chosen():
            return Pipeline(self._home)
        from .remote import Remote

        return Remote()


class EngineTask:
    """An evaluator with the settings that the user gave in code, and the `defaults` that an engine suggests."""

    def __init__(
        self, evaluator: Path | str, options: Mapping[str, object], defaults: Mapping[str, object] | None = None
    ) -> None:
        self._options = {key: value for key, value in options.items() if value is not None}
        task = load_task(evaluator, **self._options)
        self.evaluator = task.evaluator
        for key, value in {"timeout": TIMEOUT_WITHOUT_LIMIT, **(defaults or {})}.items():
            if key not in task.settings.model_fields_set:
                self._options[key] = value
        if _server_chosen():
            from .remote import SENT_SETTINGS

            if unsent := sorted(self._options.keys() - SENT_SETTINGS):
                logging.getLogger("auxeval").warning(
                    "A request can't choose the settings %s, so the server's own hold. Give them to `auxeval serve`, "
                    "or put them in auxeval.toml beside the evaluator.",
                    ", ".join(unsent),
                )

    def load(self, **options: object) -> Task:
        """The task as it is on disk now: engines let the user edit an evaluator during a run."""
        return load_task(self.evaluator, **self._options | options)


def _server_chosen() -> bool:
    return bool(os.environ.get("AUXEVAL_URL"))
