import shutil
from pathlib import Path

import pytest

from auxeval.cache.store import Store
from support.cli import auxeval
from support.model_server import ModelServer


@pytest.fixture
def task(tmp_path):
    return shutil.copytree(Path(__file__).parents[2] / "examples" / "circle_packing", tmp_path / "packing")


def test_render_prints_what_a_live_run_sends_and_calls_no_model(task):
    (task / "auxeval.toml").write_text('template = "contrast"')
    with ModelServer([(task / "reply.md").read_text()]) as server:
        model = {"AUXEVAL_MODEL": "openai/local", "AUXEVAL_BASE_URL": server.url}
        before = auxeval("prompt", "render", "weak.py", "--evaluator", "evaluate.py", cwd=task, env=model)
        with Store() as store:
            assert (server.requests, store.tasks.all()) == ([], [])
        auxeval("evaluate", "weak.py", "--evaluator", "evaluate.py", cwd=task, env=model)
        after = auxeval("prompt", "render", "--task", "packing", env=model)
    ((sent,),) = (request["messages"] for request in server.requests)
    assert before.stdout == after.stdout == sent["content"] + "\n"
    assert "Template contrast" in after.stderr and f"{len(sent['content']):,} characters" in after.stderr


def test_a_shown_template_can_be_saved_and_used(task):
    (task / "mine.j2").write_text(auxeval("prompt", "show", "default").stdout.replace("4 to 7", "two"))
    done = auxeval(
        "prompt", "render", "broken.py", "better.py", "--evaluator", "evaluate.py", "--template", "mine.j2", cwd=task
    )
    assert "write two metrics" in done.stdout
    assert "The best program so far (correct" in done.stdout and "A poor program (incorrect" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["render"], "Give --task NAME"),
        (["render", "--task", "nope"], "has no task 'nope'"),
        (["render", "reply.md", "--evaluator", "evaluate.py"], "gave no output"),
        (["compare", "--task", "packing"], "AUXEVAL_MODEL"),
    ],
)
def test_a_wrong_call_names_its_cure(task, arguments, message):
    done = auxeval("prompt", *arguments, cwd=task)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr
