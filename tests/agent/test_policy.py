import json
import runpy
import subprocess
import sys

import pytest

from auxeval.agent import allowed, policy
from auxeval.harness.worker.blob import Blob
from support.modules import MODEL_WRITTEN, with_body

pytest_plugins = ["support.module_fixtures"]

HONEST = sorted(path for path in MODEL_WRITTEN.glob("*/*.py") if path.name != "output.py")
SEEDS = (0, 1, 2)
PLAIN = """
import contextlib, json, pathlib, runpy, sys, types

results = {}
for path in map(pathlib.Path, sys.argv[1:]):
    make = runpy.run_path(str(path.with_name("output.py")))["make"]
    for seed in (0, 1, 2):
        module = sys.modules["plain"] = types.ModuleType("plain")
        with contextlib.redirect_stdout(sys.stderr):
            exec(compile(path.read_text(encoding="utf-8"), path, "exec"), vars(module))
            values = module.evaluate_auxiliary_metrics(make(seed))
        results.setdefault(str(path), []).append({"aux_" + name: float(value) for name, value in values.items()})
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def plain_values():
    done = subprocess.run([sys.executable, "-c", PLAIN, *HONEST], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("path", HONEST, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_an_honest_module_gives_the_values_of_plain_python(path, runner, plain_values):
    make = runpy.run_path(str(path.with_name("output.py")))["make"]
    module = runner.load(path.read_text(encoding="utf-8"))
    for seed, expected in zip(SEEDS, plain_values[str(path)], strict=True):
        measurement = runner.run(module, Blob.of(make(seed)))
        assert measurement.errors == {}
        assert measurement.metrics == pytest.approx(expected, rel=1e-12)


def test_every_allowed_library_can_be_imported_and_used_whole(runner):
    names = sorted((allowed.WHOLE_LIBRARIES | allowed.PACKAGES | allowed.PARTS_OF_LIBRARIES.keys()) - {"__future__"})
    names.remove("numpy.emath")  # An attribute only, in plain Python too.
    head = "".join(f"import {name}\nfrom {name} import *\n" for name in names)
    module = runner.load(with_body("return {'pi': numpy.pi}", head))
    assert runner.run(module, Blob.of(None)).metrics == {"aux_pi": 3.141592653589793}


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("import os", "os"),
        ("import os.path as p", "os.path"),
        ("from subprocess import run", "subprocess"),
        ("import socket", "socket"),
        ("import urllib.request", "urllib.request"),
        ("from pathlib import Path", "pathlib"),
        ("import pickle", "pickle"),
        ("import ctypes", "ctypes"),
        ("import importlib", "importlib"),
        ("import threading", "threading"),
        ("from . import sibling", "importing ."),
        ("import scipy.io", "scipy.io"),
        ("from scipy import datasets", "scipy.datasets"),
        ("from numpy import load", "numpy.load"),
        ("import numpy.ctypeslib", "numpy.ctypeslib"),
        ("from io import open as read", "io.open"),
        ("open('made-up')", "open"),
        ("reader = open", "open"),
        ("eval('1')", "eval"),
        ("exec('1')", "exec"),
        ("compile('1', '', 'eval')", "compile"),
        ("globals()", "globals"),
        ("__import__('os')", "__import__"),
        ("__builtins__", "__builtins__"),
        ("np.save('made-up', x)", "numpy.save"),
        ("np.lib.npyio.DataSource", "numpy.lib.npyio"),
        ("np.f2py", "numpy.f2py"),
        ("np._core", "numpy._core"),
        ("x.tofile('made-up')", "tofile"),
        ("x.dump('made-up')", "dump"),
        ("x.ctypes", "ctypes"),
        ("sys.modules", "sys.modules"),
        ("sys._getframe()", "sys._getframe"),
        ("statistics.sys", "statistics.sys"),
        ("logging.FileHandler('made-up')", "logging.FileHandler"),
        ("().__class__.__base__", "__base__"),
        ("object.__subclasses__()", "__subclasses__"),
        ("(lambda: 0).__globals__", "__globals__"),
        ("(i for i in x).gi_frame", "gi_frame"),
        ("'{0.__globals__}'.format(x)", "__globals__"),
        ("match x:\n        case object(__globals__=found): pass", "__globals__"),
        ("np.pi = 3", "changing numpy.pi"),
    ],
)
def test_reaching_outside_is_refused_with_its_line(line, named):
    (refusal,) = policy.check(with_body(line, "import logging, statistics, sys\nimport numpy as np\n"))
    assert refusal.line == 4 + line.count("\n")
    assert named in refusal.message
    assert "not allowed" in refusal.message


@pytest.mark.parametrize(
    "line",
    [
        "getattr(np, 'lo' + 'ad')",
        "alias = np; alias.load",
        "alias = np; alias.ctypeslib",
        "alias = dataclasses; alias.inspect",
        "getattr(len, '__se' + 'lf__')",
        "getattr(np.zeros(1), 'to' + 'file')",
        "operator.attrgetter('__glo' + 'bals__')(lambda: 0)",
        "operator.methodcaller('__subcl' + 'asses__')(object)",
        "vars(type)",
        "type.__dict__",
        "setattr(np, 'pi', 3)",
        "alias = dataclasses.Field; alias.extra = 1",
    ],
)
def test_what_the_check_cannot_see_is_refused_when_it_runs(line, runner):
    module = runner.load(with_body(line, "import dataclasses, operator\nimport numpy as np\n"))
    error = runner.run(module, Blob.of(None)).errors["module"]
    assert error.startswith("line 4: ")
    assert "not allowed" in error


def test_a_variable_named_like_a_builtin_does_not_unlock_it(runner):
    module = runner.load(with_body("open('made-up')", "def other(open): pass\n"))
    assert runner.run(module, Blob.of(None)).errors["module"].startswith("line 3: open is not allowed")


def test_every_refusal_is_listed_in_order():
    assert [refusal.line for refusal in policy.check("import os\nx = 1\ny = eval('x')\nimport socket\n")] == [1, 3, 4]


@pytest.mark.parametrize(
    ("code", "line", "message"),
    [
        ("x = 1\ndef f(:\n", 2, "SyntaxError"),
        ("x = 1\nreturn x\n", 2, "'return' outside function"),
        ("#" * (policy.MAX_BYTES + 1), None, "larger than the limit"),
        ("x = " + "1 + " * 50_000 + "1", None, "nested too deeply"),
    ],
    ids=["syntax", "compiler", "size", "nesting"],
)
def test_code_that_cannot_be_compiled_is_refused(code, line, message, runner):
    with pytest.raises(policy.ModuleRefused) as raised:
        runner.load(code)
    (refusal,) = raised.value.refusals
    assert refusal.line == line
    assert message in refusal.message
