"""Good and bad programs from 16 clients, while the server and its workers are killed and the model fails.

`python -m benchmarks.soak [--jobs N] [--seed N]` prints what happened, and exits 1 if anything was lost or leaked.
"""

import argparse
import contextlib
import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil

from auxeval.cache.store import Store
from auxeval.service.client import Client, EvaluateRequest, Job
from tests.support.model_server import ModelServer
from tests.support.served import MODULE, make_task, request
from tests.support.server import Server

CLIENTS = 16
TASKS = 4
JOBS_PER_TASK_NAME = 50
"""A new name has no module yet, so the model is asked all through the run."""
DESCRIPTORS_PER_WORKER = 6
"""Or one fewer, by its kind and state."""


@dataclass(frozen=True)
class Kind:
    name: str
    weight: int
    code: str
    ends: tuple[str, ...]
    """`correct`, `cancelled`, or kinds of failure."""
    timeout: float = 120


KINDS = (
    Kind("good", 70, "return {number}", ("correct",)),
    Kind("writes scratch files", 4, "open(os.environ['TMPDIR'] + '/x', 'w').write('x'); return {number}", ("correct",)),
    Kind("floods its log", 3, "print('x' * 20_000_000); return {number}", ("correct",)),
    Kind(
        "leaves a child", 4, "subprocess.Popen(['sleep', '90'], start_new_session=True); return {number}", ("correct",)
    ),
    Kind("raises", 4, "raise ValueError({number})", ("error",)),
    Kind("has a syntax error", 3, "return ({number}", ("invalid",)),
    Kind("exits", 3, "os._exit(3)", ("crashed",)),
    Kind("aborts", 3, "os.abort()", ("crashed",)),
    Kind("loops", 2, "while True: pass", ("timeout",), timeout=0.3),
    Kind("hogs memory", 1, "hoard = b'x' * (600 << 20); subprocess.run(['sleep', '90'])", ("memory",)),
    Kind("is cancelled", 3, "subprocess.run(['sleep', '90'])", ("cancelled",)),
)


class FailingModel(ModelServer):
    """Two calls in three fail, and some of the rest hold no code."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        super().__init__(lambda _: self._random.choice([MODULE, MODULE, "No code here."]))

    def answer(self, *request: object) -> tuple[int, dict]:
        self.status = self._random.choice([200, 429, 500])
        return super().answer(*request)


class Soak:
    def __init__(self, server: Server, seed: int) -> None:
        self.server = server
        self.random = random.Random(seed)
        self.jobs: dict[str, Job] = {}
        self.events = Counter[str]()
        self.faults: list[str] = []

    def run(self, numbers: range, *, kill_server: bool) -> None:
        kinds = self.random.choices(KINDS, [kind.weight for kind in KINDS], k=len(numbers))
        done = threading.Event()
        with ThreadPoolExecutor(CLIENTS + 1) as pool, self.server.client(patience=300) as client:
            trouble = pool.submit(self._make_trouble, done, kill_server)
            try:
                list(pool.map(lambda number, kind: self._one(client, number, kind), numbers, kinds))
            finally:
                done.set()
            trouble.result()

    def _one(self, client: Client, number: int, kind: Kind) -> None:
        job_id = client.submit(_request(number, kind))
        if "cancelled" in kind.ends:
            client.wait(job_id, self.random.random())
            client.cancel(job_id)
        self.jobs[job_id] = job = client.wait(job_id, 600)
        result = job.evaluation_result
        end = job.status
        if job.status == "completed" and result:
            end = result.failure.kind if result.failure else "correct"
            written = json.loads((self.server.root / f"run/gen_{number}/metrics.json").read_text())
            if written != job.record or (end == "correct" and result.public_metrics["value"] != number):
                self.faults.append(f"Job {number} has a result that is not its own.")
        if end not in kind.ends:
            self.faults.append(f"Job {number}, which {kind.name}, ended as {end}: {job.error or job.log[:300]}")

    def _make_trouble(self, done: threading.Event, kill_server: bool) -> None:
        kill_at = len(self.jobs) + self.random.randint(40, 200)
        next_at = 0
        while not done.wait(self.random.uniform(0.02, 0.2)):
            # Paced by jobs and not by the clock, so that a slow machine meets the same trouble.
            if len(self.jobs) < next_at:
                continue
            next_at = len(self.jobs) + self.random.randint(3, 20)
            if kill_server and len(self.jobs) >= kill_at:
                self.server.kill()
                self.server.start()
                self.events["servers killed"] += 1
                kill_at = len(self.jobs) + self.random.randint(40, 400)
            elif workers := self._process().children():
                with contextlib.suppress(psutil.NoSuchProcess):
                    # A worker is two processes. Those below them are jobs, whose death is their program's.
                    worker = self.random.choice(workers)
                    self.random.choice([worker, *worker.children()[:1]]).kill()
                    self.events["workers killed"] += 1

    def _process(self) -> psutil.Process:
        return psutil.Process(self.server.process.pid)

    def descriptors(self) -> tuple[int, int]:
        """The idle server's open descriptors, and its workers, which hold some."""
        time.sleep(2)
        return self._process().num_fds(), len(self._process().children())

    def check_replies(self) -> None:
        with self.server.client() as client:
            if changed := sum(client.status(job_id) != job for job_id, job in self.jobs.items()):
                self.faults.append(f"{changed} jobs changed their reply.")

    def check_store(self, home: Path, count: int) -> None:
        with Store(home) as store:
            evaluations = [each.id for task in store.tasks.all() for each in store.evaluations.all(task.name)]
            facts = {
                "integrity check": ([row[0] for row in store.database.query("PRAGMA integrity_check")], ["ok"]),
                "broken references": (store.database.query("PRAGMA foreign_key_check"), []),
                "jobs": (store.database.query("SELECT count(*) FROM jobs")[0][0], count),
                "unfinished jobs": (store.jobs.unfinished(), []),
                "evaluations": (len(evaluations), sum(job.status == "completed" for job in self.jobs.values())),
            }
        self.faults += [
            f"The store's {name}: {found}, not {right}." for name, (found, right) in facts.items() if found != right
        ]


