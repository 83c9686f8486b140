"""Small tasks, written to a test's own folder."""

import contextlib
import textwrap
import time

import psutil

from auxeval.harness.task import load_task

# Calls the program in a process of its own.
FUNCTION = """
    from auxeval.harness import call

    def evaluate(program_path):
        value = call(program_path, "solve")
        return {"combined_score": 1.0, "correct": True, "public_metrics": {"value": value}, "program_output": value}
"""

# Loads the program into its own interpreter, as most evaluators do.
LOADER = """
    import importlib.util

    def load(path):
        spec = importlib.util.spec_from_file_location("program", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module
"""

OPENEVOLVE = f"""{LOADER}
    def evaluate(program_path):
        return {{"combined_score": 1.0, "value": load(program_path).solve()}}
"""

SCRIPT_HEAD = f"""{LOADER}
    import argparse, json, os

    parser = argparse.ArgumentParser()
    parser.add_argument("--program_path")
    parser.add_argument("--results_dir")
    parser.add_argument("--scale", type=float, default=1)
    args = parser.parse_args()

    def save(metrics, correct=True, error=None):
        with open(os.path.join(args.results_dir, "correct.json"), "w") as file:
            json.dump({{"correct": correct, "error": error}}, file)
        with open(os.path.join(args.results_dir, "metrics.json"), "w") as file:
            json.dump(metrics, file)
"""

SCRIPT = f"""{SCRIPT_HEAD}
    import math

    LIMIT = 10

    def valid(value):
        return math.isfinite(value) and value <= LIMIT

    try:
        value = load(args.program_path).solve()
        save({{"combined_score": float(value) * args.scale}}, valid(value))
    except Exception as error:
        save({{"combined_score": 0}}, False, str(error))
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


class Bench:
    """A task's folder, and programs outside it."""

    def __init__(self, harness, root):
        self.harness = harness
        self.root = root
        self.folder = root / "task"
        self.results = root / "results"

    def run(self, evaluator, program, *, name="main.py", source=None, cancel=None, **settings):
        task = load_task(write(self.folder / "evaluate.py", evaluator), **settings)
        path = write(self.root / "candidate" / name, program)
        return self.harness.evaluate(task, path, files_to=self.results, output_source=source, cancel=cancel)

    def solve(self, body, evaluator=FUNCTION, **settings):
        """Run a program whose `solve` has this body."""
        return self.run(evaluator, "def solve():\n" + textwrap.indent(textwrap.dedent(body), "    "), **settings)

    def value(self, body, evaluator=FUNCTION, **settings):
        result = self.solve(body, evaluator, **settings).result
        assert result.correct, result.failure
        return result.public_metrics["value"]


def running(marker):
    """The live processes that have `marker` in their command line."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if marker in " ".join(process.cmdline()):
                found.append(process)
    return found


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value
