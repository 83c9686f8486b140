"""Metric modules, restricted and confined, beside plain `exec`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from auxeval.agent.runner import Runner
from auxeval.harness.sandbox.workers import Workers
from auxeval.harness.worker.blob import Blob

from .measure import Row, compare, show

NUMPY_HEAVY = """
import numpy as np

def evaluate_auxiliary_metrics(output):
    points = output["points"]
    gaps = np.hypot(*(points[:, None] - points).transpose(2, 0, 1))
    nearest = np.sort(gaps, axis=1)[:, 1:6]
    spectrum = np.abs(np.fft.rfft(gaps, axis=1))
    return {"nearest": nearest.mean(), "median": np.median(gaps), "spectrum": spectrum[:, 1:].max()}
"""

LOOP_HEAVY = """
import math

class Tally:
    def __init__(self):
        self.total = 0.0

    def add(self, value):
        self.total += value

def evaluate_auxiliary_metrics(output):
    points = output["points"].tolist()
    tally, contacts, bins = Tally(), [0] * len(points), {}
    for i, (x, y) in enumerate(points):
        for j in range(i):
            gap = math.hypot(x - points[j][0], y - points[j][1])
            tally.add(gap)
            bins[int(gap * 10)] = bins.get(int(gap * 10), 0) + 1
            if gap < 0.05:
                contacts[i] += 1
    return {"total": tally.total, "contacts": max(contacts), "bins": len(bins)}
"""

LIGHT = """
def evaluate_auxiliary_metrics(output):
    return {"spread": output["points"].std()}
"""

OUTPUTS = 10_000


def plain(code: str, output: object) -> dict[str, float]:
    namespace: dict[str, Any] = {"__name__": "plain"}
    exec(code, namespace)
    return {f"aux_{name}": float(value) for name, value in namespace["evaluate_auxiliary_metrics"](output).items()}


def _output(points: int, seed: int = 0) -> dict[str, object]:
    return {"points": np.random.default_rng(seed).uniform(size=(points, 2))}


def _one_output(runner: Runner, style: str, code: str) -> Row:
    """Our side includes the trip to the confined process and back."""
    output, module = _output(700), runner.load(code)
    blob = Blob.of(output)
    if runner.run(module, blob).metrics != plain(code, output):
        raise AssertionError(f"The {style} module gives other values when it is restricted.")
    return compare(
        f"A restricted module, {style}",
        lambda: runner.run(module, blob),
        "Plain `exec`",
        lambda: plain(code, output),
        repeats=25,
        warm_ups=2,
        at_most_times=1.3,
    )


def _many_outputs(runner: Runner) -> Row:
    """The runner's share of a replay: the outputs are in memory on both sides."""
    outputs = [_output(26, seed) for seed in range(OUTPUTS)]
    blobs, module = list(map(Blob.of, outputs)), runner.load(LIGHT)
    if [row.metrics for row in runner.run_many(module, blobs)] != [plain(LIGHT, output) for output in outputs]:
        raise AssertionError("The light module gives other values when it is restricted.")
    return compare(
        f"A light module on {OUTPUTS:,} outputs in memory, confined",
        lambda: list(runner.run_many(module, blobs)),
        "Plain `exec` for each",
        lambda: [plain(LIGHT, output) for output in outputs],
        repeats=5,
        warm_ups=0,
    )


def rows() -> Iterator[Row]:
    with Workers() as workers, Runner(workers) as runner:
        yield _one_output(runner, "numpy-heavy", NUMPY_HEAVY)
        yield _one_output(runner, "loop-heavy", LOOP_HEAVY)
        yield _many_outputs(runner)


if __name__ == "__main__":
    show(rows())
