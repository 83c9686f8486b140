import contextlib
import os
import resource
import signal
import subprocess
import sys
import threading
import uuid

import psutil
import pytest

from auxeval.harness import ProgramError, load
from auxeval.harness import running as runs
from auxeval.harness.primary import Harness
from auxeval.harness.sandbox.workers import Workers
from support.cli import COMMAND
from support.tasks import FUNCTION, OPENEVOLVE, Bench, eventually, running, write

SERVER = "import os\nreturn os.getppid()"


def sleeper(marker):
    command = [sys.executable, "-c", "import time; time.sleep(99)", marker]
    return f"import subprocess\nsubprocess.run({command}, start_new_session=True)"


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_survives_the_death_of_auxeval(tmp_path, number):
    marker = uuid.uuid4().hex
    (scratch := tmp_path / "scratch").mkdir()
    write(tmp_path / "results" / "correct.json", '{"correct": true}')
    program, evaluator = write(tmp_path / "main.py", sleeper(marker)), write(tmp_path / "task" / "e.py", FUNCTION)
    command = [COMMAND, "evaluate", program, "--evaluator", evaluator, "--results-dir", tmp_path / "results"]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(scratch)}, stderr=subprocess.PIPE) as process:
        eventually(lambda: running(marker))
        tree = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert b"Traceback" not in process.communicate()[1]
    eventually(lambda: all(map(gone, tree)))
    assert os.listdir(scratch) == os.listdir(tmp_path / "results") == []


@pytest.mark.parametrize("victim", ["keeper", "server"])
def test_a_job_whose_worker_is_killed_runs_again_and_leaves_nothing(bench, victim):
    marker, flag = uuid.uuid4().hex, bench.root / "flags" / "second"
    flag.parent.mkdir()
    settings = {"evaluator": OPENEVOLVE, "write": [flag.parent]}
    server = psutil.Process(bench.value(SERVER, **settings))

    def strike():
        eventually(lambda: running(marker))
        flag.touch()
        (server if victim == "server" else server.parent()).kill()

    threading.Thread(target=strike).start()
    assert bench.value(f"import os\nif os.path.exists({str(flag)!r}): return 'again'\n{sleeper(marker)}", **settings)
    eventually(lambda: not running(marker))


def test_an_edit_to_the_evaluator_or_its_imports_takes_effect(bench, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(bench.root / "library"))
    evaluator = "import local, installed\ndef evaluate(path): return {'combined_score': local.N + installed.N}"
    for local, installed in ((1, 10), (2, 10), (2, 200)):
        write(bench.folder / "local.py", f"N = {local}")
        write(bench.root / "library" / "installed.py", f"N = {installed}")
        assert bench.run(evaluator, "").result.combined_score == local + installed


def test_a_library_that_starts_a_thread_is_imported_by_each_job(bench, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(bench.root / "library"))
    library = "import threading, time\nthread = threading.Thread(target=time.sleep, args=[99], daemon=True)\n"
    write(bench.root / "library" / "threaded.py", library + "thread.start()")
    evaluator = "import threaded\ndef evaluate(path): return {'combined_score': int(threaded.thread.is_alive())}"
    assert [bench.run(evaluator, "").result.combined_score for _ in range(2)] == [1, 1]


def test_variables_that_the_evaluator_sets_reach_its_libraries(bench, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(bench.root / "library"))
    write(bench.root / "library" / "reader.py", "import os\nN = int(os.environ.get('N', 0))")
    evaluator = "import os\nos.environ['N'] = '3'\nimport reader\ndef evaluate(path): return {'score': reader.N}"
    assert bench.run(evaluator, "").result.combined_score == 3


def test_matrix_products_and_the_evaluators_seed_survive_the_fork(bench):
    evaluator = "\n    import numpy.random\n    numpy.random.seed(1)" + OPENEVOLVE
    body = "import numpy\nsquare = numpy.ones((400, 400))\nreturn [(square @ square).sum(), numpy.random.random()]"
    first, second = bench.value(body, evaluator), bench.value(body, evaluator)
    assert first == second
    assert first[0] == 400**3


def test_idle_workers_are_evicted_by_number_and_by_age(tmp_path):
    with Harness(Workers(max_idle=1, idle_seconds=2)) as harness:
        first = psutil.Process(Bench(harness, tmp_path / "a").value(SERVER))
        second = psutil.Process(Bench(harness, tmp_path / "b").value(SERVER))
        assert (gone(first), gone(second)) == (True, False)
        eventually(lambda: gone(second))


def test_the_helper_works_when_the_evaluator_is_run_by_hand(tmp_path):
    with load(write(tmp_path / "p.py", "import os\ndef f(n): return n or os.abort()")) as program:
        with pytest.raises(ProgramError, match="SIGABRT"):
            program.call("f", 0)
        assert program.call("f", (1, {2})) == (1, {2})


def test_a_worker_starts_while_the_host_holds_many_descriptors(bench):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    with contextlib.ExitStack() as held:
        for _ in range(1100):
            held.enter_context(open(os.devnull))
        assert bench.value("return 1") == 1


def test_a_worker_that_dies_as_its_files_are_moved_loses_none(bench, monkeypatch):
    server = psutil.Process(bench.value(SERVER, OPENEVOLVE))
    move = runs.move_saved

    def move_after_a_death(source, *rest):
        if not gone(server):
            server.kill()
            eventually(lambda: not source.exists())
        move(source, *rest)

    monkeypatch.setattr(runs, "move_saved", move_after_a_death)
    assert bench.value("import os\nopen(os.environ['HOME'] + '/../results/a', 'w')\nreturn 1", OPENEVOLVE) == 1
    assert os.listdir(bench.results) == ["a"]
