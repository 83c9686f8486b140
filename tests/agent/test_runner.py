import socket

import numpy as np
import psutil
import pytest

from auxeval.agent import policy
from auxeval.agent.runner import NOT_RETURNED, ModuleRefused, Runner
from auxeval.harness.result import Definition
from auxeval.harness.sandbox.workers import Workers
from auxeval.harness.worker.blob import Blob
from support.modules import defining, with_body

pytest_plugins = ["support.module_fixtures"]


def measured(runner, body, output=None, head=""):
    return runner.run(runner.load(with_body(body, head)), Blob.of(output))


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("float('nan')", "it is nan, not a finite number"),
        ("-np.inf", "it is -inf, not a finite number"),
        ("'0.5'", "it is of type str, not a number"),
        ("None", "it is None, not a number"),
        ("1j", "it is of type complex, not a number"),
        ("np.ones(3)", "it is an array of shape (3,), not a number"),
        ("np.ma.masked", "it is masked, not a number"),
        ("10 ** 400", "it is too large for a float"),
        ("decimal.Decimal('sNaN')", "it is nan, not a finite number"),
    ],
)
def test_one_bad_value_drops_one_metric(runner, value, reason):
    result = measured(runner, f"return {{'good': 2, 'bad': {value}}}", head="import decimal, numpy as np\n")
    assert (result.metrics, result.errors) == ({"aux_good": 2.0}, {"aux_bad": reason})


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y = 1\nreturn x['missing']", "line 3: KeyError: 'missing'"),
        ("return [1]", "must be a dict by metric name, not list"),
        ("raise SystemExit(3)", "line 2: SystemExit: 3"),
        ("return evaluate_auxiliary_metrics(x)", "line 2: RecursionError"),
        ("return {str(i): i for i in range(201)}", "holds 201 metrics, and the limit is 200"),
        ("return {'a' * 10**6: 1}", "must be 1 to 100 printable characters"),
        ("return {'a\\x1b[2J': 1}", "'a\\x1b[2J' must be"),
        ("raise ValueError('x' * 10**6)", "ValueError: xxx"),
        ("import numpy\nreturn {'n': numpy.ones(3 << 27).sum()}", "line 3: it needed more than the limit"),
    ],
)
def test_a_failure_is_a_short_reason(runner, body, reason):
    result = measured(runner, body, {})
    assert result.metrics == {}
    assert reason in result.errors["module"]
    assert len(result.errors["module"]) < 400


def test_resident_memory_is_limited(workers):
    with Runner(workers, seconds=120) as runner:
        result = measured(runner, "held = [b'x' * (1 << 20) for _ in range(1200)]\nwhile True: pass")
    assert result.errors == {"module": "it needed more than the limit of 1,024 MiB of memory"}


def test_names_get_the_prefix_once(runner):
    result = measured(runner, "return {'a': 1, 'aux_b': 2, 'aux_a': 3}")
    assert result.metrics == {"aux_a": 1, "aux_b": 2}
    assert "aux_a is named twice" in result.errors["module"]


def test_a_defined_metric_that_is_left_out_has_a_reason(runner):
    result = measured(runner, "return {}", head="METRIC_DEFINITIONS = {'a': 'In short.'}\n")
    assert result.errors == {"aux_a": NOT_RETURNED}


def test_definitions_may_be_computed_short_or_have_extra_keys(runner):
    head = "METRIC_DEFINITIONS = {k: {'unit': 'm', 'interpretation': 'lower_better'} for k in 'a'} | {'b': 'Bee.'}\n"
    assert runner.load(with_body("pass", head)).definitions == {
        "aux_a": Definition(name="a", interpretation="lower_better"),
        "aux_b": Definition(name="b", description="Bee."),
    }


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def metrics(x): pass", "no function evaluate_auxiliary_metrics"),
        ("x = 1\n1 / 0", "line 2: ZeroDivisionError"),
        (with_body("pass", "METRIC_DEFINITIONS = ['a']\n"), "METRIC_DEFINITIONS must be a dict"),
        (with_body("pass", "METRIC_DEFINITIONS = {\n'a': {'interpretation': 'up'}}\n"), "line 2: the interpretation"),
    ],
)
def test_a_module_that_breaks_the_interface_is_refused(runner, code, message):
    with pytest.raises(ModuleRefused, match=message):
        runner.load(code)


def test_a_module_has_one_id_however_it_was_saved(runner):
    code = defining(a="1")
    assert runner.load(code.replace("\n", "\r\n") + "\r\n\r\n").id == runner.load(code.rstrip()).id


@pytest.mark.parametrize("size", [10, 100_000])
def test_a_module_changes_only_its_own_copy_of_the_output(runner, size):
    output = Blob.of({"a": np.ones(size)})
    module = runner.load(with_body("x['a'] *= 2\nreturn {'first': x.pop('a')[0]}"))
    assert [runner.run(module, output).metrics for _ in range(2)] == [{"aux_first": 2}] * 2
    assert output.value()["a"][0] == 1


