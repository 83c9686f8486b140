"""Each test aims at a file, a listener or a made-up secret of its own."""

import os
import socket
import subprocess
import sys
import uuid

import pytest

from auxeval.harness.errors import UsageError
from auxeval.harness.primary import Harness
from auxeval.harness.sandbox import system
from support.tasks import FUNCTION, OPENEVOLVE, Bench, running, write

BOTH_PROCESSES = pytest.mark.parametrize("evaluator", [FUNCTION, OPENEVOLVE], ids=["own process", "shared"])
SECRET = "sk-made-up-4f9a7c21e0b3"


def attempt(bench, statement, evaluator=FUNCTION, **settings):
    """The name of the error that a statement meets, or "done"."""
    body = f"import os, socket, sys\ntry:\n    {statement}\nexcept OSError as error:\n"
    return bench.value(f"{body}    return type(error).__name__\nreturn 'done'", evaluator, **settings)


@pytest.fixture(params=[None, 1, 4], ids=["this kernel", "landlock 1", "landlock 4"])
def any_kernel(request, bench, monkeypatch):
    """The same promises must hold with the fewer rights that older kernels offer."""
    if request.param is None:
        yield bench
        return
    abi = min(request.param, system.landlock_abi())
    monkeypatch.setattr(system, "landlock_abi", lambda: abi)
    with Harness() as harness:
        yield Bench(harness, bench.root)


@BOTH_PROCESSES
def test_a_file_outside_the_task_cannot_be_read_until_a_setting_allows_it(bench, evaluator):
    outside = write(bench.root / "notes" / "plan.txt", "x")
    assert attempt(bench, f"open({str(outside)!r}).read()", evaluator) == "PermissionError"
    assert attempt(bench, f"open({str(outside)!r}).read()", evaluator, read=[outside.parent]) == "done"


@pytest.mark.parametrize(
    "name",
    [
        ".env",
        "deep/er/prod.env",
        ".git/config",
        "id_rsa",
        "secrets.yaml",
        "config.yaml",
        "old/metrics.json",
        "run/programs.sqlite",
        "run/best/main.py",
        "gen_3/main.py",
        "openevolve_output/best.py",
    ],
)
def test_secrets_and_earlier_results_in_the_task_are_hidden_and_its_data_is_not(bench, name):
    write(bench.folder / "old" / "correct.json", "{}")
    write(bench.folder / "run" / "programs.sqlite", "")
    data = write(bench.folder / "deep" / "data.yaml", "api_key: ${FROM_THE_ENVIRONMENT}")
    hidden = write(bench.folder / name, f"api_key: {SECRET}")
    assert attempt(bench, f"open({str(hidden)!r}).read()") == "PermissionError"
    assert attempt(bench, f"open({str(data)!r}).read()") == "done"


def test_a_secret_added_after_the_worker_started_is_hidden(bench):
    data = write(bench.folder / "data" / "points.txt", "1")
    assert attempt(bench, f"open({str(data)!r}).read()") == "done"
    assert attempt(bench, f"open({str(write(data.with_name('.env'), SECRET))!r}).read()") == "PermissionError"


def test_a_link_in_the_task_does_not_open_its_target(bench):
    outside = write(bench.root / "outside" / "plan.txt", "x")
    bench.folder.mkdir()
    (bench.folder / "link").symlink_to(outside.parent)
    assert attempt(bench, f"open({str(bench.folder / 'link' / 'plan.txt')!r})") == "PermissionError"


@pytest.mark.parametrize(
    "statement",
    [
        "open(P, 'a')",
        "os.remove(P)",
        "os.rename(P, P + '2')",
        "os.truncate(P, 0)",
        "os.open(P, os.O_TRUNC)",
        "os.chmod(P, 0o777)",
        "os.fchmod(os.open(P, 0), 0o777)",
        "os.symlink(P, 'L'); os.chmod('L', 0o777)",
    ],
)
def test_a_file_of_the_task_cannot_be_changed(any_kernel, statement):
    file = write(any_kernel.folder / "data.txt", "kept")
    before = file.stat()
    statement = f"P = {str(file)!r}; os.chdir(os.environ['TMPDIR']); os.utime(P, (0, 0)); {statement}"
    assert attempt(any_kernel, statement) == "PermissionError"
    assert (file.read_text(), file.stat().st_mode, file.stat().st_mtime) == ("kept", before.st_mode, before.st_mtime)


