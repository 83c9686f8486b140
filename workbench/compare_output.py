"""A comparison as a page and as JSON."""

from dataclasses import asdict

from ..agent import ranking
from .compare import Comparison
from .compare_calls import Spending
from .compare_results import MEASURES, Cell, Trial
from .page import PAGES, render_page


def comparison_page(comparison: Comparison) -> str:
    return render_page(
        "compare.j2",
        title="Prompt comparison",
        scripts=[(PAGES / "compare.js").read_text()],
        comparison=comparison,
        measures=MEASURES,
        spent=spent(comparison.spending),
        figures=ranking.figures,
        legend=ranking.LEGEND,
    )


def spent(spending: Spending) -> str:
    if not spending.calls:
        return "No new calls."
    unknown = f" The price of {spending.unpriced_calls} is not known." if spending.unpriced_calls else ""
    cost = "" if spending.unpriced_calls and not spending.cost else f", for ${spending.cost:.4f}"
    return f"New calls: {spending.calls}{cost}.{unknown}"


def comparison_json(comparison: Comparison) -> dict[str, object]:
    winner = comparison.conclusion.winner
    return {
        "tasks": [asdict(task) for task in comparison.tasks],
        "cells": [_cell(cell) for cell in comparison.cells],
        "winner": winner and {"template": winner.template, "template_id": winner.template_id, "model": winner.model},
        "conclusion": comparison.conclusion.text,
        "spending": asdict(comparison.spending),
        "problems": comparison.problems,
    }


def _cell(cell: Cell) -> dict[str, object]:
    spreads = {name: cell.spread(name) for name in MEASURES}
    return {
        "task": cell.task,
        "template": cell.template,
        "template_id": cell.template_id,
        "model": cell.model,
        "repeats": len(cell.finished),
        **{name: spread and spread.mean for name, spread in spreads.items()},
        "spread": {name: spread and [spread.low, spread.high] for name, spread in spreads.items()},
        "trials": [_trial(trial) for trial in cell.trials],
    }


def _trial(trial: Trial) -> dict[str, object]:
    judged = trial.judgement
    return {
        "repeat": trial.repeat,
        "outcome": trial.outcome,
        "module": judged and judged.module.id,
        "code": judged and judged.module.code,
        "error": trial.error,
        "refusals": [[asdict(refusal) for refusal in attempt.refusals] for attempt in trial.attempts],
        "verdicts": {ranked.metric: ranked.verdict for ranked in judged.verdicts} if judged else {},
    }
