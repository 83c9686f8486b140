"""The first stage. It runs no code of the program's, and rejects only what is surely wrong."""

import ast
import subprocess
from collections.abc import Iterable, Iterator

from . import sources
from .contract import read_contract
from .errors import UsageError
from .program import MAX_SOURCE_BYTES, Program, SourceFile
from .result import Failure
from .task import Task

FORBIDDEN_IMPORTS = ("auxeval",)
FORBIDDEN_CALLS = ("os.chroot", "os.setuid", "pty.spawn", "sys.addaudithook")

_BINDS_ANY_NAME = {"*", "globals", "vars", "locals", "exec", "setattr", "__getattr__"}
_COMPILE = """
import sys
try: compile(sys.stdin.buffer.read(), "program", "exec")
except SyntaxError as error: print(error.lineno or 0, error.msg)
"""


def validate(task: Task, program: Program) -> Failure | None:
    """Why the program is invalid, or None."""
    settings = task.settings
    imports = (*FORBIDDEN_IMPORTS, *settings.forbidden_imports)
    calls = (*FORBIDDEN_CALLS, *settings.forbidden_calls)
    for file in program.files:
        if len(file.data) > MAX_SOURCE_BYTES and (file.is_python or file.path == program.path):
            return _invalid(file, None, f"the file is larger than the limit of {MAX_SOURCE_BYTES >> 20} MiB")
        if isinstance(file.parsed, SyntaxError):
            if error := _confirmed(file, file.parsed, settings.python):
                return _invalid(file, error.lineno or None, f"SyntaxError: {error.msg}")
        elif broken := next(_broken_rules(file.parsed, imports, calls), None):
            return _invalid(file, *broken)
    main = program.files[0]
    entry = settings.entry_point or read_contract(task).entry_point
    trees = [file.parsed for file in (program.files if program.path != main.path else [main])]
    if entry and main.is_python and not any(isinstance(tree, SyntaxError) or _may_bind(tree, entry) for tree in trees):
        return _invalid(main, None, f"it defines no `{entry}`, which the evaluator calls")
    return None


def _invalid(file: SourceFile, line: int | None, reason: str) -> Failure:
    where = f"{file.path.name}, line {line}" if line else file.path.name
    return Failure(kind="invalid", message=f"{where}: {reason}".encode(errors="replace").decode(), line=line)


def _confirmed(file: SourceFile, error: SyntaxError, python: str | None) -> SyntaxError | None:
    """The task's own Python may know syntax that ours doesn't."""
    if python is None:
        return error
    try:
        answer = subprocess.run([python, "-I", "-c", _COMPILE], input=file.data, capture_output=True, check=False)
    except OSError as failure:
        raise UsageError(f"Can't start {python}: {failure.strerror}. Check the `python` setting.") from failure
    if answer.returncode or not answer.stdout:
        return error if answer.returncode else None
    line, _, message = answer.stdout.decode(errors="replace").strip().partition(" ")
    return SyntaxError(message, (file.path.name, int(line), 0, ""))


def _broken_rules(tree: ast.Module, imports: Iterable[str], calls: Iterable[str]) -> Iterator[tuple[int, str]]:
    meanings: dict[str, str] = {}
    called: list[ast.Call] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            called.append(node)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            meanings |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
            if rule := _matching(sources.imported(node), imports):
                yield node.lineno, f"importing {rule} is forbidden in this task"
    for call in called:
        first, dot, rest = sources.dotted(call.func).partition(".")
        name = (meanings.get(first, first) + dot + rest).removeprefix("builtins.")
        if rule := _matching([name], calls):
            yield call.lineno, f"calling {rule} is forbidden in this task"
        match call.args:
            case [ast.Constant(value=str(module)), *_] if name in ("__import__", "importlib.import_module"):
                if rule := _matching([module], imports):
                    yield call.lineno, f"importing {rule} is forbidden in this task"
            case _:
                pass


def _matching(names: list[str], rules: Iterable[str]) -> str | None:
    return next((rule for rule in rules for name in names if name == rule or name.startswith(f"{rule}.")), None)


def _may_bind(tree: ast.Module, name: str) -> bool:
    wanted = {name, *_BINDS_ANY_NAME}
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() if node.name in wanted:
                return True
            case ast.alias() if (node.asname or node.name) in wanted:
                return True
            case ast.Name() if node.id in _BINDS_ANY_NAME or (node.id == name and isinstance(node.ctx, ast.Store)):
                return True
            case _:
                pass
    return False
