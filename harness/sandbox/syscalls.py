"""The seccomp programs: what Landlock leaves open, they close or hand to the broker."""

import errno
import fcntl
import functools
import os
import socket
import termios
from dataclasses import dataclass

from ..worker import kernel
from . import system

Program = tuple[int, bytes]
"""The number of the `seccomp` call on this machine, and the compiled filter."""

CHMOD_CALLS = ("chmod", "fchmod", "fchmodat")
SIGNAL_CALLS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")

_ALWAYS_REFUSED = """
    ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp
    mount umount2 pivot_root chroot setns unshare open_tree move_mount fsopen fsmount fspick mount_setattr
    bpf perf_event_open userfaultfd add_key request_key keyctl open_by_handle_at syslog
    shmget shmat shmctl msgget msgsnd msgrcv msgctl semget semop semtimedop semctl mq_open mq_unlink
"""
_ATTRIBUTES = "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"
_COSMETIC = "utime utimes futimesat utimensat chown fchown lchown fchownat"
# Callers fall back to older calls, whose arguments a filter can see.
_ABSENT = "clone3 io_uring_setup io_uring_enter io_uring_register"
_ABSENT_BY_NUMBER = (452, 463, 466, 469)  # fchmodat2, setxattrat, removexattrat, file_setattr: too new for libseccomp.
_PROCESSES = "fork vfork execve execveat"

_INT = 0xFFFFFFFF
_CLONE_THREAD = 0x10000
_CLONE_NEWUSER = 0x10000000
_MSG_FASTOPEN = 0x20000000
_F_SETOWN_EX = 15
_REFUSED_IOCTLS = (termios.TIOCSTI, 0x8901, 0x8902, 0x40086602, 0x401C5820)  # Typing, signal owners, file flags.


@dataclass(frozen=True)
class _Is:
    """A test of the low 32 bits of an argument, which are all that the kernel reads of an int."""

    index: int
    value: int
    mask: int = _INT


class _Filter:
    def __init__(self) -> None:
        import pyseccomp  # pyright: ignore[reportMissingTypeStubs]

        self.library = pyseccomp
        self.filter = pyseccomp.SyscallFilter(pyseccomp.ALLOW)

    def add(self, action: int, call: str | int, *tests: _Is) -> None:
        arguments = [self.library.Arg(test.index, self.library.MASKED_EQ, test.mask, test.value) for test in tests]
        # An older libseccomp lacks some names, and those calls are younger than its kernel.
        if isinstance(call, int) or number(call) != -1:
            self.filter.add_rule(action, call, *arguments)

    def fail(self, code: int, calls: str, *tests: _Is) -> None:
        for call in calls.split():
            self.add(self.library.ERRNO(code), call, *tests)

    def fail_above(self, call: str, index: int, most: int) -> None:
        self.filter.add_rule(self.library.ERRNO(errno.EACCES), call, self.library.Arg(index, self.library.GT, most))

    def ask_broker(self, *calls: str) -> None:
        for call in calls:
            self.add(self.library.NOTIFY, call)

    def compiled(self) -> Program:
        with open(kernel.memory_file(), "w+b") as file:
            self.filter.export_bpf(file)
            file.seek(0)
            return number("seccomp"), file.read()


@functools.cache
def number(call: str) -> int:
    import pyseccomp  # pyright: ignore[reportMissingTypeStubs]

    return pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, call)


@functools.cache
def for_worker(network: bool, abi: int) -> Program:
    """The filter of a fork server, which all its jobs inherit."""
    rules = _Filter()
    rules.fail(errno.EPERM, _ALWAYS_REFUSED)
    rules.fail(errno.EPERM, "clone", _Is(0, _CLONE_NEWUSER, _CLONE_NEWUSER))
    rules.fail(errno.ENOTSUP, _ATTRIBUTES)
    # Copying tools set times and owners, and stop if that fails. Here it succeeds and changes nothing.
    rules.fail(0, _COSMETIC)
    rules.fail(errno.ENOSYS, _ABSENT)
    for call in _ABSENT_BY_NUMBER:
        rules.add(rules.library.ERRNO(errno.ENOSYS), call)
    for request in _REFUSED_IOCTLS:
        rules.fail(errno.EPERM, "ioctl", _Is(1, request))
    other_process, sets_a_limit = (rules.library.Arg(index, rules.library.NE, 0) for index in (0, 2))
    rules.filter.add_rule(rules.library.ERRNO(errno.EPERM), "prlimit64", other_process, sets_a_limit)
    rules.ask_broker(*CHMOD_CALLS)
    if abi < 3:
        rules.fail(errno.EACCES, "truncate")
        for call, flags in (("open", 1), ("openat", 2)):
            rules.fail(errno.EACCES, call, _Is(flags, os.O_TRUNC, os.O_TRUNC | os.O_ACCMODE))
        rules.fail(errno.ENOSYS, "openat2")
    if abi < system.SCOPED_ABI:
        rules.ask_broker(*SIGNAL_CALLS)
        rules.fail(errno.ENOSYS, "pidfd_send_signal")
        for command in (fcntl.F_SETOWN, _F_SETOWN_EX):
            rules.fail(errno.EPERM, "fcntl", _Is(1, command))
    if not network:
        _close_network(rules)
    return rules.compiled()


def _close_network(rules: _Filter) -> None:
    """Leave only stream sockets, which reach nothing without `connect` or `listen`, and give those to the broker."""
    for family in set(range(socket.AF_INET6)) - {socket.AF_UNIX, socket.AF_INET}:
        rules.fail(errno.EACCES, "socket socketpair", _Is(0, family))
    for kind in set(range(16)) - {socket.SOCK_STREAM}:
        rules.fail(errno.EACCES, "socket" if kind == socket.SOCK_SEQPACKET else "socket socketpair", _Is(1, kind, 0xF))
    rules.fail_above("socket", 0, socket.AF_INET6)
    rules.fail_above("socketpair", 0, socket.AF_INET6)
    rules.fail_above("socket", 2, socket.IPPROTO_TCP)
    for call, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        rules.fail(errno.EACCES, call, _Is(flags, _MSG_FASTOPEN, _MSG_FASTOPEN))
    rules.ask_broker("connect", "listen")


@functools.cache
def for_sealed_job() -> Program:
    """What a metric module's process loses on top: new processes, sockets, signals and changes to files."""
    rules = _Filter()
    rules.fail(errno.EPERM, " ".join([_PROCESSES, "socket socketpair connect listen", *CHMOD_CALLS, *SIGNAL_CALLS]))
    rules.fail(errno.EPERM, "clone", _Is(0, 0, _CLONE_THREAD))
    return rules.compiled()
