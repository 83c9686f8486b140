"""What a comparison found: trials, the cells that hold them, and the measures taken of each."""

import operator
import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from ..agent.generation import Attempt
from ..agent.ranking import Ranked, Verdict
from ..cache.modules import Module
from ..harness.errors import UsageError, nearest

BASELINE = "builtin"


@dataclass(frozen=True)
class Judgement:
    """A module on a task's stored outputs."""

    module: Module
    verdicts: Sequence[Ranked]
    failure_rate: float | None
    """The share of its values that are missing on outputs that the generation never saw. None if there are none."""


@dataclass(frozen=True)
class Trial:
    """One repeat of one cell."""

    repeat: int
    attempts: Sequence[Attempt]
    judgement: Judgement | None
    error: str | None = None

    @property
    def finished(self) -> bool:
        """One that ran into a cap or an outage says nothing about its template."""
        return all(attempt.call.answered for attempt in self.attempts)

    @property
    def outcome(self) -> Literal["first try", "repaired", "partly working", "no module", "unfinished"]:
        if not self.finished:
            return "unfinished"
        if not self.judgement:
            return "no module"
        if any(attempt.refusals or attempt.call.error for attempt in self.attempts[-1:]):
            return "partly working"
        return "repaired" if len(self.attempts) > 1 else "first try"

    def count(self, verdict: Verdict) -> int:
        return sum(ranked.verdict == verdict for ranked in self.judgement.verdicts) if self.judgement else 0


@dataclass(frozen=True)
class Measure:
    heading: str
    meaning: str
    of: Callable[[Trial], float | None]
    form: str = "{:.3g}"


def _per_call(of: Callable[[Attempt], float | None]) -> Callable[[Trial], float | None]:
    def total(trial: Trial) -> float | None:
        values = [of(attempt) for attempt in trial.attempts]
        return sum(value or 0 for value in values) if values and None not in values else None

    return total


def _tokens(attempt: Attempt) -> int | None:
    call = attempt.call
    return None if call.input_tokens is None or call.output_tokens is None else call.input_tokens + call.output_tokens


MEASURES = {
    "valid_first_try": Measure(
        "first try",
        "Repeats whose first reply passed the check and the trial run.",
        lambda trial: trial.outcome == "first try" if trial.attempts else None,
        "{:.0%}",
    ),
    "accepted": Measure(
        "accepted",
        "Repeats that ended with a module that a live run would use: whole, repaired or partly working.",
        lambda trial: trial.judgement is not None if trial.attempts else None,
        "{:.0%}",
    ),
    "repairs": Measure(
        "repairs", "Calls after the first.", lambda trial: len(trial.attempts) - 1 if trial.attempts else None
    ),
    "failure_rate": Measure(
        "fails unseen",
        "Values that an accepted module failed to give, on outputs that neither the prompt nor the trial run saw.",
        lambda trial: trial.judgement.failure_rate if trial.judgement else None,
        "{:.1%}",
    ),
    "informative": Measure(
        "informative",
        "Metrics linked to the score, correctness or gain. A repeat without a module counts as 0.",
        lambda trial: trial.count("informative"),
    ),
    "constant": Measure(
        "constant",
        "Metrics of an accepted module that never move.",
        lambda trial: trial.count("constant") if trial.judgement else None,
    ),
    "duplicate": Measure(
        "duplicate",
        "Metrics of an accepted module that repeat the score or each other.",
        lambda trial: trial.count("duplicate") if trial.judgement else None,
    ),
    "tokens": Measure("tokens", "Input and output, repairs included.", _per_call(_tokens), "{:,.0f}"),
    "cost": Measure(
        "cost", "US dollars, as paid when the reply was new.", _per_call(lambda attempt: attempt.call.cost), "${:.4f}"
    ),
    "seconds": Measure(
        "latency", "Time waiting for the model.", _per_call(lambda attempt: attempt.call.seconds), "{:.1f} s"
    ),
}
_SHARES = ("valid_first_try", "accepted")


@dataclass(frozen=True)
class Spread:
    mean: float
    low: float
    high: float
    values: list[float]


@dataclass(frozen=True)
class Cell:
    task: str
    template: str
    template_id: str | None
    model: str | None
    """None in the baseline's cell."""
    prompt: str
    trials: Sequence[Trial]

    @property
    def contender(self) -> str:
        return f"{self.template} with {self.model}" if self.model else self.template

    @property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.finished]

    def commonest_refusal(self) -> str | None:
        messages = (
            refusal.message for trial in self.finished for tried in trial.attempts for refusal in tried.refusals
        )
        return next((message.partition("\n")[0][:160] for message, _ in Counter(messages).most_common(1)), None)

    def spread(self, measure: str) -> Spread | None:
        values = [float(value) for trial in self.finished if (value := MEASURES[measure].of(trial)) is not None]
        return Spread(statistics.fmean(values), min(values), max(values), values) if values else None

    def figure(self, measure: str) -> tuple[str, str]:
        """A measure's mean over the repeats, and its range if they differ."""
        if (spread := self.spread(measure)) is None:
            return "-", ""
        if measure in _SHARES:
            return f"{sum(spread.values):.0f}/{len(spread.values)}", ""
        mean, low, high = map(MEASURES[measure].form.format, (spread.mean, spread.low, spread.high))
        return mean, "" if low == high else f"{low.removesuffix(' s').removesuffix('%')}-{high.removeprefix('$')}"


@dataclass(frozen=True)
class Requirement:
    """A bound on a measure's mean, which every cell but the baseline's must keep."""

    measure: str
    relation: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        if not (match := re.fullmatch(r"\s*([\w-]+)\s*(>=|<=|>|<)\s*(\d+\.?\d*|\.\d+)(%?)\s*", text)):
            raise UsageError(f"Can't read the requirement {text!r}. Write it in quotes, as in 'valid_first_try>=0.8'.")
        if (measure := match[1].replace("-", "_")) not in MEASURES:
            hint = nearest(measure, MEASURES) or f" The measures are {', '.join(MEASURES)}."
            raise UsageError(f"There is no measure {match[1]!r}.{hint}")
        return cls(measure, match[2], float(match[3]) / (100 if match[4] else 1))

    def unmet(self, cells: Iterable[Cell]) -> list[str]:
        """A line for each cell that misses the bound, or has no figure to hold against it."""
        holds = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}[self.relation]
        means = [(cell, cell.spread(self.measure)) for cell in cells if cell.model]
        return [
            f"{cell.contender} on {cell.task}: {self.measure} is {f'{spread.mean:.4g}' if spread else 'not known'}, "
            f"and must be {self.relation} {self.bound:g}"
            for cell, spread in means
            if spread is None or not holds(round(spread.mean, 12), self.bound)
        ]
