"""The shapes that AlphaEvolve's public client and command line send and expect."""

import json
import os

import pytest

from auxeval.harness.errors import UsageError
from auxeval.integrations.alphaevolve import evaluator_function
from support import engines
from support.engines import FUNCTION_EVALUATOR, program, write_task
from support.model_server import ModelServer

EXPERIMENT = "projects/p/locations/global/collections/c/engines/e/sessions/s/alphaEvolveExperiments/x"


def candidate(files, number=1, **more):
    content = {"files": [{"path": path, "content": text, "programLanguage": "python"} for path, text in files.items()]}
    return {"name": f"{EXPERIMENT}/alphaEvolvePrograms/{number}", "lockToken": "lock", "content": content, **more}


def texts(insights):
    assert all(insight.keys() == {"label", "text"} for insight in insights)
    return "".join(insight["text"] for insight in insights)


@pytest.fixture
def evaluate(tmp_path):
    function = evaluator_function(write_task(tmp_path, FUNCTION_EVALUATOR) / "evaluate.py", metric="filled")
    yield function
    function.close()


def test_the_score_stands_alone_and_the_metrics_are_insights(evaluate):
    reply = evaluate(candidate({"program.py": program(engines.FIRST)}))

    assert reply.keys() == {"scores", "insights"}
    assert reply["scores"] == {"scores": [{"metric": "filled", "score": 5.679}]}
    said = texts(reply["insights"]["insights"])
    assert all(part in said for part in ("aux_slack", engines.FIRST_SLACK, engines.MEANING))
    assert engines.PRIVATE not in json.dumps(reply)


@pytest.mark.parametrize("weights", ["[", "1 / 0", "[float('inf')]", "print('x' * 10**6) or 1 / 0"])
def test_a_failed_program_gets_a_finite_score_and_short_insights(evaluate, weights):
    reply = evaluate(candidate({"program.py": program(weights)}))

    assert -1e13 < reply["scores"]["scores"][0]["score"] <= -1e9
    assert 0 < len(texts(reply["insights"]["insights"])) <= 2000


def test_long_feedback_from_the_evaluator_does_not_push_the_metrics_out(tmp_path):
    wordy = FUNCTION_EVALUATOR.replace('"correct"', '"text_feedback": "So far so good. " * 400, "correct"')
    evaluate = evaluator_function(write_task(tmp_path, wordy) / "evaluate.py")

    said = texts(evaluate(candidate({"program.py": program([1])}))["insights"]["insights"])

    assert len(said) <= 2000
    assert said.startswith("So far so good.")
    assert engines.MEANING in said


def test_a_program_of_several_files_imports_its_parts(evaluate):
    files = {"parts/table.py": "W = [4]", "initial_program.py": "from parts.table import W\n" + program("W")}

    assert evaluate(candidate(files))["scores"]["scores"][0]["score"] == 4


def test_the_experiment_is_the_run_and_parents_are_kept(evaluate):
    first = candidate({"program.py": program([1])})
    evaluate(first)
    evaluate(candidate({"program.py": program([2])}, 2, parentPrograms=[first["name"]]))

    parent, child = engines.stored()
    assert (child.parent_id, child.run, parent.run) == (parent.id, EXPERIMENT, EXPERIMENT)


def test_a_malformed_program_is_refused_and_writes_nothing(evaluate, tmp_path):
    with pytest.raises(UsageError, match=r"content\.files"):
        evaluate({"content": {"files": []}})
    with pytest.raises(UsageError, match="relative path"):
        evaluate(candidate({str(tmp_path / "outside.py"): "x = 1"}))
    assert not (tmp_path / "outside.py").exists()


def test_a_broken_evaluator_raises_so_that_nothing_is_submitted(tmp_path):
    evaluate = evaluator_function(write_task(tmp_path, engines.BROKEN_EVALUATOR + FUNCTION_EVALUATOR) / "evaluate.py")

    with pytest.raises(UsageError, match="a_library_that_is_missing"):
        evaluate(candidate({"program.py": program([1])}))


def run_as_the_command_line_does(workspace, evaluator, weights):
    """It copies the script beside the program, and runs it there."""
    workspace.mkdir()
    (workspace / "initial_program.py").write_text(program(weights))
    script = f"from auxeval.integrations.alphaevolve import command_line\ncommand_line({str(evaluator)!r})\n"
    (workspace / "evaluator.py").write_text(script)
    env = {name: value for name, value in os.environ.items() if name != "AUXEVAL_HOME"}
    options = ["--output-file", workspace / ".eval_scores.json", "--program-dir", workspace]
    return engines.python(workspace / "evaluator.py", *options, cwd=workspace, env=env)


def test_the_command_line_writes_scores_and_asks_the_model_once(tmp_path):
    task = write_task(tmp_path, FUNCTION_EVALUATOR, pinned=False)
    with ModelServer([engines.MODULE_REPLY]) as writer:
        (task / "auxeval.toml").write_text(f'model = "openai/scripted"\nbase_url = "{writer.url}"\n')
        for name, weights in (("a", [1]), ("b", engines.FIRST)):
            done = run_as_the_command_line_does(tmp_path / name, task / "evaluate.py", weights)
            assert done.returncode == 0, done.stderr

    written = json.loads((tmp_path / "b/.eval_scores.json").read_text())
    assert written["scores"] == [{"metric": "score", "score": 5.679}]
    assert engines.FIRST_SLACK in texts(written["insights"])
    assert len(writer.requests) == 1


def test_the_command_line_explains_a_relative_evaluator(tmp_path):
    done = run_as_the_command_line_does(tmp_path / "a", "evaluate.py", [1])

    assert done.returncode == 2
    assert "absolute path" in done.stderr
    assert "Traceback" not in done.stderr
