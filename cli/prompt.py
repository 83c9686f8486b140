"""`auxeval prompt`."""

import signal
from collections.abc import Generator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .shared import Json, note, print_json, print_table, say, with_settings, with_settings_of

if TYPE_CHECKING:
    from ..cache.evaluations import Sample
    from ..cache.tasks import StoredTask
    from ..harness.task import Task
    from ..workbench.compare import Comparison, Estimate

DEFAULT_MAX_COST = 5.0

app = typer.Typer(help="See the prompt, and compare templates and models.", no_args_is_help=True)


@app.command()
def show(template: Annotated[str, typer.Argument(metavar="NAME|FILE", help="The template.")] = "default") -> None:
    """Print a template's source, to copy and edit."""
    from ..prompts.templates import builtin_names, load_template

    loaded = load_template(template)
    say(loaded.sources[loaded.path].rstrip("\n"))
    note(f"Template {loaded.name} ({loaded.id}). The built-in ones are {', '.join(builtin_names())}.")


@app.command()
@with_settings
def render(
    settings: dict[str, object],
    programs: Annotated[
        list[Path] | None, typer.Argument(metavar="[PROGRAM]...", help="Programs to run for their outputs.")
    ] = None,
    evaluator: Annotated[Path | None, typer.Option(metavar="FILE", help="The programs' evaluator.")] = None,
) -> None:
    """Print the prompt for a task's stored outputs, or for programs and their evaluator. It calls no model."""
    from dataclasses import replace

    from ..agent.policy import SUMMARY
    from ..cache.store import Store
    from ..harness.errors import UsageError
    from ..harness.settings import load_settings
    from ..harness.task import load_task
    from ..prompts import render as rendering
    from ..prompts.templates import load_template

    if programs and evaluator:
        task = load_task(evaluator, **settings)
        template = load_template(task.settings.template)
        stored, samples = _evaluated(task, programs)
    elif "task" in settings and not programs and not evaluator:
        from ..workbench.compare import stored_samples

        with Store() as store:
            stored = store.tasks.get(str(settings["task"]))
            samples = stored_samples(store, stored.name)
        chosen = load_settings(Path(stored.evaluator).parent if stored.evaluator else None, settings)
        template = load_template(chosen.template)
        stored = replace(stored, description=chosen.description or stored.description)
        if "primary_metric_name" in settings:
            stored = replace(stored, primary_metric_name=chosen.primary_metric_name)
    else:
        raise UsageError("Give --task NAME for a task's stored outputs, or PROGRAM and --evaluator FILE.")
    prompt = rendering.render(template, stored, samples, policy=SUMMARY)
    say(prompt)
    note(
        f"Template {template.name} ({template.id}): {len(prompt):,} characters, "
        f"about {rendering.estimated_tokens(prompt):,} tokens."
    )


def _evaluated(task: "Task", programs: list[Path]) -> "tuple[StoredTask, list[Sample]]":
    """The task and samples that a live run would have after these programs, from a store that is thrown away."""
    from tempfile import TemporaryDirectory

    from ..harness.errors import UsageError
    from ..service.pipeline import Pipeline, Request

    with TemporaryDirectory() as home, Pipeline(Path(home)) as pipeline:
        evaluations = [pipeline.evaluate(Request(task, program, auxiliary=False)) for program in programs]
        name, failure = evaluations[0].task, evaluations[0].result.failure
        if not (samples := pipeline.store.evaluations.samples(name)):
            why = f" {failure.message}" if failure else ""
            raise UsageError(f"{programs[0]} gave no output to describe. Choose a program that runs.{why}")
        return pipeline.store.tasks.get(name), samples


