"""Always go to the nearest city that is left."""

# EVOLVE-BLOCK-START
import math


def solve(cities):
    tour, left = [0], set(range(1, len(cities)))
    while left:
        tour.append(min(left, key=lambda city: math.dist(cities[tour[-1]], cities[city])))
        left.remove(tour[-1])
    return tour


# EVOLVE-BLOCK-END
