"""Sharing a machine's cores between parallel evaluations."""

import os
import sys


def cores() -> int:
    """Those that this process may use, which under Slurm or taskset are not all."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def blas_threads(workers: int) -> int | None:
    """Each evaluation's share, or None where the user's environment has chosen."""
    return None if os.environ.get("OMP_NUM_THREADS") else max(1, cores() // workers)
