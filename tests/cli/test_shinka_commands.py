"""`auxeval shinka run` and `auxeval shinka launch`, with the real ShinkaEvolve."""

import json

from auxeval.cache.store import Store
from support import engines
from support.cli import auxeval
from support.engines import SHINKA_EVALUATOR, write_task
from support.model_server import ModelServer


def run(task, model, results):
    options = ["--task-dir", str(task), "--results_dir", results, "--num_generations", "3"]
    return auxeval("shinka", "run", *options, *engines.shinka_options(model), cwd=task.parent)


def test_run_evaluates_with_the_tasks_own_file_and_reuses_its_module(tmp_path):
    task = write_task(tmp_path, SHINKA_EVALUATOR, pinned=False)
    with ModelServer([engines.MODULE_REPLY]) as writer, ModelServer(engines.improving()) as model:
        (task / "auxeval.toml").write_text(f'model = "openai/scripted"\nbase_url = "{writer.url}"\n')
        alone = auxeval("evaluate", str(task / "initial.py"), "--evaluator", str(task / "evaluate.py"), cwd=tmp_path)
        done = run(task, model, "results")

    assert (alone.returncode, done.returncode) == (0, 0), done.stderr
    engines.assert_metrics_arrived(model)
    assert len(writer.requests) == 1
    assert [evaluation.generation for evaluation in engines.stored()] == [None, 0, 1, 2]


def test_run_ends_with_a_plain_message_when_the_evaluator_is_broken(tmp_path):
    with ModelServer(engines.improving()) as model:
        done = run(write_task(tmp_path, engines.BROKEN_EVALUATOR + SHINKA_EVALUATOR), model, "results")

    assert done.returncode == 2
    assert "a_library_that_is_missing" in done.stderr
    assert "async_runner.py" not in done.stderr


def test_launch_calls_the_function_that_the_hydra_configuration_names(tmp_path):
    (tmp_path / "tasks").mkdir()
    task = write_task(tmp_path, SHINKA_EVALUATOR).rename(tmp_path / "tasks/knapsack")
    with ModelServer(engines.improving()) as model:
        done = auxeval(
            *("shinka", "launch", "database=island_small", "evolution=small_budget"),
            *("evaluate_function._target_=tasks.knapsack.evaluate.main", "+evaluate_function.bonus=2"),
            *(f"evo_config.init_program_path={task}/initial.py", "evo_config.num_generations=3"),
            *(f"evo_config.llm_models={json.dumps([engines.shinka_model(model)])}", "evo_config.embedding_model=null"),
            *("evo_config.patch_types=[full]", "evo_config.patch_type_probs=[1.0]"),
            cwd=tmp_path,
        )

    assert done.returncode == 0, done.stderr
    engines.assert_metrics_arrived(model)
    assert engines.stored()[0].combined_score == 5.679 + 2
    with Store() as store:
        assert [stored.name for stored in store.tasks.all()] == ["knapsack"]
