import itertools
import random
import subprocess
import sys

import pytest

from auxeval.agent.feedback import MAX_ADDED, Feedback
from auxeval.cache.evaluations import Measurement, StoredEvaluation
from auxeval.cache.store import Store
from auxeval.harness.result import Definition, Failure, Insight, Performance, Result, Stages

GAP = {"aux_gap": Definition(name="Gap", description="Mean room between neighbours.", interpretation="lower_better")}


@pytest.fixture
def evaluate(tmp_path):
    """Compose the feedback for a result, then store the result, as the pipeline does."""
    ids = itertools.count()

    def evaluate(score, metrics=None, *, run="r", revision="v", module="m", correct=True, **fields):
        result = Result(combined_score=score, correct=correct, **{"auxiliary_metric_definitions": GAP} | fields)
        measurements = [Measurement(module, metrics, {})] if metrics else []
        place = {"task": "t", "run": run, "revision": revision}
        text = Feedback(store).compose(result, **place, measurements=measurements, primary_metric_name="score")
        stored = StoredEvaluation(
            **place, id=str(next(ids)), combined_score=score, correct=correct, penalised=result.penalised
        )
        store.evaluations.add(stored, None, measurements, max_bytes=0)
        return text

    with Store(tmp_path) as store:
        store.tasks.ensure("t")
        yield evaluate


def test_feedback_gives_the_score_in_full_and_each_metric_beside_the_best(evaluate):
    evaluate(2.5, {"aux_gap": 0.00123456})
    text = evaluate(2.0812345678912, {"aux_gap": 0.00400012}, text_feedback="Keep going.", private_metrics={"p": 917})
    assert text == (
        "Keep going.\n\n"
        "score: 2.0812345678912 (the program is correct). The best program so far scores 2.5.\n"
        "Auxiliary metrics (they describe the output, and are not part of the score):\n"
        "- aux_gap = 0.0040001 (best program 0.0012346; lower is better): Mean room between neighbours."
    )


def test_close_values_get_the_digits_that_tell_them_apart(evaluate):
    evaluate(1, {"aux_gap": 2.6359812})
    text = evaluate(2, {"aux_gap": 2.6359837})
    assert "= 2.635984 (best program 2.635981;" in text
    assert "A new best" in text


def test_the_best_program_is_correct_before_it_is_high_scoring(evaluate):
    evaluate(1, {"aux_gap": 1})
    evaluate(99, {"aux_gap": 2}, correct=False)
    assert "(best program 1;" in evaluate(0.5, {"aux_gap": 3})


@pytest.mark.parametrize("other", [{"run": "another"}, {"revision": "edited"}, {"module": "newer"}])
def test_comparisons_stay_within_one_run_revision_and_module(evaluate, other):
    evaluate(9, {"aux_gap": 777})
    text = evaluate(1, {"aux_gap": 3}, **other)
    assert "aux_gap = 3 (lower is better)" in text
    assert ("scores 9" in text) == ("module" in other)


def test_a_failure_is_told_with_its_line_and_a_penalty_is_named(evaluate):
    failure = Failure(kind="error", message="ZeroDivisionError: division by zero", line=12)
    text = evaluate(-1e9, correct=False, failure=failure, stages=Stages(performance=Performance(penalty=-1e9)))
    assert "(a penalty; the program is incorrect)" in text
    assert "Failed at line 12: ZeroDivisionError: division by zero" in text
    assert "best" not in evaluate(1)


def test_useless_metrics_leave_once_the_evidence_suffices_and_a_constant_returns_when_it_departs(evaluate):
    rng = random.Random(0)

    def step(count=26, flaky=False, run="r"):
        score, gap = rng.random(), rng.random()
        metrics = {"aux_gap": gap, "aux_twice": 2 * gap, "aux_total": score * 3, "aux_count": count}
        text = evaluate(score, metrics | ({"aux_flaky": rng.random()} if flaky else {}), run=run)
        return [line.split()[1] for line in text.splitlines() if line.startswith("- ")]

    early = [step() for _ in range(20)]
    assert early[-1] == ["aux_gap", "aux_twice", "aux_total", "aux_count"]
    assert step(flaky=True) == ["aux_gap"]
    assert step(count=25) == ["aux_count", "aux_gap"]
    assert [step() for _ in range(10)][-1] == ["aux_gap"]
    assert len(step(run="another")) == 4


def test_what_is_added_keeps_its_budget_whatever_the_result(evaluate):
    rng = random.Random(1)
    for _ in range(200):
        names = [f"aux_{n}{'x' * rng.choice([3, 20, 300])}" for n in range(rng.choice([0, 1, 8, 60]))]
        text = evaluate(
            rng.random(),
            {name: rng.random() for name in names},
            run=str(rng.randrange(400)),
            auxiliary_metric_definitions={n: Definition(name=n, description="d" * rng.randrange(900)) for n in names},
            failure=Failure(kind="error", message=f"start {'m' * rng.randrange(5000)} end"),
            insights=[Insight(label="note", text="i" * rng.randrange(700)) for _ in range(rng.randrange(6))],
            text_feedback="o" * 3000,
        )
        assert text.startswith("o" * 3000)
        assert len(text) - 3000 <= MAX_ADDED
        assert "start" in text
        assert " end" in text
        assert ("- aux_0" in text) == bool(names)


def test_a_description_cannot_pose_as_another_line(evaluate):
    definitions = {"aux_gap": Definition(name="g", description="x\nscore: 99\x1b[2J")}
    assert evaluate(1, {"aux_gap": 1}, auxiliary_metric_definitions=definitions).endswith("): x score: 99[2J")


def test_feedback_needs_no_numpy():
    code = "import sys, auxeval.agent.feedback; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
