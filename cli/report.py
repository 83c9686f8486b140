"""`auxeval report`."""

from pathlib import Path
from typing import Annotated

import typer

from .replay import ModuleChoice, RunChoice
from .shared import TaskName, say, with_settings_of


@with_settings_of("sandbox")
def report(
    task: TaskName,
    html: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")],
    module: ModuleChoice = None,
    run: RunChoice = None,
    *,
    settings: dict[str, object],
) -> None:
    """Write one page, which works offline, on a task's scores, metrics, failures and spending."""
    from ..agent.offline import find_run
    from ..agent.runner import Runner
    from ..cache.store import Store
    from ..harness.sandbox.workers import Workers
    from ..workbench.page import write_page
    from ..workbench.report import render_report
    from ..workbench.report_data import gather

    sandbox = bool(settings.get("sandbox", True))
    with Store() as store, Workers() as workers, Runner(workers, sandbox=sandbox) as runner:
        gathered = gather(store, runner, task, module, None if run is None else find_run(store, task, run))
    write_page(html, render_report(gathered))
    say(f"Wrote {html}")
