"""What the harness adds to heavy work, to a large output and to the start of the command."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from auxeval.harness.task import load_task
from auxeval.service.pipeline import Pipeline, Request

from .measure import Row, compare, seconds, show

HEAVY = """
import numpy as np

def solve(rounds):
    values = np.random.default_rng(0).random((300, 300))
    for _ in range(rounds):
        values = np.sort(np.sin(values @ values.T), axis=0)
    return values
"""
HEAVY_EVALUATOR = """
import importlib.util, sys
import numpy as np

def evaluate(program_path, rounds):
    spec = importlib.util.spec_from_file_location("program", program_path)
    spec.loader.exec_module(program := importlib.util.module_from_spec(spec))
    return {"combined_score": float(np.mean(program.solve(rounds)))}
"""
LARGE_EVALUATOR = """
import numpy as np

def evaluate(program_path):
    return {"combined_score": 1.0, "correct": True, "program_output": np.ones(12_500_000)}
"""
LARGE_MODULE = "def evaluate_auxiliary_metrics(output): return {'mean': output.mean()}"


def rows() -> Iterator[Row]:
    for row in (_heavy, _large):
        with tempfile.TemporaryDirectory() as folder, Pipeline(Path(folder, "home")) as pipeline:
            Path(folder, "task").mkdir()
            yield row(Path(folder), pipeline)
    yield _help()


def _evaluated(pipeline: Pipeline, request: Request) -> None:
    result = pipeline.evaluate(request).result
    assert result.correct and result.auxiliary_metric_definitions and not result.auxiliary.errors, result


def _heavy(folder: Path, pipeline: Pipeline) -> Row:
    (program := folder / "main.py").write_text(HEAVY)
    (evaluator := folder / "task" / "evaluate.py").write_text(HEAVY_EVALUATOR)

    def plain(rounds: int) -> float:
        """In a new interpreter, because what a process has allocated before changes how fast numpy allocates."""
        call = f"lambda: evaluate({str(program)!r}, {rounds})"
        code = f"{HEAVY_EVALUATOR}\nimport timeit\nprint(timeit.timeit({call}, number=1))"
        return float(subprocess.check_output([sys.executable, "-c", code]))

    rounds = round(5 / plain(500) * 500)
    task = load_task(evaluator, args={"rounds": rounds})
    pairs = [(seconds(lambda: _evaluated(pipeline, Request(task, program))), plain(rounds)) for _ in range(8)]
    work, beside = "A program that computes for 5 s with numpy", "The call alone in plain Python, with no start-up"
    return Row(work, beside, *zip(*pairs[1:], strict=True), at_most_times=1.02)


def _large(folder: Path, pipeline: Pipeline) -> Row:
    (program := folder / "main.py").touch()
    (evaluator := folder / "task" / "evaluate.py").write_text(LARGE_EVALUATOR)
    evaluator.with_name("auxiliary_metrics.py").write_text(LARGE_MODULE)
    task = load_task(evaluator)
    array = np.ones(12_500_000)
    ours, theirs = [], []
    for _ in range(10):
        ours.append(seconds(lambda: _evaluated(pipeline, Request(task, program))))
        pipeline.store.outputs.flush()  # Storing goes on after the reply, and would slow the other side.
        theirs.append(seconds(lambda: (np.save(folder / "array.npy", array), np.load(folder / "array.npy"))))
        (folder / "array.npy").unlink()
    work = "An output with a 100 MB array, from its making to its metric"
    return Row(work, "One `np.save` and `np.load`", ours[1:], theirs[1:], at_most_times=3)


def _help() -> Row:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

    def run(*command: str) -> None:
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)

    return compare(
        "`auxeval --help`",
        lambda: run(str(Path(sys.executable).with_name("auxeval")), "--help"),
        '`python -c "import numpy"`',
        lambda: run(sys.executable, "-c", "import numpy"),
        repeats=21,
        at_most_times=2,
    )


if __name__ == "__main__":
    show(rows())
