"""Records what a program's outermost calls return, when an evaluator loads it into its own interpreter."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, cast

from .scene import PROGRAM, Scene
from .tripwires import Tripwires

MAX_CALLS = 16

_NOT_PLAIN_CALLS = 0x20 | 0x80 | 0x200
"""The code flags of generators, coroutines and async generators."""
_COPY_DEPTH = 4
_FEW_ITEMS = 32
_CONTAINERS: tuple[Any, ...] = (list, tuple, dict)
_MUTABLE: tuple[Any, ...] = (list, dict, set, bytearray)


class Capture:
    def __init__(self, scene: Scene, tripwires: Tripwires, *, collector: int | None) -> None:
        """`collector` is the process that assembles the output. Any other leaves its calls in files."""
        self._earlier: list[tuple[str, Any]] = []
        self._calls: list[tuple[int, str, object]] = []
        """When each call ended, its function's name and its value."""
        self._scene = scene
        self._tripwires = tripwires
        self._collector = collector
        self._count = 0
        self._places: list[tuple[Any, str, object, object]] = []
        self._inside = False

    def restart(self) -> None:
        """Begin a stage of the evaluator's. Its calls, if it makes any, replace those so far."""
        self._earlier = self.collected()
        self._calls.clear()
        self._count = 0
        for name in os.listdir(self._scene.calls):
            with contextlib.suppress(OSError):
                os.remove(os.path.join(self._scene.calls, name))
        self._swap(wrapped=True)

    def collected(self) -> list[tuple[str, Any]]:
        """Each call's function and value, from all of the job's processes, in order."""
        from . import codec

        calls = list(self._calls)
        for name in sorted(os.listdir(self._scene.calls))[:MAX_CALLS]:
            with contextlib.suppress(OSError, ValueError, TypeError), open(f"{self._scene.calls}/{name}", "rb") as file:
                function, value = codec.decode(file.read())
                calls.append((int(name.partition("-")[0]), str(function), value))
        return [call[1:] for call in sorted(calls, key=lambda call: call[0])[:MAX_CALLS]] or self._earlier

    def run(self, function: Callable[[], Any]) -> Any:
        """Run a piece of the program between the tripwires."""
        self._tripwires.arm()
        try:
            return function()
        except BaseException as error:
            _, text, line = self._scene.blame(error)
            self._scene.tell("exited" if isinstance(error, SystemExit) else "raised", text, line=line)
            raise
        finally:
            self._tripwires.check()

    def watch(self, module: ModuleType) -> None:
        """Put a recorder in the place of each function and public method that the program defines."""
        classes = [item for item in vars(module).values() if type(item) is type and item.__module__ == module.__name__]
        for holder in (module, *classes):
            for name, item in list(vars(holder).items()):
                if self._recordable(item) and (holder is module or name == "__call__" or not name.startswith("_")):
                    self._places.append((holder, name, item, self._recorder(item)))
        self._swap(wrapped=self._count < MAX_CALLS)

    def record(self, name: str, value: object) -> None:
        self._count += 1
        if value is None or self._count > MAX_CALLS:
            return
        if os.getpid() == self._collector:
            self._calls.append((time.monotonic_ns(), name, _snapshot(value, _COPY_DEPTH)))
            return
        from . import codec

        path = os.path.join(self._scene.calls, f"{time.monotonic_ns()}-{os.getpid()}")
        # Whatever goes wrong here costs the output, and must not change the evaluation.
        with contextlib.suppress(Exception):
            with open(f"{path}.partial", "wb") as file:
                file.writelines(codec.encode((name, value), self._tripwires.inspect))
            os.rename(f"{path}.partial", path)

    def _recordable(self, item: object) -> bool:
        if not isinstance(item, FunctionType):
            return False
        code = item.__code__
        return self._scene.owner(code.co_filename) == PROGRAM and not code.co_flags & _NOT_PLAIN_CALLS

    def _recorder(self, function: FunctionType) -> Callable[..., Any]:
        @functools.wraps(function)
        def recorder(*args: Any, **kwargs: Any) -> Any:
            if self._inside or self._count >= MAX_CALLS:
                return function(*args, **kwargs)
            # Inside, the program meets only its own functions: they run at full speed, and pickle.
            self._inside = True
            self._swap(wrapped=False)
            try:
                value = self.run(functools.partial(function, *args, **kwargs))
                self.record(function.__qualname__, value)
                return value
            finally:
                self._inside = False
                self._swap(wrapped=self._count < MAX_CALLS)

        return recorder

    def _swap(self, *, wrapped: bool) -> None:
        for holder, name, plain, recorder in self._places:
            old, new = (plain, recorder) if wrapped else (recorder, plain)
            if cast("dict[str, object]", vars(holder)).get(name) is old:
                setattr(holder, name, new)


def _snapshot(value: Any, depth: int) -> Any:
    """A quick copy, since the evaluator may go on to change the value, and may be timing this very call."""
    kind = cast("Any", type(value))
    if kind in _CONTAINERS and depth and len(value) <= _FEW_ITEMS:
        if hasattr(kind, "items"):
            return {key: _snapshot(item, depth - 1) for key, item in value.items()}
        return kind(_snapshot(item, depth - 1) for item in value)
    if kind in _MUTABLE or (kind.__module__, kind.__name__) == ("numpy", "ndarray"):
        return value.copy()
    return value
