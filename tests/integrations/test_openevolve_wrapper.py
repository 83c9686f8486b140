"""The real OpenEvolve, with a two-line evaluator file."""

import asyncio
import json
import sys
from pathlib import Path

import pytest

from auxeval.harness.errors import UsageError
from auxeval.integrations import openevolve as wrapper
from support import engines
from support.engines import openevolve_evaluator, program, prompts, proposal, write_task
from support.model_server import ModelServer

WRAPPER = 'from auxeval.integrations.openevolve import wrap\nevaluate = wrap("evaluate.py")\n'

PLAIN = """
    def evaluate(path, scale=1):
        return {"combined_score": scale * sum(weights_of(path)) / LIMIT, "note": "as it was"}
"""
MEAN = """
    def evaluate(path):
        weights = weights_of(path)
        return {"fill": sum(weights) / LIMIT, "count": len(weights), "flag": True}
"""
CASCADE = """
    from openevolve.evaluation_result import EvaluationResult

    def evaluate(path):
        return {"direct": sum(weights_of(path))}

    def evaluate_stage1(path):
        return EvaluationResult({"fill": sum(weights_of(path)) / LIMIT}, {"hint": "add a weight"})

    def evaluate_stage2(path):
        return {"second": 0.8 + weights_of(path)[0] / 100}

    def evaluate_stage3(path):
        return {"third": len(weights_of(path)) / 10}
"""


