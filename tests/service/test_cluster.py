import json
import socket

import pytest

from auxeval.cache.store import Store
from support.cli import auxeval
from support.cluster import DaskCluster
from support.served import Gate, make_task, request, value
from support.server import Server
from support.tasks import SCRIPT_HEAD, eventually, write

KEY = "sk-made-up-4471190283"

SCRIPT = f"""{SCRIPT_HEAD}
    import helper

    data = open("script/data/number.txt").read()
    open(os.path.join(args.results_dir, "note.txt"), "w").write(__file__)
    save({{"combined_score": helper.FACTOR * int(data) * load(args.program_path).solve()}})
"""

LARGE = """
    import numpy

    def evaluate(program_path):
        return {"combined_score": 1.0, "correct": True, "program_output": numpy.arange(1e6)}
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("nodes").resolve()) as started:
        yield started


@pytest.fixture(scope="module")
def server(cluster, tmp_path_factory):
    root = tmp_path_factory.mktemp("root").resolve()
    make_task(root)
    env = {"AUXEVAL_HOME": root / "data", "OPENAI_API_KEY": KEY, "AUXEVAL_MODEL": None}
    with Server(root, "--dask", cluster.address, env=env) as started:
        yield started


@pytest.fixture
def client(server):
    with server.client() as opened:
        yield opened


def holder(cluster, process):
    """The Dask worker that a process descends from."""
    ancestors = {parent.pid for parent in process.parents()}
    return next(worker for worker in cluster.workers if worker.pid in ancestors)


def test_a_task_travels_without_its_secrets_and_again_only_where_it_changed(cluster, server, client):
    folder = make_task(server.root, "script", SCRIPT).parent
    write(folder / "helper.py", "FACTOR = 2")
    write(folder / "data/number.txt", "3")
    write(folder / "old/gone.txt", "")
    write(folder / ".env", f"OPENAI_API_KEY={KEY}")
    write(server.root / "run/main.py", "from part import N\ndef solve(): return N")
    write(server.root / "run/part.py", "N = 7")
    sent = request(task="script", program_path="run/main.py", results_dir="run/results")

    def scores():
        return {client.wait(job).evaluation_result.combined_score for job in [client.submit(sent) for _ in range(4)]}

    def copies(name):
        return {path: (path.stat().st_ino, path.stat().st_ctime_ns) for path in cluster.folder.rglob(name)}

    assert scores() == {42}
    assert json.loads((server.root / "run/results/metrics.json").read_text())["combined_score"] == 42
    assert (server.root / "run/results/note.txt").read_text().startswith(str(cluster.folder))
    assert not [path for path in cluster.folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]

    first = copies("number.txt")
    write(folder / "helper.py", "FACTOR = 10")
    (folder / "old/gone.txt").unlink()
    assert scores() == {210}
    assert first
    assert first.items() <= copies("number.txt").items()
    updated = [path.parent for path in copies("helper.py") if "10" in path.read_text()]
    assert not any((copy / "old").exists() for copy in updated)


def test_nodes_confine_programs_and_the_server_adds_the_metrics(server, client):
    target = server.root / "escaped"
    assert not client.evaluate(request(f"open({str(target)!r}, 'w')")).evaluation_result.correct
    assert not target.exists()
    assert client.evaluate(request("return (")).evaluation_result.failure.kind == "invalid"
    make_task(server.root, "large", LARGE)
    result = client.evaluate(request(task="large")).evaluation_result
    assert (result.auxiliary.errors, 999_999 in result.public_metrics.values()) == ({}, True)


def test_cancelling_leaves_no_process_on_a_node(client):
    gate = Gate()
    job = client.submit(request(gate.code))
    gate.reached()
    assert client.cancel(job).status == "cancelled"
    assert gate.gone()


def test_jobs_spread_over_the_workers_and_one_that_is_killed_loses_nothing(cluster, server, client):
    gate = Gate()
    ids = [client.submit(request(gate.code)) for _ in range(2)]
    doomed, spared = gate.reached(2)
    assert holder(cluster, doomed) is not holder(cluster, spared)
    holder(cluster, doomed).kill()
    eventually(lambda: gate.processes() == [spared])
    cluster.add_worker()
    spared.kill()
    eventually(lambda: spared not in gate.processes())
    gate.open()
    assert [value(client.wait(job)) for job in ids] == [7, 7]
    with Store(server.root / "data") as store:
        assert sorted(each.id for each in store.evaluations.all("task") if each.id in ids) == sorted(ids)


def test_a_killed_server_leaves_no_process_and_its_job_runs_again(server, client):
    gate = Gate()
    job = client.submit(request(gate.code))
    gate.reached()
    server.kill()
    gate.gone()
    server.start()
    gate.open()
    assert value(client.wait(job)) == 7


def test_a_restarted_scheduler_loses_nothing(cluster, client):
    gate = Gate()
    job = client.submit(request(gate.code))
    gate.reached()
    cluster.scheduler.kill()
    gate.gone()
    cluster.start_scheduler()
    for _ in range(2):
        cluster.add_worker()
    gate.open()
    assert value(client.wait(job)) == 7
    cluster.wait_for_workers(2)


def test_a_scheduler_that_is_not_there_is_named(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        env = {"AUXEVAL_TOKEN": "token", "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "200ms"}
        done = auxeval("serve", "--port", 0, "--dask", address, cwd=tmp_path, env=env)
    assert (done.returncode, "dask scheduler" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
