"""A real Dask scheduler and worker processes on loopback."""

import json
import subprocess
import sys

from distributed import Client

from .tasks import eventually


class DaskCluster:
    def __init__(self, folder, workers=2):
        self.folder = folder
        self.workers = []
        self.address = None
        self._count = workers
        self._started = []

    def start_scheduler(self):
        file = self.folder / "scheduler.json"
        file.unlink(missing_ok=True)
        port = self.address.rpartition(":")[2] if self.address else 0
        self.scheduler = self._start("scheduler", "--port", port, "--scheduler-file", file)
        eventually(lambda: file.exists() and file.read_text().endswith("}"), 90)
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self):
        options = ["--nthreads", 1, "--no-nanny", "--local-directory", self.folder]
        self.workers.append(self._start("worker", self.address, *options))

    def wait_for_workers(self, count):
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=90)

    def _start(self, role, *options):
        common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (self.folder / f"{role}.log").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", role, *map(str, options), *common],
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        self._started.append(process)
        return process

    def __enter__(self):
        try:
            self.start_scheduler()
            for _ in range(self._count):
                self.add_worker()
            self.wait_for_workers(self._count)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()
