"""Loading metric modules and measuring outputs with them, always in a sealed job."""

import itertools
import os
import re
import time
import weakref
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, get_args

from pydantic import ValidationError

from ..cache.evaluations import Measurement
from ..cache.modules import Module, module_id, normal_code
from ..harness.errors import UsageError
from ..harness.result import AUX_PREFIX, Definition, Interpretation
from ..harness.sandbox.job import JobEnded
from ..harness.sandbox.workers import Workers
from ..harness.worker.blob import Blob
from . import policy
from .policy import ModuleRefused as ModuleRefused
from .policy import Refusal
from .sessions import Outcome, Sessions

MODULE_ERROR = "module"
NOT_RETURNED = "the module gave no value for this output"

_BATCH_OUTPUTS = 200
_BATCH_BYTES = 2 << 20
_BATCH_SECONDS = 0.05


class Runner:
    """Safe to share between threads. `seconds` is the limit for one output."""

    def __init__(self, workers: Workers, *, sandbox: bool = True, seconds: float = policy.SECONDS) -> None:
        self.seconds = seconds
        self._sessions = Sessions(workers, seconds=seconds, sandbox=sandbox)
        self._finalize = weakref.finalize(self, self._sessions.close)

    def load(self, code: str) -> Module:
        """Check a module and read its definitions. Raises `ModuleRefused`."""
        code = normal_code(code)
        try:
            with self._sessions.lease(code, fresh=True) as session:
                outcome = session.definitions()
                if outcome.failure:
                    raise ModuleRefused([outcome.failure])
                return Module(module_id(code), code, _definitions(code, outcome.definitions))
        except JobEnded as ended:
            raise ModuleRefused([Refusal(None, self._why(ended))]) from None

    def run(self, module: Module, output: Blob) -> Measurement:
        """Never raises: a whole failure is `errors["module"]`."""
        try:
            return measurement_of(module, self.outcomes(module, [output])[0])
        except UsageError as error:
            return Measurement(module.id, {}, {MODULE_ERROR: str(error)})

    def run_many(self, module: Module, outputs: Iterable[Blob]) -> Generator[Measurement]:
        """A measurement for each output, in order, on every core. Raises `UsageError` if no job can be confined."""
        cores = _cores()
        remaining = iter(outputs)
        running: deque[Future[tuple[list[Outcome], float]]] = deque()
        size = 1

        def timed(batch: Sequence[Blob]) -> tuple[list[Outcome], float]:
            started = time.monotonic()
            return self.outcomes(module, batch), time.monotonic() - started

        threads = ThreadPoolExecutor(cores, "auxeval-modules")
        try:
            while True:
                while len(running) < 2 * cores and (batch := _batch(remaining, size)):
                    running.append(threads.submit(timed, batch))
                if not running:
                    return
                outcomes, seconds = running.popleft().result()
                # Large batches spare a light module the messages; small ones spread a heavy one over the cores.
                size = max(1, min(_BATCH_OUTPUTS, int(len(outcomes) * _BATCH_SECONDS / seconds)))
                yield from (measurement_of(module, outcome) for outcome in outcomes)
        finally:
            threads.shutdown(cancel_futures=True)

    def outcomes(self, module: Module, outputs: Sequence[Blob]) -> list[Outcome]:
        """What the module did with each output, in one job for as long as that lives."""
        done: list[Outcome] = []
        singly = fresh = False
        while len(done) < len(outputs):
            batch = outputs[len(done) : len(done) + 1 if singly else None]
            used = False
            try:
                with self._sessions.lease(module.code, fresh=fresh) as session:
                    used, fresh = session.idle_since is not None, False
                    for outcome in session.measure(batch):
                        done.append(outcome)
            except ModuleRefused as refused:
                first = refused.refusals[0]
                done += [Outcome(line=first.line, message=first.message)] * len(batch)
            except JobEnded as ended:
                # An output is blamed only for a job that had nothing else to do, and that could not have died idle.
                if len(batch) > 1:
                    singly = True
                elif used and ended.kind != "timeout":
                    fresh = True
                else:
                    done.append(Outcome(message=self._why(ended)))
                    singly = fresh = False
        return done

    def forget(self, module: Module) -> None:
        """Say that a module won't be run again soon."""
        self._sessions.forget(module.code)

    def close(self) -> None:
        self._finalize()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _why(self, ended: JobEnded) -> str:
        limits = {"timeout": policy.too_slow(self.seconds), "memory": policy.TOO_LARGE}
        return limits.get(ended.kind) or f"its process {ended.message}"[: policy.MAX_TEXT]


def metric_name(key: str) -> str:
    return key if key.startswith(AUX_PREFIX) else AUX_PREFIX + key


def measurement_of(module: Module, outcome: Outcome) -> Measurement:
    if outcome.message is not None:
        return Measurement(module.id, {}, {MODULE_ERROR: str(outcome.failure)})
    metrics: dict[str, float] = {}
    errors: dict[str, str] = {}
    for key, value in outcome.values.items():
        name = metric_name(key)
        if name not in module.definitions and (problem := _name_problem(key)):
            errors[MODULE_ERROR] = problem
        elif name in metrics or name in errors:
            errors[MODULE_ERROR] = _twice(name)
        elif isinstance(value, str):
            errors[name] = value
        else:
            metrics[name] = value
    errors |= {name: NOT_RETURNED for name in module.definitions if name not in metrics and name not in errors}
    return Measurement(module.id, metrics, errors)


def line_naming(code: str, name: str) -> int | None:
    """The last line that has a metric's name as a string, which is usually where it gets its value."""
    quoted = re.compile(f"""["'](?:{AUX_PREFIX})?{re.escape(name.removeprefix(AUX_PREFIX))}["']""")
    return max((number for number, line in enumerate(code.split("\n"), 1) if quoted.search(line)), default=None)


def _name_problem(key: str) -> str | None:
    if key.removeprefix(AUX_PREFIX) and len(key) <= policy.MAX_NAME and key.isprintable():
        return None
    return f"the metric name {key[:40]!a} must be 1 to {policy.MAX_NAME} printable characters"


def _twice(name: str) -> str:
    return f"{name} is named twice, with and without its prefix"


def _definitions(code: str, given: Mapping[str, Mapping[str, str]]) -> dict[str, Definition]:
    definitions: dict[str, Definition] = {}
    refusals: list[Refusal] = []
    for key, fields in given.items():
        name = metric_name(key)
        problem = _name_problem(key) or (_twice(name) if name in definitions else None)
        try:
            definitions[name] = Definition.model_validate({"name": key.removeprefix(AUX_PREFIX), **fields})
        except ValidationError:
            problem = f"the interpretation of {key!a} must be one of {', '.join(get_args(Interpretation))}"
        if problem:
            refusals.append(Refusal(line_naming(code, fields.get("interpretation") or key), problem))
    if refusals:
        raise ModuleRefused(refusals)
    return definitions


def _batch(outputs: Iterator[Blob], size: int) -> list[Blob]:
    batch: list[Blob] = []
    room = _BATCH_BYTES
    for output in itertools.islice(outputs, size):
        batch.append(output)
        if (room := room - output.size) <= 0:
            break
    return batch


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
