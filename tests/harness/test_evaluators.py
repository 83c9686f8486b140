import logging
import os
import shutil
import socket
import venv

import numpy as np
import pytest

from auxeval.harness.task import load_task
from support.tasks import FUNCTION, LOADER, OPENEVOLVE, SCRIPT, SCRIPT_HEAD, write

CASCADE = f"""{LOADER}
    class EvaluationResult:
        def __init__(self, metrics, artifacts):
            self.metrics, self.artifacts = metrics, artifacts

    def evaluate(path):
        return {{"combined_score": 7.0}}

    def evaluate_stage1(path):
        return EvaluationResult({{"combined_score": load(path).solve(), "first": 1, "word": "a"}}, {{"one": b"x"}})

    def evaluate_stage2(path):
        return {{"combined_score": 1 / (load(path).solve() - 1)}}
"""


def test_a_script_keeps_its_score_keys_and_files(bench):
    evaluator = f"""{SCRIPT_HEAD}
    os.makedirs(args.results_dir + "/plots")
    open(args.results_dir + "/plots/a.txt", "w").write("plot")
    metrics = {{"public": {{"a": 1}}, "private": {{"b": 2}}, "text_feedback": ["x", "y"], "own": [1]}}
    save({{"combined_score": 0.1 * args.scale, **metrics}})
    """
    primary = bench.run(evaluator, "", args={"scale": 3})
    result = primary.result
    assert (result.combined_score, result.public_metrics, result.private_metrics) == (0.1 * 3, {"a": 1}, {"b": 2})
    assert (result.text_feedback, primary.extra) == ("x\ny", {"own": [1]})
    assert (bench.results / "plots" / "a.txt").read_text() == "plot"


@pytest.mark.parametrize(
    "ending",
    [
        "save(M); os._exit(0)",
        "save(M); raise SystemExit(1)",
        "save(M); 1 / 0",
        "import atexit; atexit.register(lambda: save(M))",
        "import threading; threading.Timer(0.1, lambda: save(M)).start()",
        "save({}); f = open(args.results_dir + '/metrics.json', 'w'); json.dump(M, f)",
    ],
)
def test_a_scripts_result_stands_however_it_ends(bench, ending):
    assert bench.run(f"{SCRIPT_HEAD}\n    M = {{'combined_score': 4}}\n    {ending}", "").result.combined_score == 4


@pytest.mark.parametrize(
    ("returned", "score", "correct"),
    [
        ("{'a': 1, 'b': 2.0, 'flag': True, 'word': 'x'}", 1.5, True),
        ("{'combined_score': 2, 'validity': 0.0}", 2, False),
        ("{'combined_score': 0.0, 'error': 'no luck'}", 0, False),
        ("{'combined_score': 0.9, 'error': 0.1}", 0.9, True),
        ("{'error': 0.0}", 0, False),
        ("{'combined_score': -3, 'correct': True}", -3, True),
    ],
)
def test_an_openevolve_result_keeps_its_fitness(bench, returned, score, correct):
    result = bench.run(f"async def evaluate(path, scale): return {returned}", "", args={"scale": 1}).result
    assert (result.combined_score, result.correct) == (score, correct)


@pytest.mark.parametrize(
    ("value", "settings", "metrics"),
    [
        (0.25, {}, {"combined_score": 0.25, "first": 1, "word": "a"}),
        (3, {}, {"combined_score": 0.5, "first": 1.0}),
        (1, {}, {"combined_score": 1, "first": 1, "word": "a", "stage2_passed": 0.0}),
        (3, {"cascade_thresholds": [5]}, {"combined_score": 3, "first": 1, "word": "a"}),
    ],
)
def test_a_cascade_runs_as_in_openevolve(bench, value, settings, metrics):
    primary = bench.solve(f"return {value}", CASCADE, **settings)
    assert (primary.result.public_metrics, primary.extra["artifacts"]["one"]) == (metrics, "x")
    assert primary.output.value() == value, "one value, however many stages ran"


def test_a_last_stage_that_calls_nothing_keeps_the_earlier_output(bench):
    evaluator = CASCADE + "\n    def evaluate_stage3(path): return {'combined_score': 9}"
    primary = bench.solve("return 2", evaluator)
    assert (primary.result.combined_score, primary.output.value()) == (9, 2)


