"""`auxeval evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .shared import Json, note, print_json, print_table, say, with_settings

if TYPE_CHECKING:
    from ..harness.result import Result

Evaluator = Annotated[Path, typer.Option(metavar="FILE", help="The evaluator's Python file.")]

_BETTER = {"higher_better": "higher", "lower_better": "lower", "neutral": ""}


@with_settings
def evaluate(
    program: Annotated[Path, typer.Argument(metavar="PROGRAM", help="The program's file or folder.")],
    evaluator: Evaluator,
    settings: dict[str, object],
    results_dir: Annotated[Path | None, typer.Option(metavar="DIR", help="Write metrics.json and logs here.")] = None,
    no_aux: Annotated[bool, typer.Option("--no-aux", help="Give the score alone.")] = False,
    as_json: Json = False,
) -> None:
    """Score a program, and measure its output with auxiliary metrics."""
    from ..harness.task import load_task
    from ..service.pipeline import Pipeline, Request

    task = load_task(evaluator, **settings)
    request = Request(task, program, results_dir, auxiliary=not no_aux, use_static=bool(task.settings.static))
    with Pipeline() as pipeline:
        result = pipeline.evaluate(request).result
        if as_json:
            print_json(result.model_dump(mode="json"))
        elif not result.evaluator_broke:
            _show(result, task.settings.primary_metric_name)
    for name, reason in result.auxiliary.errors.items():
        note(f"warning: {name}: {reason}")
    if result.auxiliary.source == "builtin" and not task.settings.model:
        note("These metrics are builtin. For ones written for this task, set --model or AUXEVAL_MODEL.")
    if result.failure and result.evaluator_broke:
        note(f"error: {result.failure.message}")
        raise typer.Exit(2)


def _show(result: "Result", score_name: str) -> None:
    verdict = f"incorrect ({result.failure.kind})" if result.failure else "correct"
    tests = result.stages.verification
    passed = f", {tests.passed} of {tests.total} tests passed" if tests.total else ""
    say(f"{score_name} {result.combined_score:.10g}, {verdict}{passed}")
    for insight in result.insights:
        say(insight.text)
    definitions = result.auxiliary_metric_definitions
    rows = [
        (name, value, "", "")
        for name, value in result.public_metrics.items()
        if name not in definitions and name != "combined_score" and len(str(value)) <= 40
    ]
    rows += [
        (name, result.public_metrics[name], _BETTER[definition.interpretation], definition.description)
        for name, definition in definitions.items()
        if name in result.public_metrics
    ]
    if rows:
        say()
        print_table(("metric", "value", "better", "meaning"), rows)
    if result.auxiliary.module:
        say(f"\nAuxiliary metrics: {result.auxiliary.source}, module {result.auxiliary.module}")
