"""What the commands share: options for settings, and printing that keeps text as text."""

import functools
import inspect
import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import Annotated, Any

import typer

TaskName = Annotated[str, typer.Option("--task", metavar="NAME", help="The task's name.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]

Command = Callable[..., None]


class Switch(StrEnum):
    on = "on"
    off = "off"


_OPTIONS: dict[str, tuple[Any, str | None, str]] = {
    "task": (str, "NAME", "The task's name. By default, the evaluator's folder."),
    "description": (str, "TEXT", "What the prompt says of the task. By default, the evaluator's docstring."),
    "primary_metric_name": (str, "NAME", "What the prompt calls the score."),
    "kind": (str, "KIND", "function, shinka or openevolve. By default it is detected."),
    "python": (str, "PATH", "The Python that runs the evaluator."),
    "args": (list[str], "KEY=VALUE", "An argument for the evaluator. Repeatable."),
    "cascade_thresholds": (str, "A,B|off", "OpenEvolve's thresholds between stages."),
    "entry_point": (str, "NAME", "A function that every program must define."),
    "forbidden_imports": (list[str], "MODULE", "A module that programs may not import. Repeatable."),
    "forbidden_calls": (list[str], "NAME", "A function that programs may not call. Repeatable."),
    "timeout": (float, "S", "Seconds for one evaluation. [default: 300]"),
    "memory_mb": (int, "N", "Memory for one evaluation. [default: half the machine's]"),
    "threads": (int, "N", "Threads for numerical libraries."),
    "invalid_penalty": (float, "X", "The score of an invalid program. [default: -1e12]"),
    "failure_penalty": (float, "X", "The score where the evaluator gave none. [default: -1e9]"),
    "sandbox": (Switch, None, "Confine programs. [default: on]"),
    "read": (list[str], "PATH", "A further file or folder that jobs may read. Repeatable."),
    "write": (list[str], "PATH", "A further file or folder that jobs may write. Repeatable."),
    "env": (list[str], "NAME[=VALUE]", "A further environment variable for jobs. Repeatable."),
    "network": (bool, None, "Let jobs use the network."),
    "model": (str, "NAME", "The model that writes metrics: openai/NAME, anthropic/NAME, file/PATH or litellm's."),
    "base_url": (str, "URL", "The address of an OpenAI-compatible server."),
    "template": (str, "NAME|FILE", "The prompt template. [default: default]"),
    "max_calls": (int, "N", "Model calls per task and day. [default: 20]"),
    "refresh": (bool, None, "Ask for new metrics when a run stalls."),
    "static": (list[str], "FILE", "A module whose metrics are added. Repeatable."),
    "max_stored_mb": (int, "N", "The cap on a task's stored outputs. [default: 10240]"),
}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def with_settings_of(*names: str) -> Callable[[Command], Command]:
    """Give a command an option for each named setting, gathered into its parameter `settings`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**given: Any) -> None:
            chosen = {name: value for name in names if (value := given.pop(name)) is not None and value != []}
            command(**given, settings={name: _setting(name, value) for name, value in chosen.items()})

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "settings"]
        parameters = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in own] + [*map(_parameter, names)]
        gathered.__annotations__ = {each.name: each.annotation for each in parameters}
        vars(gathered)["__signature__"] = inspect.Signature(parameters)
        return gathered

    return decorate


with_settings = with_settings_of(*_OPTIONS)


def _parameter(name: str) -> inspect.Parameter:
    kind, metavar, text = _OPTIONS[name]
    annotation = Annotated[kind | None, typer.Option(metavar=metavar, help=text, show_default=False)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _setting(name: str, value: Any) -> object:
    if name == "cascade_thresholds":
        return [] if value == "off" else value.split(",")
    if name == "args":
        if lacking := [entry for entry in value if "=" not in entry]:
            raise typer.BadParameter(f"{lacking[0]!r} is not KEY=VALUE.", param_hint="--args")
        return {key: _literal(text) for key, _, text in (entry.partition("=") for entry in value)}
    return value is Switch.on if name == "sandbox" else value


def _literal(text: str) -> object:
    """A number, true, false or list where JSON reads one and writes it back the same; else the text."""
    try:
        return value if json.dumps(value := json.loads(text)).replace(" ", "") == text.replace(" ", "") else text
    except ValueError:
        return text


def plain(text: str) -> str:
    """Text that can't command a terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def say(text: str = "") -> None:
    print(plain(text), flush=True)


def note(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, allow_nan=False))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns. On a terminal, the last one wraps."""
    import shutil
    import textwrap

    cells = [[" ".join(plain(_cell(value)).split()) for value in row] for row in (columns, *rows)]
    widths = [max(len(row[index]) for row in cells) for index in range(len(columns) - 1)]
    indent = sum(widths) + 2 * len(widths)
    room = shutil.get_terminal_size().columns - indent if sys.stdout.isatty() else 0
    for *first, last in cells:
        if room >= 30:
            last = ("\n" + " " * indent).join(textwrap.wrap(last, room))
        print("  ".join([*map(str.ljust, first, widths), last]).rstrip())


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
