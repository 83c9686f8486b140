import asyncio
import json
import socket
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from auxeval.cache.store import Store
from auxeval.harness.errors import UsageError
from auxeval.service.client import AsyncClient, Client, Refused, Unreachable
from auxeval.service.cores import cores
from auxeval.service.intake import MAX_VALUES
from auxeval.service.records import JOBS_ROUTE, MAX_REQUEST_BYTES
from support.model_server import ModelServer
from support.served import Gate, body, make_task, request, value
from support.server import Server
from support.tasks import SCRIPT, write

PROGRAM = "def solve():\n    return 7\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    base = tmp_path_factory.mktemp("served").resolve()
    root = base / "a root é"
    make_task(root)
    make_task(root, "other")
    make_task(root, "script", SCRIPT)
    make_task(root, "broken", "import no_such_library\ndef evaluate(program_path): ...")
    write(root / "main.py", PROGRAM)
    write(root / "linking" / "main.py", PROGRAM)
    write(base / "outside" / "main.py", PROGRAM)
    (root / "link").symlink_to(base / "outside")
    (root / "linking" / "auxiliary_metrics.py").symlink_to(base / "outside" / "main.py")
    (root / "loop").symlink_to("loop")
    unset = dict.fromkeys(["AUXEVAL_MODEL", "AUXEVAL_BASE_URL", "OMP_NUM_THREADS"])
    with Server(root, "--workers", 2, env={"AUXEVAL_HOME": root / "data", **unset}) as started:
        yield started


@pytest.fixture
def client(server):
    with server.client() as opened:
        yield opened


@pytest.fixture
def http(server):
    with server.http() as opened:
        yield opened


def test_a_plain_request_gives_a_result_and_writes_the_results_folder(server, http):
    write(server.root / "experiments/packing/gen_42/main.py", PROGRAM)
    sent = {
        "program_path": "gen_42/main.py",
        "results_dir": "gen_42/results",
        "generation": 42,
        "experiment_root": "experiments/packing",
        "evaluation_config": {"primary_evaluator": "script/evaluate.py", "timeout": 300},
        "auxiliary_config": {"enabled": True, "use_dynamic": True, "use_static": False},
    }
    accepted = http.post("/api/v1/evaluate", json=sent).raise_for_status().json()
    assert accepted == {"status": "accepted", "job_id": accepted["job_id"]}
    reply = http.get(f"/api/v1/evaluate/{accepted['job_id']}?wait=100").json()
    assert (reply["status"], reply["evaluation_result"]["combined_score"]) == ("completed", 7)
    written = json.loads((server.root / "experiments/packing/gen_42/results/metrics.json").read_text())
    with server.client() as client:
        assert client.status(accepted["job_id"]).record == written


def test_what_a_request_carries_reaches_the_evaluator_and_the_store(server, client):
    config = {"args": {"scale": 3}, "description": "Count."}
    job = client.evaluate(request(config=config).model_copy(update={"task": "named", "run": "r", "parent_id": "p"}))
    assert (job.task, job.evaluation_result.combined_score) == ("named", 6)
    assert any(name.startswith("aux_") for name in job.evaluation_result.public_metrics)
    with Store(server.root / "data") as store:
        (stored,) = store.evaluations.all("named")
        assert (stored.id, stored.run, stored.parent_id) == (job.job_id, "r", "p")
        assert store.tasks.get("named").description == "Count."
    plain = client.evaluate(request(auxiliary_config={"enabled": False})).evaluation_result
    assert set(plain.public_metrics) == {"value", "folder"}


def test_a_bad_program_completes_and_a_broken_evaluator_fails(client):
    bad = client.evaluate(request("return ("))
    assert (bad.status, bad.evaluation_result.failure.kind, bad.error) == ("completed", "invalid", None)
    slow = client.evaluate(request(Gate().code, config={"timeout": 0.3}))
    assert (slow.status, slow.evaluation_result.failure.kind) == ("completed", "timeout")
    broken = client.evaluate(request(task="broken"))
    assert broken.status == "failed"
    assert "no_such_library" in broken.error


def test_inline_files_arrive_byte_for_byte_and_are_removed(server, client, tmp_path):
    code = "import os\r\ndef solve():\r\n    return list(open(os.path.dirname(__file__) + '/dé ta/x', 'rb').read())\r\n"
    (tmp_path / "dé ta").mkdir()
    (tmp_path / "dé ta/x").write_bytes(b"\xff\x00\r\n")
    (tmp_path / "main.py").write_bytes(b"\xef\xbb\xbf" + code.encode())
    (tmp_path / ".env").write_text("KEY=made-up")
    sent = request().inline(tmp_path)
    assert [file.path for file in sent.program_files] == ["dé ta/x", "main.py"]
    job = client.evaluate(sent)
    assert (value(job), job.evaluation_result.public_metrics["folder"]) == ([255, 0, 13, 10], True)
    assert list((server.root / "data/inline").iterdir()) == []


