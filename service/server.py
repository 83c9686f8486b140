"""Starting the server, and stopping it without losing work."""

import fcntl
import logging
import os
import resource
import signal
import socket
import threading
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

import uvicorn

from ..agent.authoring import Recipe
from ..harness.errors import UsageError
from ..harness.settings import load_settings
from .access import ensure_token, is_loopback
from .api import make_app
from .cores import blas_threads, cores
from .jobs import JobQueue
from .pipeline import Pipeline
from .root import Root

CLUSTER_WORKERS = 64
OPEN_FILES = 10_240
"""Each waiting client holds one. Shells often allow 256 or 1,024, and macOS no more than this."""

log = logging.getLogger("auxeval")


@dataclass(frozen=True)
class ServerOptions:
    root: Path
    host: str
    port: int
    workers: int | None
    max_queue: int
    dask: str | None
    settings: Mapping[str, object]


def serve(options: ServerOptions, on_ready: Callable[[str], None]) -> None:
    """Serve until SIGTERM or SIGINT. `on_ready` gets the server's URL."""
    folder = options.root.expanduser().resolve()
    if not folder.is_dir():
        raise UsageError(f"The root {options.root} is not a folder. Give --root the one that holds your tasks.")
    settings = load_settings(None, options.settings)
    if settings.model:
        # A mistyped model or template is refused now, and not in every result.
        Recipe.of(settings.model, settings)
    token = ensure_token()
    _allow_open_files()
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(options.host, options.port))
        host = f"[{options.host}]" if ":" in options.host else options.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        pipeline = stack.enter_context(_pipeline(options.dask))
        stack.enter_context(_alone(pipeline.store.home, url))
        workers = options.workers or (CLUSTER_WORKERS if options.dask else cores())
        root = Root(folder, pipeline.store.home, options.settings)
        threads = None if options.dask else blas_threads(workers)
        queue = JobQueue(pipeline, root, workers=workers, max_queue=options.max_queue, threads=threads)
        stack.callback(queue.drain)
        _DrainingServer(queue, token, lambda: on_ready(url)).run([listener])


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < OPEN_FILES else OPEN_FILES, hard))


def _pipeline(dask: str | None) -> Pipeline:
    if dask is None:
        return Pipeline()
    try:
        from .cluster import Cluster
    except ModuleNotFoundError as error:
        raise UsageError(f"--dask needs the package {error.name}. Install auxeval[dask].") from error
    return Pipeline(primary=Cluster(dask))


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise UsageError(f"Can't listen on {host}, port {port}: {error}. Choose another --port or --host.") from error
    # Connections inherit this. asyncio sets it only on sockets that it made, and without it each reply stalls 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if not is_loopback(listener.getsockname()[0]):
        log.warning("Other machines can reach this server, and plain HTTP shows the token to the network between.")
    return listener


@contextmanager
def _alone(home: Path, url: str) -> Generator[None]:
    """A second server on the store would take the first one's jobs for abandoned. The lock dies with its holder."""
    with (home / "server.lock").open("a+b", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            raise UsageError(
                f"Another server ({file.read().decode()}) uses the store in {home}. "
                "Use that one, stop it, or set AUXEVAL_HOME to another folder."
            ) from None
        try:
            file.truncate(0)
            file.write(f"{url}, process {os.getpid()}".encode())
        except OSError as error:
            raise UsageError(f"Can't write in {home}: {error.strerror}. Free some space.") from error
        yield


class _DrainingServer(uvicorn.Server):
    """uvicorn stops listening at a signal. This goes on answering until the running jobs have ended."""

    def __init__(self, queue: JobQueue, token: str, on_ready: Callable[[], None]) -> None:
        config = uvicorn.Config(
            make_app(queue, token),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            # Longer than the client's, so that it never sends on a connection that is being closed.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)
        self._queue = queue
        self._on_ready = on_ready
        self._signalled = threading.Event()
        threading.Thread(target=self._drain, name="drain", daemon=True).start()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # The next signal ends the process at once. Jobs survive that as they do a kill.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        self._signalled.set()

    def _drain(self) -> None:
        self._signalled.wait()
        if self._queue.running or self._queue.queued:
            log.warning(
                "Stopping once %d running jobs have ended. %d queued jobs will run at the next start. "
                "Signal again to stop now.",
                self._queue.running,
                self._queue.queued,
            )
        self._queue.drain()
        self.should_exit = True
