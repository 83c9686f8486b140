"""The real GEPA, reflecting through a scripted model."""

import pytest

from auxeval.harness.errors import UsageError
from auxeval.integrations.gepa import Evaluator
from support import engines
from support.engines import FUNCTION_EVALUATOR, program, write_task
from support.model_server import ModelServer
from support.server import Server


@pytest.fixture
def evaluator_file(tmp_path):
    return write_task(tmp_path, FUNCTION_EVALUATOR) / "evaluate.py"


def test_metrics_reach_every_reflection(evaluator_file):
    from gepa.optimize_anything import EngineConfig, GEPAConfig, ReflectionConfig, optimize_anything
    from openai import OpenAI

    with ModelServer(engines.improving()) as model, OpenAI(base_url=model.url, api_key="made-up") as client:

        def reflect(prompt):
            messages = [{"role": "user", "content": prompt}]
            return client.chat.completions.create(model="scripted", messages=messages).choices[0].message.content

        config = GEPAConfig(engine=EngineConfig(max_metric_calls=8), reflection=ReflectionConfig(reflection_lm=reflect))
        result = optimize_anything(
            program(engines.FIRST), evaluator=Evaluator(evaluator_file), objective="Fill it.", config=config
        )

    engines.assert_metrics_arrived(model)
    assert len(model.requests) > 1
    assert result.val_aggregate_scores[0] == 5.679 < max(result.val_aggregate_scores)


def test_a_failed_program_gets_a_penalty_and_the_reason(evaluator_file):
    score, side_info = Evaluator(evaluator_file)(program('print("about to divide") or 1 / 0'))

    assert score == -1e9
    assert "ZeroDivisionError" in side_info["Feedback"]
    assert "about to divide" in side_info["Log"]


def test_a_dict_is_one_named_part_or_several_files(evaluator_file):
    evaluate = Evaluator(evaluator_file)

    assert evaluate({"code": program([1, 2])})[0] == 3
    assert evaluate({"helper.py": "W = [4]", "main.py": "from helper import W\n" + program("W")})[0] == 4
    with pytest.raises(UsageError, match="Set `main` to one of: a, b"):
        evaluate({"a": "", "b": ""})


def test_an_incorrect_program_keeps_its_score_unless_another_is_chosen(evaluator_file, caplog):
    assert Evaluator(evaluator_file)(program([11]))[0] == 11
    assert "incorrect_score" in caplog.text
    assert Evaluator(evaluator_file, incorrect_score=-1)(program([11]))[0] == -1


def test_two_evaluators_are_two_runs(evaluator_file):
    Evaluator(evaluator_file)(program([9.125]))

    assert "9.125" not in Evaluator(evaluator_file)(program([1]))[1]["Feedback"]


def test_static_modules_of_the_task_are_added(evaluator_file):
    (evaluator_file.parent / "more.py").write_text("def evaluate_auxiliary_metrics(o):\n    return {'top': max(o)}\n")
    (evaluator_file.parent / "auxeval.toml").write_text('static = "more.py"\n')

    feedback = Evaluator(evaluator_file)(program([1, 2]))[1]["Feedback"]

    assert "aux_top" in feedback
    assert "aux_slack" in feedback


def test_a_dataset_is_refused(evaluator_file):
    with pytest.raises(UsageError, match="no dataset"):
        Evaluator(evaluator_file)(program([1]), example={"x": 1})


def test_a_server_gets_the_program_inline_and_unsent_settings_are_named(evaluator_file, monkeypatch, caplog):
    with Server(evaluator_file.parent) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        evaluate = Evaluator(evaluator_file, memory_mb=500, primary_metric_name="filled")
        score, side_info = evaluate(program(engines.FIRST))
        assert evaluate({"helper.py": "W = [4]", "main.py": "from helper import W\n" + program("W")})[0] == 4

    assert score == 5.679
    assert side_info["Feedback"].startswith("filled: 5.679")
    assert engines.FIRST_SLACK in side_info["Feedback"]
    assert "can't choose the settings memory_mb" in caplog.text
