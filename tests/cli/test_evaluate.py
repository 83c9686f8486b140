import json
import subprocess
import sys

import pytest

from auxeval.harness.settings import Settings
from support.cli import auxeval
from support.tasks import FUNCTION, SCRIPT_HEAD, write


@pytest.fixture
def run(tmp_path):
    write(tmp_path / "main.py", "def solve():\n    print('\\x1b[2Jhello')\n    return [1.0, 2.5]")

    def command(*options, evaluator=FUNCTION, name="evaluate", program="main.py", env=None):
        write(tmp_path / "task" / "evaluate.py", evaluator)
        done = auxeval(name, program, "--evaluator", "task/evaluate.py", *options, cwd=tmp_path, env=env)
        assert "Traceback" not in done.stderr
        return done

    return command


def test_without_a_model_the_metrics_are_builtin_and_one_line_says_how_to_set_one(run):
    done = run("--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["auxiliary"]["source"]) == (0, "builtin")
    assert 0 < len(result["auxiliary_metric_definitions"]) == len(result["public_metrics"]) - 1
    assert len(done.stderr.splitlines()) == 1 and "AUXEVAL_MODEL" in done.stderr


def test_no_aux_gives_the_score_alone(run):
    result = json.loads(run("--json", "--no-aux").stdout)
    assert (result["auxiliary"]["source"], list(result["public_metrics"])) == ("none", ["value"])


def test_the_results_folder_holds_what_shinkaevolve_reads_and_loses_no_key(run, tmp_path):
    evaluator = SCRIPT_HEAD + "    save({'combined_score': args.scale, 'public': {'n': 1}, 'stages': 3, 'own': 4})"
    assert run("--results-dir", "out", "--args", "scale=2.5", evaluator=evaluator).returncode == 0
    record = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert (record["combined_score"], record["public"]["n"], record["own"]) == (2.5, 1, 4)
    assert (record["evaluator_stages"], record["stages"]["validation"]["passed"]) == (3, True)


def test_an_old_result_is_not_taken_for_this_one(run, tmp_path):
    write(tmp_path / "out" / "metrics.json", '{"combined_score": 99}')
    write(tmp_path / "out" / "correct.json", '{"correct": true}')
    run("--results-dir", "out", evaluator=SCRIPT_HEAD + "    load(args.program_path)")
    assert json.loads((tmp_path / "out" / "metrics.json").read_text())["combined_score"] == -1e9
    assert json.loads((tmp_path / "out" / "correct.json").read_text())["correct"] is False


def test_a_mistyped_program_leaves_the_old_result(run, tmp_path):
    old = write(tmp_path / "out" / "metrics.json", "{}")
    assert (run("--results-dir", "out", program="mian.py").returncode, old.exists()) == (2, True)


def test_a_failed_program_is_a_result_and_its_text_cannot_command_the_terminal(run, tmp_path):
    write(tmp_path / "bad.py", "raise ValueError(chr(27) + '[2J')")
    done = run(program="bad.py")
    assert (done.returncode, "incorrect (error)" in done.stdout, "\x1b" in done.stdout) == (0, True, False)


@pytest.mark.parametrize(
    ("options", "changes", "words"),
    [
        ([], {"program": "absent.py"}, "Can't read the program absent.py"),
        (["--evaluator", "absent.py"], {}, "Can't read the evaluator absent.py"),
        ([], {"evaluator": "def evaluate(path): pass"}, "Return a dict"),
        (["--kind", "other"], {}, "'function', 'shinka' or 'openevolve'"),
        (["--python", "/absent/python"], {}, "`python` setting"),
        (["--results-dir", "main.py"], {}, "Can't write results"),
        (["--args", "scale"], {}, "KEY=VALUE"),
    ],
)
def test_a_fault_of_the_users_exits_with_2_and_names_the_cure(run, options, changes, words):
    done = run(*options, **changes)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


def test_two_evaluators_in_folders_of_one_name_do_not_share_a_task(run, tmp_path):
    run()
    other = write(tmp_path / "other" / "task" / "evaluate.py", FUNCTION)
    auxeval("evaluate", tmp_path / "main.py", "--evaluator", other)
    assert len(auxeval("replay", "--task", "task", "--json").stdout.splitlines()) == 1


def test_every_setting_is_an_option():
    shown = auxeval("evaluate", "--help").stdout
    assert [name for name in Settings.model_fields if f"--{name.replace('_', '-')}" not in shown] == []


def test_help_imports_nothing_heavy():
    code = "import sys; from auxeval.cli.main import build; build(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "typer" in loaded and not loaded & {"numpy", "pydantic", "fastapi", "jinja2", "openai"}


def test_doctor_says_when_the_scores_agree(run):
    done = run(name="doctor")
    assert (done.returncode, "Landlock" in done.stdout, "The scores are the same" in done.stdout) == (0, True, True)


def test_doctor_names_the_settings_that_close_a_gap(run, tmp_path):
    data = write(tmp_path / "data" / "bonus.txt", "10")
    evaluator = f"""
        import contextlib, os
        def evaluate(path):
            score = 1 + int(os.environ.get("BONUS", 0))
            with contextlib.suppress(OSError):
                score += int(open({str(data)!r}).read())
            return {{"combined_score": score}}
    """
    done = run(name="doctor", evaluator=evaluator, env={"BONUS": "100"})
    assert done.returncode == 2
    write(tmp_path / "task" / "auxeval.toml", done.stdout.partition("auxeval.toml:")[2])
    assert json.loads(run("--json", evaluator=evaluator, env={"BONUS": "100"}).stdout)["combined_score"] == 111
