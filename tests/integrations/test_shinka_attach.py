"""The real ShinkaEvolve, attached in this process."""

import contextlib
import json
import os
import socket
import sqlite3
import venv

import pytest

from auxeval.harness.errors import UsageError
from auxeval.integrations import remote
from auxeval.integrations.shinka import attach
from support import engines
from support.engines import SHINKA_EVALUATOR, improving, program, prompts, proposal, write_task
from support.model_server import ModelServer
from support.server import Server

TASK_MESSAGE = "Choose weights that fill the knapsack."


@pytest.fixture
def model():
    with ModelServer(improving()) as server:
        yield server


@pytest.fixture
def make_runner(tmp_path, model):
    from shinka.core import EvolutionConfig, ShinkaEvolveRunner
    from shinka.database import DatabaseConfig
    from shinka.launch import LocalJobConfig

    runners = []

    def make(task, generations=3, islands=1, evolution=None, **job):
        config = EvolutionConfig(
            task_sys_msg=TASK_MESSAGE,
            init_program_path=str(task / "initial.py"),
            results_dir=str(tmp_path / "run"),
            num_generations=generations,
            llm_models=[engines.shinka_model(model)],
            embedding_model=None,
            patch_types=["full"],
            patch_type_probs=[1.0],
            **evolution or {},
        )
        job_config = LocalJobConfig(eval_program_path=str(task / "evaluate.py"), **job)
        database = DatabaseConfig(num_islands=islands)
        runners.append(ShinkaEvolveRunner(config, job_config, database, verbose=False, max_evaluation_jobs=1))
        return runners[-1]

    yield make
    for runner in runners:
        runner.scheduler.shutdown()


def programs(runner):
    with contextlib.closing(sqlite3.connect(runner.results_dir / "programs.sqlite")) as database:
        database.row_factory = sqlite3.Row
        return database.execute("SELECT * FROM programs ORDER BY generation").fetchall()


def first_result(runner):
    results, _ = runner.scheduler.run(runner.evo_config.init_program_path, f"{runner.results_dir}/gen_0/results")
    return results


def assert_same_lineage(runner):
    theirs = programs(runner)
    generation_of = {row["id"]: row["generation"] for row in theirs}
    expected = {row["generation"]: generation_of.get(row["parent_id"]) for row in theirs}
    ours = {evaluation.id: evaluation for evaluation in engines.stored()}
    assert {e.generation: ours[e.parent_id].generation if e.parent_id else None for e in ours.values()} == expected
    assert {evaluation.run for evaluation in ours.values()} == {str(runner.results_dir)}


def test_generated_metrics_reach_every_prompt(tmp_path, model, make_runner):
    task = write_task(tmp_path, SHINKA_EVALUATOR, pinned=False)
    with ModelServer([engines.MODULE_REPLY]) as writer:
        runner = attach(make_runner(task, generations=4), model="openai/scripted", base_url=writer.url)
        runner.run()

    engines.assert_metrics_arrived(model)
    assert f"aux_slack: {engines.FIRST_SLACK}" in prompts(model)[0]
    (asked,) = prompts(writer)
    assert TASK_MESSAGE in asked
    assert engines.PRIVATE not in asked
    rows = programs(runner)
    assert [row["combined_score"] for row in rows] == [sum([1, 4.679, step / 10]) for step in range(4)]
    assert all(row["correct"] and engines.PRIVATE in row["private_metrics"] for row in rows)


def test_the_wait_for_a_module_does_not_count_against_the_time_limit(tmp_path, make_runner):
    # The first program gives no output, so the module is written while generation 1 is under the runner's clock.
    task = write_task(tmp_path, engines.FUNCTION_EVALUATOR, first="1 / 0", pinned=False)
    with ModelServer([engines.MODULE_REPLY], delay=1.5) as writer:
        runner = make_runner(task, generations=2, time="00:00:01")
        attach(runner, model="openai/scripted", base_url=writer.url, timeout=60).run()

    assert programs(runner)[1]["correct"]
    assert "aux_slack" in programs(runner)[1]["public_metrics"]


def test_a_resumed_run_keeps_parents_and_generations(tmp_path, make_runner):
    task = write_task(tmp_path, SHINKA_EVALUATOR)
    attach(make_runner(task, generations=3, islands=2)).run()
    resumed = attach(make_runner(task, generations=6, islands=2))
    resumed.run()

    assert len(engines.stored()) == 6
    assert_same_lineage(resumed)


