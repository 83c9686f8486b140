"""A verdict on each metric, from its values over a task's history."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from ..cache.evaluations import Row
from ..harness.result import Definition
from .evidence import Evidence, History, floats
from .inference import holm
from .lineage import trace
from .screening import MIN_OUTPUTS, Column, Flaw, columns, distinct, identity, screen

Verdict = Literal["informative", "unclear", "duplicate", "constant", "failing"]
Test = Literal["correlation", "separation", "gain"]

LEVEL = 0.025
"""Half of the 1 in 20 that we promise, because the allowance for lineage is approximate."""
MIN_EFFECT = 0.1
"""Thousands of evaluations make correlations significant that are too slight to be of use."""

LEGEND = (
    "correlation: Spearman's, with the score. separation: the chance that a correct program has the higher value.\n"
    "gain: the correlation of a parent's value with its children's gain, given the parent's score.\n"
    "[ ]: 95% interval. *: holds after allowing for lineage and the number of tests. -: too little data.\n"
    "A correlation doesn't prove that feedback on a metric improves evolution."
)

_FINDINGS: dict[Test, str] = {
    "correlation": "{} values go with better scores",
    "separation": "correct programs have {} values",
    "gain": "parents with {} values have children that gain more",
}


@dataclass(frozen=True, kw_only=True)
class Ranked:
    metric: str
    verdict: Verdict
    reason: str
    outputs: int
    """The distinct outputs that the verdict rests on."""
    failure_rate: float
    too_little_data: bool = False
    duplicate_of: str | None = None
    direction_contradicted: bool = False
    correlation: Evidence | None = None
    separation: Evidence | None = None
    gain: Evidence | None = None


def rank(rows: Sequence[Row], definitions: Mapping[str, Definition]) -> list[Ranked]:
    """Judge every metric that is defined or has a value. The most useful come first."""
    kept = _oldest_first(distinct(rows))
    metrics = columns(kept, definitions)
    flaws = screen(kept, metrics)
    tested = {name: column for name, column in metrics.items() if name not in flaws or flaws[name].kind == "duplicate"}
    evidence = _evidence(rows, kept, tested)
    verdicts = [
        _judged(name, column, kept, flaws.get(name), evidence.get(name, {}), definitions.get(name))
        for name, column in metrics.items()
    ]
    return sorted(verdicts, key=lambda ranked: (get_args(Verdict).index(ranked.verdict), -_strength(ranked)))


def figures(ranked: Ranked) -> list[str]:
    """The correlation, separation and gain, as `LEGEND` explains them."""
    tests = zip(_FINDINGS, (ranked.correlation, ranked.separation, ranked.gain), strict=True)
    absent = "" if ranked.verdict in ("constant", "failing") else "-"
    return [
        f"{e.value:z.2f} [{e.low:z.2f}, {e.high:z.2f}]{'*' * _convincing(test, e)}" if e else absent
        for test, e in tests
    ]


def _oldest_first(rows: list[Row]) -> list[Row]:
    dated = all(row.evaluation.generation is not None for row in rows)
    return sorted(rows, key=lambda row: row.evaluation.generation or 0) if dated else rows


def _evidence(rows: Sequence[Row], kept: list[Row], metrics: Mapping[str, Column]) -> dict[str, dict[Test, Evidence]]:
    if len(kept) < MIN_OUTPUTS:
        return {}
    kept_ids = {identity(row): row.evaluation.id for row in kept}
    lineage = trace([row.evaluation for row in kept], {row.evaluation.id: kept_ids[identity(row)] for row in rows})
    # Enough permutations that the smallest p-value, once corrected, lies well under the level.
    history = History(kept, lineage, permutations=round(4 * len(_FINDINGS) * len(metrics) / LEVEL))
    found: list[tuple[str, Test, Evidence]] = []
    for name, column in metrics.items():
        values = floats(column)
        tests = (history.correlation(values), history.separation(values), history.gain(values))
        for test, evidence in zip(_FINDINGS, tests, strict=True):
            if evidence:
                found.append((name, test, evidence))
    result: dict[str, dict[Test, Evidence]] = {name: {} for name in metrics}
    for (name, test, evidence), p in zip(found, holm([evidence.p for _, _, evidence in found]), strict=True):
        result[name][test] = replace(evidence, p=p)
    return result


def _judged(
    name: str,
    column: Column,
    rows: Sequence[Row],
    flaw: Flaw | None,
    evidence: Mapping[Test, Evidence],
    definition: Definition | None,
) -> Ranked:
    higher: dict[Test, bool] = {test: e.adjusted > 0 for test, e in evidence.items() if _convincing(test, e)}
    values = len(column) - column.count(None)
    verdict: Verdict = flaw.kind if flaw else "informative" if higher else "unclear"
    if flaw:
        reason = flaw.reason + (_commonest_error(name, rows) if flaw.kind == "failing" else "")
    elif higher:
        reason = "; ".join(_FINDINGS[test].format("higher" if up else "lower") for test, up in higher.items())
        if not any(row.evaluation.parent_id for row in rows):
            reason += "; no parents are recorded, so kinship could explain this"
    elif evidence:
        reason = "no link to the score, correctness or gain beyond what chance and lineage explain"
    elif values < MIN_OUTPUTS:
        reason = f"too little data: {values} distinct outputs gave a value, and a verdict takes {MIN_OUTPUTS}"
    else:
        reason = "too little data: too few programs differ in score or correctness"
    declared = definition.interpretation if definition else "neutral"
    contradicted = declared != "neutral" and set(higher.values()) == {declared == "lower_better"}
    return Ranked(
        metric=name,
        verdict=verdict,
        reason=reason + f"; the data contradicts its declared direction, {declared}" * contradicted,
        outputs=len(column),
        failure_rate=1 - values / len(column) if column else 0.0,
        too_little_data=verdict == "unclear" and not evidence,
        duplicate_of=flaw.duplicate_of if flaw else None,
        direction_contradicted=contradicted,
        correlation=evidence.get("correlation"),
        separation=evidence.get("separation"),
        gain=evidence.get("gain"),
    )


def _convincing(test: Test, evidence: Evidence) -> bool:
    span = (evidence.value, evidence.low, evidence.high)
    effect, *ends = (2 * value - 1 for value in span) if test == "separation" else span
    return evidence.p <= LEVEL and abs(effect) >= MIN_EFFECT and all(end * evidence.adjusted > 0 for end in ends)


def _strength(ranked: Ranked) -> float:
    return max((abs(e.adjusted) for e in (ranked.correlation, ranked.separation, ranked.gain) if e), default=0.0)


def _commonest_error(name: str, rows: Sequence[Row]) -> str:
    errors = (row.measurement.errors for row in rows if name not in row.measurement.metrics)
    counts = Counter(message for found in errors if (message := found.get(name) or found.get("module")))
    return "".join(f" ({message[:200]})" for message, _ in counts.most_common(1))
