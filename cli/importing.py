"""`auxeval import`."""

from pathlib import Path
from typing import Annotated

import typer

from .shared import Json, TaskName, note, print_json, say, with_settings_of

_RUNNING = ("kind", "python", "args", "cascade_thresholds", "timeout", "memory_mb", "threads")
_SANDBOX = ("sandbox", "read", "write", "env", "network")


@with_settings_of(*_RUNNING, *_SANDBOX, "max_stored_mb")
def import_(
    path: Annotated[Path, typer.Argument(help="A JSON Lines file, or the folder of a ShinkaEvolve or OpenEvolve run.")],
    task: TaskName,
    evaluator: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run programs again, in the sandbox, to recover their outputs.")
    ] = None,
    workers: Annotated[int, typer.Option(ge=1, metavar="N", help="Programs to run at once.")] = 1,
    retry: Annotated[bool, typer.Option("--retry", help="Also run those that gave no output last time.")] = False,
    as_json: Json = False,
    *,
    settings: dict[str, object],
) -> None:
    """Store a saved run, for replay and ranking. Run it again to go on, or to add what is new."""
    from collections import Counter
    from contextlib import closing

    from ..cache.store import Store
    from ..harness.errors import UsageError
    from ..harness.settings import load_settings
    from ..harness.task import load_task
    from ..integrations.importing import Importer, read_run
    from .progress import tracked

    options = settings | {"task": task}
    loaded = load_task(evaluator, **options) if evaluator else None
    chosen = loaded.settings if loaded else load_settings(None, options)
    run = read_run(path)
    counts = Counter(dict.fromkeys(("added", "completed", "present", "skipped", "without_output", "rescored"), 0))
    with Store() as store:
        importer = Importer(store, task, run, chosen)
        steps = importer.steps_with_reruns(loaded, workers=workers, retry=retry) if loaded else importer.steps()
        with closing(steps):
            for step in tracked(steps, run.length, "Importing"):
                counts[step.status] += 1
                counts["without_output"] += step.status != "skipped" and not step.has_output
                counts["rescored"] += step.rescored
                if step.problem:
                    note(f"{'Skipped ' * (step.status == 'skipped')}{step.where}: {step.problem[:500]}")
    if counts["skipped"] == run.length:
        raise UsageError(
            f"{path} holds no record that can be imported. In JSON Lines, each line is one object with id,"
            " combined_score, correct and program_output."
        )
    if as_json:
        print_json({"task": task, "run": str(run.path), **counts})
        return
    say(f"{task}: {counts['added']:,} added, {counts['present']:,} already there, {counts['skipped']:,} skipped.")
    if counts["completed"]:
        say(f"{counts['completed']:,} earlier records gained their output.")
    if counts["rescored"]:
        say(f"{counts['rescored']:,} scored differently when run again, and keep the new score with the new output.")
    if counts["without_output"]:
        cure = "--retry runs them again" if loaded else "--evaluator FILE runs their programs to recover them"
        say(f"{counts['without_output']:,} have no output{f'; {cure}' * (run.origin == 'saved')}.")
