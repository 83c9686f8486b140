"""`auxeval prune`."""

import sys
from typing import Annotated

import typer

from .replay import RunChoice
from .shared import TaskName, plain, say


def prune(
    task: TaskName,
    run: RunChoice = None,
    keep: Annotated[int, typer.Option(ge=0, metavar="N", help="Keep the outputs of the N best programs.")] = 0,
    records: Annotated[bool, typer.Option("--records", help="Delete the scores and metric values too.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go, and delete nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Don't ask first on a terminal.")] = False,
) -> None:
    """Delete a task's stored outputs. Its scores, metric values and modules stay."""
    from ..agent.offline import find_run
    from ..cache import pruning
    from ..cache.store import Store

    if keep and records:
        raise typer.BadParameter("--records deletes the evaluations whose outputs --keep would keep. Choose one.")
    with Store() as store:
        store.tasks.get(task)
        chosen = None if run is None else find_run(store, task, run)
        plan = pruning.plan_pruning(store, task, run=chosen, keep=keep, records=records)
        what = f"{len(plan.outputs):,} outputs ({plan.size / 2**20:,.1f} MB)"
        what += f" and {plan.evaluations:,} evaluations" * records + f" of {task}"
        if dry_run:
            say(f"Would delete {what}.")
            return
        if sys.stdin.isatty() and not yes and (plan.outputs or plan.evaluations):
            typer.confirm(plain(f"Delete {what}?"), abort=True)
        pruning.prune(store, plan)
        say(f"Deleted {what}.")
