"""From what a user typed to a module."""

import os
from pathlib import Path

from ..cache.modules import Module
from ..cache.store import Store
from ..harness.errors import UsageError
from ..harness.files import read_text
from . import policy
from .policy import ModuleRefused
from .runner import Runner

PINNED_FILE = "auxiliary_metrics.py"


def resolve_module(store: Store, runner: Runner, task: str, reference: str | None) -> Module:
    """A stored version by its id or the start of it, a file, or the live module for None. A file is not stored."""
    if reference is not None and ("." in reference or os.sep in reference or os.path.isfile(reference)):
        path = Path(reference).expanduser()
        return load_file(runner, path, read_module(path))
    return stored_module(store, task, reference)


def stored_module(store: Store, task: str, reference: str | None) -> Module:
    store.tasks.get(task)
    if reference is not None:
        return store.modules.get(task, reference)
    if live := store.modules.live(task):
        return live
    raise UsageError(f"The task {task!r} has no metric module yet. Evaluate a program, or name a module's file.")


def pinned_file(*folders: Path | None) -> Path | None:
    """The hand-written module in the first of these folders that has one."""
    return next((folder / PINNED_FILE for folder in folders if folder and os.path.isfile(folder / PINNED_FILE)), None)


def read_module(path: Path) -> str:
    return read_text(path, "metric module", policy.MAX_BYTES)


def load_file(runner: Runner, path: Path, code: str) -> Module:
    """Check a file's code, wherever it came from."""
    try:
        return runner.load(code)
    except ModuleRefused as refused:
        raise ModuleRefused(refused.refusals, f"The metric module {path}") from None
