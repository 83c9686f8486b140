"""Finds out whether a program scores the same plain and confined, and which settings would make it so."""

import dataclasses
import math
import os
import re
from dataclasses import dataclass
from pathlib import Path

from .primary import Harness, Primary
from .result import Result
from .sandbox import environment
from .sandbox.visibility import task_files
from .task import Task

_ROUNDS = 5
_NOISE_WIDTHS = 3
_MAX_FILES_READ = 200

Changes = dict[str, tuple[str, ...] | bool]


@dataclass(frozen=True)
class Diagnosis:
    plain: list[Result]
    """Several, if the first differed from the confined result: the score may be random or timed."""
    confined: Result
    agrees: bool
    cure: Changes
    """The settings to add, after which the two agreed. Empty if none were needed or none were found."""


def diagnose(task: Task, program: Path) -> Diagnosis:
    """This runs the program with no sandbox and the whole environment, so it must be one that the user trusts."""
    unconfined = _changed(task, {"sandbox": False, "env": (*os.environ, "PYTHON_DOTENV_DISABLED=0")})
    with Harness() as harness:
        confined = harness.evaluate(task, program)
        plain = [harness.evaluate(unconfined, program).result]
        if not _agrees(confined.result, plain):
            plain += [harness.evaluate(unconfined, program).result for _ in range(2)]
        if _agrees(confined.result, plain):
            return Diagnosis(plain, confined.result, agrees=True, cure={})

        def cures(changes: Changes) -> bool:
            return _agrees(harness.evaluate(_changed(task, changes), program).result, plain)

        cure: Changes = {"env": names} if (names := _withheld_variables(task)) else {}
        latest = confined
        for _ in range(_ROUNDS):
            cure = _allowing(cure, latest)
            latest = harness.evaluate(_changed(task, cure), program)
            if _agrees(latest.result, plain):
                for setting in list(cure):
                    fewer = {name: value for name, value in cure.items() if name != setting}
                    cure = fewer if fewer and cures(fewer) else cure
                return Diagnosis(plain, confined.result, agrees=False, cure=cure)
            if _allowing(cure, latest) == cure:
                break
        return Diagnosis(plain, confined.result, agrees=False, cure={})


def _agrees(confined: Result, plain: list[Result]) -> bool:
    scores = [result.combined_score for result in plain if result.correct == confined.correct]
    if not scores:
        return False
    noise = (max(scores) - min(scores)) * _NOISE_WIDTHS
    return any(math.isclose(confined.combined_score, score, abs_tol=noise) for score in scores)


def _changed(task: Task, changes: Changes) -> Task:
    update: dict[str, object] = {
        name: value
        if isinstance(value, bool)
        else (*getattr(task.settings, name), *map(str if name == "env" else Path, value))
        for name, value in changes.items()
    }
    return dataclasses.replace(task, settings=task.settings.model_copy(update=update))


def _allowing(changes: Changes, primary: Primary) -> Changes:
    changes = dict(changes)
    for setting, target in primary.refusals:
        if setting == "network":
            changes[setting] = True
            continue
        path = Path("HOME" if setting == "env" else target)
        # A new file needs its folder, and the plain run may have left the file there since.
        folders = (folder for folder in (path, *path.parents) if folder.is_dir())
        earlier = changes.get(setting, ())
        assert not isinstance(earlier, bool)
        changes[setting] = tuple(dict.fromkeys([*earlier, str(next(folders) if setting == "write" else path)]))
    return changes


def _withheld_variables(task: Task) -> tuple[str, ...]:
    """Variables that are set here, that the task's code names in quotes, and that jobs don't get."""
    files = [file for file in task_files(task.folder) if file.suffix == ".py"][:_MAX_FILES_READ]
    quoted = {
        name.decode()
        for source in (task.source, *map(Path.read_bytes, files))
        for name in re.findall(rb"""["'](\w+)["']""", source)
    }
    return tuple(sorted(quoted.intersection(os.environ) - dict(environment.for_task(task.settings)).keys()))
