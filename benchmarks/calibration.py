"""How often `metrics rank` calls something informative, where the truth is known. `docs/ranking.md` has the table."""

from collections.abc import Callable

import numpy as np

from auxeval.agent.ranking import rank
from auxeval.cache.evaluations import Row
from tests.support.histories import inherited, random_parents, real_rows, rows_of, shuffled

TRIALS = 400
METRICS = 5

generator = np.random.default_rng(0)


def drifting(size: int, reach: int = 10, *, parents_known: bool = True) -> list[Row]:
    """A score and metrics that are each inherited, and have nothing to do with one another."""
    parents = random_parents(generator, size, reach)
    metrics = {f"m{number}": inherited(generator, parents) for number in range(METRICS)}
    return rows_of(inherited(generator, parents), metrics, parents=parents if parents_known else None)


def planted(size: int, correlation: float) -> list[Row]:
    """One metric that correlates with the score, among others that are noise."""
    score, *noise = generator.normal(size=(METRICS + 1, size))
    noise[0] = correlation * score + (1 - correlation**2) ** 0.5 * noise[0]
    metrics = {f"m{number}": values for number, values in enumerate(noise)}
    return rows_of(score, metrics, parents=random_parents(generator, size))


def main() -> None:
    real = real_rows()
    cases: dict[str, Callable[[], list[Row]]] = {
        "The real run, scores and verdicts shuffled": lambda: shuffled(generator, real),
        "Unrelated inherited traits, 30 programs": lambda: drifting(30),
        "Unrelated inherited traits, 200 programs": lambda: drifting(200),
        "The same, in one chain": lambda: drifting(200, reach=1),
        "The same, branching, with no parents recorded": lambda: drifting(200, parents_known=False),
        "A planted correlation of 0.8, 30 programs": lambda: planted(30, 0.8),
        "A planted correlation of 0.5, 100 programs": lambda: planted(100, 0.5),
        "A planted correlation of 0.3, 300 programs": lambda: planted(300, 0.3),
    }
    print("| History | Something is informative |\n|---|---|")
    for name, history in cases.items():
        found = sum(any(ranked.verdict == "informative" for ranked in rank(history(), {})) for _ in range(TRIALS))
        print(f"| {name} | {found / TRIALS:.1%} |", flush=True)


if __name__ == "__main__":
    main()
