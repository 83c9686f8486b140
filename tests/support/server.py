"""A real `auxeval serve` on a free loopback port."""

import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import httpx

from auxeval.service.client import Client

from .cli import COMMAND
from .tasks import eventually


class Server:
    """`start` after `kill` or `stop` takes the same port and store. A value of None in `env` unsets the variable."""

    def __init__(self, root, *options, env=None, token="made-up-test-token"):
        self.root = Path(root)
        self.token = token
        self.url = None
        self.process = None
        self._options = [str(option) for option in options]
        merged = os.environ | {"AUXEVAL_TOKEN": token} | (env or {})
        self._environment = {name: str(value) for name, value in merged.items() if value is not None}
        self._log = None

    @property
    def env(self):
        return {"AUXEVAL_URL": self.url, "AUXEVAL_TOKEN": self.token}

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 24, 0).decode(errors="replace")

    def client(self, **options):
        return Client(self.url, self.token, **options)

    def http(self):
        headers = {"Authorization": f"Bearer {self.token}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=False)

    def start(self):
        port = self.url.rpartition(":")[2] if self.url else "0"
        command = [COMMAND, "serve", "--root", self.root, "--port", port]
        self._log = self._log or tempfile.TemporaryFile()  # noqa: SIM115
        earlier = len(self.log)
        self.process = subprocess.Popen(
            [*command, *self._options],
            cwd=self.root,
            env=self._environment,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )

        def address():
            assert self.process.poll() is None, self.log
            return re.search(r" at (http://\S+) ", self.log[earlier:])

        self.url = eventually(address, 120)[1]
        return self

    def stop(self):
        """Drain, and give the exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(120)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.kill()
        self._log.close()