def _request(number: int, kind: Kind) -> EvaluateRequest:
    code, config = kind.code.format(number=number), {"timeout": kind.timeout}
    sent = request(code, f"task{number % TASKS}", config, results_dir=f"run/gen_{number}", generation=number)
    return sent.model_copy(update={"task": f"task{number % TASKS}-{number // (TASKS * JOBS_PER_TASK_NAME)}"})


def _processes_in(folder: Path) -> list[str]:
    """Workers have their scratch folder in their command, and jobs keep the server's working directory."""
    found = psutil.process_iter(["pid", "cwd", "cmdline"])
    return [str(process.info) for process in found if str(folder) in str(process.info)]


def soak(count: int, seed: int, folder: Path) -> Soak:
    root, home, scratch = folder / "root", folder / "store", folder / "tmp"
    scratch.mkdir()
    for number in range(TASKS):
        make_task(root, f"task{number}")
    env = {"AUXEVAL_HOME": home, "TMPDIR": scratch, "OPENAI_API_KEY": "unused"}
    with FailingModel(seed) as model:
        options = ["--memory-mb", 400, "--model", "openai/scripted", "--base-url", model.url]
        with Server(root, *options, env=env) as server:
            run = Soak(server, seed)
            # Descriptors can only be seen to leak within one life of the server, so the last one is long.
            first, second = count * 7 // 10, count * 8 // 10
            run.run(range(first), kill_server=True)
            run.run(range(first, second), kill_server=False)
            before, workers_before = run.descriptors()
            run.run(range(second, count), kill_server=False)
            after, workers_after = run.descriptors()
            if after - before > DESCRIPTORS_PER_WORKER * (workers_after - workers_before) + max(
                workers_before, workers_after
            ):
                run.faults.append(
                    f"Descriptors grew from {before} to {after}, workers from {workers_before} to {workers_after}."
                )
            run.check_replies()
            if status := server.stop():
                run.faults.append(f"The server exited with {status}.")
            if "Traceback" in server.log:
                run.faults.append(f"The server's log: {server.log[server.log.index('Traceback') :][:3000]}")
    time.sleep(1)
    run.events.update({"model calls": len(model.requests), "descriptors before": before, "descriptors after": after})
    run.check_store(home, count)
    left = [*scratch.iterdir(), *home.glob("inline/*"), *folder.rglob("*partial")]
    run.faults += [f"Left behind: {thing}" for thing in [*left, *_processes_in(folder)]]
    return run


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="auxeval-soak-") as folder:
        run = soak(args.jobs, args.seed, Path(folder).resolve())
    results = [job.evaluation_result for job in run.jobs.values() if job.evaluation_result]
    print(f"{len(run.jobs):,} jobs in {time.monotonic() - started:.0f} s")
    for counts in (
        Counter(job.status for job in run.jobs.values()),
        Counter(result.failure.kind if result.failure else "correct" for result in results),
        Counter(f"{result.auxiliary.source} metrics" for result in results if result.correct),
        run.events,
    ):
        print(", ".join(f"{name}: {count:,}" for name, count in counts.most_common()))
    print("\n".join(run.faults) or "Nothing was lost or leaked, and the store is whole.")
    return bool(run.faults)


if __name__ == "__main__":
    sys.exit(main())
