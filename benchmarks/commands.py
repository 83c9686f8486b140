"""How each command's time grows from a usual input to one ten times the size, on a task that nothing was tuned on."""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .measure import Row, seconds, show

EVALUATOR = """
from auxeval.harness import call

def evaluate(program_path):
    shifts = call(program_path, "schedule")
    return {"combined_score": -max(shift["end"] for shift in shifts), "correct": True, "program_output": shifts}
"""
REPEATS = 3


def _commands(folder: Path, size: int) -> dict[str, list[str]]:
    draw = random.Random(size)
    (folder / "task").mkdir()
    (folder / "task/evaluate.py").write_text(EVALUATOR)
    shifts = "".join(f"        {{'worker': 'w{n % 9}', 'end': {draw.random()}}},\n" for n in range(size))
    (folder / "main.py").write_text(f"def schedule():\n    return [\n{shifts}    ]\n")
    with (folder / "run.jsonl").open("w") as file:
        for number in range(size):
            ends = [draw.random() for _ in range(20)]
            parent = str(draw.randrange(number)) if number else None
            record = {"id": str(number), "parent_id": parent, "combined_score": -max(ends), "correct": True}
            print(json.dumps(record | {"program_output": {"ends": ends}}), file=file)
    program, task = ["main.py", "--evaluator", "task/evaluate.py"], ["--task", "run"]
    return {
        "`check`, N lines": ["check", *program],
        "`evaluate`, N lines and N records of output": ["evaluate", *program],
        "`prompt render`, N records of output": ["prompt", "render", "--task", "task"],
        "`import`, N evaluations": ["import", "run.jsonl", *task],
        "`replay`, N evaluations": ["replay", *task, "--json"],
        "`metrics rank`, N evaluations": ["metrics", "rank", *task],
        "`report`, N evaluations": ["report", *task, "--html", "report.html"],
        "`prune`, N evaluations": ["prune", *task, "--yes"],
    }


def _times(size: int) -> dict[str, float]:
    """Each command from its start, with a new store."""
    with tempfile.TemporaryDirectory() as folder:
        variables = {name: value for name, value in os.environ.items() if not name.startswith("AUXEVAL_")}

        def run(words: list[str]) -> float:
            command = [Path(sys.executable).with_name("auxeval"), *words]
            return seconds(lambda: subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=True))

        return {name: run(words) for name, words in _commands(Path(folder), size).items()}


def rows() -> Iterator[Row]:
    small, large = zip(*((_times(1_000), _times(10_000)) for _ in range(REPEATS)), strict=True)
    for name in small[0]:
        ours, theirs = [each[name] for each in large], [each[name] for each in small]
        yield Row(name.replace("N ", "10,000 "), "1,000", ours, theirs, at_most_times=10)


if __name__ == "__main__":
    show(rows())
