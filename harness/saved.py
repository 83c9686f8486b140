"""Moves the files that an evaluator saved from its private folder to the user's."""

import contextlib
import os
import shutil
import stat
from pathlib import Path

from .errors import UsageError
from .files import partial_name
from .worker.paths import is_under
from .worker.watch import RESULT_FILES

MAX_SAVED_FILES = 10_000
OUR_FILES = (*RESULT_FILES, "evaluator.log", "job_log.out", "job_log.err")

# A program may have written any saved file, so none may steer a later evaluation.
_RESERVED = (*OUR_FILES, "auxeval.toml", "auxiliary_metrics.py")
_CODE = (".py", ".pyc", ".pth", ".so", ".toml")


def move_saved(source: Path, target: Path, task_folder: Path) -> None:
    """Move the regular files that the evaluator saved. Every process that could swap one for a link is dead."""
    holds_task = task_folder.is_relative_to(target.resolve())
    pending, moved = [source], 0
    while pending and moved < MAX_SAVED_FILES:
        folder = pending.pop()
        with contextlib.suppress(PermissionError):
            for path in folder.iterdir():
                moved += 1
                mode = path.lstat().st_mode
                name = path.relative_to(source)
                if stat.S_ISDIR(mode) and len(name.parts) < 32 and str(name) not in OUR_FILES:
                    pending.append(path)
                elif stat.S_ISREG(mode) and str(name) not in RESULT_FILES:
                    reserved = str(name) in _RESERVED or (holds_task and name.suffix in _CODE)
                    _move(path, target / (f"{name}.saved" if reserved else name), target)


def _move(path: Path, destination: Path, target: Path) -> None:
    if not is_under(os.path.realpath(destination.parent), [os.path.realpath(target)]):
        return
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, partial := partial_name(destination))
        os.replace(partial, destination)
    except (FileExistsError, NotADirectoryError, IsADirectoryError):
        return  # An older result has a file where this one has a folder, or the reverse.
    except OSError as error:
        raise UsageError(f"Can't write {destination}: {error.strerror}. Choose another results folder.") from error
