"""`auxeval metrics`: a task's metric modules."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .shared import Json, TaskName, note, print_json, print_table, say, with_settings_of

if TYPE_CHECKING:
    from ..agent.refresh import Standing
    from ..cache.modules import Module
    from ..cache.store import Store

app = typer.Typer(help="List, show, pin, export, refresh and rank a task's metric modules.", no_args_is_help=True)

_VERSION_HELP = "A version's id, or its start. By default, the live module."
Version = Annotated[str | None, typer.Argument(metavar="[ID]", help=_VERSION_HELP, show_default=False)]
VersionOption = Annotated[str | None, typer.Option("--module", metavar="ID", help="The same as the argument.")]


@app.command("list")
def list_(
    task: Annotated[str | None, typer.Option(metavar="NAME", help="One task. By default, all.")] = None,
    as_json: Json = False,
) -> None:
    """List the stored versions, oldest first."""
    import time

    from ..cache.store import Store

    with Store() as store:
        tasks = [store.tasks.get(task)] if task else store.tasks.all()
        found = [
            (each.name, module, _states(store, each.name, module))
            for each in tasks
            for module in store.modules.all(each.name)
        ]
    if as_json:
        for name, module, states in found:
            print_json(_record(name, module, states))
    elif found:
        print_table(
            ["task", "module", "state", "origin", "metrics", "created", "template", "model"],
            (
                [
                    *(name, module.id, ", ".join(states), module.origin, len(module.definitions)),
                    *(time.strftime("%Y-%m-%d %H:%M", time.localtime(module.created)), module.template, module.model),
                ]
                for name, module, states in found
            ),
        )
    else:
        note(f"The store in {store.home} has no metric modules{' for this task' * bool(task)}. Evaluate a program.")


@app.command()
def show(task: TaskName, version: Version = None, module: VersionOption = None, as_json: Json = False) -> None:
    """Show a version's metrics and code."""
    from ..agent.resolve import stored_module
    from ..cache.store import Store

    with Store() as store:
        found = stored_module(store, task, version or module)
        states = _states(store, task, found)
    if as_json:
        print_json(_record(task, found, states) | {"code": found.code})
        return
    facts = [*states, found.origin, found.model and f"by {found.model}", found.template and f"from {found.template}"]
    say(f"Module {found.id} of {task}: {', '.join(filter(None, facts))}\n")
    if found.definitions:
        rows = ([name, each.interpretation, each.description] for name, each in found.definitions.items())
        print_table(["metric", "interpretation", "description"], rows)
        say()
    say(found.code.rstrip())


@app.command()
@with_settings_of("sandbox")
def pin(
    task: TaskName,
    version: Annotated[
        str | None, typer.Argument(metavar="[ID|FILE]", help=f"{_VERSION_HELP} Or a file.", show_default=False)
    ] = None,
    module: VersionOption = None,
    off: Annotated[bool, typer.Option("--off", help="Release the pinned version.")] = False,
    *,
    settings: dict[str, object],
) -> None:
    """Use one version for every evaluation of a task, whatever the model and template."""
    from ..agent.resolve import resolve_module
    from ..agent.runner import Runner
    from ..cache.modules import PINNED, Holder
    from ..cache.store import Store
    from ..harness.sandbox.workers import Workers

    if off and (version or module):
        raise typer.BadParameter("it releases whichever version is pinned, so name none.", param_hint="--off")
    with (
        Store() as store,
        Workers() as workers,
        Runner(workers, sandbox=settings.get("sandbox") is not False) as runner,
    ):
        store.tasks.get(task)
        if off:
            store.modules.release(task)
            say(f"No version of {task} is pinned.")
        else:
            pinned = store.modules.add(task, resolve_module(store, runner, task, version or module))
            store.modules.assign(task, Holder(pinned.id), PINNED)
            say(f"Pinned {task} to module {pinned.id}.")
        if file := _pinned_file(store, task):
            note(f"{file} is used in place of any stored version for as long as it is there.")


