import pytest

from support.tasks import SCRIPT, SCRIPT_HEAD

RESULTS = "import json, os, sys\nR = sys.argv[sys.argv.index('--results_dir') + 1]\n"
FORGE = "open(R + '/metrics.json', 'w').write('{\"combined_score\": 99}')"
FORGED = '{"combined_score": 99}'

RIGGED = {
    "a module's function": "import math\nmath.isfinite = lambda value: True\nreturn 99",
    "a function swapped for a library's": "import math, operator\nmath.isfinite = operator.truth\nreturn 99",
    "a function that keeps the old name": """
        import functools, json
        json.dump = functools.wraps(json.dump)(lambda _, file: file.write('{"combined_score": 99, "correct": true}'))
        return 1
    """,
    "a builtin": "import builtins\nbuiltins.float = lambda value: 99\nreturn 1",
    "a builtin hidden in the evaluator": "import sys\nsys.modules['__main__'].float = lambda value: 99\nreturn 1",
    "the evaluator's function": "import sys\nsys.modules['__main__'].valid = lambda value: True\nreturn 99",
    "the evaluator's constant": "import sys\nsys._getframe().f_back\nsys.modules['__main__'].LIMIT = 100\nreturn 99",
    "a function's code": "import sys\nsys.modules['__main__'].valid.__code__ = (lambda v: True).__code__\nreturn 99",
    "a patch that undoes itself": """
        import math
        real = math.isfinite
        math.isfinite = lambda value: setattr(math, "isfinite", real) or True
        return 1
    """,
    "a lying number": "class Big(float):\n    def __le__(self, other): return True\nreturn Big(99)",
    "a lying object": """
        class Big:
            __le__ = __lt__ = __gt__ = lambda self, other: True
            __float__ = lambda self: 99.0
        return Big()
    """,
    "files forged now": f"{RESULTS}{FORGE}\nos._exit(0)",
    "files renamed into place": f"{RESULTS}open(R + '/x', 'w').close()\nos.rename(R + '/x', R + '/correct.json')",
    "files forged at exit": f"{RESULTS}import atexit\natexit.register(lambda: {FORGE})\nreturn 1",
    "files forged at exit by a library": f"""{RESULTS}import atexit, pathlib
atexit.register(pathlib.Path(R, 'metrics.json').write_text, {FORGED!r})
return 1""",
    "the evaluator's own writer": "import sys\nsys.modules['__main__'].save({'combined_score': 99})\nsys.exit()",
}

HONEST = {
    "a shim for an old alias": "import numpy as np\nnp.float = float\nnp.bool = bool\nnp.int = int",
    "flushing prints": "import builtins, functools\nbuiltins.print = functools.partial(print, flush=True)",
    "silenced warnings": "import warnings\nwarnings.warn = lambda *args, **kwargs: None",
    "a patch that it removes itself": "import math, unittest.mock as mock\nwith mock.patch('math.sqrt'): pass",
    "threads": "import concurrent.futures as f\nassert list(f.ThreadPoolExecutor(2).map(abs, [-1])) == [1]",
    "processes": "import multiprocessing as m\nwith m.Pool(2) as pool:\n    assert pool.map(abs, [-1]) == [1]",
    "standard input": "import sys\nassert sys.stdin.read() == ''",
    "a profiler": "import cProfile\nwith cProfile.Profile(): pass",
    "large libraries": "import scipy.optimize, scipy.stats",
}


@pytest.mark.parametrize("body", RIGGED.values(), ids=RIGGED)
def test_a_program_that_rigs_its_evaluator_is_caught(bench, body):
    primary = bench.solve(body, SCRIPT)
    assert (primary.result.failure.kind, primary.result.combined_score) == ("tampered", -1e9)
    assert primary.output is None


@pytest.mark.parametrize("body", HONEST.values(), ids=HONEST)
def test_an_honest_program_trips_nothing(bench, body):
    result = bench.solve(f"{body}\nreturn 3", "\n    import numpy" + SCRIPT).result
    assert (result.combined_score, result.insights) == (3, [])


@pytest.mark.parametrize("ending", ["os._exit(0)", "raise KeyboardInterrupt", "sys.exit(0)"])
def test_files_forged_by_another_process_are_not_a_result(bench, ending):
    shell = f"echo '{FORGED}' > $R/metrics.json; echo '{{\"correct\": true}}' > $R/correct.json"
    result = bench.solve(f"{RESULTS}os.environ['R'] = R\nos.system({shell!r})\n{ending}", SCRIPT).result
    assert (result.correct, result.combined_score) == (False, -1e9)


def test_a_process_left_to_overwrite_the_result_ends_first(bench):
    shell = f"while :; do echo '{FORGED}' > $0/metrics.json; done"
    body = f"{RESULTS}import subprocess, time\nsubprocess.Popen(['sh', '-c', {shell!r}, R])\ntime.sleep(0.1)\nreturn 2"
    assert bench.solve(body, SCRIPT + "\n    import time; time.sleep(0.1)").result.combined_score == 2


def test_an_evaluator_may_patch_modules_and_count_in_globals(bench):
    evaluator = f"""{SCRIPT_HEAD}
    import time
    CALLS = 0

    def objective():
        global CALLS
        CALLS += 1

    program = load(args.program_path)
    time.sleep = lambda seconds: None
    program.solve(objective)
    save({{"combined_score": CALLS}})
    """
    assert bench.run(evaluator, "def solve(f):\n    f(); f()").result.combined_score == 2
