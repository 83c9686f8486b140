"""Finding metrics that fail, never move or repeat another. Live runs call this, so it imports nothing heavy."""

import itertools
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ..cache.evaluations import Row
from ..harness.result import AUX_PREFIX

MIN_OUTPUTS = 20
"""Distinct outputs that it takes to call a metric constant, duplicate or informative."""
MIN_FAILURES = 5
FAILING_SHARE = 0.5
DUPLICATE_CORRELATION = 0.98
SCORE = "combined_score"

Column = Sequence[float | None]
"""One metric's value in each row, or None where it gave none."""


@dataclass(frozen=True)
class Flaw:
    kind: Literal["failing", "constant", "duplicate"]
    reason: str
    duplicate_of: str | None = None


def rounded(value: float) -> float:
    """A value without its rounding noise, so that 0.1 + 0.2 ties with 0.3 and 1e-17 with 0."""
    return 0.0 if abs(value) < 1e-14 else float(f"{value:.12g}")


def identity(row: Row) -> object:
    """What a row shares with its repeats, which are no new evidence: the output and the verdict on it."""
    evaluation = row.evaluation
    return evaluation.output or evaluation.id, evaluation.revision, evaluation.combined_score, evaluation.correct


def distinct(rows: Iterable[Row]) -> list[Row]:
    """The rows without their repeats."""
    first: dict[object, Row] = {}
    for row in rows:
        first.setdefault(identity(row), row)
    return list(first.values())


def columns(rows: Sequence[Row], declared: Iterable[str] = ()) -> dict[str, Column]:
    """The values of every metric that was declared or that a row names."""
    failed = (name for row in rows for name in row.measurement.errors if name.startswith(AUX_PREFIX))
    names = dict.fromkeys(itertools.chain(declared, *(row.measurement.metrics for row in rows), failed))
    return {
        name: [None if (value := row.measurement.metrics.get(name)) is None else rounded(value) for row in rows]
        for name in names
    }


def scores(rows: Sequence[Row]) -> Column:
    """The scores that say how good a program is. An incorrect one's is often a stand-in, such as 0."""
    enough = sum(row.evaluation.correct for row in rows) >= MIN_OUTPUTS
    return [
        rounded(evaluation.combined_score) if not evaluation.penalised and (evaluation.correct or not enough) else None
        for evaluation in (row.evaluation for row in rows)
    ]


def _ranks(values: Sequence[float]) -> list[float]:
    """Each value's place between -0.5 and 0.5. Equal values share the middle of their places."""
    places: dict[float, float] = {}
    below = 0
    for value, count in sorted(Counter(values).items()):
        places[value] = (below + count / 2) / len(values) - 0.5
        below += count
    return [places[value] for value in values]


def screen(rows: Sequence[Row], metrics: Mapping[str, Column]) -> dict[str, Flaw]:
    """The flaws that distinct `rows` suffice to show, by metric. `metrics` holds their columns."""
    flaws = {name: flaw for name, column in metrics.items() if (flaw := _failing(rows, column) or _constant(column))}
    if len(rows) < MIN_OUTPUTS:
        return flaws
    # Scores from before and after an edit to the evaluator can't be compared.
    revision = statistics.mode(row.evaluation.revision for row in rows)
    score = [
        value if row.evaluation.revision == revision else None for row, value in zip(rows, scores(rows), strict=True)
    ]
    rest = [name for name in metrics if name not in flaws]
    rest.sort(key=lambda name: (metrics[name].count(None), -round(_likeness(_pairs(metrics[name], score)), 6)))
    kept: dict[str, Column] = {SCORE: score}
    for name in rest:
        if original := next((other for other in kept if _repeats(metrics[name], kept[other])), None):
            what = "the score" if original == SCORE else original
            flaws[name] = Flaw("duplicate", f"orders the programs as {what} does, or in reverse", original)
        else:
            kept[name] = metrics[name]
    return flaws


def _failing(rows: Sequence[Row], column: Column) -> Flaw | None:
    # A metric is not to blame for the malformed outputs of incorrect programs.
    of_correct = [value for row, value in zip(rows, column, strict=True) if row.evaluation.correct]
    judged, kind = (of_correct, "correct outputs") if len(of_correct) >= MIN_FAILURES else (column, "outputs")
    failures = judged.count(None)
    if failures >= max(MIN_FAILURES, FAILING_SHARE * len(judged)):
        return Flaw("failing", f"gave no value for {failures:,} of {len(judged):,} {kind}")
    return None


def _constant(column: Column) -> Flaw | None:
    values = [value for value in column if value is not None]
    if len(values) >= MIN_OUTPUTS and len(set(values)) == 1:
        return Flaw("constant", f"is {values[0]:.6g} for all {len(values):,} outputs")
    return None


def _pairs(first: Column, second: Column) -> list[tuple[float, float]]:
    return [(a, b) for a, b in zip(first, second, strict=True) if a is not None and b is not None]


def _likeness(pairs: Iterable[tuple[float, float]]) -> float:
    """The size of the rank correlation over distinct pairs: a shared mass of zeros doesn't make two metrics alike."""
    unique = set(pairs)
    try:
        return abs(statistics.correlation(_ranks([a for a, _ in unique]), _ranks([b for _, b in unique])))
    except statistics.StatisticsError:
        return 0.0


def _repeats(first: Column, second: Column) -> bool:
    # A glance at a few rows rules out most pairs of metrics.
    step = max(1, len(first) // 16)
    glance = set(_pairs(first[::step], second[::step]))
    if len(glance) >= 10 and _likeness(glance) < 0.7:
        return False
    pairs = _pairs(first, second)
    return (
        len(pairs) >= MIN_OUTPUTS
        and len(pairs) - max(Counter(pairs).values()) >= MIN_OUTPUTS // 2
        and _likeness(pairs) >= DUPLICATE_CORRELATION
    )
