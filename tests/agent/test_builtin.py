import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from auxeval.agent.builtin import MAX_METRICS, builtin_module
from auxeval.harness.worker.blob import Blob
from support.modules import MODEL_WRITTEN, sample

pytest_plugins = ["support.module_fixtures"]

REAL_RUN = Path(__file__).parents[1] / "data" / "circle-packing-run.jsonl"
SPREAD = {"mean": 2, "std": 1, "min": 1, "max": 3}


def named(stem, values):
    return {f"{stem}_{name}": value for name, value in values.items()}


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (2.5, {"output": 2.5}),
        (None, {"output_size": 1}),
        ({}, {"output_count": 0}),
        (np.array([1.0, 3.0, np.nan]), named("output", SPREAD)),
        ([[1.0], [3.0, 1.0, 3.0]], named("output", SPREAD)),
        ({(0, 1): 1.0, (1, 2): 3.0}, named("output", SPREAD)),
        ((np.array([1.0, 3.0]), {"rate": np.int64(4)}), named("output_0", SPREAD) | {"output_1_rate": 4}),
        ([[1.0, 3.0], 4.0], named("output_0", SPREAD) | {"output_1": 4}),
        ({"tour": [0, 2, 2, 4]}, {"tour_count": 4, "tour_distinct": 3, "tour_mean": 2, "tour_max": 4}),
        (
            {"code": "a\nb\n", "tags": {"x", "y"}},
            {"code_lines": 2, "code_length": 4, "tags_count": 2, "tags_distinct": 2},
        ),
        ({"tree": {"kids": [{"kids": [{"kids": []}]}]}}, {"tree_size": 6, "tree_depth": 5}),
        ({"n": 1, "inner": {"n": 2, "list": []}}, {"n": 1, "inner_n": 2, "inner_list_count": 0}),
        ({"'}\nimport os #": 1, "A b": 2, "a-b": 3, "aux_": 4}, {"import_os": 1, "a_b": 2, "a_b_2": 3, "aux": 4}),
        ({"p_value": 1, "p": 2, "aux_p": 3}, {"p_value": 1, "p": 2, "p_2": 3}),
    ],
)
def test_builtin_metrics_follow_the_structure(runner, output, expected):
    module = builtin_module(runner, [sample(output)])
    measurement = runner.run(module, Blob.of(output))
    assert measurement.errors == {}
    assert measurement.metrics == {f"aux_{name}": value for name, value in expected.items()}
    assert measurement.metrics.keys() == module.definitions.keys()


@pytest.mark.parametrize("output", [{f"k{i}": [1.0] for i in range(20)}, {str(i): i for i in range(10_000)}])
def test_there_are_few_builtin_metrics_however_wide_the_output(runner, output):
    assert 0 < len(builtin_module(runner, [sample(output)]).definitions) <= MAX_METRICS


@pytest.mark.parametrize("task", ["circle_packing", "code_optimization", "signal_filter", "tsp"])
def test_any_output_of_a_task_gives_the_same_builtin_module(runner, task):
    make = runpy.run_path(str(MODEL_WRITTEN / task / "output.py"))["make"]
    assert builtin_module(runner, [sample(make(0))]).id == builtin_module(runner, [sample(make(1))]).id


def test_an_output_of_another_shape_keeps_the_metrics_that_it_can(runner):
    module = builtin_module(runner, [sample({"a": [1.0], "b": 2})])
    assert runner.run(module, Blob.of({"a": "oops", "b": 3})).metrics == {"aux_b": 3}


def test_one_module_measures_every_output_of_a_real_run(runner):
    outputs = [json.loads(line)["program_output"] for line in REAL_RUN.read_text().splitlines()]
    written = runner.load((MODEL_WRITTEN / "circle_packing" / "b.py").read_text())
    for module in (builtin_module(runner, [sample(outputs[0])]), written):
        rows = list(runner.run_many(module, map(Blob.of, outputs)))
        assert len(rows) == 231
        assert all(row.metrics.keys() == module.definitions.keys() for row in rows)
