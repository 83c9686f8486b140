"""What confinement this system gives."""

import functools
import sys

SCOPED_ABI = 6
"""The Landlock version from which the kernel itself keeps signals inside a sandbox."""


@functools.cache
def landlock_abi() -> int:
    import py_landlock

    return int(py_landlock.get_abi_version())


@functools.cache
def problem() -> str | None:
    """Why this system can't confine a process, or None if it can."""
    if sys.platform != "linux":
        return f"the sandbox needs Linux 5.13 or newer, and this is {sys.platform}"
    import py_landlock

    try:
        landlock_abi()
    except py_landlock.LandlockError as error:
        return f"Landlock is not available ({error})"
    try:
        import pyseccomp  # noqa: F401  # pyright: ignore[reportUnusedImport, reportMissingTypeStubs]
    except (RuntimeError, OSError):
        return "the libseccomp library is not installed (on Debian, the package libseccomp2)"
    return None