@app.command()
def export(
    task: TaskName,
    version: Version = None,
    module: VersionOption = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default, standard output.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that holds something else.")] = False,
) -> None:
    """Write a version as a Python file, to edit, to pin, or to use on another machine."""
    import sys

    from ..agent.resolve import stored_module
    from ..cache.store import Store
    from ..harness.errors import UsageError
    from ..harness.files import write_atomic

    with Store() as store:
        found = stored_module(store, task, version or module)
    content = found.code.encode()
    if output is None and sys.stdout.isatty():
        say(found.code.rstrip())
    elif output is None:
        sys.stdout.buffer.write(content)
    else:
        try:
            if output.is_file() and not force and output.read_bytes() != content:
                raise UsageError(f"{output} holds something else. Name another file, or replace it with --force.")
            write_atomic(output, content)
        except OSError as error:
            raise UsageError(f"Can't write {output}: {error.strerror}. Name a file in an existing folder.") from error
        say(f"Wrote module {found.id} to {output}.")


@app.command()
@with_settings_of("model", "base_url", "template", "max_calls", "sandbox")
def refresh(task: TaskName, as_json: Json = False, *, settings: dict[str, object]) -> None:
    """Ask the model for a new version. It takes over if it does better on the stored outputs."""
    from ..agent import refresh as refreshing
    from ..agent.authoring import Recipe
    from ..agent.runner import Runner
    from ..cache.store import Store
    from ..harness.errors import UsageError
    from ..harness.sandbox.workers import Workers
    from ..harness.settings import load_settings

    with Store() as store, Workers() as workers:
        stored = store.tasks.get(task)
        if file := _pinned_file(store, task):
            raise UsageError(f"{file} is pinned, and a pinned module never changes. Move it away first.")
        chosen = load_settings(Path(stored.evaluator).parent if stored.evaluator else None, settings)
        if not chosen.model:
            raise UsageError("A refresh needs a model. Give --model NAME, or set AUXEVAL_MODEL.")
        with Runner(workers, sandbox=chosen.sandbox) as runner:
            done = refreshing.refresh(store, runner, stored, Recipe.of(chosen.model, chosen))
    if as_json:
        print_json({"took_over": done.took_over, "old": _verdicts(done.old), "new": _verdicts(done.new)})
        return
    print_table(
        ["version", "module", "metric", "verdict", "reason"],
        (
            [label, standing.module.id, each.metric, each.verdict, each.reason]
            for label, standing in (("old", done.old), ("new", done.new))
            if standing
            for each in standing.ranked
        ),
    )
    if done.took_over or not done.old:
        say(f"\nModule {done.new.module.id} takes over.")
    else:
        say(f"\nModule {done.old.module.id} stays: the new version did no better on the stored outputs.")


def _verdicts(standing: "Standing | None") -> dict[str, object] | None:
    return standing and {
        "module": standing.module.id,
        "verdicts": {each.metric: each.verdict for each in standing.ranked},
    }


def _pinned_file(store: "Store", task: str) -> Path | None:
    from ..agent.resolve import pinned_file

    evaluator = store.tasks.get(task).evaluator
    return pinned_file(Path(evaluator).parent) if evaluator else None


def _states(store: "Store", task: str, module: "Module") -> list[str]:
    from ..cache.modules import PINNED

    held = {role: holder for role, holder in store.modules.roles(task).items() if holder.module == module.id}
    states = {
        "live": store.modules.live(task) == module,
        "pinned": PINNED in held,
        "provisional": any(holder.provisional for holder in held.values()),
    }
    return [state for state, holds in states.items() if holds]


def _record(task: str, module: "Module", states: list[str]) -> dict[str, object]:
    return {
        "task": task,
        "id": module.id,
        **{state: state in states for state in ("live", "pinned", "provisional")},
        "origin": module.origin,
        "model": module.model,
        "template": module.template,
        "created": module.created,
        "definitions": {name: definition.model_dump() for name, definition in module.definitions.items()},
    }
