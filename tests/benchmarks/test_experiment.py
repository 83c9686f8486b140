"""The plumbing and the statistics of the paired experiment. A scripted model says nothing about the effect."""

import runpy

import pytest
from scipy import stats

from support import engines
from support.engines import program, proposal
from support.model_server import ModelServer


def test_the_interval_is_that_of_a_paired_t_test():
    difference = runpy.run_path(engines.ROOT / "benchmarks/experiment.py")["difference"]
    first, second = [2.61, 2.40, 2.55, 2.63], [2.50, 2.42, 2.31, 2.60]

    found = difference(list(zip(first, second, strict=True)))

    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval()))


def test_only_one_arm_sees_the_metrics_and_a_second_call_repeats_no_run(tmp_path):
    task = engines.write_task(tmp_path, engines.FUNCTION_EVALUATOR, first="[1]")

    def better_with_metrics(messages):
        return proposal(program([9] if "aux_slack" in messages[-1]["content"] else [2]))

    with ModelServer(better_with_metrics) as model:

        def experiment(generations):
            options = ["--out", tmp_path / "out", "--seeds", 2, "--generations", generations]
            arguments = ["--task-dir", task, *engines.shinka_options(model)]
            return engines.python("-m", "benchmarks.experiment", *options, "--", *arguments, cwd=engines.ROOT)

        done, again, changed = experiment(2), experiment(2), experiment(3)

    assert "| Best score | 9 | 2 | 7 | 7 to 7 |" in done.stdout, done.stderr
    assert "| Mean best so far | 5 | 1.5 | 3.5 |" in done.stdout
    assert ["aux_" in prompt for prompt in engines.prompts(model)] == [True, False, False, True]
    assert again.stdout == done.stdout
    assert changed.returncode == 2
    assert "other arguments" in changed.stderr
