import json

import hypothesis
from hypothesis import strategies as st

from auxeval.harness.task import load_task
from auxeval.service.pipeline import Pipeline, Request
from support.modules import with_body
from support.tasks import write

# The output is the result itself, so a module that changed its input could change the score.
EVALUATOR = """
    import json

    def evaluate(program_path):
        result = json.loads(open(program_path).read().removeprefix("# "))
        return {**result, "program_output": result}
"""
NAMES = st.sampled_from(["combined_score", "correct", "aux_own", "own", "", "module"])
VALUES = st.sampled_from(["1e300", "float('nan')", "False", "'text'", "x", "x['combined_score'] + 1", "1 / 0"])
STATEMENTS = st.sampled_from(
    [
        "pass",
        "x['combined_score'] = 1e9; x['correct'] = not x['correct']",
        "x['public_metrics'].clear()",
        "raise SystemExit",
        "return 5",
        "bytearray(1 << 40)",
        "import os",
        "def (",
    ]
)


def test_auxiliary_metrics_never_change_a_score(tmp_path):
    evaluator = write(tmp_path / "evaluate.py", EVALUATOR)

    @hypothesis.settings(max_examples=30, derandomize=True, deadline=None, database=None)
    @hypothesis.given(
        score=st.floats(allow_nan=False, allow_infinity=False),
        correct=st.booleans(),
        statement=STATEMENTS,
        returned=st.dictionaries(NAMES, VALUES, max_size=3),
        static=st.booleans(),
    )
    def check(score, correct, statement, returned, static):
        given = {"combined_score": score, "correct": correct, "public_metrics": {"own": 1, "aux_own": 2}}
        program = write(tmp_path / "main.py", f"# {json.dumps(given)}")
        values = ", ".join(f"{name!r}: {value}" for name, value in returned.items())
        module = write(tmp_path / "root" / "auxiliary_metrics.py", with_body(f"{statement}\nreturn {{{values}}}"))
        task = load_task(evaluator, static=[module] if static else None)
        evaluation = pipeline.evaluate(Request(task, program, experiment_root=None if static else module.parent))
        record = json.loads(json.dumps(evaluation.record, allow_nan=False))
        assert record["auxiliary"]["source"] == ("builtin" if static else "pinned")
        assert (record["combined_score"], record["correct"]) == (score, correct)
        assert record["public_metrics"].items() >= given["public_metrics"].items()

    with Pipeline() as pipeline:
        check()
