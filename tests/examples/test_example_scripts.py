"""The demo and the example for each engine, run as a user runs them."""

import json
import os
import sys
from pathlib import Path

from support import engines
from support.engines import EXAMPLES, prompts, proposal
from support.model_server import ModelServer


def improver(task):
    return ModelServer([proposal((EXAMPLES / task / "better.py").read_text())])


def run(task, *arguments, cwd, **variables):
    env = os.environ | {"AUXEVAL_MODEL": f"file/{EXAMPLES / task / 'reply.md'}", **variables}
    done = engines.python(*arguments, cwd=cwd, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_demo_shows_each_tasks_metrics_and_says_where_they_come_from(tmp_path):
    done = engines.python(EXAMPLES / "demo.py", cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    assert "no model is called" in done.stdout
    assert done.stdout.count("$ auxeval evaluate") == 9
    assert all(name in done.stdout for name in ("aux_largest_hole", "aux_crossings", "aux_loop_depth"))


def test_shinka(tmp_path):
    with improver("circle_packing") as model:
        script = EXAMPLES / "engines/with_shinka.py"
        run("circle_packing", script, engines.shinka_model(model), "--generations", 2, cwd=tmp_path)

    assert "aux_largest_hole" in prompts(model)[0]
    assert [round(evaluation.combined_score, 2) for evaluation in engines.stored()] == [2.08, 2.54]


def test_openevolve(tmp_path):
    with improver("tsp") as model:
        command = [Path(sys.executable).with_name("openevolve-run"), EXAMPLES / "tsp/weak.py"]
        command += [EXAMPLES / "engines/openevolve_wrapper.py", "--config", EXAMPLES / "engines/openevolve.yaml"]
        command += ["--output", "results", "--primary-model", "scripted", "--api-base", model.url, "-i", 1]
        printed = run("tsp", *command, cwd=tmp_path, OPENAI_API_KEY="made-up")

    assert "aux_best_reversal_gain = 20.68" in prompts(model)[0]
    assert "combined_score: 1.0666" in printed


def test_gepa(tmp_path):
    with improver("code_optimization") as model:
        litellm = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "made-up", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        script = EXAMPLES / "engines/with_gepa.py"
        printed = run("code_optimization", script, "openai/scripted", "--evaluations", 3, cwd=tmp_path, **litellm)

    assert "aux_loop_depth = 2" in prompts(model)[0]
    assert "bisect_left" in printed.rpartition("EVOLVE-BLOCK-START")[2]


def test_alphaevolve(tmp_path):
    reply = json.loads(run("circle_packing", EXAMPLES / "engines/with_alphaevolve.py", cwd=tmp_path))

    assert reply["scores"]["scores"] == [{"metric": "sum_of_radii", "score": 2.08}]
    assert "aux_largest_hole" in reply["insights"]["insights"][0]["text"]
