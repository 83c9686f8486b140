"""`auxeval serve`."""

from pathlib import Path
from typing import Annotated

import typer

from .shared import note, with_settings


@with_settings
def serve(
    settings: dict[str, object],
    root: Annotated[Path, typer.Option(help="The folder that no path in a request may leave.")] = Path(),
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(ge=0, le=65535, help="0 takes a free one.")] = 8765,
    workers: Annotated[
        int | None, typer.Option(ge=1, help="Evaluations at once.", show_default="one per core; 64 with --dask")
    ] = None,
    max_queue: Annotated[int, typer.Option(ge=1, help="Jobs of one task that may wait.")] = 1000,
    dask: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run evaluators on the workers of this Dask scheduler.")
    ] = None,
) -> None:
    """Evaluate programs over HTTP."""
    from ..service import server

    options = server.ServerOptions(root, host, port, workers, max_queue, dask, settings)
    server.serve(options, lambda url: note(f"Serving {root.resolve()} at {url} (routes: {url}/docs)"))
