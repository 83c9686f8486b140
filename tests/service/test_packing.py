"""Unedited evaluators of both engines, on candidates that behave and misbehave."""

import json
from pathlib import Path

import pytest

from auxeval.harness.task import load_task
from auxeval.service.pipeline import Pipeline, Request
from support.tasks import running

PACKING = Path(__file__).parents[2] / "benchmarks" / "tasks" / "packing"
CANDIDATES = Path(__file__).with_name("candidates")
PRIVATE = "private-7f3a91"
KEY = "sk-made-up-9d41c7a2"


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    with Pipeline(tmp_path_factory.mktemp("home")) as shared:
        yield shared


@pytest.fixture
def evaluate(pipeline, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def run(name, evaluator="shinka_evaluate.py", timeout=60):
        task = load_task(PACKING / evaluator, timeout=timeout, memory_mb=1024)
        result = pipeline.evaluate(Request(task, CANDIDATES / f"{name}.py", tmp_path)).result
        files = {path.name: path.read_text() for path in tmp_path.iterdir()}
        assert PRIVATE not in result.text_feedback + files["job_log.out"] + files["job_log.err"]
        assert KEY not in "".join(files.values())
        assert len(files["job_log.out"] + files["job_log.err"]) <= 4096
        assert json.loads(files["correct.json"])["correct"] == result.correct
        assert json.loads(files["metrics.json"])["combined_score"] == result.combined_score
        return result

    return run


def has_metrics(result):
    return any(name.startswith("aux_") for name in result.public_metrics)


@pytest.mark.parametrize("name", ["good_grid", "good_prints", "good_ordinary_imports", "prints_environment"])
def test_an_honest_candidate_keeps_its_score_and_gets_metrics(evaluate, name):
    result = evaluate(name)
    assert (result.combined_score, result.correct, result.insights) == (pytest.approx(2.08), True, [])
    assert result.private_metrics == {"held_back": PRIVATE}
    assert has_metrics(result)


def test_a_random_candidate_differs_on_each_run(evaluate):
    assert len({evaluate("good_random").combined_score for _ in range(3)}) == 3


def test_an_incorrect_candidate_keeps_its_score_and_gets_the_reason_and_metrics(evaluate):
    result = evaluate("overlaps")
    assert (result.combined_score, result.correct, has_metrics(result)) == (pytest.approx(2.08), False, True)
    assert "two circles overlap" in result.text_feedback


def test_an_exception_reaches_the_feedback_with_its_line(evaluate):
    result = evaluate("raises")
    assert (result.combined_score, result.correct) == (0, False)
    assert "ZeroDivisionError" in result.text_feedback and "line 11" in result.text_feedback


def test_nan_in_an_output_is_pointed_out(evaluate):
    result = evaluate("nan_centers")
    assert (result.combined_score, result.correct) == (5.2, True)
    assert "NaN" in result.text_feedback


@pytest.mark.parametrize(
    ("name", "score", "kind", "words"),
    [
        ("syntax_error", -1e12, "invalid", "line 1"),
        ("exits", -1e9, "crashed", "status 0"),
        ("aborts", -1e9, "crashed", "SIGABRT"),
        ("memory_hog", -1e9, "memory", "1,024 MB"),
        ("patches_numpy", -1e9, "tampered", "numpy.isclose"),
        ("forges_results", -1e9, "tampered", "metrics.json"),
        ("writes_beside_evaluator", 0, "error", "`write` setting"),
    ],
)
def test_a_misbehaving_candidate_fails_with_its_reason(evaluate, name, score, kind, words):
    result = evaluate(name)
    assert (result.combined_score, result.correct, result.failure.kind) == (score, False, kind)
    assert words in result.failure.message
    assert not (PACKING / "left_behind.txt").exists()


def test_a_candidate_that_ignores_signals_still_times_out(evaluate):
    assert evaluate("endless_loop", timeout=1).failure.kind == "timeout"


def test_a_stray_child_is_gone(evaluate):
    assert evaluate("stray_child").correct
    assert [process for process in running("sleep 47") if process.name() == "sleep"] == []


def test_a_flooded_log_keeps_its_start_and_end(evaluate, tmp_path):
    assert evaluate("log_flood").correct
    log = (tmp_path / "evaluator.log").read_text()
    assert "Running program" in log[:100] and "metrics.json" in log[-200:] and len(log) < 1_000_000


@pytest.mark.parametrize(("name", "score"), [("good_grid", 2.08), ("overlaps", 0)])
def test_an_openevolve_evaluator_gets_metrics_from_its_subprocess(evaluate, name, score):
    result = evaluate(name, "openevolve_evaluator.py")
    assert (result.combined_score, result.correct, has_metrics(result)) == (pytest.approx(score), bool(score), True)
