"""`auxeval replay`."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from .shared import Json, TaskName, plain, print_json, print_table, with_settings_of

if TYPE_CHECKING:
    from ..agent.offline import Replayed

ModuleChoice = Annotated[
    str | None,
    typer.Option("--module", metavar="ID|FILE", help="By default the live module, else the builtin metrics."),
]
RunChoice = Annotated[str | None, typer.Option("--run", metavar="PATH", help="One run's folder or file, not all runs.")]


@with_settings_of("sandbox")
def replay(
    task: TaskName,
    module: ModuleChoice = None,
    run: RunChoice = None,
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    *,
    settings: dict[str, object],
) -> None:
    """Run a module over a task's stored outputs, with no model."""
    from ..agent.offline import Replay
    from .progress import tracked

    if as_json and as_csv:
        raise typer.BadParameter("Choose one of --json and --csv.")
    with Replay(task, module, run=run, sandbox=bool(settings.get("sandbox", True))) as replayed:
        if as_json:
            for line in replayed if sys.stdout.isatty() else tracked(replayed, len(replayed), "Replaying"):
                print_json(vars(line))
            return
        lines = list(tracked(replayed, len(replayed), "Replaying"))
        names = list(dict.fromkeys([*replayed.module.definitions, *(name for line in lines for name in line.metrics)]))
    facts = ["id", "generation", "combined_score", "correct", *(["parent_id", "run", "module"] if as_csv else [])]
    rows = ([*(getattr(line, fact) for fact in facts), *map(line.metrics.get, names), _errors(line)] for line in lines)
    (_print_csv if as_csv else print_table)([*facts, *names, "errors"], rows)


def _errors(line: "Replayed") -> str:
    return "; ".join(f"{name}: {message}" for name, message in line.errors.items())


def _print_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    import csv
    import itertools

    csv.writer(sys.stdout, lineterminator="\n").writerows(map(_inert, row) for row in itertools.chain([columns], rows))


def _inert(cell: object) -> object:
    """A spreadsheet takes text that starts with one of these for a formula."""
    if not isinstance(cell, str):
        return cell
    return ("'" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith("\t") else "") + plain(cell)
