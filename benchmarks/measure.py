"""Side-by-side timing. A benchmark module has `rows() -> Iterable[Row]`, which `benchmarks.speed` prints."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

HEADER = "| Work | auxeval | Beside | Theirs | Ratio | Target | Met |\n|---|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    work: str
    beside: str
    ours: Sequence[float]
    theirs: Sequence[float]
    at_least_faster: float | None = None
    at_most_times: float | None = None
    unit: str = "s"

    def __str__(self) -> str:
        ratio = statistics.median(self.ours) / statistics.median(self.theirs)
        if self.at_least_faster:
            verdict = (f"{1 / ratio:.3g}x as fast", f"{self.at_least_faster:g}x", 1 / ratio >= self.at_least_faster)
        elif self.at_most_times:
            verdict = (f"{ratio:.3f}x", f"at most {self.at_most_times:g}x", ratio <= self.at_most_times)
        else:
            verdict = (f"{ratio:.3g}x", "", None)
        shown, target, met = verdict
        cells = (self.work, self._spread(self.ours), self.beside, self._spread(self.theirs), shown, target)
        return f"| {' | '.join(cells)} | {'' if met is None else 'yes' if met else 'no'} |"

    def _spread(self, values: Sequence[float]) -> str:
        """The median, and the quartiles around it."""
        middle = statistics.median(values)
        scale, unit = (1000, "ms") if self.unit == "s" and middle < 1 else (1, self.unit)
        if len(values) < 2:
            return f"{middle * scale:.3g} {unit}"
        low, _, high = statistics.quantiles(values, method="inclusive")
        return f"{middle * scale:.3g} {unit} ({low * scale:.3g} to {high * scale:.3g})"


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def compare(
    work: str,
    ours: Callable[[], object],
    beside: str,
    theirs: Callable[[], object],
    *,
    repeats: int = 7,
    warm_ups: int = 1,
    at_least_faster: float | None = None,
    at_most_times: float | None = None,
) -> Row:
    """Time two callables in turns, so that a change in the machine's load meets both."""
    pairs = [(seconds(ours), seconds(theirs)) for _ in range(warm_ups + repeats)][warm_ups:]
    our_times, their_times = zip(*pairs, strict=True)
    return Row(work, beside, our_times, their_times, at_least_faster, at_most_times)


def show(rows: Iterable[Row]) -> None:
    print(HEADER)
    for row in rows:
        print(row, flush=True)
