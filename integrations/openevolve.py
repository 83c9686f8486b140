"""OpenEvolve: a wrapper that makes an evaluator file of two lines."""

import atexit
import importlib
import inspect
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any

from pydantic import JsonValue, TypeAdapter

from ..harness.errors import UsageError, nearest
from ..harness.result import AUX_PREFIX
from ..service.pipeline import Evaluation, Request
from .backend import Backend, EngineTask, RunStopped, stop_message

_BUILT_IN_DIMENSIONS = ("complexity", "diversity", "score")
_STAGES = ("evaluate_stage1", "evaluate_stage2", "evaluate_stage3")

_RUN_VARIABLE = "AUXEVAL_OPENEVOLVE_RUN"
"""Its workers know neither the run's folder nor the dimensions, but they get the first process's environment."""
_RUN = TypeAdapter(tuple[str, list[str]])

# OpenEvolve may load the wrapper again for each program, so the warm workers belong to the process.
_backend = Backend()
atexit.register(_backend.close)
# A fork must not inherit an open SQLite connection, or pipes to workers that are not its own.
os.register_at_fork(before=_backend.close, after_in_child=_backend.disown)


def wrap(evaluator: Path | str, **settings: object) -> Callable[..., Any]:
    """The `evaluate` for a wrapper file. A relative `evaluator` starts at that file's folder.

    The cascade, the time limit and the feature dimensions are those of the run that loads the file.
    """
    frames = list(_callers())
    wrapper = Path(frames[0].f_globals.get("__file__", "")).resolve()
    path = ((wrapper.parent if wrapper.is_file() else wrapper) / evaluator).resolve()
    if path == wrapper:
        raise UsageError(f"{wrapper} wraps itself. Keep your evaluator as it is, and put the two lines in a new file.")
    if controller := _owner(frames, "openevolve.controller"):
        run = (str(Path(controller.output_dir).resolve()), controller.config.database.feature_dimensions)
        os.environ[_RUN_VARIABLE] = _RUN.dump_json(run).decode()
    engine = _owner(frames, "openevolve.evaluator")
    config = engine.config if engine else importlib.import_module("openevolve.config").EvaluatorConfig()
    cascade = tuple(config.cascade_thresholds) if config.cascade_evaluation else ()
    task = EngineTask(path, {"cascade_thresholds": cascade if engine else None} | settings, _limit(path, config))
    if engine:
        # The harness runs the stages and keeps the time. OpenEvolve's clock would count the wait for a module.
        engine.config = replace(config, cascade_evaluation=False, timeout=None)
    folder, dimensions = _RUN.validate_json(os.environ.get(_RUN_VARIABLE, '["", []]'))
    if engine and engine.database:
        dimensions = list(engine.database.config.feature_dimensions)
    return _Wrapper(task, Path(folder) if folder else None, dimensions, config.use_llm_feedback).evaluate


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        if frame.f_globals is not globals():
            yield frame
        frame = frame.f_back


def _owner(frames: list[FrameType], module: str) -> Any:
    """The object of OpenEvolve's that is loading the wrapper. It hands an evaluator none of its configuration."""
    return next((frame.f_locals.get("self") for frame in frames if frame.f_globals.get("__name__") == module), None)


def _limit(evaluator: Path, config: Any) -> dict[str, object]:
    """OpenEvolve gives each stage the whole time limit."""
    if not config.timeout:
        return {}
    source = EngineTask(evaluator, {}).load().source
    stages = sum(stage.encode() in source for stage in _STAGES) if config.cascade_evaluation else 0
    return {"timeout": config.timeout * max(1, stages)}


class _Wrapper:
    def __init__(self, task: EngineTask, root: Path | None, dimensions: list[str], judged: bool) -> None:
        self._task = task
        self._root = root
        self._dimensions = dimensions
        self._judged = judged
        self._latest: dict[str, JsonValue] = {}

    def evaluate(self, program_path: str, **args: object) -> Any:
        try:
            task = self._task.load(**{"args": args} if args else {})
            evaluation = _backend.evaluate(Request(task=task, program=Path(program_path), experiment_root=self._root))
        except UsageError as fault:
            raise RunStopped(stop_message(fault)) from None
        metrics = self._metrics(evaluation)
        feedback = evaluation.result.text_feedback
        if unmeasured := self._fill_dimensions(metrics, evaluation):
            feedback += f"\nNot measured for this program, so the value shown is a stand-in: {', '.join(unmeasured)}."
        own = evaluation.record.get("artifacts")
        artifacts = dict(own) if isinstance(own, dict) else {}
        artifacts["auxeval_feedback"] = feedback
        if not evaluation.result.correct and evaluation.log:
            artifacts["auxeval_log"] = evaluation.log
        return importlib.import_module("openevolve.evaluation_result").EvaluationResult(metrics, artifacts)

    def _metrics(self, evaluation: Evaluation) -> dict[str, JsonValue]:
        """Without `combined_score` the fitness is a mean of all metrics, which ours would shift. So it is pinned."""
        result = evaluation.result
        metrics = dict(result.public_metrics)
        own = {name: value for name, value in metrics.items() if name not in result.auxiliary_metric_definitions}
        if "artifacts" not in evaluation.record or result.penalised or "combined_score" in own:
            return metrics | {"combined_score": result.combined_score}
        if self._judged:
            # The judge's marks join the mean, but would be blended with a combined_score. Dimensions stay out of both.
            return {name: value for name, value in metrics.items() if name in own or name in self._dimensions}
        if own.keys().isdisjoint(self._dimensions):
            return metrics | {"combined_score": result.combined_score}
        fitness = importlib.import_module("openevolve.utils.metrics_utils").get_fitness_score(own, self._dimensions)
        return metrics | {"combined_score": fitness}

    def _fill_dimensions(self, metrics: dict[str, JsonValue], evaluation: Evaluation) -> list[str]:
        """A missing dimension is an error there. The latest value, unlike 0, doesn't stretch the grid's scale."""
        result = evaluation.result
        self._latest |= {name: metrics[name] for name in self._dimensions if name in metrics}
        if result.penalised and "score" in self._dimensions:
            metrics["score"] = 0.0  # A penalty on this axis would press every real score into one cell.
        missing = [
            name
            for name in self._dimensions
            if name not in metrics
            and name not in _BUILT_IN_DIMENSIONS
            and (name.startswith(AUX_PREFIX) or result.failure)
        ]
        for name in missing:
            if name not in self._latest and result.correct:
                logging.getLogger("auxeval").warning(
                    "The feature dimension %r is not among the metrics, so it counts as 0.%s Those there are: %s.",
                    *(name, nearest(name, metrics), ", ".join(metrics)),
                )
                self._latest[name] = 0.0
            metrics[name] = self._latest.get(name, 0.0)
        return missing