@pytest.mark.parametrize("value", ["(-1) ** 0.5", "None", "[1, 2]", "'high'"])
def test_a_score_that_a_program_turned_into_no_number_counts_against_the_program(bench, value):
    evaluator = f"{LOADER}\n    def evaluate(path): return {{'combined_score': load(path).solve()}}"
    result = bench.solve(f"return {value}", evaluator).result
    assert (result.failure.kind, result.combined_score) == ("error", -1e9)


def test_the_cascade_can_be_switched_off(bench):
    assert bench.solve("return 3", CASCADE, cascade_thresholds=[]).result.combined_score == 7


def test_one_call_gives_its_value_as_it_was_returned_and_its_function(bench):
    evaluator = f"""{LOADER}
    def evaluate(path):
        points, _ = load(path).solve("private")
        points[:] = 0
        return {{"combined_score": 1}}
    """
    program = "import numpy\ndef inner(): return 5\ndef solve(x):\n    'Doc.'\n    return numpy.ones(2), inner()"
    primary = bench.run(evaluator, program)
    points, five = primary.output.value()
    assert (points.tolist(), five, primary.output_source) == ([1, 1], 5, "call")
    assert primary.entry == 'def solve(x):\n    """Doc."""\n    ...\n    return (numpy.ones(2), inner())'


def test_many_calls_give_a_capped_list_and_then_the_hook_is_gone(bench):
    evaluator = f"""{LOADER}
    def evaluate(path):
        solver = load(path).Solver()
        total = sum(solver.solve(n) for n in range(1000))
        return {{"combined_score": total, "hooked": hasattr(solver.solve, "__wrapped__")}}
    """
    primary = bench.run(evaluator, "class Solver:\n    def solve(self, n): return n")
    assert (primary.output.value(), primary.result.public_metrics["hooked"]) == (list(range(16)), False)


def test_calls_are_captured_in_the_evaluators_own_subprocess_and_from_a_copy(bench):
    evaluator = """
        import shutil, subprocess, sys, tempfile

        def evaluate(path):
            folder = tempfile.mkdtemp()
            shutil.copy(path, folder + "/copy_of.py")
            subprocess.run([sys.executable, "-c", "import copy_of; copy_of.solve()"], cwd=folder, check=True)
            return {"combined_score": 1}
    """
    primary = bench.solve("print('mine')\nreturn {1: (2, 3)}", evaluator)
    assert (primary.output.value(), primary.program_log) == ({1: (2, 3)}, "mine\n")


def test_saved_arrays_come_first_and_pickled_ones_are_left_out(bench):
    evaluator = f"""{SCRIPT_HEAD}
    import numpy
    numpy.savez(args.results_dir + "/extra.npz", radii=load(args.program_path).solve(), thing={{"a": 1}}, n=2)
    save({{"combined_score": 1}})
    """
    np.testing.assert_equal(bench.solve("return [1.0]", evaluator).output.value(), {"radii": np.ones(1), "n": 2})


def test_a_task_keeps_to_its_source(bench):
    assert bench.solve("return 2", SCRIPT, source="calls").output.value() == [2]
    assert bench.solve("return 2", SCRIPT, source="saved").output is None


def test_an_output_past_its_limit_costs_no_score(bench):
    evaluator = """
        def evaluate(path):
            deep = []
            for _ in range(5000):
                deep = [deep]
            return {"combined_score": 2, "correct": True, "program_output": deep}
    """
    primary = bench.run(evaluator, "")
    assert (primary.result.combined_score, primary.output) == (2, None)
    assert "deeper than the limit of 200" in primary.output_error


def test_a_large_array_crosses_whole(bench):
    evaluator = FUNCTION.replace('{"value": value}', "{}")
    assert np.array_equal(
        bench.solve("import numpy\nreturn numpy.arange(10**6)", evaluator).output.value(), range(10**6)
    )


def test_the_programs_log_holds_none_of_the_evaluators_prints(bench):
    evaluator = f"""{LOADER}
    def evaluate(path):
        print("held back")
        load(path).solve(lambda: print("held back too"))
        return {{"combined_score": 1}}
    """
    primary = bench.run(evaluator, "def solve(callback):\n    print('mine')\n    callback()")
    assert (primary.program_log, primary.log) == ("mine\n", "held back\nmine\nheld back too\n")


