"""`auxeval doctor`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .shared import say, with_settings

if TYPE_CHECKING:
    from ..harness.result import Result
    from ..harness.settings import Settings
    from ..harness.task import Task


@with_settings
def doctor(
    settings: dict[str, object],
    program: Annotated[
        Path | None, typer.Argument(metavar="[PROGRAM]", help="A program that you trust: it also runs unconfined.")
    ] = None,
    evaluator: Annotated[Path | None, typer.Option(metavar="FILE", help="The program's evaluator.")] = None,
) -> None:
    """Check the sandbox, the model, and that a program scores the same plain and confined."""
    from ..harness.errors import UsageError
    from ..harness.settings import load_settings
    from ..harness.task import load_task

    if program and not evaluator:
        raise UsageError("A program needs its evaluator. Add --evaluator FILE.")
    task = load_task(evaluator, **settings) if evaluator else None
    chosen = task.settings if task else load_settings(None, settings)
    confines = _sandbox(chosen)
    healthy = _model(chosen) and confines
    if task and program and confines:
        healthy = _scores(task, program) and healthy
    if not healthy:
        raise typer.Exit(2)


def _sandbox(settings: "Settings") -> bool:
    from ..harness.sandbox import system

    if problem := system.problem():
        say(f"sandbox  unavailable: {problem}. Programs run only with --sandbox off.")
        return not settings.sandbox
    abi = system.landlock_abi()
    signals = "Landlock" if abi >= system.SCOPED_ABI else "seccomp"
    say(f"sandbox  files by Landlock {abi}; network and system calls by seccomp; signals by {signals}")
    if not settings.sandbox:
        say("         switched off by the `sandbox` setting")
    return True


def _model(settings: "Settings") -> bool:
    from ..agent.models import Message, load_model

    if not settings.model:
        say("model    none set, so metrics are builtin. Set --model or AUXEVAL_MODEL.")
        return True
    call = load_model(settings.model, settings.base_url).ask([Message("user", "Reply with the one word: ready")])
    say(f"model    {call.error}" if call.error else f"model    {settings.model} answered in {call.seconds:.1f} s")
    return call.error is None


def _scores(task: "Task", program: Path) -> bool:
    from ..harness.diagnosis import diagnose

    found = diagnose(task, program)
    say(f"plain    {'; '.join(dict.fromkeys(map(_verdict, found.plain)))}")
    say(f"confined {_verdict(found.confined)}")
    if found.agrees and found.confined.evaluator_broke:
        say("The evaluator fails with or without the sandbox. Mend the evaluator.")
        return False
    if found.agrees:
        exact = len(found.plain) == 1
        say("The scores are the same." if exact else "The score varies between runs, and the sandbox adds no gap.")
    elif found.cure:
        say(f"The scores differ. They agree with these settings added to {task.folder / 'auxeval.toml'}:")
        for name, value in found.cure.items():
            say(f"    {name} = {json.dumps(value, ensure_ascii=False)}")
    else:
        say("The scores differ, and no refusal explains it. Try the settings `env`, `read`, `write` and `network`.")
    return found.agrees


def _verdict(result: "Result") -> str:
    return f"{result.combined_score:.10g}, " + (result.failure.message if result.failure else "correct")
