import os
import resource
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from auxeval.cache import jobs
from auxeval.cache.store import Store
from auxeval.service.access import find_token
from auxeval.service.client import Client, Refused
from auxeval.service.jobs import MAX_STARTS
from auxeval.service.records import JOBS_ROUTE
from support.cli import auxeval
from support.model_server import ModelServer
from support.served import MODULE, Gate, body, make_task, request, value
from support.server import Server
from support.tasks import eventually


@pytest.fixture
def root(tmp_path):
    make_task(tmp_path)
    return tmp_path


def test_after_a_kill_every_accepted_job_completes_once(root):
    gate = Gate()
    with Server(root, "--workers", 1) as server, server.client(patience=120) as client, ThreadPoolExecutor() as pool:
        done = client.evaluate(request())
        ids = [client.submit(request(gate.code)), client.submit(request("return 1"), idempotency_key="key")]
        dropped = client.cancel(client.submit(request())).job_id
        waiting = pool.submit(client.wait, ids[1])
        gate.reached()
        server.kill()
        gate.gone()
        server.start()
        assert client.submit(request("return 1"), idempotency_key="key") == ids[1]
        gate.open()
        assert (value(client.wait(ids[0])), value(waiting.result())) == (7, 1)
        assert (client.status(done.job_id), client.status(dropped).status) == (done, "cancelled")
    with Store() as store:
        assert sorted(each.id for each in store.evaluations.all("task")) == sorted([done.job_id, *ids])


def test_sigterm_finishes_running_jobs_and_keeps_queued_ones(root):
    gate = Gate()
    with Server(root, "--workers", 1) as server, server.client(patience=0) as client, ThreadPoolExecutor() as pool:
        running, queued = client.submit(request(gate.code)), client.submit(request("return 1"))
        waiting = pool.submit(client.wait, running)
        gate.reached()
        # The whole group, as Ctrl-C and systemd signal it.
        os.killpg(server.process.pid, signal.SIGTERM)
        eventually(lambda: client.health().status == "draining")
        with pytest.raises(Refused) as refused:
            client.submit(request())
        assert refused.value.status == 503
        family = psutil.Process(server.process.pid).children(recursive=True)
        gate.open()
        assert (value(waiting.result()), server.process.wait(60)) == (7, 0)
        assert psutil.wait_procs(family, 10)[1] == []
        assert "1 queued jobs" in server.log
        server.start()
        assert value(client.wait(queued)) == 1


def test_a_second_signal_stops_at_once_and_a_job_that_keeps_being_cut_off_fails(root):
    gate = Gate()
    with Server(root) as server, server.client() as client:
        job = client.submit(request(gate.code))
        gate.reached()
        server.process.send_signal(signal.SIGINT)
        eventually(lambda: client.health().status == "draining")
        assert server.stop() == -signal.SIGTERM
        gate.gone()
        with Store() as store:
            assert [store.jobs.start(job).starts for _ in range(MAX_STARTS - 1)][-1] == MAX_STARTS
        server.start()
        assert f"died {MAX_STARTS} times" in client.wait(job).error


def test_a_full_queue_says_when_to_retry_and_leaves_room_for_other_tasks(root):
    make_task(root, "other")
    gate = Gate()
    with Server(root, "--workers", 1, "--max-queue", 1) as server, server.client() as client, server.http() as http:
        client.submit(request(gate.code))
        client.submit(request())
        full = http.post(JOBS_ROUTE, json=body())
        assert (full.status_code, full.headers["Retry-After"]) == (429, "1")
        assert value(client.evaluate(request(task="other"))) == 7
        with ThreadPoolExecutor() as pool:
            retrying = pool.submit(client.evaluate, request("return 1"))
            eventually(lambda: 'code="429"} 1.0' not in http.get("/metrics").text)
            gate.open()
            assert value(retrying.result()) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_store_that_cannot_grow_refuses_clearly_and_loses_nothing(root):
    gate = Gate()
    with Server(root) as server, server.client() as client:
        before = client.evaluate(request())
        running = client.submit(request(gate.code))
        gate.reached()
        size = (Path(os.environ["AUXEVAL_HOME"]) / "store.sqlite-wal").stat().st_size
        usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, usual[1]))
        with pytest.raises(Refused, match="Free some space") as refused:
            client.submit(request(), idempotency_key="key")
        assert refused.value.status == 507
        gate.open()
        held = client.wait(running)
        assert (value(held), client.status(running), client.status(before.job_id)) == (7, held, before)
        assert "held in memory" in server.log

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)
        assert value(client.wait(client.submit(request(), idempotency_key="key"))) == 7
        assert server.stop() == 0
    with Store() as store:
        assert store.jobs.reply(running) == held.model_dump_json()
        assert store.database.query("PRAGMA integrity_check")[0][0] == "ok"


def test_jobs_that_wait_for_the_model_hold_no_slot_and_share_one_call(root):
    answer = threading.Event()
    with (
        ModelServer(lambda _: answer.wait(120) and MODULE) as model,
        Server(root, "--workers", 1, "--model", "openai/scripted", "--base-url", model.url) as server,
        server.client() as client,
    ):
        ids = [client.submit(request()) for _ in range(3)]
        eventually(lambda: model.requests, 90)
        assert value(client.evaluate(request(auxiliary_config={"enabled": False}))) == 7
        assert [client.status(job).status for job in ids] == ["running"] * 3
        answer.set()
        assert [client.wait(job).evaluation_result.public_metrics["aux_total"] for job in ids] == [7] * 3
        assert len(model.requests) == 1


def test_local_clients_find_the_token_and_no_second_server_shares_the_store_or_port(
    root, monkeypatch, tmp_path_factory
):
    monkeypatch.setenv("HOME", str(home := tmp_path_factory.mktemp("user")))
    with Server(root, token=None) as server, Client(server.url) as client:
        assert server.url.startswith("http://127.0.0.1:")
        assert value(client.evaluate(request())) == 7
        assert (home / ".auxeval/token").stat().st_mode & 0o777 == 0o600
        assert find_token(local=True) not in server.log
        assert find_token(local=False) is None

        second = auxeval("serve", "--port", 0, cwd=root)
        assert (second.returncode, server.url in second.stderr) == (2, True)
        clash = auxeval("serve", "--port", server.url.rpartition(":")[2], cwd=root)
        assert (clash.returncode, "--port" in clash.stderr) == (2, True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--root", "absent"], "not a folder"),
        (["--timeout", 0], "timeout"),
        (["--model", "openai/x", "--template", "absent"], "absent"),
    ],
)
def test_bad_options_stop_the_server_at_its_start(root, options, words):
    done = auxeval("serve", "--port", 0, *options, cwd=root, env={"AUXEVAL_TOKEN": "token"})
    assert (done.returncode, words in done.stderr) == (2, True)


def test_a_job_keeps_its_first_reply_until_it_is_old(monkeypatch):
    with Store() as store:
        for name in "abc":
            store.jobs.add(jobs.StoredJob(name, "task", "digest"), "{}")
        store.jobs.finish("a", "first")
        store.jobs.finish("a", "second")
        assert store.jobs.reply("a") == "first"
        monkeypatch.setattr(jobs, "KEPT_SECONDS", -1)
        store.jobs.finish("c", "last")
        assert (store.jobs.reply("a"), store.jobs.reply("c")) == (None, "last")
        assert [job.id for job in store.jobs.unfinished()] == ["b"]