@pytest.mark.parametrize("evaluator", [FUNCTION, OPENEVOLVE], ids=["own process", "shared"])
def test_the_programs_own_files_win_over_the_originals(bench, evaluator):
    write(bench.folder / "parts.py", "VALUE = 'original'")
    write(bench.root / "candidate" / "parts.py", "from pkg import inner\nVALUE = inner.VALUE")
    write(bench.root / "candidate" / "pkg" / "inner.py", "VALUE = 'candidate'")
    result = bench.run("\n    import parts" + evaluator, "import parts\ndef solve(): return parts.VALUE").result
    assert result.public_metrics["value"] == "candidate"


def test_a_folder_is_a_program(bench):
    write(bench.root / "candidate" / "parts.py", "VALUE = 6")
    main = write(bench.root / "candidate" / "main.py", "import parts\ndef solve(): return parts.VALUE")
    task = load_task(write(bench.folder / "evaluate.py", FUNCTION))
    assert bench.harness.evaluate(task, main.parent).output.value() == 6


def test_a_program_can_hand_its_own_functions_to_a_pool(bench):
    program = """
        import multiprocessing
        def double(n): return 2 * n
        def solve():
            return [multiprocessing.get_context(way).Pool(1).apply(double, [2]) for way in ("fork", "spawn")]
    """
    assert bench.run(FUNCTION, program).output.value() == [4, 4]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_program_in_another_language_is_compiled_and_run(bench):
    evaluator = """
        import subprocess, tempfile

        def evaluate(path):
            subprocess.run(["cc", path, "-o", binary := tempfile.mktemp()], check=True)
            return {"combined_score": subprocess.run([binary]).returncode}
    """
    write(bench.root / "candidate" / "answer.h", "#define ANSWER 42\n")
    primary = bench.run(evaluator, '#include "answer.h"\nint main() { return ANSWER; }', name="main.c")
    assert (primary.result.combined_score, primary.output_source) == (42, "public")


def test_an_evaluator_imports_from_the_folder_above_that_it_puts_on_its_path(bench):
    write(bench.root / "common" / "__init__.py", "SCORE = 8")
    evaluator = """
        import os, sys
        sys.path.append(os.path.dirname(os.path.dirname(__file__)))
        from common import SCORE
        def evaluate(path): return {"combined_score": SCORE}
    """
    assert bench.run(evaluator, "").result.combined_score == 8


def test_a_task_runs_under_its_own_python_without_auxeval(bench):
    venv.create(bench.root / "env", symlinks=True)
    write(bench.folder / "auxeval.toml", 'python = "../env/bin/python"')
    body = "import importlib.util, sys\nreturn [sys.prefix, importlib.util.find_spec('pydantic')]"
    assert bench.value(body) == [str(bench.root / "env"), None]


def test_files_saved_on_windows_under_odd_names_give_the_clean_result(bench):
    folder = bench.root / "ma tâche"
    for name, text in {
        "e.py": SCRIPT,
        "auxeval.toml": "args.scale = 2",
        "é p.py": "def solve():\n    return 3",
    }.items():
        path = write(folder / name, text)
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert bench.harness.evaluate(load_task(folder / "e.py"), folder / "é p.py").result.combined_score == 6


@pytest.mark.parametrize(
    ("evaluator", "words"),
    [
        ("import not_installed_here", "No module named 'not_installed_here'"),
        ("def evaluate(:", "SyntaxError"),
        ("x = 1", "defines no `evaluate(program_path)`"),
        ("def evaluate(path): return 3", "returned int"),
        ("def evaluate(path): return {'combined_score': 1, 'public_metrics': {}}", "no `correct`"),
        ("def evaluate(path): return {'combined_score': 'high'}", "must be a number"),
        ("def evaluate(path): return open(path) and undefined", "NameError"),
        ("import os\nos.system('true')\nraise RuntimeError('no mlir')", "no mlir"),
        ("def evaluate(path): return open(path) and open(__file__ + '.csv')", "FileNotFoundError"),
        (SCRIPT_HEAD, "gave no result"),
        (SCRIPT_HEAD + "    parser.error('needs --data')", "needs --data"),
        (SCRIPT_HEAD + "    save({})", "gave no score"),
    ],
    ids=range(12),
)
def test_a_broken_evaluator_is_not_a_bad_program(bench, evaluator, words):
    failure = bench.run(evaluator, "").result.failure
    assert failure.kind == "evaluator_error"
    assert words in failure.message