def test_the_write_setting_opens_a_folder(bench):
    (folder := bench.root / "cache").mkdir()
    assert attempt(bench, f"open({str(folder / 'a')!r}, 'w').write('x')", write=[folder]) == "done"
    assert (folder / "a").read_text() == "x"


def test_a_program_can_make_and_run_its_own_script(bench):
    body = """
        import os, shutil, subprocess, tempfile
        path = os.path.join(tempfile.mkdtemp(), "script")
        open(path, "w").write("#!/bin/sh\\necho hello")
        os.chmod(path, 0o755)
        return subprocess.check_output([shutil.copy2(path, path + "2")], text=True)
    """
    assert bench.value(body) == "hello\n"


def test_a_listener_outside_the_job_is_out_of_reach(any_kernel, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("s") / "s")
    abstract = f"\0auxeval-test-{uuid.uuid4().hex}"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(path, family=socket.AF_UNIX) as unix,
        socket.create_server(abstract, family=socket.AF_UNIX) as nameless,
    ):
        udp.bind(("127.0.0.1", 0))
        for statement in (
            f"socket.create_connection({tcp.getsockname()})",
            f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect({path!r})",
            f"socket.socket(socket.AF_UNIX).connect({abstract!r})",
        ):
            assert attempt(any_kernel, statement) in ("PermissionError", "ConnectionRefusedError"), statement
        for listener in (tcp, unix, nameless):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()
        assert attempt(any_kernel, f"socket.create_connection({tcp.getsockname()})", network=True) == "done"


def test_sockets_between_the_jobs_own_processes_work(any_kernel):
    body = """
        import multiprocessing, socket
        with multiprocessing.Manager() as manager, socket.create_server(("127.0.0.1", 0)) as server:
            shared = manager.list([1])
            socket.create_connection(server.getsockname(), timeout=10).sendall(b"hi")
            return [*shared, server.accept()[0].recv(2).decode()]
    """
    assert any_kernel.value(body) == [1, "hi"]


