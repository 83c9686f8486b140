"""A small task for the engines to evolve, and what a scripted model says to them."""

import itertools
import subprocess
import sys
import textwrap
from pathlib import Path

from auxeval.cache.store import Store

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"

PRIVATE = "held-back-5c1e77"
MEANING = "Room left under the limit, in thousands."
MODULE = f'''
METRIC_DEFINITIONS = {{"slack": {{"name": "Slack", "description": "{MEANING}", "interpretation": "lower_better"}}}}

def evaluate_auxiliary_metrics(program_output):
    return {{"slack": (10 - sum(program_output)) / 1000}}
'''
MODULE_REPLY = f"```python{MODULE}```"

FIRST = "[1, 4.679]"
FIRST_SLACK = "0.004321"
"""Of the first program. Two or four decimals would lose its digits."""

_LOAD = """
import importlib.util

from rules import LIMIT


def weights_of(path):
    spec = importlib.util.spec_from_file_location("program", path)
    program = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(program)
    return program.weights()
"""

SHINKA_EVALUATOR = f"""{_LOAD}

def main(program_path, results_dir, bonus=0):
    import json, os, sys

    print("Private metrics:", "{PRIVATE}")
    try:
        total, error = sum(weights_of(program_path)), None
    except Exception as fault:
        total, error = 0, repr(fault)
    public = {{"python": sys.executable, "threads": os.getenv("OMP_NUM_THREADS"), "flavour": os.getenv("FLAVOUR")}}
    metrics = {{"combined_score": total + float(bonus), "public": public, "private": {{"secret": "{PRIVATE}"}}}}
    error = error or ("the weights pass the limit" if total > LIMIT else None)
    for name, content in (("metrics", metrics), ("correct", {{"correct": not error, "error": error}})):
        with open(f"{{results_dir}}/{{name}}.json", "w") as file:
            json.dump(content, file)


if __name__ == "__main__":
    import argparse

    parser = argparse.ArgumentParser()
    parser.add_argument("--program_path")
    parser.add_argument("--results_dir")
    parser.add_argument("--bonus", default=0)
    main(**vars(parser.parse_args()))
"""

FUNCTION_EVALUATOR = f"""
from auxeval.harness import call
from rules import LIMIT


def evaluate(program_path):
    weights = call(program_path, "weights")
    return {{
        "combined_score": sum(weights),
        "correct": sum(weights) <= LIMIT,
        "public_metrics": {{"count": len(weights)}},
        "private_metrics": {{"secret": "{PRIVATE}"}},
        "program_output": weights,
    }}
"""

BROKEN_EVALUATOR = "import a_library_that_is_missing\n"


def openevolve_evaluator(functions):
    """An evaluator in which `functions` can call `weights_of(path)`."""
    return f"{_LOAD}\n\n{textwrap.dedent(functions)}"


def program(weights):
    return f"# EVOLVE-BLOCK-START\ndef weights():\n    return {weights}\n# EVOLVE-BLOCK-END\n"


def write_task(parent, evaluator, first=FIRST, pinned=True):
    """The task's folder. Its evaluator imports a sibling, and its name has a space and an accent."""
    folder = parent / "tâche one"
    folder.mkdir()
    (folder / "evaluate.py").write_text(evaluator)
    (folder / "rules.py").write_text("LIMIT = 10\n")
    (folder / "initial.py").write_text(program(first))
    if pinned:
        (folder / "auxiliary_metrics.py").write_text(MODULE)
    return folder


def proposal(code):
    """A reply that all the engines can read."""
    return f"<NAME>next</NAME><DESCRIPTION>The next try.</DESCRIPTION><CODE>\n```python\n{code}```\n</CODE>"


def improving():
    """Replies for ModelServer: each program is correct, and better than the one before."""
    steps = itertools.count(1)
    return lambda _: proposal(program(f"[1, 4.679, {next(steps) / 10}]"))


def prompts(server):
    return ["\n".join(message["content"] for message in request["messages"]) for request in server.requests]


def assert_metrics_arrived(server):
    seen = prompts(server)
    assert FIRST_SLACK in seen[0]
    for prompt in seen:
        assert "aux_slack" in prompt
        assert MEANING in prompt
        assert PRIVATE not in prompt


def shinka_model(server):
    return f"local/scripted@{server.url}"


def shinka_options(server):
    """For shinka_run."""
    values = [f'llm_models=["{shinka_model(server)}"]', "embedding_model=null"]
    values += ['patch_types=["full"]', "patch_type_probs=[1.0]"]
    return [word for value in values for word in ("--set", f"evo.{value}")]


def stored(home=None):
    """The evaluations of the one task in the store."""
    with Store(home) as store:
        (task,) = store.tasks.all()
        return store.evaluations.all(task.name)


def python(*arguments, cwd, env=None):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=280)
