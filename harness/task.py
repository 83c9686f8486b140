"""A task: an evaluator, its arguments and its settings."""

import ast
import functools
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from .errors import UsageError
from .settings import Settings, load_settings
from .sources import parse_or_empty

MAX_EVALUATOR_BYTES = 16 << 20


@dataclass(frozen=True)
class Task:
    evaluator: Path
    settings: Settings
    source: bytes
    """The evaluator's text when the task was loaded."""
    cwd: Path | None = None
    """Where the evaluator runs. By default, the caller's working directory."""

    @property
    def folder(self) -> Path:
        return self.evaluator.parent

    @property
    def key(self) -> str:
        """What tells this task from every other: the evaluator's path and arguments."""
        return _digest(json.dumps([str(self.evaluator), self.settings.args], sort_keys=True, default=str).encode())

    @property
    def revision(self) -> str:
        """Changes when the evaluator is edited. Scores of different revisions are not comparable."""
        return _digest(self.source.replace(b"\r\n", b"\n"))

    @property
    def tree(self) -> ast.Module:
        """The evaluator's syntax tree, empty if it has a syntax error. Running it reports that."""
        return _parse(self.source)

    @property
    def description(self) -> str:
        return self.settings.description or ast.get_docstring(self.tree) or ""


def load_task(evaluator: Path | str, **options: object) -> Task:
    """Load an evaluator and the settings beside it. `options` are settings that win over the file's."""
    path = Path(evaluator).expanduser().resolve()
    try:
        if path.stat().st_size > MAX_EVALUATOR_BYTES:
            raise UsageError(f"The evaluator {evaluator} is larger than the limit of {MAX_EVALUATOR_BYTES:,} bytes.")
        source = path.read_bytes()
    except OSError as error:
        raise UsageError(
            f"Can't read the evaluator {evaluator}: {error.strerror}. Give the path of its Python file."
        ) from error
    return Task(path, load_settings(path.parent, options), source)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


_parse = functools.lru_cache(maxsize=64)(parse_or_empty)
