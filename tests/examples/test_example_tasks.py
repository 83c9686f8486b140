"""The three example tasks, with their stored replies."""

import math
import runpy

import pytest

from auxeval.agent.reply import extract_module
from auxeval.harness.task import load_task
from auxeval.service.pipeline import Pipeline, Request
from support.engines import EXAMPLES


def results(name):
    task = load_task(EXAMPLES / name / "evaluate.py", model=f"file/{EXAMPLES / name / 'reply.md'}")
    with Pipeline() as pipeline:
        programs = (EXAMPLES / name / f"{program}.py" for program in ("weak", "better", "broken"))
        weak, better, broken = (pipeline.evaluate(Request(task=task, program=path)).result for path in programs)
    assert (weak.correct, better.correct, broken.correct) == (True, True, False)
    assert better.combined_score > weak.combined_score > broken.combined_score
    assert (better.auxiliary.source, better.auxiliary.errors) == ("generated", {})
    return weak, better, broken


def metrics_of(name, tmp_path):
    (tmp_path / "module.py").write_text(extract_module((EXAMPLES / name / "reply.md").read_text()))
    return runpy.run_path(tmp_path / "module.py")["evaluate_auxiliary_metrics"]


def test_circle_packing_shows_slack_and_the_depth_of_an_overlap():
    weak, better, broken = results("circle_packing")

    gap = 0.1 * (math.sqrt(2) - 1)
    assert weak.public_metrics["aux_unused_radius"] == pytest.approx(26 * (1 / 12 - 0.08))
    assert better.combined_score == pytest.approx(2.5 + gap)
    assert "Circles 6 and 25 overlap." in broken.failure.message
    assert broken.public_metrics["aux_worst_violation"] == pytest.approx(0.05 - gap)


def test_tsp_shows_what_local_search_leaves_and_the_cities_left_out():
    weak, better, broken = results("tsp")

    assert weak.public_metrics["aux_crossings"] > 0
    assert better.public_metrics["aux_crossings"] == better.public_metrics["aux_best_reversal_gain"] == 0
    assert broken.public_metrics["aux_visit_errors"] == 9


def test_code_optimization_shows_the_loops_and_fails_a_test():
    weak, better, broken = results("code_optimization")

    assert (weak.public_metrics["aux_loop_depth"], better.public_metrics["aux_loop_depth"]) == (2, 1)
    assert (broken.failure.kind, broken.stages.verification.failed) == ("tests_failed", ["ties"])


def test_the_packing_module_takes_lists_and_invalid_outputs(tmp_path):
    measure = metrics_of("circle_packing", tmp_path)

    assert measure({"centers": [[0.5, 0.5], [math.nan, 0]], "radii": [0.75, 1]})["worst_violation"] == 0.25
    assert measure({"centers": [], "radii": [1]}) == {}


def test_the_tsp_module_finds_the_gain_of_uncrossing_a_square(tmp_path):
    measure = metrics_of("tsp", tmp_path)
    square = [[0, 0], [1, 0], [1, 1], [0, 1]]

    crossed = measure({"cities": square, "tour": [0, 2, 1, 3]})

    assert crossed["crossings"] == 1
    assert crossed["best_reversal_gain"] == crossed["best_relocation_gain"] == pytest.approx(2 * math.sqrt(2) - 2)
    assert measure({"cities": square, "tour": [0, 0, 7]}) == {"visit_errors": 5}