@pytest.fixture(autouse=True)
def own_backend(monkeypatch):
    """Each test has a store of its own, and OpenEvolve adds the evaluator's folder to the path."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    wrapper._backend.close()
    sys.modules.pop("rules", None)


def wrapped_task(tmp_path, evaluator):
    task = write_task(tmp_path, evaluator)
    (task / "wrapped.py").write_text(WRAPPER)
    return task


def load(file, dimensions=(), **options):
    from openevolve.config import DatabaseConfig, EvaluatorConfig
    from openevolve.database import ProgramDatabase
    from openevolve.evaluator import Evaluator

    database = ProgramDatabase(DatabaseConfig(feature_dimensions=["complexity", *dimensions]))
    return Evaluator(EvaluatorConfig(max_retries=0, **options), str(file), database=database)


def evaluate(evaluator, weights):
    metrics = asyncio.run(evaluator.evaluate_program(program(weights), "id"))
    return metrics, evaluator.get_pending_artifacts("id") or {}


@pytest.mark.parametrize(
    ("functions", "dimensions", "options"),
    [
        (PLAIN, [], {}),
        (PLAIN, [], {"evaluator_args": {"scale": 3}}),
        (MEAN, [], {}),
        (MEAN, ["count", "aux_slack"], {}),
        (CASCADE, [], {}),
        (CASCADE, [], {"cascade_thresholds": [0.1, 0.6]}),
        (CASCADE, [], {"cascade_evaluation": False}),
    ],
    ids=["plain", "arguments", "mean", "mean less a dimension", "cascade", "own thresholds", "cascade off"],
)
def test_the_fitness_metrics_and_artifacts_stay_exactly_as_they_were(tmp_path, functions, dimensions, options):
    from openevolve.utils.metrics_utils import get_fitness_score

    task = wrapped_task(tmp_path, openevolve_evaluator(functions))
    stock, wrapped = (load(task / name, dimensions, **options) for name in ("evaluate.py", "wrapped.py"))
    for weights in ([1, 2], [1, 4.679], [3, 3, 3.1]):
        (before, artifacts_before), (after, artifacts_after) = evaluate(stock, weights), evaluate(wrapped, weights)

        assert get_fitness_score(after, dimensions) == get_fitness_score(before, dimensions)
        assert before.items() <= after.items()
        assert artifacts_before.items() <= artifacts_after.items()
        assert after["aux_slack"] == (10 - sum(weights)) / 1000


def test_a_judges_marks_weigh_as_they_did(tmp_path):
    from openevolve.utils.metrics_utils import get_fitness_score

    task = wrapped_task(tmp_path, openevolve_evaluator(MEAN))

    metrics, artifacts = evaluate(load(task / "wrapped.py", ["aux_slack"], use_llm_feedback=True), [1, 2])

    marks = {"llm_average": 0.05}
    assert get_fitness_score(metrics | marks, ["aux_slack"]) == get_fitness_score({"fill": 0.3, "count": 2} | marks)
    assert engines.MEANING in artifacts["auxeval_feedback"]


def test_a_dimension_is_never_missing(tmp_path):
    task = wrapped_task(tmp_path, openevolve_evaluator(MEAN))
    wrapped = load(task / "wrapped.py", ["aux_slack", "count", "score"])

    assert evaluate(wrapped, "[")[0]["aux_slack"] == 0
    evaluate(wrapped, [1, 2])
    metrics, artifacts = evaluate(wrapped, "[")

    assert metrics == {"combined_score": -1e12, "aux_slack": 0.007, "count": 2, "score": 0}
    assert "stand-in: aux_slack, count" in artifacts["auxeval_feedback"]


def test_a_misspelt_dimension_is_named_once(tmp_path, caplog):
    wrapped = load(wrapped_task(tmp_path, openevolve_evaluator(PLAIN)) / "wrapped.py", ["aux_slak"])

    assert [evaluate(wrapped, [1])[0]["aux_slak"] for _ in range(2)] == [0, 0]
    assert caplog.text.count("Did you mean 'aux_slack'?") == 1


def test_the_runs_time_limit_ends_a_program(tmp_path):
    wrapped = load(wrapped_task(tmp_path, openevolve_evaluator(PLAIN)) / "wrapped.py", timeout=1)

    metrics, artifacts = evaluate(wrapped, '__import__("time").sleep(200)')

    assert metrics["combined_score"] == -1e9
    assert "Ran out of time" in artifacts["auxeval_feedback"]


def test_a_file_that_wraps_itself_is_refused(tmp_path):
    with pytest.raises(UsageError, match="wraps itself"):
        load(write_task(tmp_path, WRAPPER) / "evaluate.py")


def evolve(task, model, **config):
    config = {"diff_based_evolution": False, "checkpoint_interval": 1, **config}
    config["llm"] = {"api_base": model.url, "api_key": "made-up", "models": [{"name": "scripted"}]}
    (task.parent / "config.yaml").write_text(json.dumps(config))
    command = [Path(sys.executable).with_name("openevolve-run"), task / "initial.py", task / "wrapped.py"]
    return engines.python(*command, "--config", "config.yaml", "--output", "out", "-i", 4, cwd=task.parent)


def evolved(task):
    files = (task.parent / "out").glob("checkpoints/*/programs/*.json")
    return list({file.name: json.loads(file.read_text()) for file in files}.values())


@pytest.mark.parametrize("pool", [{}, {"max_tasks_per_child": 10}], ids=["forked", "spawned"])
def test_metrics_reach_every_prompt_and_serve_as_a_dimension(tmp_path, pool):
    task = wrapped_task(tmp_path, openevolve_evaluator(MEAN))
    (task / "auxiliary_metrics.py").unlink()
    with ModelServer(engines.improving()) as model, ModelServer([engines.MODULE_REPLY]) as writer:
        (task / "auxeval.toml").write_text(f'model = "openai/scripted"\nbase_url = "{writer.url}"\n')
        database = {"num_islands": 1, "feature_dimensions": ["aux_slack", "count"]}
        done = evolve(task, model, database=database, evaluator={"parallel_evaluations": 2}, **pool)

    assert done.returncode == 0, done.stderr
    engines.assert_metrics_arrived(model)
    assert (len(model.requests), len(writer.requests)) == (4, 1)
    assert [evaluation.run for evaluation in engines.stored()] == [str(tmp_path / "out")] * 5
    assert len(evolved(task)) > 1
    assert all(record["metrics"]["combined_score"] == record["metrics"]["fill"] for record in evolved(task))


def test_an_evaluator_that_breaks_in_a_worker_stops_the_run(tmp_path):
    task = wrapped_task(tmp_path, engines.FUNCTION_EVALUATOR)

    def break_the_evaluator(_):
        if len(model.requests) == 2:
            (task / "evaluate.py").write_text(engines.BROKEN_EVALUATOR + engines.FUNCTION_EVALUATOR)
        return proposal(program(f"[6, {len(model.requests) / 10}]"))

    with ModelServer(break_the_evaluator) as model:
        done = evolve(task, model, database={"num_islands": 1})

    assert done.returncode == 1
    assert "auxeval stopped the run" in done.stderr
    assert "a_library_that_is_missing" in done.stderr
    assert sorted(record["metrics"]["combined_score"] for record in evolved(task)) == [5.679, 6.1]
    assert engines.PRIVATE not in "".join(prompts(model))
