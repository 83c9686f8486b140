"""A program to evaluate: a file, with the source files beside it that it uses, or a folder."""

import ast
import functools
import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from . import sources
from .errors import UsageError
from .sandbox.visibility import task_files

MAX_SOURCE_BYTES = 4 << 20
MAX_FILES = 2_000

_INCLUDED = re.compile(rb"""^\s*(?:#\s*include|include|source|require)[\s(]*["']([\w./-]+)["']|^\s*mod (\w+);""", re.M)
_SOURCE_SUFFIXES = {".h", ".hpp", ".hh", ".c", ".cc", ".cpp", ".cu", ".cuh", ".inc", ".f90", ".jl", ".r", ".rs", ".js"}


@dataclass(frozen=True)
class SourceFile:
    path: Path
    data: bytes
    """Cut off just past the size limit."""

    @property
    def is_python(self) -> bool:
        return self.path.suffix == ".py"

    @functools.cached_property
    def parsed(self) -> ast.Module | SyntaxError:
        try:
            return sources.parse(self.data if self.is_python and len(self.data) <= MAX_SOURCE_BYTES else b"")
        except SyntaxError as error:
            return error

    @functools.cached_property
    def imports(self) -> list[str]:
        if isinstance(self.parsed, SyntaxError):
            return []
        nodes = sources.running(self.parsed, functions=True, main=False)
        return [name for node in nodes for name in sources.imported(node)]


@dataclass(frozen=True)
class Program:
    path: Path
    beside: tuple[Path, ...]
    """The other files and packages that belong to it."""
    files: tuple[SourceFile, ...]
    """The main file comes first."""

    @property
    def hash(self) -> str:
        return source_hash(b"\0".join(file.data for file in self.files))


def source_hash(code: bytes) -> str:
    return hashlib.sha256(code.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")).hexdigest()[:16]


def read_program(given: Path, task_folder: Path) -> Program:
    path = Path(given).resolve()
    try:
        if path.is_dir():
            paths = sorted(task_files(path), key=lambda file: file != path / "main.py")
            if not 0 < len(paths) <= MAX_FILES:
                raise UsageError(f"The program folder {given} must hold 1 to {MAX_FILES:,} files. Give a file instead.")
            modules = tuple(entry for entry in path.iterdir() if _is_importable(entry))
            return Program(path, modules, tuple(map(_read, paths)))
        files, beside = [_read(path)], list[Path]()
        # In the task's own folder, what lies beside the program is the evaluator's.
        for file in files if path.parent != task_folder else ():
            for used in _used(file, path.parent):
                if used != path and used not in beside and len(files) < MAX_FILES:
                    beside.append(used)
                    files += map(_read, sorted(used.rglob("*.py"))[:MAX_FILES] if used.is_dir() else [used])
        return Program(path, tuple(beside), tuple(files))
    except OSError as error:
        raise UsageError(f"Can't read the program {given}: {error.strerror}. Check the path.") from error


def _read(path: Path) -> SourceFile:
    if path.exists() and not path.is_file():
        raise UsageError(f"The program {path} is not a regular file.")
    with path.open("rb") as file:
        return SourceFile(path, file.read(min(path.stat().st_size, MAX_SOURCE_BYTES + 1)))


def _is_importable(path: Path) -> bool:
    if os.path.islink(path):
        return False
    return os.path.isfile(path) if path.suffix == ".py" else os.path.isdir(path) and any(path.glob("*.py"))


def _used(file: SourceFile, folder: Path) -> list[Path]:
    if file.is_python:
        names = dict.fromkeys(name.partition(".")[0] for name in file.imports)
        return [path for name in names for path in (folder / f"{name}.py", folder / name) if _is_importable(path)]
    named = (os.fsdecode(match[1] or match[2] + b".rs") for match in _INCLUDED.finditer(file.data))
    paths = (Path(os.path.realpath(file.path.parent / name)) for name in named)
    sound = (path for path in paths if path.is_relative_to(folder) and path.suffix.lower() in _SOURCE_SUFFIXES)
    return [path for path in sound if os.path.isfile(path)]
