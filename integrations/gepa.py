"""GEPA: an evaluator for `optimize_anything`."""

import uuid
from collections.abc import Mapping
from pathlib import Path

from pydantic import JsonValue

from ..harness.errors import UsageError
from .inline import InlineEvaluator


class Evaluator(InlineEvaluator):
    """Scores a candidate with an evaluator file, and gives the feedback as side information. One object is one run.

    A candidate is a program's text, which is saved as `main`, or a dict of file names and their texts.
    `incorrect_score` replaces the score that the evaluator gave an incorrect program.
    """

    def __init__(
        self,
        evaluator: Path | str,
        *,
        main: str = "main.py",
        run: str | None = None,
        incorrect_score: float | None = None,
        **settings: object,
    ) -> None:
        super().__init__(evaluator, settings, incorrect_score)
        self._main = main
        self._run = run or f"gepa-{uuid.uuid4().hex[:8]}"

    def __call__(
        self, candidate: str | Mapping[str, str], example: object = None
    ) -> tuple[float, dict[str, JsonValue]]:
        if example is not None:
            raise UsageError("An evaluator file scores a whole program, not one example. Give GEPA no dataset.")
        evaluation = self.evaluate_files(self._files(candidate), self._main, run=self._run)
        result = evaluation.result
        # No "scores" key: GEPA would select on it.
        side_info: dict[str, JsonValue] = {"Feedback": result.text_feedback}
        auxiliary = result.auxiliary_metric_definitions
        if own := {name: value for name, value in result.public_metrics.items() if name not in auxiliary}:
            side_info["Metrics"] = own
        if not result.correct and evaluation.log:
            side_info["Log"] = evaluation.log
        return self.score(result), side_info

    def _files(self, candidate: str | Mapping[str, str]) -> Mapping[str, str]:
        if isinstance(candidate, str):
            return {self._main: candidate}
        # A lone part has a name such as "code", which is no file's.
        return {self._main: next(iter(candidate.values()))} if len(candidate) == 1 else candidate
