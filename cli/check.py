"""`auxeval check`."""

from pathlib import Path
from typing import Annotated

import typer

from .evaluate import Evaluator
from .shared import Json, print_json, say, with_settings_of


@with_settings_of("python", "entry_point", "forbidden_imports", "forbidden_calls")
def check(
    programs: Annotated[list[Path], typer.Argument(metavar="PROGRAM...", help="The programs' files or folders.")],
    evaluator: Evaluator,
    settings: dict[str, object],
    as_json: Json = False,
) -> None:
    """Validate programs without running them."""
    from ..harness.errors import UsageError
    from ..harness.program import read_program
    from ..harness.task import load_task
    from ..harness.validation import validate

    task = load_task(evaluator, **settings)
    unreadable: list[UsageError] = []
    for program in programs:
        try:
            failure = validate(task, read_program(program, task.folder))
            message = failure.message if failure else None
        except UsageError as error:
            unreadable.append(error)
            message = str(error)
        if as_json:
            print_json({"program": str(program), "passed": message is None, "message": message or ""})
        else:
            say(f"{program}: {message or 'passed'}")
    if unreadable:
        raise unreadable[0]
