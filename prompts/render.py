"""The prompt for a task: a template, filled with what is known of the task and its outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..cache.tasks import StoredTask
from .templates import Template
from .text import clipped, inert

if TYPE_CHECKING:
    from ..cache.evaluations import Sample

STRUCTURE_BUDGET = 3_000
EXAMPLE_BUDGET = 1_400
DESCRIPTION_BUDGET = 4_000
ENTRY_BUDGET = 1_500
REVIEW_BUDGET = 12_000
NAME_BUDGET = 200


@dataclass(frozen=True)
class Example:
    label: str
    score: float
    correct: bool
    text: str


def render(template: Template, task: StoredTask, samples: "Sequence[Sample]", *, policy: str, review: str = "") -> str:
    """`samples` has the best output first and the poorest second. Raises `UsageError` for a fault in the template."""
    # numpy and Jinja load only when a module has to be generated.
    from .excerpt import excerpt
    from .jinja import fill
    from .structure import describe_structure

    outputs = [sample.output.value() for sample in samples]
    metric = _bounded(task.primary_metric_name, NAME_BUDGET)
    examples = [
        Example(label, sample.combined_score, sample.correct, excerpt(output, EXAMPLE_BUDGET))
        for label, sample, output in zip(_labels(samples), samples, outputs, strict=False)
    ]
    shown = [
        f"{example.label} ({'correct' if example.correct else 'incorrect'}, {metric} = {example.score:.6g}):\n"
        + example.text
        for example in examples
    ]
    variables = {
        "task_name": _bounded(task.name, NAME_BUDGET),
        "task_description": _bounded(task.description, DESCRIPTION_BUDGET),
        "primary_metric_name": metric,
        "entry_function": _bounded(task.entry, ENTRY_BUDGET),
        "program_output_structure": describe_structure(outputs, STRUCTURE_BUDGET),
        "program_output_example": "\n\n".join(shown),
        "examples": examples,
        "policy": policy.strip(),
        "review": _bounded(review, REVIEW_BUDGET),
    }
    return fill(template, variables, attributes=list(Example.__dataclass_fields__))


def _labels(samples: "Sequence[Sample]") -> list[str]:
    if len({(sample.correct, sample.combined_score) for sample in samples[:2]}) == 2:
        return ["The best program so far", "A poor program"]
    return ["One program", "Another program"]


def _bounded(text: str, budget: int) -> str:
    return clipped(inert(text[: budget + 1].replace("\r\n", "\n").strip()), budget)


def estimated_tokens(text: str) -> int:
    """Tokenisers differ. A prompt is part prose, at 4 characters a token, and part numbers, at about 2."""
    return round(len(text) / 3)