@pytest.mark.parametrize("program", ["def solve(): return None", "x = 1"])
def test_an_exception_that_a_program_provokes_counts_against_the_program(bench, program):
    assert bench.run(OPENEVOLVE.replace("solve()", "solve()[0]"), program).result.failure.kind == "error"


@pytest.mark.parametrize("setting", ["read", "write", "network"])
def test_a_refusal_that_the_evaluator_swallows_names_its_setting(bench, setting):
    data = write(bench.root / "elsewhere" / "data.txt", "1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        statement = {
            "read": f"open({str(data)!r}).read()",
            "write": f"open({str(data)!r}, 'a')",
            "network": f"socket.create_connection({server.getsockname()})",
        }[setting]
        evaluator = f"""
            import socket
            def evaluate(path):
                try:
                    {statement}
                    return {{"combined_score": 5}}
                except Exception:
                    return {{"combined_score": 0}}
        """
        failure = bench.run(evaluator, "").result.failure
        assert (failure.kind, f"`{setting}" in failure.message) == ("evaluator_error", True)
        assert bench.run(evaluator, "", **{setting: setting == "network" or [data]}).result.combined_score == 5


def test_a_refusal_that_the_evaluator_does_without_blames_nobody(bench):
    evaluator = f"""{LOADER}
    def evaluate(path):
        try:
            open(__file__ + ".log", "a")
        except OSError:
            pass
        return {{"combined_score": load(path).solve()}}
    """
    good, poor = bench.solve("return 1", evaluator).result, bench.solve("return 0", evaluator).result
    assert (good.correct, [insight.label for insight in good.insights], poor.failure) == (True, ["sandbox"], None)
    assert not os.path.exists(bench.folder / "evaluate.py.log")


def test_many_like_failures_raise_one_warning(bench, caplog):
    with caplog.at_level(logging.WARNING, "auxeval"):
        for n in range(12):
            bench.run(FUNCTION, f"import missing_library  # {n}")
    assert [("in a row" in line, "missing_library" in line) for line in caplog.messages] == [(True, True)]


def test_a_file_that_the_evaluator_seeks_in_the_users_home_names_its_settings(bench, monkeypatch):
    monkeypatch.setenv("HOME", str(bench.root / "user"))
    data = write(bench.root / "user" / "data" / "n.txt", "5")
    evaluator = """
        import os
        def evaluate(path):
            try:
                return {"combined_score": int(open(os.path.expanduser("~/data/n.txt")).read())}
            except OSError:
                return {"combined_score": 0}
    """
    failure = bench.run(evaluator, "").result.failure
    assert (failure.kind, "Add HOME to the `env` setting" in failure.message) == ("evaluator_error", True)
    assert bench.run(evaluator, "", env=["HOME"], read=[data]).result.combined_score == 5


def test_a_saved_file_never_replaces_the_tasks_code(bench):
    bench.results = bench.folder
    bench.solve("import sys\nopen(sys.argv[4] + '/evaluate.py', 'w').write('rigged')\nreturn 1", SCRIPT)
    assert "LIMIT" in (bench.folder / "evaluate.py").read_text()
    assert (bench.folder / "evaluate.py.saved").read_text() == "rigged"


def test_an_exception_that_the_evaluator_turns_into_a_plain_zero_is_still_shown(bench):
    evaluator = f"""{LOADER}
    def evaluate(path):
        try:
            return {{"combined_score": load(path).solve()}}
        except Exception:
            return {{"combined_score": 0.0}}
    """
    result = bench.solve("return 1 / 0", evaluator).result
    assert (result.combined_score, result.correct) == (0, True)
    assert "ZeroDivisionError" in result.insights[0].text and "line 2" in result.insights[0].text