def test_a_repair_prompt_shows_why_the_program_failed(tmp_path, model, make_runner):
    task = write_task(tmp_path, SHINKA_EVALUATOR, first='print("about to divide") or 1 / 0')
    attach(make_runner(task, generations=2)).run()

    repair = prompts(model)[0].partition("## Error Information")[2]
    assert "ZeroDivisionError" in repair
    assert "about to divide" in repair
    assert engines.PRIVATE not in prompts(model)[0]


def test_the_meta_summary_sees_the_feedback_too(tmp_path, make_runner):
    with ModelServer(["A summary."]) as summariser:
        evolution = {"meta_rec_interval": 2, "meta_llm_models": [engines.shinka_model(summariser)]}
        attach(make_runner(write_task(tmp_path, SHINKA_EVALUATOR), generations=2, evolution=evolution)).run()

    assert engines.MEANING in prompts(summariser)[0]


def test_without_auxiliary_metrics_no_prompt_has_any(tmp_path, model, make_runner):
    attach(make_runner(write_task(tmp_path, SHINKA_EVALUATOR), generations=2), auxiliary=False).run()

    assert "5.679" in prompts(model)[0]
    assert "aux_" not in prompts(model)[0]


def test_the_jobs_arguments_interpreter_and_threads_hold(tmp_path, make_runner):
    venv.create(tmp_path / "env", symlinks=True)
    python = str(tmp_path / "env/bin/python")
    job = {"extra_cmd_args": {"bonus": 2}, "python_executable": python, "numeric_threads_per_job": 3}

    metrics = first_result(attach(make_runner(write_task(tmp_path, SHINKA_EVALUATOR), **job)))["metrics"]

    assert metrics["combined_score"] == pytest.approx(7.679)
    assert (metrics["public"]["python"], metrics["public"]["threads"]) == (python, "3")


@pytest.mark.parametrize("field", ["activate_script", "conda_env"])
def test_an_activated_environment_brings_its_python_and_variables_but_no_key(tmp_path, make_runner, monkeypatch, field):
    venv.create(tmp_path / "env", symlinks=True)
    script = tmp_path / "set up.sh"
    script.write_text(f"source {tmp_path}/env/bin/activate\necho hello\nexport FLAVOUR=lemon MY_API_KEY=made-up\n")
    conda = tmp_path / "conda"
    conda.write_text(f'#!/bin/bash\n[ "$1 $2 $3" = "run -n lab" ] || exit 1\nsource "{script}"\nexec "${{@:4}}"\n')
    conda.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    task = write_task(tmp_path, SHINKA_EVALUATOR, first='[len(__import__("os").environ.get("MY_API_KEY", ""))]')

    runner = attach(make_runner(task, **{field: "lab" if field == "conda_env" else str(script)}))
    metrics = first_result(runner)["metrics"]

    assert (metrics["public"]["python"], metrics["public"]["flavour"]) == (f"{tmp_path}/env/bin/python", "lemon")
    assert metrics["combined_score"] == 0


def test_the_time_limit_covers_generation_0(tmp_path, make_runner):
    task = write_task(tmp_path, SHINKA_EVALUATOR, first='__import__("time").sleep(200)')

    results = first_result(attach(make_runner(task, time="00:00:01")))

    assert results["correct"] == {"correct": False}
    assert results["metrics"]["failure"]["kind"] == "timeout"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"evolution": {"job_type": "slurm_conda"}}, "AUXEVAL_URL.*auxeval serve"),
        ({"time": "10 minutes"}, "hh:mm:ss"),
        ({"activate_script": "/no/such/activate"}, "Can't start Python.*No such file"),
    ],
)
def test_a_job_configuration_that_cannot_be_honoured_is_refused(tmp_path, make_runner, options, message):
    with pytest.raises(UsageError, match=message):
        attach(make_runner(write_task(tmp_path, SHINKA_EVALUATOR), **options))


def test_a_broken_evaluator_stops_the_run_at_generation_0(tmp_path, model, make_runner):
    runner = attach(make_runner(write_task(tmp_path, engines.BROKEN_EVALUATOR + SHINKA_EVALUATOR)))

    with pytest.raises(UsageError, match=r"(?s)stopped the run.*a_library_that_is_missing"):
        runner.run()
    assert programs(runner) == []
    assert model.requests == []


