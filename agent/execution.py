"""Running a metric module inside a sealed job. The job serves one module, for any number of outputs.

Requests: the code, answered with the refusals; then "definitions", or "measure" with outputs, answered with lists of
results as they become ready. A result is {"values": {name: number or reason}} or {"line", "message"} for a failure.
"""

import contextlib
import contextvars
import decimal
import importlib
import logging
import math
import numbers
import random
import resource
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Mapping
from types import FrameType, ModuleType
from typing import Any, cast

import numpy
import numpy.random

from ..harness.worker.blob import Blob
from ..harness.worker.channel import Channel
from ..harness.worker.codec import CodecError
from . import allowed, guards, policy

_FLUSH_SECONDS = 0.1
_MAX_MESSAGE = 300
_MAX_RESERVED = 2 * policy.MEMORY_MB << 20

Outcome = dict[str, object]


class _OutOfTime(BaseException):
    pass


class _BrokenInterface(Exception):
    pass


class _Nowhere:
    """Takes what a module prints."""

    def write(self, text: str) -> int:
        return len(text)

    def flush(self) -> None:
        pass


def serve(channel: Channel) -> None:
    sys.stdout = sys.stderr = _Nowhere()
    logging.disable()
    warnings.simplefilter("ignore")
    # The host limits resident memory. This wider limit refuses an absurd allocation at once, and so with its line.
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (_MAX_RESERVED, _MAX_RESERVED))
    with contextlib.suppress(EOFError):
        (code, seconds), _ = channel.receive()
        try:
            session = _Session(policy.compile_module(code), seconds)
        except policy.ModuleRefused as refused:
            channel.send([_failure(refusal.line, refusal.message) for refusal in refused.refusals[:50]])
            return
        channel.send([])
        while True:
            request, outputs = channel.receive()
            if request == "definitions":
                channel.send([session.run(_definitions)])
            else:
                _measure_all(channel, session, outputs)
            del outputs


def _measure_all(channel: Channel, session: "_Session", outputs: list[Blob]) -> None:
    ready: list[Outcome] = []
    flushed = time.monotonic()
    for count, output in enumerate(outputs, 1):
        ready.append(session.measure(output))
        if count == len(outputs) or time.monotonic() - flushed > _FLUSH_SECONDS:
            channel.send(ready)
            ready, flushed = [], time.monotonic()


class _Session:
    def __init__(self, compiled: policy.Compiled, seconds: float) -> None:
        self._code = compiled.code
        self._seconds = seconds
        self._builtins = guards.restricted_builtins()
        self._recursion_limit = sys.getrecursionlimit()
        self._running = False
        self._late: Outcome | None = None
        signal.signal(signal.SIGALRM, self._interrupt)
        # Importing scipy takes seconds on a busy machine, which must not count against an output.
        for path in filter(allowed.is_library, compiled.libraries):
            with contextlib.suppress(ImportError):
                importlib.import_module(path)

    def measure(self, output: Blob) -> Outcome:
        try:
            value = output.value()
        except (CodecError, MemoryError) as error:
            return _failure(None, f"can't read the output: {str(error) or 'out of memory'}")
        return self.run(lambda module: {"values": _values(_entry(module)(value))})

    def run(self, use: Callable[[ModuleType], Outcome]) -> Outcome:
        """Run the module from its first line, with nothing left of an earlier run, and then `use` it."""
        module = sys.modules[guards.MODULE_NAME] = ModuleType(guards.MODULE_NAME)
        vars(module)["__builtins__"] = self._builtins.copy()
        random.seed(0)
        numpy.random.seed(0)
        self._late = None
        with warnings.catch_warnings():
            try:
                # numpy's error and print settings, and decimal's precision, live in the context.
                outcome = contextvars.Context().run(self._timed, module, use)
            except BaseException as error:
                outcome = _raised(error)
        # The module's functions and its namespace refer to each other, and may hold a large output.
        vars(module).clear()
        guards.writable_types.clear()
        return self._late or outcome

    def _timed(self, module: ModuleType, use: Callable[[ModuleType], Outcome]) -> Outcome:
        self._running = True
        signal.setitimer(signal.ITIMER_REAL, self._seconds, 0.05)
        try:
            exec(self._code, vars(module))
            return use(module)
        finally:
            self._running = False
            signal.setitimer(signal.ITIMER_REAL, 0)
            sys.setrecursionlimit(self._recursion_limit)

    def _interrupt(self, _: int, frame: FrameType | None) -> None:
        if self._running:
            lines = [line for at, line in traceback.walk_stack(frame) if at.f_code.co_filename == policy.FILE_NAME]
            # Noted here, because the module may catch the exception.
            self._late = self._late or _failure(lines[0] if lines else None, policy.too_slow(self._seconds))
            raise _OutOfTime


