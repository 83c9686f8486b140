"""The text that the model which writes the next program reads."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..cache.evaluations import Measurement, Series, StoredEvaluation
from ..cache.store import Store
from ..harness.result import Definition, FailureKind, Result
from .screening import MIN_OUTPUTS, columns, distinct, rounded, screen

MAX_ADDED = 1200
"""Characters added to the evaluator's own feedback."""
WINDOW = 100
"""A run's latest measurements, from which metrics are screened."""
USUAL_SHARE = 0.9
"""A metric with one value in this share of outputs is shown only when it departs from it."""

_SHORTEST_MEANING = 40
_DIRECTIONS = {"higher_better": "higher is better", "lower_better": "lower is better", "neutral": "neutral"}
_FAILURES: dict[FailureKind, str] = {
    "invalid": "Rejected before running",
    "tests_failed": "Tests failed",
    "error": "Failed",
    "timeout": "Ran out of time",
    "memory": "Ran out of memory",
    "crashed": "Crashed",
    "tampered": "Tampered with the evaluator",
    "cancelled": "Cancelled",
    "evaluator_error": "The evaluator failed, through no fault of this program",
}


@dataclass(frozen=True)
class _Metric:
    figures: str
    meaning: str
    departs: bool

    def line(self, width: int) -> str:
        return f"{self.figures}: {_clipped(self.meaning, width)}" if self.meaning else self.figures