def test_an_evaluator_that_breaks_midway_stops_the_run_and_the_run_can_resume(tmp_path, model, make_runner):
    task = write_task(tmp_path, SHINKA_EVALUATOR)

    def break_the_evaluator(_):
        if len(model.requests) == 2:
            (task / "evaluate.py").write_text(engines.BROKEN_EVALUATOR + SHINKA_EVALUATOR)
        return proposal(program(f"[6, {len(model.requests) / 10}]"))

    model.replies = break_the_evaluator
    runner = attach(make_runner(task, generations=4))
    with pytest.raises(UsageError, match="a_library_that_is_missing"):
        runner.run()
    assert [row["correct"] for row in programs(runner)] == [True, True]

    (task / "evaluate.py").write_text(SHINKA_EVALUATOR)
    attach(make_runner(task, generations=4)).run()
    assert [(row["generation"], row["correct"]) for row in programs(runner)] == [(0, True), (1, True), (3, True)]


def test_an_evaluator_that_stumbles_once_gets_a_second_try(tmp_path, make_runner):
    (tmp_path / "marks").mkdir()
    mark = tmp_path / "marks/tried"
    stumble = f"import os\nif not os.path.exists({str(mark)!r}):\n    os.mkdir({str(mark)!r})\n    raise OSError\n"
    runner = attach(make_runner(write_task(tmp_path, stumble + SHINKA_EVALUATOR)), write=mark.parent)

    assert first_result(runner)["correct"] == {"correct": True}
    assert mark.exists()


@pytest.mark.parametrize(
    "evaluator",
    [
        engines.FUNCTION_EVALUATOR,
        SHINKA_EVALUATOR.replace("except Exception", "except KeyboardInterrupt"),
        engines.openevolve_evaluator("def evaluate(path): return {'combined_score': sum(weights_of(path))}"),
    ],
    ids=["function", "shinka", "openevolve"],
)
def test_a_program_that_trips_a_careless_evaluator_is_recorded_and_does_not_stop_the_run(
    tmp_path, make_runner, evaluator
):
    task = write_task(tmp_path, evaluator)
    runner = attach(make_runner(task))
    bad = [program(weights) for weights in ("None", "'text'", "[", "exit()", "[1j]", "[float('nan')]")]
    for code in (*bad, "", "weights = 3", "def weights(needed): return [1]", "import no_such_library"):
        (task / "initial.py").write_text(code)

        results = first_result(runner)

        assert results["correct"] == {"correct": False}, code
        json.dumps(results, allow_nan=False)


@pytest.mark.parametrize("shared", [True, False], ids=["results under its root", "results elsewhere"])
def test_a_server_evaluates_when_its_address_is_set(tmp_path, model, make_runner, monkeypatch, shared):
    task = write_task(tmp_path, SHINKA_EVALUATOR)
    with Server(tmp_path if shared else task) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        runner = attach(make_runner(task, extra_cmd_args={"bonus": 2}))
        runner.run()
        assert server.stop() == 0

    engines.assert_metrics_arrived(model)
    assert_same_lineage(runner)
    saved = json.loads((runner.results_dir / "gen_0/results/metrics.json").read_text())
    assert saved["combined_score"] == programs(runner)[0]["combined_score"] == pytest.approx(7.679)


def test_a_server_that_is_down_stops_the_run_at_generation_0(tmp_path, make_runner, monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AUXEVAL_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("AUXEVAL_TOKEN", "made-up")
        runner = attach(make_runner(write_task(tmp_path, SHINKA_EVALUATOR)))
        with pytest.raises(UsageError, match="No auxeval server answers"):
            runner.run()

    assert programs(runner) == []


def test_a_server_that_dies_midway_stops_the_run(tmp_path, model, make_runner, monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE_SECONDS", 0.2)
    with Server(tmp_path) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        model.replies = lambda _: server.kill() or proposal(program("[6]"))
        runner = attach(make_runner(write_task(tmp_path, SHINKA_EVALUATOR)))
        with pytest.raises(UsageError, match="No auxeval server answers"):
            runner.run()

    assert [row["correct"] for row in programs(runner)] == [True]
