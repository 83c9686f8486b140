"""Equal circles on a square grid, which leaves the last rows empty."""

# EVOLVE-BLOCK-START
import math

import numpy as np


def pack(count):
    side = math.ceil(math.sqrt(count))
    centers = np.array([[(i % side + 0.5) / side, (i // side + 0.5) / side] for i in range(count)])
    return centers, np.full(count, 0.08)


# EVOLVE-BLOCK-END
