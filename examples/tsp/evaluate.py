"""Find a short closed tour through 120 cities in the plane.

The program defines `solve(cities)`, which takes a list of (x, y) pairs and returns the indices of all the cities
in the order of the visit. The score is 1000 divided by the tour's length, and 0 unless each city is visited once.
"""

import math
import random

from auxeval.harness import call

COUNT = 120


def instance():
    rng = random.Random(2024)
    return [(round(100 * rng.random(), 2), round(100 * rng.random(), 2)) for _ in range(COUNT)]


def evaluate(program_path):
    cities = instance()
    returned = call(program_path, "solve", cities)
    try:
        tour = [range(COUNT).index(city) for city in returned]
    except (TypeError, ValueError):
        reason = f"solve must return a list of indices from 0 to {COUNT - 1}."
        return {"combined_score": 0.0, "correct": False, "error": reason}
    distance = sum(math.dist(cities[tour[i - 1]], cities[city]) for i, city in enumerate(tour))
    correct = sorted(tour) == list(range(COUNT))
    return {
        "combined_score": 1000 / distance if correct else 0.0,
        "correct": correct,
        "public_metrics": {"distance": distance},
        "error": None if correct else "The tour must visit each city exactly once.",
        # A metric sees the output alone, so the cities go with it.
        "program_output": {"tour": tour, "distance": distance, "cities": cities},
    }
