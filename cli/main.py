"""The `auxeval` command."""

import importlib
import logging
import signal
import sys

import typer

from ..harness.errors import UsageError
from .shared import note, plain

_COMMANDS = {
    "evaluate": "evaluate.evaluate",
    "check": "check.check",
    "doctor": "doctor.doctor",
    "serve": "serve.serve",
    "import": "importing.import_",
    "replay": "replay.replay",
    "report": "report.report",
    "prune": "prune.prune",
    "metrics": "metrics.app",
    "prompt": "prompt.app",
    "shinka": "shinka.app",
}


def build() -> typer.Typer:
    app = typer.Typer(
        help="Evaluate programs in a sandbox, and return model-written auxiliary metrics with their scores.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for name, place in _COMMANDS.items():
        module, _, attribute = place.partition(".")
        try:
            command = getattr(importlib.import_module(f"{__package__}.{module}"), attribute)
        except ModuleNotFoundError:
            continue
        if name == "metrics":
            from .rank import rank

            command.command("rank")(rank)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


class _Notes(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain(f"{record.levelname.lower()}: {super().format(record)}")


def main() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Notes())
    logging.getLogger("auxeval").addHandler(handler)
    logging.getLogger("auxeval").propagate = False
    try:
        build()(prog_name="auxeval")
    except UsageError as error:
        note(f"error: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
