"""What an evaluator's source shows of its kind and its needs."""

import ast
import functools
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

from . import sources
from .settings import Kind
from .task import MAX_EVALUATOR_BYTES, Task
from .worker.functions import FUNCTION_KEYS

_NEVER_PRELOADED = {"__future__", "__main__", "auxeval", "antigravity", "this", "tkinter", "turtle"}
_LEVELS_UP = 3
_MAX_LOCAL_MODULES = 200


@dataclass(frozen=True)
class Contract:
    kind: Kind | None
    """None where only the evaluator's result can tell the function kind from OpenEvolve's."""
    verifies: bool
    entry_point: str | None
    libraries: tuple[str, ...]
    """Installed modules that can be imported before the evaluator starts, with the same effect."""
    sets_environment: bool
    outside: tuple[str, ...]
    """Modules above the task's folder that it puts on its path and imports."""


def read_contract(task: Task) -> Contract:
    return _read(task.evaluator, task.source, task.settings.kind)


@functools.lru_cache(maxsize=64)
def _read(evaluator: Path, source: bytes, chosen: Kind | None) -> Contract:
    tree = sources.parse_or_empty(source)
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    takes_results = "evaluate" not in functions or "results_dir" in _required(functions["evaluate"])
    kind = chosen
    if kind is None and ("--results_dir" in texts or (takes_results and b"results_dir" in source)):
        kind = "shinka"
    elif kind is None and takes_results and "evaluate" not in _bound(tree) and b"__main__" in source:
        kind = "shinka"  # A script whose options another file declares.

    imports = _Imports(evaluator.parent)
    imports.scan(tree, main=kind == "shinka")
    ours = kind == "function" or imports.uses_auxeval or not texts.isdisjoint(FUNCTION_KEYS)
    parameters = _required(functions["verify"]) if "verify" in functions else None
    # Other evaluators have helpers called `verify` too, which take a solution.
    if parameters is None:
        verifies = ours and "verify" in _bound(tree)
    else:
        verifies = bool(parameters) and ("program" in parameters[0] or (ours and "path" in parameters[0]))
    return Contract(
        kind=kind,
        verifies=verifies and kind not in ("shinka", "openevolve"),
        entry_point=_entry_point(tree),
        libraries=tuple(imports.libraries),
        sets_environment=imports.sets_environment,
        outside=tuple(imports.outside),
    )


def _required(function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[str]:
    return [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]


def _bound(tree: ast.Module) -> set[str]:
    nodes = list(sources.running(tree, functions=False, main=False))
    names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return names | {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}


def _entry_point(tree: ast.Module) -> str | None:
    """The function that ShinkaEvolve's own helper is told to call, if the evaluator hands it the program as it is."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    calls = [call for call in calls if sources.dotted(call.func).endswith("run_shinka_eval")]
    if len(calls) != 1:
        return None
    given = dict(zip(("program_path", "results_dir", "experiment_fn_name"), calls[0].args, strict=False))
    given |= {keyword.arg: keyword.value for keyword in calls[0].keywords if keyword.arg}
    match given:
        case {"program_path": path, "experiment_fn_name": ast.Constant(value=str(name))}:
            return name if sources.dotted(path).rpartition(".")[2] == "program_path" else None
        case _:
            return None


@dataclass
class _Imports:
    folder: Path
    libraries: dict[str, None] = field(default_factory=dict[str, None])
    outside: list[str] = field(default_factory=list[str])
    seen: set[Path] = field(default_factory=set[Path])
    sets_environment: bool = False
    changes_path: bool = False
    uses_auxeval: bool = False

    def scan(self, tree: ast.Module, *, main: bool = False) -> None:
        for node in sources.running(tree, functions=False, main=main):
            self._note_effects(node)
            for name in sources.imported(node):
                self._add(name, preload=True)
        for node in ast.walk(tree):
            self.changes_path = self.changes_path or sources.dotted(node) == "sys.path"
        for node in ast.walk(tree):
            for name in sources.imported(node):
                self._add(name, preload=False)

    def _note_effects(self, node: ast.AST) -> None:
        """A library reads the environment as it loads, so none may load before the evaluator has set it."""
        match node:
            case ast.Subscript(value=target, ctx=ast.Store()):
                self.sets_environment |= sources.dotted(target).endswith("environ")
            case ast.Call(func=function):
                name = sources.dotted(function)
                self.sets_environment |= name.endswith(("environ.setdefault", "environ.update", "os.putenv"))
            case ast.Attribute():
                self.changes_path |= sources.dotted(node) == "sys.path"
            case _:
                pass

    def _add(self, name: str, *, preload: bool) -> None:
        top = name.partition(".")[0]
        self.uses_auxeval |= top == "auxeval"
        folders = [self.folder]
        if self.changes_path and top not in sys.stdlib_module_names:
            folders += [*self.folder.parents][:_LEVELS_UP]
            folders += [Path(entry) for entry in _entries(self.folder) if entry.is_dir()]
        for folder in folders:
            place = next(filter(_is_module, (folder / f"{top}.py", folder / top)), None)
            if place is None:
                continue
            if not place.is_relative_to(self.folder) and str(place) not in self.outside:
                self.outside.append(str(place))
            path = folder.joinpath(*name.split("."))
            for file in (place / "__init__.py", path / "__init__.py", path.with_suffix(".py")):
                self._follow(file)
            return
        if preload and top not in _NEVER_PRELOADED and not self.sets_environment:
            self.libraries[name] = None

    def _follow(self, file: Path) -> None:
        if file not in self.seen and len(self.seen) < _MAX_LOCAL_MODULES and os.access(file, os.R_OK):
            self.seen.add(file)
            if file.is_file() and file.stat().st_size <= MAX_EVALUATOR_BYTES:
                self.scan(sources.parse_or_empty(file.read_bytes()))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _is_module(path: Path) -> bool:
    return os.path.isfile(path) or any(entry.name.endswith(".py") for entry in _entries(path))