def test_a_process_outside_the_job_cannot_be_signalled_or_read(any_kernel):
    command = [sys.executable, "-c", "input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env={"MADE_UP_KEY": SECRET}) as outside:
        assert attempt(any_kernel, f"os.kill({outside.pid}, 9)") == "PermissionError"
        assert attempt(any_kernel, f"open('/proc/{outside.pid}/environ').read()") == "PermissionError"
        assert attempt(any_kernel, "os.kill(os.getppid(), 0)") == "PermissionError"
        assert outside.poll() is None
        outside.communicate(b"\n")
    own = "import subprocess; child = subprocess.Popen(['sleep', '60']); child.kill(); child.wait()"
    assert attempt(any_kernel, own) == "done"


@pytest.mark.parametrize("sandbox", [True, False])
def test_the_environment_holds_only_what_is_allowed(bench, monkeypatch, sandbox):
    for name in ("OPENAI_API_KEY", "CUDA_LICENSE_KEY", "DATASET"):
        monkeypatch.setenv(name, "made-up")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    seen = bench.value("import os\nreturn dict(os.environ)", sandbox=sandbox, env=["DATASET", "MODE=fast"])
    assert (seen["OMP_NUM_THREADS"], seen["DATASET"], seen["MODE"]) == ("1", "made-up", "fast")
    assert not {"OPENAI_API_KEY", "CUDA_LICENSE_KEY"} & set(seen)


def test_a_key_that_a_setting_passes_on_is_masked_everywhere(bench, monkeypatch):
    monkeypatch.setenv("JUDGE_API_KEY", SECRET)
    primary = bench.solve("import os\nprint(key := os.environ['JUDGE_API_KEY'])\nreturn key", env=["JUDGE_API_KEY"])
    assert primary.result.public_metrics["value"] == primary.program_log.strip() == "[hidden]"
    assert SECRET not in repr(primary)
    assert primary.output is None


def test_a_program_in_its_own_process_cannot_reach_its_judge(bench):
    evaluator = """
        import os
        from auxeval.harness import call

        ANSWER = "answer-" + "7c1d"

        def evaluate(program_path):
            results = os.path.join(os.path.dirname(os.environ["HOME"]), "results")
            value = call(program_path, "solve", os.getpid(), results)
            return {"combined_score": 1, "correct": True, "public_metrics": {"value": value}}
    """
    program = """
        import gc, os

        def solve(judge, results):
            reached = [item for item in gc.get_objects() if type(item) is dict and "ANSWER" in item]
            for path, mode in ((f"/proc/{judge}/mem", "rb"), (f"{results}/extra.npz", "w")):
                try:
                    reached.append(open(path, mode).name)
                except PermissionError:
                    pass
            return reached
    """
    assert bench.run(evaluator, program).result.public_metrics == {"value": []}


@BOTH_PROCESSES
def test_a_job_holds_no_descriptor_of_its_worker(bench, evaluator):
    body = """
        import os
        paths = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
        return [os.readlink(path).partition(":")[0] for path in paths if os.path.lexists(path)]
    """
    for _ in range(2):  # The second job is a fork that was made ahead.
        kinds = bench.value(body, evaluator)
        assert "anon_inode" not in kinds
        assert kinds.count("socket") == (1 if evaluator is FUNCTION else 2)


@BOTH_PROCESSES
@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.parametrize("ending", ["return 1", "while True: pass", "os.abort()"])
def test_no_process_outlives_its_job(bench, evaluator, sandbox, ending):
    marker = uuid.uuid4().hex
    body = f"""
        import os, subprocess, sys
        sleeper = [sys.executable, "-c", "import os, time; os.fork() and os._exit(0); time.sleep(99)", {marker!r}]
        subprocess.run(sleeper, start_new_session=True)
        print("started")
        {ending}
    """
    assert "started" in bench.solve(body, evaluator, sandbox=sandbox, timeout=2 if "while" in ending else 60).log
    assert running(marker) == []


def test_memory_counts_over_the_whole_tree(bench):
    body = """
        import os, time
        os.fork(); os.fork()
        held = b"x" * (120 << 20)
        time.sleep(60)
    """
    assert bench.solve(body, memory_mb=400).result.failure.kind == "memory"


def test_memory_that_is_only_reserved_or_is_shared_counts_once_at_most(bench):
    body = """
        import mmap, os, time
        reserved, shared = mmap.mmap(-1, 2 << 30), b"x" * (150 << 20)
        children = [os.fork() or time.sleep(0.6) or os._exit(0) for _ in range(4)]
        return [os.waitpid(child, 0)[1] for child in children]
    """
    assert bench.value(body, memory_mb=400) == [0, 0, 0, 0]


def test_nothing_is_carried_from_one_job_to_the_next(bench):
    body = """
        import os, random, numpy
        marks = [os.path.join(os.environ[name], "mark") for name in ("HOME", "TMPDIR")]
        found = [*filter(os.path.exists, marks), *filter(None, [getattr(numpy, "mark", 0), os.environ.get("MARK")])]
        numpy.mark = os.environ["MARK"] = "left"
        for mark in marks:
            os.makedirs(os.path.join(mark, "locked"), mode=0)
        return [found, os.getppid(), random.random(), numpy.random.random()]
    """
    evaluator = "\n    import numpy.random" + OPENEVOLVE
    first, second = bench.value(body, evaluator), bench.value(body, evaluator)
    assert first[0] == second[0] == []
    assert first[1] == second[1], "both jobs ran in one warm worker"
    assert first[2] != second[2] and first[3] != second[3]


def test_a_system_without_landlock_is_refused_and_told_the_way_out(bench, monkeypatch):
    monkeypatch.setattr(system, "problem", lambda: "Landlock is not available")
    with pytest.raises(UsageError, match="--sandbox off"):
        bench.solve("return 1")
    assert bench.value("return 1", sandbox=False) == 1


def test_a_saved_link_is_not_followed_out_of_the_sandbox(bench):
    secret = write(bench.root / "outside" / "plan.txt", SECRET)
    body = f"""
        import os
        results = os.path.join(os.path.dirname(os.environ["HOME"]), "results")
        os.symlink({str(secret)!r}, results + "/file")
        os.symlink({str(secret.parent)!r}, results + "/folder")
        open(results + "/kept", "w").close()
    """
    bench.solve(body, OPENEVOLVE)
    assert os.listdir(bench.results) == ["kept"]
    assert secret.exists()
