"""The server's own costs: a large store, a long life, and the rate at which one server is the limit."""

import contextlib
import itertools
import random
import tempfile
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from auxeval.cache.jobs import StoredJob
from auxeval.cache.store import Store
from auxeval.harness.task import load_task
from auxeval.service.client import Client
from auxeval.service.pipeline import Pipeline, Request
from tests.support.cluster import DaskCluster
from tests.support.served import Gate, make_task, request, value
from tests.support.server import Server
from tests.support.tasks import write

from .measure import Row, compare, seconds, show

NO_MODEL = {"AUXEVAL_MODEL": None, "AUXEVAL_BASE_URL": None}


@contextlib.contextmanager
def task_root() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="auxeval-bench-") as scratch:
        root = Path(scratch).resolve()
        make_task(root)
        yield root


def serving(root: Path, *options: object) -> Server:
    return Server(root, *options, env={"AUXEVAL_HOME": root / "store", **NO_MODEL})


def evaluate_many(client: Client, count: int, at_once: int = 4) -> None:
    """Each program differs, so that no cache stands in for the work."""

    def evaluate(_: int) -> None:
        number = random.randrange(10**9)
        if value(client.evaluate(request(f"return {number}"))) != number:
            raise RuntimeError("A job got another program's result.")

    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(evaluate, range(count)))


def stock(root: Path, reply: str, count: int) -> list[str]:
    ids = [uuid.uuid4().hex for _ in range(count)]
    with Store(root / "store") as store, store.database.transaction():
        for job_id in ids:
            store.jobs.add(StoredJob(job_id, "task", job_id, uuid.uuid4().hex), "{}")
            store.jobs.finish(job_id, reply)
    return ids


def many_jobs(many: int = 100_000, few: int = 100, repeats: int = 300) -> Iterator[Row]:
    with contextlib.ExitStack() as stack:
        sides: list[tuple[Client, list[str]]] = []
        gate = Gate()
        for count in (many, few):
            root = stack.enter_context(task_root())
            client = stack.enter_context(stack.enter_context(serving(root, "--workers", 1)).client())
            ids = stock(root, client.evaluate(request()).model_dump_json(), count)
            # With the only slot held, a submit is timed without the evaluation that it would start.
            stack.callback(client.cancel, client.submit(request(gate.code)))
            sides.append((client, ids))
        gate.reached(2)
        (large, large_ids), (small, small_ids) = sides
        options = {"repeats": repeats, "warm_ups": 20, "at_most_times": 1.5}
        beside, sent = f"With {few}", request()
        yield compare(
            f"Job status with {many:,} jobs stored",
            lambda: large.status(random.choice(large_ids)),
            beside,
            lambda: small.status(random.choice(small_ids)),
            **options,
        )
        work = f"Submit with {many:,} jobs stored"
        yield compare(work, lambda: large.submit(sent), beside, lambda: small.submit(sent), **options)


def memory(many: int = 10_000, few: int = 1_000) -> Row:
    with task_root() as root, serving(root) as server, server.client() as client:
        process = psutil.Process(server.process.pid)
        sizes: list[float] = []
        for count in (few, many - few):
            evaluate_many(client, count)
            sizes.append(process.memory_info().rss / 2**20)
    work = f"Server memory after {many:,} evaluations"
    return Row(work, f"After {few:,}", sizes[1:], sizes[:1], at_most_times=1.1, unit="MB")


def cost_of_http(repeats: int = 200) -> Row:
    with task_root() as root, serving(root) as server, server.client() as client, Pipeline(root / "other") as pipeline:
        program = write(root / "program/main.py", "def solve():\n    return 7\n")
        folders = (root / f"results/{number}" for number in itertools.count())
        return compare(
            "A tiny evaluation over HTTP",
            lambda: value(client.evaluate(request(program_path=program, results_dir=next(folders)))),
            "In the caller's process",
            lambda: pipeline.evaluate(Request(load_task(root / "task/evaluate.py"), program, next(folders))),
            repeats=repeats,
            warm_ups=10,
        )


def one_server_limit(rounds: int = 5, per_round: int = 200) -> Row:
    """Python runs one thread at a time, so a server is the limit when its own process fills one core."""
    limits: list[float] = []
    reached: list[float] = []
    with (
        task_root() as root,
        tempfile.TemporaryDirectory() as nodes,
        DaskCluster(Path(nodes)) as cluster,
        serving(root, "--dask", cluster.address) as server,
        server.client() as client,
    ):
        process = psutil.Process(server.process.pid)
        evaluate_many(client, 50, 8)
        for _ in range(rounds):
            before = sum(process.cpu_times()[:2])
            reached.append(per_round / seconds(lambda: evaluate_many(client, per_round, 8)))
            limits.append(per_round / (sum(process.cpu_times()[:2]) - before))
    work = "Jobs per second of the server's own processor time, with --dask"
    return Row(work, "Reached with the whole cluster on this machine", limits, reached, unit="jobs/s")


def rows() -> Iterator[Row]:
    yield from many_jobs()
    yield memory()
    yield cost_of_http()
    yield one_server_limit()


if __name__ == "__main__":
    show(rows())
