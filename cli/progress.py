"""Progress on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from .shared import note

Item = TypeVar("Item")

LOG_SECONDS = 5.0


def tracked(items: Iterable[Item], total: int, doing: str) -> Iterator[Item]:
    """The items, under a bar on a terminal. A log gets a line every few seconds."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            yield from bar.track(items, total, description=doing)
        return
    due = time.monotonic() + LOG_SECONDS
    for done, item in enumerate(items, 1):
        if time.monotonic() > due:
            note(f"{doing}: {done:,} of {total:,}")
            due = time.monotonic() + LOG_SECONDS
        yield item
