"""Which queued job starts next."""

from collections import OrderedDict
from dataclasses import dataclass, field

SPARE_SLOTS = 4
"""For tasks with nothing running, so that a slow task that fills every slot holds up no other."""

MAX_SCORED = 64
"""Jobs of one task that may wait for its module at once. Each holds a thread and an output."""


@dataclass
class _Lane:
    queued: OrderedDict[str, None] = field(default_factory=OrderedDict[str, None])
    running: set[str] = field(default_factory=set[str])
    scored: set[str] = field(default_factory=set[str])


class Slots:
    """Jobs by task, first in first out. A free slot goes to the task that holds fewest, in turn. Not thread-safe."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.queued = 0
        self._used = 0
        self._lanes: OrderedDict[str, _Lane] = OrderedDict()

    def queued_of(self, task: str) -> int:
        return len(self._lanes[task].queued) if task in self._lanes else 0

    def add(self, task: str, job: str) -> None:
        if task not in self._lanes:
            self._lanes[task] = _Lane()
        self._lanes[task].queued[job] = None
        self.queued += 1

    def take(self) -> str | None:
        """The job to start now, if any."""
        if self._used >= self.size + SPARE_SLOTS:
            return None
        ready = [task for task, lane in self._lanes.items() if lane.queued and len(lane.scored) < MAX_SCORED]
        if not ready:
            return None
        task = min(ready, key=lambda task: len(self._lanes[task].running))
        lane = self._lanes[task]
        if lane.running and self._used >= self.size:
            return None
        job, _ = lane.queued.popitem(last=False)
        lane.running.add(job)
        self.queued -= 1
        self._used += 1
        self._lanes.move_to_end(task)
        return job

    def scored(self, task: str, job: str) -> None:
        """Free the slot of a job whose evaluator is done."""
        lane = self._lanes[task]
        lane.running.remove(job)
        lane.scored.add(job)
        self._used -= 1

    def remove(self, task: str, job: str) -> None:
        lane = self._lanes[task]
        if job in lane.queued:
            del lane.queued[job]
            self.queued -= 1
        self._used -= job in lane.running
        lane.running.discard(job)
        lane.scored.discard(job)
        if not (lane.queued or lane.running or lane.scored):
            del self._lanes[task]
