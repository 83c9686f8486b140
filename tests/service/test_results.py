import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from auxeval.harness.task import load_task
from auxeval.service.pipeline import Pipeline, Request
from support.tasks import FUNCTION, write

ECHO = """
    import numpy as np
    inf, nan = float("inf"), float("nan")

    def evaluate(program_path):
        score, anything = eval(open(program_path).read())
        parts = dict.fromkeys(["program_output", "text_feedback", "error", "own"], anything)
        return {"combined_score": score, "correct": True, "public_metrics": {"it": anything}, **parts}
"""
TEXT = st.text(st.characters() | st.just("\ud800"), max_size=5)
SCALARS = st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | TEXT | st.binary(max_size=3)
ANYTHING = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(SCALARS, inner), max_leaves=8
)


@pytest.fixture
def pipeline():
    with Pipeline() as opened:
        yield opened


@settings(derandomize=True, deadline=None, max_examples=80, suppress_health_check=list(HealthCheck))
@given(score=st.floats(), anything=ANYTHING)
def test_results_are_always_strict_json_with_the_evaluators_score(pipeline, tmp_path, score, anything):
    task = load_task(write(tmp_path / "task" / "e.py", ECHO))
    pipeline.evaluate(Request(task, write(tmp_path / "p.py", ascii((score, anything))), tmp_path / "out"))
    record = json.loads((tmp_path / "out" / "metrics.json").read_bytes(), parse_constant=pytest.fail)
    json.dumps(record, ensure_ascii=False).encode()
    finite = score - score == 0
    assert (record["combined_score"], record["correct"]) == ((score, True) if finite else (-1e9, False))


def test_a_metric_never_replaces_one_of_the_evaluators(pipeline, tmp_path):
    write(tmp_path / "task" / "auxiliary_metrics.py", "def evaluate_auxiliary_metrics(output): return {'n': 2}")
    task = load_task(write(tmp_path / "task" / "e.py", FUNCTION.replace('{"value"', '{"aux_n"')))
    result = pipeline.evaluate(Request(task, write(tmp_path / "p.py", "def solve(): return 1"))).result
    assert result.public_metrics == {"aux_n": 1, "aux_n_auxeval": 2}


def test_the_store_is_hidden_from_programs_even_inside_the_task(tmp_path):
    task = load_task(write(tmp_path / "task" / "e.py", FUNCTION))
    with Pipeline(home := tmp_path / "task" / "data" / "home") as pipeline:
        program = write(tmp_path / "p.py", f"def solve(): open({str(home / 'open.lock')!r})")
        assert "PermissionError" in pipeline.evaluate(Request(task, program)).result.failure.message
