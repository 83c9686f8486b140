"""What a job reports. It ran untrusted code, so all of it is checked here."""

import contextlib
import os
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError

from .result import Failure, Record
from .worker.blob import Blob

OutputSource = Literal["returned", "saved", "call", "calls", "public"]


class Event(Record):
    kind: Literal["read", "write", "network", "connect", "home", "tampered", "raised", "exited"]
    text: str
    who: Literal["program", "evaluator"]
    line: int | None


class Metrics(Record):
    public: dict[str, JsonValue] = {}
    private: dict[str, JsonValue] = {}
    extra: dict[str, JsonValue] = {}


class Verdict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    score: float | None
    correct: bool
    reason: str
    feedback: str
    metrics: Metrics


class OutputFacts(Record):
    source: OutputSource | None = None
    functions: list[str] = []
    holds_nan: bool = False
    error: str | None = None


class Ending(Record):
    verdict: Verdict | None = None
    failure: Failure | None = None
    output: OutputFacts = OutputFacts()


class Test(Record):
    test: str
    total: int
    reason: str | None


class Progress(Record):
    stage: Literal["verification", "performance", "stopped"]


@dataclass
class Report:
    """Filled in as the job goes."""

    ending: Ending = field(default_factory=Ending)
    output: Blob | None = None
    stage: str = "performance"
    tests: list[Test] = field(default_factory=list[Test])
    seconds: dict[str, float] = field(default_factory=dict[str, float])
    events: list[Event] = field(default_factory=list[Event])
    log: str = ""
    program_log: str = ""


def read_events(text: str, refused_addresses: set[str]) -> list[Event]:
    """A connection counts as refused only if the broker refused it, and a file in HOME only if the user has it."""
    events: list[Event] = []
    for line in text.split("\n"):
        with contextlib.suppress(ValidationError):
            events += [Event.model_validate_json(line)] if line else []
    ports = {address.rpartition(":")[2] for address in refused_addresses}
    kept = [event for event in events if event.kind != "connect" or event.text.rpartition(":")[2] in ports]
    kept = [event for event in kept if event.kind != "home" or os.path.exists(os.path.expanduser(f"~/{event.text}"))]
    unseen = refused_addresses if all(event.kind != "connect" for event in kept) else set[str]()
    # The C library tries the name service's own sockets at each look-up of a user or host.
    unseen = (address for address in sorted(unseen) if not address.startswith(("/var/run/", "/run/")))
    return kept + [Event(kind="connect", text=address, who="program", line=None) for address in unseen]
