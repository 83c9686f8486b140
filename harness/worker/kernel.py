"""Linux calls that Python lacks. conda's builds lack even some that others have, such as `os.memfd_create`."""

from __future__ import annotations

import ctypes
import errno
import os
import signal
import struct
import sys

_libc = ctypes.CDLL(None, use_errno=True)

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_MFD_CLOEXEC_AND_SEALING = 0b11
_PIDFD_OPEN = 434
_PIDFD_GETFD = 438
_LANDLOCK_RESTRICT_SELF = 446
_SECCOMP_SET_MODE_FILTER = 1
_SECCOMP_NEW_LISTENER = 1 << 3
_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_OVERRIDE = 1 << 1


def _call(function: str, *arguments: object) -> int:
    wide = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]
    result: int = getattr(_libc, function)(*wide)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def memory_file() -> int:
    """A new file in memory, which can be sealed."""
    return _call("memfd_create", b"auxeval", _MFD_CLOEXEC_AND_SEALING)


def take_descriptor(pid: int, descriptor: int) -> int:
    """A copy of another process's descriptor."""
    process = _call("syscall", _PIDFD_OPEN, pid, 0)
    try:
        return _call("syscall", _PIDFD_GETFD, process, descriptor, 0)
    finally:
        os.close(process)


def adopt_orphans() -> None:
    """Become the parent of every descendant whose own parent dies, even one that called setsid."""
    if sys.platform == "linux":
        _call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    if sys.platform == "linux":
        _call("prctl", _PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)


def drop_privileges() -> None:
    """Give up root's powers for good, except that of opening files whoever owns them, which Landlock still bounds."""
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0))
    held = ctypes.create_string_buffer(24)
    _call("capget", header, held)
    kept = struct.unpack_from("I", held)[0] & _CAP_DAC_OVERRIDE
    _call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def filter_calls(seccomp_call: int, program: bytes, *, listen: bool) -> int | None:
    """Install a seccomp program. With `listen`, return the descriptor on which the host answers for it."""
    code = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    try:
        result = _call("syscall", seccomp_call, _SECCOMP_SET_MODE_FILTER, _SECCOMP_NEW_LISTENER * listen, described)
    except OSError as error:
        if not listen or error.errno != errno.EBUSY:
            raise
        # A container runtime holds the only listener. The calls that the host would answer then just fail.
        return filter_calls(seccomp_call, program, listen=False)
    return result if listen else None


def restrict_files(ruleset: int) -> None:
    _call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)
