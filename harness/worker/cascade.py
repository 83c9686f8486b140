"""OpenEvolve's contract: its results, its fitness and its cascade of stages."""

from __future__ import annotations

import math
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .verdict import BadValue, ContractError, Verdict

Outcome = tuple[dict[str, Any], dict[str, Any]]
"""Metrics and artifacts."""

_REASONS = ("error", "error_message", "stderr", "stage2_stderr", "stage3_stderr", "error_type")


def outcome_of(returned: Any) -> Outcome:
    if isinstance(returned, Mapping):
        return dict(returned), {}  # pyright: ignore[reportUnknownArgumentType]
    if isinstance(getattr(returned, "metrics", None), Mapping):
        return dict(returned.metrics), dict(getattr(returned, "artifacts", None) or {})
    raise ContractError(
        f"`evaluate` returned {type(returned).__name__}. Return a dict with `combined_score` and `correct`"
    )


def run_stages(stages: Sequence[Callable[[], Any]], thresholds: Sequence[float]) -> tuple[Outcome, list[str]]:
    """The merged outcome, and the errors that stages reported and that merging drops."""
    metrics, artifacts = outcome_of(stages[0]())
    dropped: list[str] = []
    for index, (stage, threshold) in enumerate(zip(stages[1:], thresholds), start=2):
        if not _passes(metrics, threshold):
            break
        try:
            later, more = outcome_of(stage())
        except Exception as error:
            # The earlier stages' score stands.
            traceback.print_exc()
            metrics[f"stage{index}_passed"] = 0.0
            artifacts |= {f"stage{index}_stderr": str(error), "failure_stage": f"stage{index}"}
            return (metrics, artifacts), [f"stage {index} raised {type(error).__name__}: {error}"]
        dropped = [later["error"]] if isinstance(later.get("error"), str) else []
        metrics = {
            name: value if isinstance(value, bool) else float(value)
            for source in (metrics, later)
            for name, value in source.items()
            if isinstance(value, (int, float)) and name != "error"
        }
        artifacts |= more
    return (metrics, artifacts), dropped


def verdict_of(outcome: Outcome, errors: Sequence[str] = ()) -> Verdict:
    metrics, artifacts = outcome
    values = [value for value in _numbers(metrics) if not math.isnan(value)]
    error = metrics.get("error")
    if "combined_score" not in metrics and not values and not error:
        raise BadValue("`evaluate` returned no number. Return a dict with `combined_score` and `correct`")
    score = metrics.get("combined_score", sum(values) / len(values) if values else 0.0)
    texts = [value for source in outcome for name in _REASONS if isinstance(value := source.get(name), str) and value]
    # `error: 0.0` is how OpenEvolve marks a failure, but it is also what a perfect fit reports.
    worthless = isinstance(score, (int, float)) and score == 0
    failed = any(errors) or (error and not isinstance(error, (int, float))) or error is True
    failed = failed or metrics.get("timeout") is True or (worthless and (error == 0 or bool(texts)))
    verdict = Verdict(score, metrics.get("correct", metrics.get("validity", not failed)))
    verdict.reason = next(filter(None, [*errors, *texts]), None)
    verdict.feedback = metrics.get("text_feedback")
    verdict.public = metrics
    verdict.extra = {"artifacts": artifacts}
    return verdict


def _numbers(metrics: Mapping[str, Any]) -> list[float]:
    return [float(value) for value in metrics.values() if isinstance(value, (int, float)) and type(value) is not bool]


def _passes(metrics: Mapping[str, Any], threshold: float) -> bool:
    if isinstance(score := metrics.get("combined_score"), (int, float)):
        return score >= threshold
    values = _numbers({name: value for name, value in metrics.items() if name != "error"})
    return bool(values) and sum(values) / len(values) >= threshold
