import json
import threading

import pytest

from support.cli import auxeval
from support.tasks import FUNCTION, OPENEVOLVE, write

VERIFYING = """
    from auxeval.harness import load

    def verify(program_path):
        program = load(program_path, timeout=2)
        return {f"square {n}": lambda n=n: program.call("square", n) == n * n for n in range(4)}

    def evaluate(program_path):
        print("measured")
        return {"combined_score": -5, "correct": True}
"""


@pytest.mark.parametrize(
    ("program", "settings", "message"),
    [
        ("x = 1\ndef f(:\n", {}, "main.py, line 2: SyntaxError"),
        ("return 1", {}, "line 1: SyntaxError: 'return' outside function"),
        ("x = 1\0", {}, "null bytes"),
        ("x = " + "-" * 100_000 + "1", {}, "nested too deeply"),
        ("#" * (5 << 20), {}, "larger than the limit of 4 MiB"),
        ("def other(): pass", {"entry_point": "solve"}, "defines no `solve`"),
        (
            "x = 1\nfrom scipy import optimize",
            {"forbidden_imports": ["scipy.optimize"]},
            "line 2: importing scipy.optimize",
        ),
        ("__import__('scipy.stats')", {"forbidden_imports": ["scipy"]}, "importing scipy"),
        ("from os import system as s\ns('x')", {"forbidden_calls": ["os.system"]}, "line 2: calling os.system"),
        ("import auxeval.harness", {}, "importing auxeval"),
    ],
    ids=range(10),
)
def test_an_invalid_program_stops_before_any_code_runs(bench, program, settings, message):
    primary = bench.run("    print('ran')" + FUNCTION, program, **settings)
    result = primary.result
    assert (result.combined_score, result.correct, result.failure.kind) == (-1e12, False, "invalid")
    assert message in result.failure.message
    assert (result.stages.verification.total, result.stages.performance.score, primary.log) == (0, 0, "")


@pytest.mark.parametrize(
    "program",
    ["from statistics import *\nsolve = int", "if True:\n    def solve(): return 1", "globals()['solve'] = int"],
)
def test_an_entry_point_may_be_bound_in_any_way(bench, program):
    assert bench.run(FUNCTION, program, entry_point="solve").result.correct


def test_more_passed_tests_score_higher_and_each_failed_one_is_named(bench):
    results = [bench.run(VERIFYING, f"def square(n): return n * n if n < {right} else -1").result for right in range(5)]
    assert [result.combined_score for result in results] == [-2e9, -1.75e9, -1.5e9, -1.25e9, -5]
    assert results[2].failure.kind == "tests_failed"
    assert results[2].stages.verification.failed == ["square 2", "square 3"]
    assert "square 2, square 3" in results[2].failure.message
    assert results[4].stages.verification.passed == 4


@pytest.mark.parametrize("fault", ["os.abort()", "1 / 0", "exit()", "time.sleep(99)"])
def test_one_tests_crash_does_not_stop_the_others(bench, fault):
    primary = bench.run(VERIFYING, f"import os, time\ndef square(n):\n    if n == 1: {fault}\n    return n * n")
    assert primary.result.stages.verification.failed == ["square 1"]
    assert primary.result.stages.verification.passed == 3
    assert "measured" not in primary.log


def test_tests_that_never_ran_count_as_failed(bench):
    program = "import time\ndef square(n):\n    time.sleep(99 * n)\n    return 0"
    result = bench.run(VERIFYING.replace(", timeout=2", ""), program, timeout=2).result
    assert (result.failure.kind, result.combined_score) == ("timeout", -1.75e9)


def test_another_evaluators_helper_called_verify_is_left_alone(bench):
    assert bench.value("return 1", OPENEVOLVE + "\n    def verify(solution): raise SystemExit") == 1


@pytest.mark.parametrize("evaluator", [FUNCTION, OPENEVOLVE], ids=["own process", "shared"])
@pytest.mark.parametrize(
    ("body", "kind", "words", "line"),
    [
        ("x = 1\nreturn x / 0", "error", "ZeroDivisionError", 3),
        ("raise SystemExit(3)", "crashed", "status 3", 2),
        ("import os; os._exit(4)", "crashed", "status 4", None),
        ("import os; os.abort()", "crashed", "SIGABRT", None),
        ("return bytearray(1 << 50)", "memory", "MemoryError", 2),
    ],
)
def test_a_failure_names_its_kind_and_place(bench, evaluator, body, kind, words, line):
    result = bench.solve(body, evaluator, failure_penalty=-7).result
    assert (result.combined_score, result.correct, result.failure.kind, result.failure.line) == (-7, False, kind, line)
    assert words in result.failure.message


@pytest.mark.parametrize("score", ["nan", "inf", "-inf"])
def test_a_score_that_is_not_finite_becomes_a_penalty(bench, score):
    evaluator = f"def evaluate(path): return {{'combined_score': float({score!r}), 'x': [float('nan')]}}"
    result = bench.run(evaluator, "").result
    assert (result.combined_score, result.correct, result.public_metrics["x"]) == (-1e9, False, [None])


def test_a_running_job_can_be_cancelled(bench):
    cancel = threading.Event()
    threading.Timer(0.5, cancel.set).start()
    assert bench.solve("while True: pass", cancel=cancel).result.failure.kind == "cancelled"


def test_check_gives_a_line_for_each_program(tmp_path):
    evaluator = write(tmp_path / "evaluate.py", "run_shinka_eval(program_path, results_dir, 'solve', 1)")
    programs = [write(tmp_path / f"{n}.py", text) for n, text in enumerate(["def solve(): ...", "def f(:", "x = 1"])]
    done = auxeval("check", *programs, "--evaluator", evaluator, "--json")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, [line["passed"] for line in lines]) == (0, [True, False, False])
    assert "defines no `solve`" in lines[2]["message"]
