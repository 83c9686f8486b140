"""A full grid, with a last circle that is too large for its gap."""

# EVOLVE-BLOCK-START
import numpy as np


def pack(count):
    cells = [[(x + 0.5) / 5, (y + 0.5) / 5] for x in range(5) for y in range(5)]
    return np.array([*cells, [0.2, 0.2]]), np.array([0.1] * (count - 1) + [0.05])


# EVOLVE-BLOCK-END
