"""A task's report, as one page."""

import importlib.metadata
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from ..agent.ranking import LEGEND, figures
from .page import PAGES, render_page
from .report_data import Report


def render_report(report: Report) -> str:
    # The page needs only plotly's script, so the package is never imported.
    plotly = importlib.metadata.distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    correct = [evaluation.combined_score for evaluation in report.evaluations if evaluation.correct]
    return render_page(
        "report.j2",
        title=report.task.name,
        scripts=[Path(str(plotly)).read_text(encoding="utf-8"), (PAGES / "report.js").read_text(encoding="utf-8")],
        report=report,
        correct=len(correct),
        best=max(correct, default=None),
        points=_points(report),
        figures=figures,
        legend=LEGEND,
        date=_date,
    )


def _points(report: Report) -> dict[str, object]:
    """The evaluations by column. A history is one run under one revision of the evaluator."""
    evaluations = report.evaluations
    histories: dict[tuple[str, str], int] = {}
    history = [histories.setdefault((e.run, e.revision), len(histories)) for e in evaluations]
    dated = all(evaluation.generation is not None for evaluation in evaluations)
    seen = Counter[int]()
    places: list[int] = []
    for number in history:
        places.append(seen[number])
        seen[number] += 1
    values = {row.evaluation.number: row.measurement.metrics for row in report.rows}
    metrics = [values.get(evaluation.number, {}) for evaluation in evaluations]
    return {
        "scoreName": report.task.primary_metric_name,
        "timeName": "generation" if dated else "evaluation",
        "histories": _labels(list(histories)),
        "history": history,
        "id": [evaluation.id for evaluation in evaluations],
        "time": [evaluation.generation for evaluation in evaluations] if dated else places,
        "score": [None if evaluation.penalised else evaluation.combined_score for evaluation in evaluations],
        "correct": [int(evaluation.correct) for evaluation in evaluations],
        "failure": [evaluation.failure for evaluation in evaluations],
        "metrics": [[found.get(ranked.metric) for found in metrics] for ranked in report.verdicts],
    }


def _labels(histories: list[tuple[str, str]]) -> list[str]:
    """The end of each run's path, since reports get passed around, with the revision where a run has several."""
    revisions = Counter(run for run, _ in histories)
    return [
        ("/".join(Path(run).parts[-2:]) or "no run") + f" ({revision or 'imported'})" * (revisions[run] > 1)
        for run, revision in histories
    ]


def _date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