class Feedback:
    def __init__(self, store: Store) -> None:
        self._evaluations = store.evaluations

    def compose(
        self,
        result: Result,
        *,
        task: str,
        run: str,
        revision: str,
        measurements: Sequence[Measurement],
        primary_metric_name: str,
    ) -> str:
        """The evaluator's own feedback, the score, what failed and the metrics. Call it before storing the result."""
        best = self._evaluations.best(task, run, revision)
        metrics: list[_Metric] = []
        for measurement in measurements:
            series = self._evaluations.series(task, run, revision, measurement.module)
            metrics += self._shown(result, measurement, series, best)
        head = [_score_line(result, best, _clipped(primary_metric_name, 60))]
        head += _problems(result, MAX_ADDED // 2 - len(head[0]) if metrics else MAX_ADDED - len(head[0]) - 2)
        added = "\n".join(head)
        if metrics:
            added += "\n" + _metric_lines(metrics, MAX_ADDED - len(added) - 3)
        return f"{own}\n\n{added}" if (own := result.text_feedback.strip()) else added

    def _shown(
        self, result: Result, measurement: Measurement, series: Series | None, best: StoredEvaluation | None
    ) -> list[_Metric]:
        muted = self._muted(series, measurement) if series else {}
        of_best = self._evaluations.measurement(best, measurement.module) if best else None
        shown: list[_Metric] = []
        for name, value in measurement.metrics.items():
            best_value = of_best.metrics.get(name) if of_best else None
            usual = muted.get(name)
            departs = usual is not None and any(rounded(v) != usual for v in (value, best_value) if v is not None)
            if departs or name not in muted:
                # The pipeline adds this suffix where the evaluator uses the name itself.
                key = f"{name}_auxeval" if f"{name}_auxeval" in result.public_metrics else name
                definition = result.auxiliary_metric_definitions.get(key) or Definition(name=key)
                shown.append(_metric(key, definition, value, best_value, usual))
        return shown

    def _muted(self, series: Series, current: Measurement) -> dict[str, float | None]:
        """Screening takes milliseconds, so it is done again only when the series has grown a good deal."""
        if series.length < series.screened + min(max(5, series.screened // 20 * 5), WINDOW // 2):
            return series.muted
        rows = distinct(self._evaluations.latest(series, WINDOW))
        metrics = columns(rows, current.metrics)
        muted: dict[str, float | None] = dict.fromkeys(screen(rows, metrics))
        for name, column in metrics.items():
            counts = Counter(value for value in column if value is not None)
            for usual, count in counts.most_common(1):
                if counts.total() >= MIN_OUTPUTS and count >= USUAL_SHARE * counts.total():
                    muted[name] = usual
        self._evaluations.mute(series, muted)
        return muted


def _score_line(result: Result, best: StoredEvaluation | None, name: str) -> str:
    verdict = "correct" if result.correct else "incorrect"
    line = f"{name}: {result.combined_score!r} ({'a penalty; ' * result.penalised}the program is {verdict})."
    if best is None or result.evaluator_broke:
        return line
    earlier = f"{best.combined_score!r}{'' if best.correct else ' (incorrect)'}"
    if not result.penalised and (result.correct, result.combined_score) > (best.correct, best.combined_score):
        return f"{line} A new best: the best program until now scored {earlier}."
    return f"{line} The best program so far scores {earlier}."


def _problems(result: Result, room: int) -> list[str]:
    """The failure and the insights, a line each, in `room` characters with their line breaks."""
    lines = [_plain(f"{insight.label}: {insight.text}") for insight in result.insights]
    if failure := result.failure:
        place = f" at line {failure.line}" if failure.line else ""
        lines = [line for line, insight in zip(lines, result.insights, strict=True) if insight.text != failure.message]
        lines.insert(0, _plain(f"{_FAILURES[failure.kind]}{place}: {failure.message}"))
    kept: list[str] = []
    for index, line in enumerate(lines):
        if room < 60:
            break
        width = room - 1 - min(room // 3, sum(len(later) + 1 for later in lines[index + 1 :]))
        # The end of a long message often holds the exception.
        kept.append(line if len(line) <= width else f"{line[: width // 2]}…{line[1 - width // 2 :]}")
        room -= len(kept[-1]) + 1
    return kept


def _metric(name: str, definition: Definition, value: float, best: float | None, usual: float | None) -> _Metric:
    others = {"best program": best, "usually": usual}
    digits = _digits([rounded(number) for number in (value, best, usual) if number is not None])
    notes = [f"{label} {_number(other, digits)}" for label, other in others.items() if other is not None]
    notes.append(_DIRECTIONS[definition.interpretation])
    named = definition.name.lower().replace(" ", "_")
    meaning = definition.description or ("" if name.endswith(named) else definition.name)
    figures = f"- {_clipped(_plain(name), 80)} = {_number(value, digits)} ({'; '.join(notes)})"
    return _Metric(figures, _plain(meaning), departs=usual is not None)


def _digits(numbers: Sequence[float]) -> int:
    """Five significant digits, or as many as it takes to tell the numbers apart."""
    return next((n for n in range(5, 12) if len({f"{number:.{n}g}" for number in numbers}) == len(set(numbers))), 12)


def _number(value: float, digits: int) -> str:
    return str(int(value)) if value == int(value) and abs(value) < 1e12 else f"{value:.{digits}g}"


def _metric_lines(metrics: Sequence[_Metric], room: int) -> str:
    """As many metrics as fit with a short meaning, departures first. Their meanings then share the room left."""
    heading = "Auxiliary metrics (they describe the output, and are not part of the score):"
    room -= len(heading) + len("\n(9999 more did not fit.)")
    shown: list[_Metric] = []
    used = 0
    for metric in sorted(metrics, key=lambda metric: not metric.departs):
        used += len(metric.line(_SHORTEST_MEANING)) + 1
        if used > room:
            break
        shown.append(metric)
    width = next(
        width
        for width in (400, 240, 160, 130, 110, 90, 80, 70, 60, 50, _SHORTEST_MEANING)
        if sum(len(metric.line(width)) + 1 for metric in shown) <= room
    )
    rest = [f"({len(metrics) - len(shown)} more did not fit.)"] if len(shown) < len(metrics) else []
    return "\n".join([heading, *(metric.line(width) for metric in shown), *rest])


def _plain(text: str) -> str:
    """One line with no control characters, so that a description can't pose as another part of the feedback."""
    line = " ".join(text.split())
    return line if line.isprintable() else "".join(filter(str.isprintable, line))


def _clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1].rstrip() + "…"
