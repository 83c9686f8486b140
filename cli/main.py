"""The `auxeval` command."""

import logging
import signal
import sys

import typer

from ..harness.errors import UsageError
from . import metrics, prompt, shinka
from .check import check
from .doctor import doctor
from .evaluate import evaluate
from .importing import import_
from .prune import prune
from .rank import rank
from .replay import replay
from .report import report
from .serve import serve
from .shared import note, plain

metrics.app.command("rank")(rank)


def build() -> typer.Typer:
    app = typer.Typer(
        help="Evaluate programs in a sandbox, and return model-written auxiliary metrics with their scores.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for command in (evaluate, check, doctor, serve, import_, replay, report, prune):
        app.command(command.__name__.rstrip("_"))(command)
    app.add_typer(metrics.app, name="metrics")
    app.add_typer(prompt.app, name="prompt")
    app.add_typer(shinka.app, name="shinka")
    return app


class _Notes(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain(f"{record.levelname.lower()}: {super().format(record)}")


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue, reportUnknownMemberType]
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
