"""Naming a winner, only where chance can't explain its lead."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..agent.screening import MIN_OUTPUTS
from .compare_results import Cell

LEVEL = 0.05

Counts = Sequence[Sequence[int]]
"""A contender's informative metrics in each repeat, task by task."""


@dataclass(frozen=True)
class Conclusion:
    winner: Cell | None
    """One of the winner's cells."""
    text: str


def conclude(cells: Sequence[Cell], most_outputs: int) -> Conclusion:
    """The winner must lead every other contender in informative metrics, over all the tasks."""
    contenders: dict[str, list[Cell]] = {}
    for cell in cells:
        if cell.model:
            contenders.setdefault(cell.contender, []).append(cell)
    if unfinished := sum(len(cell.trials) - len(cell.finished) for cell in cells):
        return Conclusion(None, f"No winner: {unfinished} of the repeats did not finish.")
    if most_outputs < MIN_OUTPUTS:
        return Conclusion(
            None,
            f"No winner: judging a metric takes {MIN_OUTPUTS} distinct outputs, and no task has more than "
            f"{most_outputs}. Evaluate more programs, or import a run.",
        )
    counts = {name: [_informative(cell) for cell in own] for name, own in contenders.items()}
    best, *others = sorted(counts, key=lambda name: -_mean(counts[name]))
    baseline = _mean([_informative(cell) for cell in cells if not cell.model])
    lead = f"{best} gives {_mean(counts[best]):.3g} informative metrics on average"
    builtin = f"The builtin metrics have {baseline:.3g}."
    if not others:
        return Conclusion(None, f"Nothing to compare with: {lead}. {builtin}")
    chance, rival = max((chance_of_lead(counts[best], counts[name]), name) for name in others)
    versus = f"{lead}, against {_mean(counts[rival]):.3g} for {rival} (p = {chance:.2g})"
    if chance <= LEVEL:
        return Conclusion(contenders[best][0], f"Winner: {versus}. {builtin}")
    advice = " More repeats may tell them apart." if _mean(counts[best]) > _mean(counts[rival]) else ""
    return Conclusion(None, f"No winner: {versus}.{advice} {builtin}")


def chance_of_lead(leader: Counts, other: Counts) -> float:
    """The exact permutation test, with repeats exchanged only within a task.

    It is two-sided because the leader was picked after seeing the data.
    """
    totals = Counter({0: 1})
    for ours, theirs in zip(leader, other, strict=True):
        combined: Counter[int] = Counter()
        for added, ways in _subset_sums([*ours, *theirs], len(ours)).items():
            for total, earlier in totals.items():
                combined[total + added] += ways * earlier
        totals = combined
    observed = sum(map(sum, leader))
    return min(1.0, 2 * sum(ways for total, ways in totals.items() if total >= observed) / totals.total())


def _subset_sums(values: Sequence[int], size: int) -> Counter[int]:
    """In how many ways `size` of the values add up to each sum."""
    ways = [Counter({0: 1}), *(Counter[int]() for _ in range(size))]
    for value in values:
        for taken in range(size, 0, -1):
            for total, count in ways[taken - 1].items():
                ways[taken][total + value] += count
    return ways[size]


def _informative(cell: Cell) -> list[int]:
    return [trial.count("informative") for trial in cell.trials]


def _mean(counts: Counts) -> float:
    return statistics.fmean(map(statistics.fmean, counts))
