import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from auxeval.cache.evaluations import StoredEvaluation
from auxeval.harness.worker.blob import Blob
from support.cli import auxeval
from support.model_server import ModelServer
from support.modules import defining, reply, with_body
from support.tasks import write

pytest_plugins = ["support.module_fixtures"]

TOTAL = defining(total="sum(x)")
OUTPUT = [1.0, 2.0]


def lines(*args, **options):
    done = auxeval(*args, "--json", **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def refusal(*args):
    done = auxeval("metrics", *args)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    return done.stderr


def generate(desk, code=TOTAL):
    return desk.measure(OUTPUT, model=f"file/{write(desk.folder / 'reply.md', reply(code))}").auxiliary.module


def test_processes_at_once_make_one_call_and_a_later_one_imports_nothing_heavy(desk):
    program = write(desk.folder / "main.py", "import numpy\ndef solve(): return numpy.ones(3)")
    with ModelServer([reply(TOTAL)], delay=1) as server, ThreadPoolExecutor(4) as threads:
        options = ["--evaluator", desk.evaluator, "--model", "openai/scripted", "--base-url", server.url]
        write(desk.evaluator, "def evaluate(_): return {'combined_score': 1, 'correct': True, 'program_output': [3]}")
        results = list(threads.map(lambda _: lines("evaluate", program, *options)[0], range(4)))
        later = auxeval("evaluate", program, *options, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert [result["public_metrics"] for result in results] == [{"aux_total": 3}] * 4
    assert len(server.requests) == 1
    imported = {line.rpartition("|")[2].strip() for line in later.stderr.splitlines()}
    assert "aux_total" in later.stdout
    assert "auxeval.agent.agent" in imported
    assert not imported & {"numpy", "scipy", "jinja2", "openai", "anthropic", "litellm"}


FORGETFUL = """
import sys
from auxeval.agent.agent import Agent
from auxeval.cache.evaluations import Sample
from auxeval.cache.store import Store
from auxeval.harness.sandbox.workers import Workers
from auxeval.harness.task import load_task
from auxeval.harness.worker.blob import Blob

store, task = Store(), load_task(sys.argv[1], task="t", model="openai/scripted", base_url=sys.argv[2])
options = {"run": "", "experiment_root": None, "use_dynamic": True, "use_static": False}
agent = Agent(store, Workers(), wait=0)
print(agent.measure(task, store.tasks.register(task), Sample(Blob.of([1]), 1, True), **options).auxiliary.source)
"""


def test_a_generation_is_not_lost_when_its_process_exits(desk):
    with ModelServer([reply(TOTAL)], delay=1) as server:
        command = [sys.executable, "-c", FORGETFUL, desk.evaluator, server.url]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout == "builtin\n", done.stderr
    assert desk.store.modules.live("t").code == TOTAL


def test_list_and_show_describe_the_versions(desk):
    builtin = desk.measure(OUTPUT).auxiliary.module
    generated = generate(desk, TOTAL + "# \x1b[2J[bold]\n")
    listed = [(each["id"], each["origin"], each["live"]) for each in lines("metrics", "list")]
    assert listed == [(builtin, "builtin", False), (generated, "generated", True)]
    assert generated in auxeval("metrics", "list", "--task", "t").stdout
    shown = auxeval("metrics", "show", "--task", "t").stdout
    assert "The total." in shown
    assert "# \\x1b[2J[bold]" in shown
    assert lines("metrics", "show", builtin[:5], "--task", "t")[0]["id"] == builtin
    assert generated in refusal("show", "zzz", "--task", "t")


def test_a_pin_holds_until_it_is_released(desk):
    builtin = desk.measure(OUTPUT).auxiliary.module
    generated = generate(desk)
    assert auxeval("metrics", "pin", builtin, "--task", "t").returncode == 0
    pinned = desk.measure(OUTPUT).auxiliary
    assert (pinned.source, pinned.module) == ("pinned", builtin)
    assert "pinned module never changes" in refusal("refresh", "--task", "t", "--model", "openai/unused")
    assert auxeval("metrics", "pin", "--off", "--task", "t").returncode == 0
    assert desk.store.modules.live("t").id == desk.measure(OUTPUT).auxiliary.module == generated


def test_an_export_keeps_its_id_and_is_checked_again_where_it_arrives(desk, tmp_path):
    generated, file = generate(desk), tmp_path / "mes métriques.py"
    assert auxeval("metrics", "export", "--task", "t").stdout == TOTAL
    assert auxeval("metrics", "export", "--task", "t", "-o", file).returncode == 0
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    desk.store.tasks.ensure("elsewhere")
    assert generated in auxeval("metrics", "pin", file, "--task", "elsewhere").stdout

    write(file, with_body("import socket"))
    assert "line 2: importing socket" in refusal("pin", file, "--task", "elsewhere")
    assert "--force" in refusal("export", "--task", "t", "-o", file)
    assert "import socket" in file.read_text()


def test_refresh_by_hand_takes_over_only_if_it_does_better(desk):
    old = generate(desk, defining(one="1"))
    assert "needs a model" in refusal("refresh", "--task", "t")
    for n in range(30):
        evaluation = StoredEvaluation(task="t", id=str(n), combined_score=n, correct=True)
        desk.store.evaluations.add(evaluation, Blob.of([n, n * 7 % 11]), max_bytes=1 << 20)
    command = ["metrics", "refresh", "--task", "t", "--model", f"file/{desk.folder / 'reply.md'}"]

    write(desk.folder / "reply.md", reply(defining(two="2")))
    assert f"Module {old} stays" in auxeval(*command).stdout
    write(desk.folder / "reply.md", reply(TOTAL))
    (done,) = lines(*command)
    assert (done["took_over"], done["old"]["verdicts"]) == (True, {"aux_one": "constant"})
    assert generate(desk) == done["new"]["module"]
