"""AlphaEvolve: the `evaluator_function` of its Python client, and the evaluator of its command line."""

import argparse
import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from pydantic import BaseModel, Field, ValidationError

from ..harness.errors import UsageError
from ..harness.files import write_atomic
from ..service.pipeline import Evaluation
from .inline import InlineEvaluator

MAX_INSIGHT_CHARACTERS = 2000
"""For all insights together."""
MAIN_FILE = "initial_program.py"
_DEFAULT_RUN = "alphaevolve"
_SHORTEST_LOG = 200


class Score(TypedDict):
    metric: str
    score: float


class Insight(TypedDict):
    label: str
    text: str


class Reply(TypedDict):
    scores: dict[str, list[Score]]
    insights: dict[str, list[Insight]]


class _File(BaseModel):
    path: str
    content: str = ""
    """The API's JSON leaves out an empty string."""


class _Content(BaseModel):
    files: list[_File] = Field(min_length=1)


class _Program(BaseModel):
    name: str = ""
    content: _Content
    parents: list[str] | None = Field(default=None, alias="parentPrograms")


class EvaluatorFunction(InlineEvaluator):
    def __init__(
        self,
        evaluator: Path | str,
        metric: str,
        main: str | None,
        incorrect_score: float | None,
        settings: Mapping[str, object],
        home: Path | None = None,
    ) -> None:
        super().__init__(evaluator, settings, incorrect_score, home)
        self._metric = metric
        self._main = main
        self._ids: dict[str, str] = {}

    def __call__(self, program: Mapping[str, Any]) -> Reply:
        try:
            candidate = _Program.model_validate(program)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise UsageError(
                f"A program needs content.files, a list of {{path, content}}. {place}: {problem['msg']}."
            ) from None
        files = {file.path: file.content for file in candidate.content.files}
        evaluation = self.evaluate_files(
            files,
            self._main or (MAIN_FILE if MAIN_FILE in files else next(iter(files))),
            run=candidate.name.rpartition("/alphaEvolvePrograms/")[0] or _DEFAULT_RUN,
            parent_id=self._ids.get(candidate.parents[0]) if candidate.parents else None,
        )
        self._ids[candidate.name] = evaluation.id
        return Reply(scores={"scores": self.scores(evaluation)}, insights={"insights": _insights(evaluation)})

    def scores(self, evaluation: Evaluation) -> list[Score]:
        """One alone: AlphaEvolve maximises every score that it gets."""
        return [Score(metric=self._metric, score=self.score(evaluation.result))]


def evaluator_function(
    evaluator: Path | str,
    *,
    metric: str = "score",
    main: str | None = None,
    incorrect_score: float | None = None,
    **settings: object,
) -> EvaluatorFunction:
    """What `AlphaEvolveExperiment` takes as its `evaluator_function`.

    `metric` names the score, as the experiment's first program does. `main` is the file that the evaluator gets,
    by default initial_program.py or else the first; "." gives it the folder. `incorrect_score` replaces the score
    that the evaluator gave an incorrect program.
    """
    return EvaluatorFunction(evaluator, metric, main, incorrect_score, settings)


def command_line(
    evaluator: Path | str,
    *,
    metric: str = "score",
    main: str = MAIN_FILE,
    incorrect_score: float | None = None,
    arguments: Sequence[str] | None = None,
    **settings: object,
) -> None:
    """Be the script that AlphaEvolve's command line runs. It runs a copy elsewhere, so `evaluator` is absolute."""
    parser = argparse.ArgumentParser(description="Evaluate a program for AlphaEvolve, with auxiliary metrics.")
    parser.add_argument("--output-file", type=Path, required=True)
    parser.add_argument("--program-dir", type=Path, required=True)
    parser.add_argument("--run", default=_DEFAULT_RUN, help="the experiment's name: best values stay within it")
    given = parser.parse_args(arguments)
    path = Path(evaluator).expanduser()
    try:
        if not path.is_absolute():
            raise UsageError(f"Give the evaluator {evaluator} by its absolute path: this script runs as a copy.")
        # The working directory is new for each program. A store there would ask the model every time.
        home = None if os.environ.get("AUXEVAL_HOME") else path.parent / ".auxeval"
        function = EvaluatorFunction(path, metric, main, incorrect_score, settings, home)
        evaluation = function.evaluate_path((given.program_dir / main).resolve(), run=given.run)
    except UsageError as error:
        print(error, file=sys.stderr)
        raise SystemExit(2) from None
    reply = {"scores": function.scores(evaluation), "insights": _insights(evaluation)}
    write_atomic(given.output_file, json.dumps(reply, allow_nan=False))


def _insights(evaluation: Evaluation) -> list[Insight]:
    result = evaluation.result
    insights = [Insight(label="feedback", text=_shortened(result.text_feedback, MAX_INSIGHT_CHARACTERS))]
    room = MAX_INSIGHT_CHARACTERS - len(insights[0]["text"])
    if not result.correct and evaluation.log and room >= _SHORTEST_LOG:
        insights.append(Insight(label="log", text=_shortened(evaluation.log, room)))
    return insights


def _shortened(text: str, room: int) -> str:
    """Most of the room goes to the end, where the metrics of a feedback and the exception of a log stand."""
    head = room // 3
    return text if len(text) <= room else f"{text[:head]}…{text[head + 1 - room :]}"