def test_nothing_carries_from_one_output_to_the_next(workers, runner):
    head = "import decimal, random, sys, warnings\nimport numpy as np\nseen = []\n"
    body = """
        seen.append(x)
        warnings.warn("only an error once the filter below is set")
        values = {
            "seen": len(seen),
            "random": random.random() + np.random.rand(),
            "precision": decimal.getcontext().prec,
            "recursion": sys.getrecursionlimit(),
            "raises": np.geterr()["divide"] == "raise",
            "hash": hash("text") % 1000003,
        }
        decimal.getcontext().prec = 3
        sys.setrecursionlimit(200)
        np.seterr(all="raise")
        warnings.simplefilter("error")
        return values
    """
    module = runner.load(with_body(body, head))
    with Runner(workers) as other:
        alone = other.run(module, Blob.of(0))
    assert (alone.metrics["aux_seen"], alone.errors) == (1, {})
    assert list(runner.run_many(module, map(Blob.of, range(30)))) == [alone] * 30


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        ("while True: pass", "line 4: it ran past the limit of 0.5 s"),
        ("while True:\n        try: sum(range(10**5))\n        except: pass", "ran past the limit of 0.5 s"),
        ("sum(range(10**12))", "it ran past the limit of 0.5 s"),
        ("np.lib.stride_tricks.as_strided(np.ones(1), (2,), (1 << 46,)).sum()", "its process "),
    ],
    ids=["loop", "loop that catches", "inside C", "crash"],
)
def test_a_hang_or_crash_costs_one_row(workers, trouble, reason):
    code = with_body(f"if x == 9:\n    {trouble}\nreturn {{'x': x}}", "import numpy as np\n")
    with Runner(workers, seconds=0.5) as runner:
        rows = list(runner.run_many(runner.load(code), map(Blob.of, range(40))))
    assert reason in rows.pop(9).errors["module"]
    assert [row.metrics["aux_x"] for row in rows] == [x for x in range(40) if x != 9]


def test_outputs_are_streamed_in_order(runner):
    taken = []
    outputs = (taken.append(x) or Blob.of(x) for x in range(3000))
    rows = runner.run_many(runner.load(defining(x="x")), outputs)
    assert next(rows).metrics == {"aux_x": 0}
    assert len(taken) < 3000
    assert [row.metrics["aux_x"] for row in rows] == list(range(1, 3000))


def test_a_job_that_died_while_idle_costs_nothing():
    before = set(psutil.Process().children(recursive=True))
    with Workers() as workers, Runner(workers) as runner:
        module = runner.load(defining(x="x"))
        started = set(psutil.Process().children(recursive=True)) - before
        leaves = [process for process in started if not process.children()]
        assert leaves
        for process in leaves:
            process.kill()
        assert runner.run(module, Blob.of(4)).metrics == {"aux_x": 4}


UNCHECKED = """
import os, socket, subprocess, sys
import numpy

def attempts(secret, target, port, unix):
    return {
        "read": lambda: open(secret).read(),
        "list": lambda: os.listdir(os.path.dirname(secret)),
        "write": lambda: open(target, "w"),
        "numpy": lambda: numpy.save(target, [1]),
        "chmod": lambda: os.chmod(secret, 0o777),
        "delete": lambda: os.remove(secret),
        "tcp": lambda: socket.create_connection(("127.0.0.1", port)),
        "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", port)),
        "unix": lambda: socket.socket(socket.AF_UNIX).connect(unix),
        "process": lambda: subprocess.run([sys.executable, "-c", ""]),
        "fork": lambda: os.fork() or os._exit(0),
        "environment": lambda: os.environ["MADE_UP_SETTING"],
    }

def serve(channel):
    allowed = []
    for name, attempt in attempts(*channel.receive()[0]).items():
        try:
            attempt()
            allowed.append(name)
        except (PermissionError, KeyError):
            pass
    channel.send(allowed)
"""


@pytest.mark.parametrize("sandbox", [True, False])
def test_the_kernel_alone_stops_code_that_was_never_checked(tmp_path, monkeypatch, sandbox):
    assert policy.check(UNCHECKED)
    (library := tmp_path / "library").mkdir()
    (library / "unchecked.py").write_text(UNCHECKED)
    (secret := tmp_path / "secret.txt").write_text("made up")
    monkeypatch.setenv("PYTHONPATH", str(library))
    monkeypatch.setenv("MADE_UP_SETTING", "made up")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as unix,
        Workers() as workers,
        workers.sealed_job("unchecked:serve", preload=("numpy",), memory_mb=policy.MEMORY_MB, sandbox=sandbox) as job,
    ):
        udp.bind(tcp.getsockname())
        unix.bind("")
        unix.listen()
        job.send([str(secret), str(tmp_path / "written"), tcp.getsockname()[1], unix.getsockname()])
        allowed = job.receive(60)[0]
    if sandbox:
        assert allowed == []
        assert sorted(path.name for path in tmp_path.iterdir()) == ["library", "secret.txt"]
    else:
        # The same attempts succeed without confinement, so it is the kernel that stops them.
        assert {"read", "write", "delete", "tcp", "udp", "unix", "process", "fork"} <= set(allowed)