def _failure(line: int | None, message: str) -> Outcome:
    return {"line": line, "message": _text(message, _MAX_MESSAGE)}


def _raised(error: BaseException) -> Outcome:
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == policy.FILE_NAME]
    if isinstance(error, MemoryError):
        message = policy.TOO_LARGE
    elif isinstance(error, guards.Refused | _BrokenInterface):
        message = str(error)
    else:
        message = f"{type(error).__name__}: {error}".removesuffix(": ")
    return _failure(lines[-1] if lines else None, message)


def _entry(module: ModuleType) -> Callable[[object], object]:
    entry = vars(module).get(policy.ENTRY)
    if not callable(entry):
        raise _BrokenInterface(f"it has no function {policy.ENTRY}(program_output)")
    return entry


def _entries(mapping: object, what: str) -> list[tuple[str, object]]:
    if not isinstance(mapping, Mapping):
        raise _BrokenInterface(f"{what} must be a dict by metric name, not {type(mapping).__name__}")
    items = cast("Mapping[object, object]", mapping)
    if len(items) > policy.MAX_METRICS:
        raise _BrokenInterface(f"{what} holds {len(items):,} metrics, and the limit is {policy.MAX_METRICS}")
    # One character too many, so that the host sees that a name is past the limit.
    return [(_text(name, policy.MAX_NAME + 1), value) for name, value in items.items()]


def _text(value: object, limit: int) -> str:
    """A string's own characters even in a subclass, such as an enum of names."""
    return str.__str__(value if isinstance(value, str) else str(value))[:limit].encode(errors="replace").decode()


def _definitions(module: ModuleType) -> Outcome:
    _entry(module)
    definitions: dict[str, dict[str, str]] = {}
    for name, given in _entries(vars(module).get("METRIC_DEFINITIONS", {}), "METRIC_DEFINITIONS"):
        fields = cast("Mapping[str, object]", given if isinstance(given, Mapping) else {"description": given})
        known = [key for key in ("name", "description", "interpretation") if fields.get(key) is not None]
        definitions[name] = {key: _text(fields[key], policy.MAX_TEXT) for key in known}
    return {"definitions": definitions}


def _values(returned: object) -> dict[str, float | str]:
    return {name: _number(value) for name, value in _entries(returned, f"what {policy.ENTRY} returns")}


def _number(value: Any) -> float | str:
    """A finite number, or why the value is not one."""
    if isinstance(value, numpy.ndarray):
        array = cast("Any", value)
        if array.size != 1 or numpy.ma.is_masked(array):
            return f"it is {'masked' if array.size == 1 else f'an array of shape {array.shape}'}, not a number"
        value = array.item()
    if not isinstance(value, (float, int, numbers.Real, numpy.bool_, decimal.Decimal)):
        return f"it is {'None' if value is None else f'of type {type(value).__name__[:50]}'}, not a number"
    try:
        number = float(cast("float", value))
    except OverflowError:
        return "it is too large for a float"
    except ValueError:  # A signalling NaN.
        number = math.nan
    return number if math.isfinite(number) else f"it is {number}, not a finite number"
