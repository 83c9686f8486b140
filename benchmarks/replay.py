"""Replay of 10,000 stored outputs, confined, beside a plain loop over `.npz` files with the same module."""

import runpy
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from auxeval.agent.offline import Replay
from auxeval.cache.evaluations import StoredEvaluation
from auxeval.cache.store import Store
from auxeval.harness.worker.blob import Blob

from .measure import Row, compare, show

OUTPUTS = 10_000

LIGHT = """
import numpy as np

def evaluate_auxiliary_metrics(program_output):
    radii = program_output["radii"]
    return {"spread": radii.std(), "area": np.pi * np.sum(radii**2), "left": program_output["centers"][:, 0].min()}
"""

HEAVY = """
import math

def evaluate_auxiliary_metrics(program_output):
    circles = list(zip(program_output["centers"].tolist(), program_output["radii"].tolist()))
    largest_hole = 0.0
    for x in range(1, 16):
        for y in range(1, 16):
            room = min(math.dist((x / 16, y / 16), center) - radius for center, radius in circles)
            largest_hole = max(largest_hole, room)
    return {"largest_hole": largest_hole}
"""


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_outputs(folder)
        for name, code, target, repeats in (("light", LIGHT, 2, 5), ("heavy", HEAVY, 1.6, 3)):
            module = folder / f"{name}.py"
            module.write_text(code)
            ours, theirs = partial(_replayed, folder, module), partial(_looped, folder, module)
            # This is the warm-up too.
            if ours() != theirs():
                raise AssertionError(f"Replay and the plain loop disagree on the {name} module.")
            work = f"Replay of {OUTPUTS:,} outputs, {name} module, with the workers' start"
            beside = "A plain loop over `.npz` files"
            yield compare(work, ours, beside, theirs, repeats=repeats, warm_ups=0, at_least_faster=target)


def _write_outputs(folder: Path) -> None:
    generator = np.random.default_rng(0)
    with Store(folder / "home") as store:
        store.tasks.ensure("packing")
        for number in range(OUTPUTS):
            output = {"centers": generator.random((26, 2)), "radii": generator.random(26) / 10}
            np.savez(folder / f"{number}.npz", **output)
            evaluation = StoredEvaluation(task="packing", id=str(number), combined_score=number, correct=True)
            store.evaluations.add(evaluation, Blob.of(output), max_bytes=1 << 30)


def _replayed(folder: Path, module: Path) -> list[list[float]]:
    with Replay("packing", module, home=folder / "home") as replay:
        return [list(line.metrics.values()) for line in replay]


def _looped(folder: Path, module: Path) -> list[list[float]]:
    evaluate = runpy.run_path(str(module))["evaluate_auxiliary_metrics"]
    values: list[list[float]] = []
    for number in range(OUTPUTS):
        with np.load(folder / f"{number}.npz") as arrays:
            values.append(list(evaluate(dict(arrays)).values()))
    return values


if __name__ == "__main__":
    show(rows())
