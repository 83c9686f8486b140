"""Make `count_inversions(values)` as fast as possible.

It takes a list of integers and returns the number of pairs i < j with values[i] > values[j]. The program must pass
every test. The score is the number of values handled per millisecond, on random lists of 2,000.
"""

import ast
import bisect
import functools
import random
from pathlib import Path

from auxeval.harness import call, load

SIZE = 2000
REPEATS = 3
CASES = {
    "empty": ([], 0),
    "sorted": ([1, 2, 3, 4], 0),
    "reversed": ([5, 4, 3, 2, 1], 10),
    "ties": ([2, 2, 1, 2], 2),
    "negative_and_huge": ([10**30, -3, 0, -(10**30)], 5),
}


def passes(program_path, values, expected):
    answer = call(program_path, "count_inversions", values)
    return str(answer) == str(expected)


def verify(program_path):
    return {name: functools.partial(passes, program_path, *case) for name, case in CASES.items()}


def inversions(values):
    seen, total = [], 0
    for value in values:
        place = bisect.bisect_right(seen, value)
        total += len(seen) - place
        seen.insert(place, value)
    return total


def evaluate(program_path):
    times, correct = [], True
    with load(program_path) as program:
        for _ in range(REPEATS):
            # New values each time, so that remembering an answer gains nothing.
            values = random.choices(range(10**6), k=SIZE)
            correct &= str(program.call("count_inversions", values)) == str(inversions(values))
            times.append(program.seconds)
    runtime = min(times)
    code = Path(program_path).read_text(encoding="utf-8-sig")
    return {
        "combined_score": SIZE / (1000 * runtime) if correct else 0.0,
        "correct": correct,
        "public_metrics": {"milliseconds": 1000 * runtime},
        "error": None if correct else f"The count is wrong on a random list of {SIZE} values.",
        "program_output": {"code": code, "ast": ast.parse(code), "runtime": runtime},
    }