def test_an_inline_main_file_may_bring_its_helpers(client):
    sent = [
        {"path": "part.py", "content": "N = 5"},
        {"path": "a.py", "content": "from part import N\nsolve = lambda: N"},
    ]
    job = client.evaluate(request(program_files=sent, program_main="a.py"))
    assert (value(job), job.evaluation_result.public_metrics["folder"]) == (5, False)


def test_parallel_workers_share_the_cores_unless_the_request_says(client):
    code = "return os.environ['OPENBLAS_NUM_THREADS']"
    assert value(client.evaluate(request(code))) == str(max(1, cores() // 2))
    assert value(client.evaluate(request(code, config={"threads": 5}))) == "5"


def test_cancelling_stops_a_running_job_and_drops_a_queued_one(client):
    gate = Gate()
    first, second, third = (client.submit(request(gate.code)) for _ in range(3))
    gate.reached(2)
    assert [client.wait(job, 0.05).status for job in (first, second, third)] == ["running", "running", "queued"]
    assert [client.cancel(job).status for job in (third, second, first)] == ["cancelled"] * 3
    assert gate.processes() == []
    assert client.status(third).evaluation_result is None
    done = client.evaluate(request())
    assert client.cancel(done.job_id) == done


def test_a_slow_task_in_every_slot_holds_up_no_other(client):
    gate = Gate()
    slow = [client.submit(request(gate.code)) for _ in range(4)]
    gate.reached(2)
    assert value(client.evaluate(request(task="other"))) == 7
    assert [client.cancel(job).status for job in reversed(slow)] == ["cancelled"] * 4


def test_a_key_makes_one_job_however_often_it_is_sent(client):
    key = uuid.uuid4().hex
    with ThreadPoolExecutor(8) as pool:
        (job,) = set(pool.map(lambda _: client.submit(request(), idempotency_key=key), range(16)))
    client.wait(job)
    assert client.submit(request(), idempotency_key=key) == job != client.evaluate(request()).job_id
    with pytest.raises(Refused) as refused:
        client.submit(request("return 8"), idempotency_key=key)
    assert (refused.value.status, refused.value.field) == (409, "Idempotency-Key")


def files(*paths, **more):
    return body(program_files=[{"path": path, "content": "x", **more} for path in paths])


EVALUATOR = "evaluation_config.primary_evaluator"


@pytest.mark.parametrize(
    ("sent", "status", "field", "words"),
    [
        (body(program_path="../outside/main.py"), 403, "program_path", "--root"),
        (body(program_path="link/main.py"), 403, "program_path", "outside"),
        (body(program_path="linking"), 403, "program_path", "outside"),
        (body(experiment_root="linking"), 403, "experiment_root", "auxiliary_metrics.py"),
        (body(program_path="data/store.sqlite"), 403, "program_path", "own data"),
        (body(program_path="."), 403, "program_path", "own data"),
        (body(program_path="absent.py"), 422, "program_path", "no file"),
        (body(program_path="a\0b"), 422, "program_path", "NUL"),
        (body(program_path="x" * 300), 422, "program_path", "no file"),
        (body(results_dir="link/new/results"), 403, "results_dir", "outside"),
        (body(results_dir="loop/../link/results"), 403, "results_dir", "outside"),
        (body(results_dir="task"), 422, "results_dir", "holds the evaluator"),
        (body(results_dir="main.py"), 422, "results_dir", "can't be a folder"),
        (body(experiment_root=".."), 403, "experiment_root", "outside"),
        (body(task="link"), 403, EVALUATOR, "outside"),
        (body(task="absent"), 422, EVALUATOR, "Can't read"),
        (body(config={"timeout": -1}), 422, "evaluation_config.timeout", "greater than 0"),
        (body(config={"timout": 1}), 422, "evaluation_config.timout", "'evaluation_config.timeout'"),
        (body(timeout=1), 422, "timeout", "'evaluation_config.timeout'"),
        (body(config={"args": {"x": float("nan")}}), 422, "evaluation_config.args", ""),
        (body(generation=10**30), 422, "generation", "less than"),
        ({"program_path": "main.py"}, 422, "evaluation_config", "required"),
        (body(program_files=None), 422, "program_path", "either"),
        (files("../main.py"), 422, "program_files.0.path", "relative"),
        (files("a", "a/b"), 422, "program_files", "two things"),
        (files("a", "./a"), 422, "program_files", "two things"),
        (files("a", encoding="base64"), 422, "program_files.0", "base64"),
        (body(program_main="absent.py"), 422, "program_main", "one of program_files"),
        ([], 422, "body", "object"),
        *[
            (body(config={name: "x"}), 422, f"evaluation_config.{name}", "auxeval.toml")
            for name in ("sandbox", "read", "write", "env", "network", "python", "memory_mb", "base_url", "static")
        ],
    ],
)
def test_a_bad_request_is_refused_with_its_field(http, sent, status, field, words):
    reply = http.post(JOBS_ROUTE, content=json.dumps(sent))
    assert reply.status_code == status, reply.text
    assert reply.json()["field"].startswith(field)
    assert words in reply.json()["error"]


def test_every_other_error_is_json_too(http):
    replies = [
        http.post(JOBS_ROUTE, content=b"{"),
        http.post(JOBS_ROUTE, content=b"[" * 100_000),
        http.post(JOBS_ROUTE, content=b'{"task": "\xff"}'),
        http.get(f"{JOBS_ROUTE}/x?wait=nan"),
        http.get(f"{JOBS_ROUTE}/x?wait=1"),
        http.delete(f"{JOBS_ROUTE}/x"),
        http.get("/absent"),
        http.put(JOBS_ROUTE),
    ]
    assert [(reply.status_code, reply.json()["field"]) for reply in replies] == [
        *[(422, "body")] * 3,
        (422, "wait"),
        *[(404, "job_id")] * 2,
        (404, None),
        (405, None),
    ]


def test_a_body_saved_on_windows_is_read(http, client):
    text = json.dumps(body(), indent=2).replace("\n", "\r\n")
    assert value(client.wait(http.post(JOBS_ROUTE, content=text.encode("utf-8-sig")).json()["job_id"])) == 7


def test_a_body_past_the_limit_is_refused_whether_or_not_it_says_its_size(http):
    whole = http.post(JOBS_ROUTE, content=bytes(MAX_REQUEST_BYTES + 1))
    streamed = http.post(JOBS_ROUTE, content=(bytes(1 << 20) for _ in range((MAX_REQUEST_BYTES >> 20) + 1)))
    assert (whole.status_code, streamed.status_code, streamed.json()["field"]) == (413, 413, "body")


def test_a_body_with_too_many_values_is_refused_but_commas_in_a_program_are_text(http, client):
    many = http.post(JOBS_ROUTE, json=body(program_files=[{}] * MAX_VALUES))
    assert (many.status_code, "values" in many.json()["error"]) == (413, True)
    text = '\\"' + ",[" * MAX_VALUES
    assert value(client.evaluate(request(f"return len({text!r})"))) == len(text)


def test_a_link_made_while_the_job_was_queued_is_still_refused(server, client):
    gate = Gate()
    held = [client.submit(request(gate.code)) for _ in range(2)]
    job = client.submit(request(results_dir="later/results"))
    (server.root / "later").symlink_to(server.root.parent / "outside")
    for each in held:
        client.cancel(each)
    assert "outside the server's root" in client.wait(job).error
    assert not (server.root.parent / "outside/results").exists()


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é".encode()}])
def test_only_health_and_the_docs_need_no_token(server, headers):
    with httpx.Client(base_url=server.url, headers=headers, trust_env=False) as http:
        shut = [http.post(JOBS_ROUTE, json=body()), http.delete(f"{JOBS_ROUTE}/x"), http.get("/metrics")]
        assert [(reply.status_code, reply.json()["field"]) for reply in shut] == [(401, "Authorization")] * 3
        assert [http.get(route).status_code for route in ("/health", "/docs", "/openapi.json")] == [200] * 3


def test_the_docs_describe_every_record_that_they_name(http):
    text = http.get("/openapi.json").text
    schemas = json.loads(text)["components"]["schemas"]
    assert {part.partition('"')[0] for part in text.split('"#/components/schemas/')[1:]} == set(schemas)
    page = http.get("/docs").text
    assert all(f'id="{name}"' in page for name in schemas)
    assert "primary_evaluator" in page
    assert "<script" not in page


def test_prometheus_counts_jobs_and_failures(http, client):
    def samples():
        families = text_string_to_metric_families(http.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}

    before = samples()
    client.evaluate(request())
    client.evaluate(request("return ("))
    after = samples()
    counters = [("auxeval_jobs_total", "completed"), ("auxeval_failures_total", "invalid")]
    assert [after[name] - before[name] for name in counters] == [2, 1]


def test_the_async_client_evaluates_and_cancels_with_its_task(server):
    gate = Gate()

    async def use():
        async with AsyncClient(server.url, server.token) as client:
            jobs = await asyncio.gather(*(client.evaluate(request(f"return {n}")) for n in range(4)))
            assert list(map(value, jobs)) == [0, 1, 2, 3]
            assert await client.status(jobs[0].job_id) == await client.cancel(jobs[0].job_id) == jobs[0]
            waiting = asyncio.create_task(client.evaluate(request(gate.code)))
            await asyncio.to_thread(gate.reached)
            assert (await client.health()).running == 1
            waiting.cancel()
            await asyncio.wait([waiting])

    asyncio.run(use())
    assert gate.gone()


def test_the_client_tells_a_missing_server_from_a_refusal(server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(Unreachable, match="auxeval serve"):
            Client(f"http://127.0.0.1:{unused.getsockname()[1]}", "token", patience=0.1).health()
    with ModelServer([""]) as other, pytest.raises(Unreachable, match="not an auxeval server"):
        Client(other.url, "token").submit(request())
    with pytest.raises(Refused, match="AUXEVAL_TOKEN"):
        Client(server.url, "wrong").submit(request())
    with pytest.raises(UsageError, match="http://"):
        Client("localhost:8765")


def test_the_client_imports_no_server():
    code = "import sys, auxeval.service.client; print({'fastapi', 'numpy', 'uvicorn', 'sqlite3'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
