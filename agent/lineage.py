"""How the programs of a history are related."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..cache.evaluations import StoredEvaluation

Indices = NDArray[np.intp]

MIN_RUN = 10
"""Smaller runs of one revision are taken together."""


@dataclass(frozen=True)
class Lineage:
    """Each array has an entry for each program, oldest first. -1 stands for none."""

    group: Indices
    """Programs are compared only within a group: one run, under one revision of the evaluator."""
    parent: Indices
    walk: Indices
    """The place in a depth-first walk of the family tree, where close relatives stand close together."""

    def ancestors(self, chosen: Indices) -> Indices:
        """For each chosen program, the place in `chosen` of its nearest ancestor there."""
        nearest = [-1] * len(self.parent)
        for place, index in enumerate(chosen.tolist()):
            nearest[index] = place
        for index, parent in enumerate(self.parent.tolist()):
            if nearest[index] < 0 <= parent:
                nearest[index] = nearest[parent]
        return np.array([*nearest, -1])[self.parent[chosen]]


def trace(programs: Sequence[StoredEvaluation], stand_ins: dict[str, str]) -> Lineage:
    """Relate `programs`, given oldest first. `stand_ins` names, for a repeat that was left out, the one kept."""
    runs: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for index, program in enumerate(programs):
        runs[program.run, program.revision].append(index)
    group = np.zeros(len(programs), np.intp)
    numbers: dict[tuple[str | None, str], int] = {}
    for (run, revision), members in runs.items():
        group[members] = numbers.setdefault((run if len(members) >= MIN_RUN else None, revision), len(numbers))

    places: dict[str | None, int] = {}
    parent = np.full(len(programs), -1, np.intp)
    children: defaultdict[int, list[int]] = defaultdict(list)
    for index, program in enumerate(programs):
        # Only an older program can be a parent, so bad ids can't form a loop.
        found = places.get(stand_ins.get(program.parent_id or "", program.parent_id), -1)
        if found >= 0 and group[found] == group[index]:
            parent[index] = found
        children[int(parent[index])].append(index)
        places[program.id] = index

    walk = np.zeros(len(programs), np.intp)
    stack = sorted(children[-1], key=lambda root: (int(group[root]), root), reverse=True)
    for step in range(len(programs)):
        index = stack.pop()
        walk[index] = step
        stack += reversed(children[index])
    return Lineage(group, parent, walk)