@app.command()
@with_settings_of("base_url", "sandbox")
def compare(
    settings: dict[str, object],
    task: Annotated[list[str], typer.Option(metavar="NAME", help="A task with stored outputs. Repeatable.")],
    template: Annotated[
        list[str] | None, typer.Option(metavar="NAME|FILE", help="Repeatable. [default: the built-in ones]")
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeatable. [default: AUXEVAL_MODEL]")
    ] = None,
    repeats: Annotated[int, typer.Option(metavar="N", ge=1, le=100, help="Generations in each cell.")] = 5,
    concurrency: Annotated[int, typer.Option(metavar="N", ge=1, le=64, help="Generations at once.")] = 8,
    max_cost: Annotated[
        float | None, typer.Option(metavar="USD", ge=0, help=f"The cap on new calls. [default: {DEFAULT_MAX_COST:g}]")
    ] = None,
    max_calls: Annotated[int | None, typer.Option(metavar="N", ge=0, help="The most new calls to make.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Give the estimate, and call no model.")] = False,
    require: Annotated[
        list[str] | None,
        typer.Option(
            metavar="BOUND", help="Exit with 1 unless every cell keeps it, as in 'accepted>=0.8'. Repeatable."
        ),
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page that works offline.")] = None,
    as_json: Json = False,
) -> None:
    """Generate modules for each template, task and model, and judge them on the stored outputs."""
    from dataclasses import asdict

    from ..agent.models import load_model
    from ..agent.runner import Runner
    from ..cache.store import Store
    from ..harness.errors import UsageError
    from ..harness.sandbox.workers import Workers
    from ..harness.settings import load_settings
    from ..prompts.templates import builtin_names, load_template
    from ..workbench.compare import Plan
    from ..workbench.compare_calls import Caller
    from ..workbench.compare_output import comparison_json, comparison_page
    from ..workbench.compare_results import Requirement
    from ..workbench.page import write_page
    from .progress import tracked

    chosen = load_settings(None, settings)
    if not (names := model or [name for name in [chosen.model] if name]):
        raise UsageError("There is no model to ask. Give --model NAME, or set AUXEVAL_MODEL.")
    models = [load_model(name, chosen.base_url) for name in names]
    templates = [load_template(name) for name in template or builtin_names()]
    requirements = [Requirement.parse(text) for text in require or []]
    if html and html.is_dir():
        raise UsageError(f"{html} is a folder. Give --html the name of a file.")
    cap = DEFAULT_MAX_COST if max_cost is None else max_cost
    with Store() as store, Workers() as workers, Runner(workers, sandbox=chosen.sandbox) as runner:
        caller = Caller(store.calls, base_url=chosen.base_url, max_cost=cap, max_calls=max_calls)
        plan = Plan(store, caller, tasks=task, templates=templates, models=models, repeats=repeats)
        estimate = plan.estimate()
        _announce(estimate, cap)
        if dry_run:
            return print_json(asdict(estimate)) if as_json else None
        if estimate.unpriced and max_cost is not None and not chosen.base_url:
            raise UsageError("--max-cost can't hold without a price. Set AUXEVAL_PRICES, or use --max-calls.")
        with closing(plan.run(runner, concurrency)) as trials, _interruptible():
            for _ in tracked(trials, estimate.trials, "Comparing"):
                pass
    comparison = plan.result()
    unmet = [line for requirement in requirements for line in requirement.unmet(comparison.cells)]
    if as_json:
        print_json(comparison_json(comparison) | {"unmet": unmet})
    else:
        _print(comparison)
    if html:
        write_page(html, comparison_page(comparison))
        note(f"Wrote {html}.")
    for line in unmet:
        note(f"unmet: {line}")
    for problem in comparison.problems:
        note(f"error: {problem}")
    raise typer.Exit(2 if comparison.problems else 1 if unmet else 0)


@contextmanager
def _interruptible() -> Generator[None]:
    """The first Ctrl-C waits for the replies that are already paid for. The second doesn't."""

    def interrupted(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        note("Stopping after the calls under way; Ctrl-C again drops them. Run the same command to go on.")
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupted)
    yield


def _announce(estimate: "Estimate", cap: float) -> None:
    from ..workbench.compare import ASSUMED_REPLY_TOKENS

    text = f"Estimate: {estimate.trials} generations, of which {estimate.calls} need a new call"
    if estimate.calls:
        text += f", with about {estimate.input_tokens:,} input tokens in all"
    if estimate.cost:
        text += f". That is about ${estimate.cost:.2f} at {ASSUMED_REPLY_TOKENS:,} tokens a reply, before repairs"
        text += f"; the cap is ${cap:g}"
    note(f"{text}.")
    for name in estimate.unpriced:
        note(f"warning: {name} has no known price, so only --max-calls caps it. AUXEVAL_PRICES can give one.")


def _print(comparison: "Comparison") -> None:
    from ..workbench.compare_output import spent
    from ..workbench.compare_results import MEASURES

    for task in comparison.tasks:
        say(f"{task.task}: {task.outputs:,} distinct outputs, {task.unseen:,} unseen. Means over repeats (range).\n")
        cells = [cell for cell in comparison.cells if cell.task == task.task]
        rows = [
            [
                cell.template,
                cell.model,
                *(f"{mean} ({ends})" if ends else mean for mean, ends in map(cell.figure, MEASURES)),
            ]
            for cell in cells
        ]
        print_table(["template", "model", *(measure.heading for measure in MEASURES.values())], rows)
        say()
        for cell in cells:
            if refused := cell.commonest_refusal():
                say(f"{cell.contender} was refused most often for: {refused}")
    say(comparison.conclusion.text)
    say(spent(comparison.spending))
