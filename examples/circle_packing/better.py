"""A full grid, with the remaining circles in its gaps, each grown until it touches."""

# EVOLVE-BLOCK-START
import math

import numpy as np


def pack(count):
    side = math.isqrt(count)
    cells = [[(x + 0.5) / side, (y + 0.5) / side] for x in range(side) for y in range(side)]
    gaps = [[x / side, y / side] for x in range(1, side) for y in range(1, side)]
    centers = np.array((cells + gaps)[:count])
    radii = np.full(count, 0.5 / side)
    for i in range(len(cells), count):
        radii[i] = (np.linalg.norm(centers[:i] - centers[i], axis=1) - radii[:i]).min()
    return centers, radii


# EVOLVE-BLOCK-END
