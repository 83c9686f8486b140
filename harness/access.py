"""What an evaluation may read and write, as Landlock rules."""

import contextlib
import os
from collections.abc import Generator, Sequence
from pathlib import Path

from .contract import Contract
from .errors import UsageError
from .program import Program
from .sandbox import places, rules
from .sandbox.visibility import readable_parts
from .sandbox.worker import Worker
from .task import Task


def prepare(worker: Worker) -> None:
    """Make the rules that are the same for each of a worker's jobs. They take most of the time, so are made ahead."""
    if worker.rulesets:
        return
    for name in ("rules", "program_rules"):
        made = rules.Ruleset().allow(rules.READ, worker.installed).allow(rules.SHARE, [places.SHARED_MEMORY])
        worker.rulesets[name] = made.allow(rules.WRITE, [*places.DEVICES, *places.accelerators()])
    worker.rulesets["rules"].allow(rules.APPEND, [worker.scratch.events, worker.scratch.program_log])


@contextlib.contextmanager
def rulesets(
    worker: Worker, task: Task, contract: Contract, program: Program, hidden: Sequence[Path]
) -> Generator[dict[str, rules.Ruleset]]:
    """The job's rules, and those of a program in a process of its own, which can't reach the results."""
    for path in task.settings.write:
        if not path.exists():
            raise UsageError(f"The `write` setting names {path}, which does not exist. Create it, or name its folder.")
    holes = [os.path.realpath(path) for path in hidden]
    own = [str(path) for path in (program.path, *program.beside)]
    # A folder that the user names is filtered like the task's. A file that the user names is not.
    theirs = [
        str(task.evaluator),
        *contract.outside,
        *worker.projects,
        *own,
        *map(os.path.realpath, task.settings.read),
    ]
    folders = [path for path in dict.fromkeys(theirs) if os.path.isdir(path)]
    readable = [path for path in theirs if path not in folders]
    readable += readable_parts(str(task.folder), holes, growing=True)
    readable += (part for folder in folders if folder != str(task.folder) for part in readable_parts(folder, holes))
    listable = {*folders, *map(os.path.dirname, (str(task.evaluator), own[0], *contract.outside))}.difference(readable)

    prepare(worker)
    made, worker.rulesets = worker.rulesets, {}
    scratch = worker.scratch
    try:
        for name, folders in (("rules", scratch.folders), ("program_rules", (scratch.home, scratch.tmp))):
            made[name].allow(rules.READ, readable).allow(rules.LIST, listable)
            made[name].allow(rules.WRITE, [*folders, *worker.spec.writable])
        yield made
    finally:
        for ruleset in made.values():
            ruleset.close()
