"""Signs that a program rigged the interpreter that it shares with its evaluator. They are a best effort."""

from __future__ import annotations

import builtins
import contextlib
import operator
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .scene import EVALUATOR, PROGRAM, Scene

_ALWAYS_WATCHED = ("builtins", "json", "math", "pickle", "time", "numpy", "numpy.linalg")
_NEVER_WATCHED = ("sys", "warnings", "logging", "threading", "matplotlib", "typing", "tqdm", "auxeval")
"""These exist to be configured by assignment."""
_FREE_TO_REPLACE = ("print", "input", "breakpoint", "exit", "quit", "_")
_NUMBER_METHODS = frozenset(
    [f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge", "float", "int", "bool", "abs", "neg", "round")]
    + [f"__{side}{name}__" for name in ("add", "sub", "mul", "truediv") for side in ("", "r")]
    + ["sum", "min", "max", "mean", "all", "any", "item", "__array_ufunc__", "__array_function__"]
)
_PLAIN_TYPES = (bool, int, float, complex, str, object)
_MISSING = object()


class Tripwires:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._spaces: dict[str, Mapping[str, Any]] = {}
        self._saved: dict[str, dict[str, Any]] = {}
        self._own: set[str] = set()
        self._modules: dict[str, object] = {}
        self._tracers: tuple[object, object] = (None, None)

    def arm(self) -> None:
        """Remember the functions that the evaluator relies on, as they are before the program runs."""
        if not self._spaces:
            self._choose()
        for name, space in self._spaces.items():
            if name not in self._saved or not _same(space, self._saved[name]):
                self._saved[name] = dict(space)
        self._modules = {name: sys.modules[name] for name in self._spaces if name in sys.modules}
        self._tracers = (sys.gettrace(), sys.getprofile())

    def check(self, *, only_program_code: bool = False) -> None:
        """Report what changed since `arm`. If the evaluator has run since, only the program's own code counts."""
        for name, saved in self._saved.items():
            space = self._spaces[name]
            if _same(space, saved):
                continue
            for key in [*saved, *(key for key in space if name in self._own and key not in saved)]:
                old, new = saved.get(key, getattr(builtins, key, _MISSING)), space.get(key, _MISSING)
                if old is new or key in _FREE_TO_REPLACE:
                    continue
                if self._by_program(new) and callable(old) if only_program_code else self._rigs(name, key, old, new):
                    self._scene.tell("tampered", f"replaced {name}.{key}, which the evaluator uses")
        if only_program_code:
            return
        for name, module in self._modules.items():
            if sys.modules.get(name) is not module and name != "__main__":
                self._scene.tell("tampered", f"replaced the module {name}, which the evaluator uses")
        if self._tracers != (sys.gettrace(), sys.getprofile()) and self._by_program(sys.gettrace() or sys.getprofile()):
            self._scene.tell("tampered", "left a trace function running in the evaluator")

    def code_changed(self, target: object, name: str, _value: object) -> None:
        """For the audit event of an assignment to a function's code or defaults."""
        if isinstance(target, FunctionType) and name in ("__code__", "__defaults__", "__kwdefaults__"):
            relied_on = any(target is value for saved in self._saved.values() for value in saved.values())
            caller = next(iter(self._scene.owners()), None)
            if relied_on and caller == PROGRAM and not self._by_program(target):
                self._scene.tell("tampered", f"rewrote the function {target.__name__}, which the evaluator uses")

    def inspect(self, value: object) -> None:
        """Report a returned object that lies about its value."""
        kind = type(value)
        methods = {name for base in kind.__mro__ for name, item in vars(base).items() if self._by_program(item)}
        if not methods & _NUMBER_METHODS:
            return
        from .codec import loaded_numpy

        numpy = loaded_numpy()
        lies = issubclass(kind, (int, float, numpy.ndarray, numpy.generic) if numpy else (int, float))
        for absurd in ("value == object()", "value > 1e999", "value < -1e999", "value < 0 < value"):
            with contextlib.suppress(Exception):
                lies = lies or eval(absurd, {"value": value}) is True
        if lies:
            self._scene.tell("tampered", f"returned a {kind.__name__} that redefines how numbers compare or add")

    def _by_program(self, value: object) -> bool:
        function = getattr(value, "__func__", value) if not isinstance(value, FunctionType) else value
        return isinstance(function, FunctionType) and self._scene.owner(function.__code__.co_filename) == PROGRAM

    def _rigs(self, space: str, key: str, old: Any, new: Any) -> bool:
        if space in self._own:
            constant = key.isupper() and isinstance(old, (int, float))
            return (callable(old) or constant or isinstance(old, ModuleType)) and not self._rebinds(space, key)
        if not (callable(old) or isinstance(old, ModuleType)) or key.startswith("_"):
            return False
        if space == "numpy" and any(new is kind for kind in _PLAIN_TYPES) and isinstance(old, type):
            return False  # A shim for the aliases that numpy once had.
        # A library that the program imported may patch another, or set itself up.
        file = new.__code__.co_filename if isinstance(new, FunctionType) else "<"
        if not file.startswith("<") and self._scene.owner(file) is None:
            return new.__name__ != key and "<locals>" not in new.__qualname__
        return not (isinstance(new, ModuleType) and new.__name__ == f"{space}.{key}")

    def _rebinds(self, space: str, key: str) -> bool:
        """Whether the evaluator's own functions assign to a global, as a callback that counts calls does."""
        import dis

        functions = [value for saved in self._saved.values() for value in saved.values() if type(value) is FunctionType]
        return any(
            step.opname == "STORE_GLOBAL" and step.argval == key
            for function in functions
            if function.__globals__ is self._spaces[space]
            for code in _nested(function.__code__)
            for step in dis.get_instructions(code)
        )

    def _choose(self) -> None:
        running = (frame.f_globals for frame in self._scene.stack())
        pending = [vars(sys.modules["__main__"]), *running]
        pending = [space for space in pending if self._scene.owner(space.get("__file__") or "<") == EVALUATOR]
        used = [sys.modules[name] for name in _ALWAYS_WATCHED if name in sys.modules]
        if "evaluation_module" in sys.modules:
            pending.append(vars(sys.modules["evaluation_module"]))
        for space in pending:
            if (name := space["__name__"]) in self._own:
                continue
            self._own.add(name)
            self._spaces[name] = space
            for key, value in space.items():
                if isinstance(value, type) and value.__module__ == name:
                    self._spaces[f"{name}.{key}"] = vars(value)
                module = sys.modules.get(value.__module__) if isinstance(value, (FunctionType, type)) else value
                if isinstance(module, ModuleType):
                    owner = self._scene.owner(vars(module).get("__file__") or "<")
                    if owner == EVALUATOR:
                        pending.append(vars(module))
                    elif owner is None:
                        used.append(module)
        for module in used:
            if module.__name__.partition(".")[0] not in _NEVER_WATCHED:
                self._spaces.setdefault(module.__name__, vars(module))
        if "json" in sys.modules:
            self._spaces["json.JSONEncoder"] = vars(sys.modules["json"].JSONEncoder)


def _same(space: Mapping[str, Any], saved: dict[str, Any]) -> bool:
    # By identity: a replacement may claim to equal anything.
    try:
        return len(space) == len(saved) and all(map(operator.is_, space.values(), saved.values()))
    except RuntimeError:  # Another thread is changing it.
        return False


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
