"""Answers the system calls that are safe only with some arguments, which seccomp can't judge.

The broker never lets a call go ahead after reading its arguments from memory, which another thread could change.
It makes the call itself, on what it has checked.
"""

import contextlib
import ctypes
import errno
import fcntl
import ipaddress
import os
import select
import socket
import struct
import threading
from collections.abc import Callable, Generator
from dataclasses import dataclass

import psutil

from ..worker import kernel
from ..worker.paths import is_under
from . import syscalls

_RECEIVE = 0xC0502100
_SEND = 0xC0182101
_ADD_DESCRIPTOR = 0x40182103
_REPLACE_DESCRIPTOR = 1
_CONTINUE = 1
_PATH_MAX = 4096
_AT_FDCWD = -100
_CONNECT_SECONDS = 5


@dataclass(frozen=True)
class _Call:
    id: int
    thread: int
    arguments: tuple[int, ...]

    def integer(self, index: int) -> int:
        return ctypes.c_int(self.arguments[index]).value

    def memory(self, index: int, size: int) -> bytes:
        with open(f"/proc/{self.thread}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, self.arguments[index])

    def field(self, file: str, name: str) -> str:
        with open(f"/proc/{self.thread}/{file}", errors="replace") as lines:
            return next(line.split()[1] for line in lines if line.startswith(f"{name}:"))

    @property
    def pid(self) -> int:
        return int(self.field("status", "Tgid"))

    def path(self, name: bytes, folder: int = _AT_FDCWD) -> str:
        """A path by which the broker reaches what the caller means by `name`."""
        text = os.fsdecode(name.partition(b"\0")[0]).replace("/proc/self/", f"/proc/{self.thread}/", 1)
        return os.path.join(f"/proc/{self.thread}/" + ("cwd" if folder == _AT_FDCWD else f"fd/{folder}"), text)


class Broker:
    def __init__(self, listener: int, server: int, writable: tuple[str, ...]) -> None:
        self.refused: set[str] = set()
        """The addresses that were refused since the set was last cleared."""
        self._listener = listener
        self._server = server
        self._writable = writable
        handlers: dict[str, Callable[[_Call], bool]] = {
            "chmod": lambda call: self._chmod(call.path(call.memory(0, _PATH_MAX)), call.integer(1)),
            "fchmod": lambda call: self._chmod(f"/proc/{call.thread}/fd/{call.integer(0)}", call.integer(1)),
            "fchmodat": lambda call: self._chmod(
                call.path(call.memory(1, _PATH_MAX), call.integer(0)), call.integer(2)
            ),
            "connect": self._connect,
            "listen": self._listen,
            **dict.fromkeys(syscalls.SIGNAL_CALLS, self._signal),
        }
        self._handlers = {syscalls.number(name): handler for name, handler in handlers.items()}
        threading.Thread(target=self._serve, name="auxeval-broker", daemon=True).start()

    def _serve(self) -> None:
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        # The listener hangs up when the last process under its filter is gone.
        while waiting.poll()[0][1] & select.POLLIN:
            with contextlib.suppress(OSError):  # The caller died meanwhile.
                self._answer()
        os.close(self._listener)

    def _answer(self) -> None:
        notice = bytearray(80)
        fcntl.ioctl(self._listener, _RECEIVE, notice)
        identity, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
        code, proceed = 0, False
        try:
            proceed = self._handlers[number](_Call(identity, thread, tuple(arguments)))
        except OSError as error:
            code = error.errno or errno.ETIMEDOUT
        except (psutil.Error, ValueError, OverflowError, struct.error, StopIteration):
            code = errno.EINVAL
        fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", identity, 0, -code, _CONTINUE * proceed))

    @contextlib.contextmanager
    def _own_file(self, path: str) -> Generator[str]:
        """A path that is bound to the file now at `path`, if the job may write there."""
        descriptor = os.open(path, os.O_PATH)
        try:
            pinned = f"/proc/self/fd/{descriptor}"
            if not is_under(os.readlink(pinned), self._writable):
                raise PermissionError(errno.EACCES, "outside the sandbox")
            yield pinned
        finally:
            os.close(descriptor)

    def _chmod(self, path: str, mode: int) -> bool:
        with self._own_file(path) as pinned:
            os.chmod(pinned, mode & 0o777)
        return False

    def _connect(self, call: _Call) -> bool:
        address = call.memory(1, min(call.integer(2), 128))
        (family,) = struct.unpack_from("H", address)
        name = os.fsdecode(address[2:].partition(b"\0")[0]) or "an abstract socket"
        try:
            if family == socket.AF_UNIX:
                if not address[2:3].strip(b"\0"):
                    raise PermissionError(errno.EACCES, name)
                with self._own_file(call.path(address[2:])) as pinned:
                    self._hand_over(call, family, pinned)
            else:
                host = socket.inet_ntop(family, address[4:8] if family == socket.AF_INET else address[8:24])
                port = int.from_bytes(address[2:4])
                name = f"{host}:{port}"
                if not self._job_listens(host, port):
                    # What a client gets before its server is up, so that it tries again.
                    raise ConnectionRefusedError(errno.ECONNREFUSED, name)
                self._hand_over(call, family, (host, port))
        except (PermissionError, ConnectionRefusedError):
            if len(self.refused) < 100:
                self.refused.add(name)
            raise
        self.refused.discard(name)
        return False

    def _hand_over(self, call: _Call, family: int, address: str | tuple[str, int]) -> None:
        """Connect a new socket, and put it in the place of the caller's."""
        flags = int(call.field(f"fdinfo/{call.integer(0)}", "flags"), 8)
        with socket.socket(family) as connected:
            connected.settimeout(_CONNECT_SECONDS)
            connected.connect(address)
            connected.setblocking(not flags & os.O_NONBLOCK)
            request = (call.id, _REPLACE_DESCRIPTOR, connected.fileno(), call.integer(0), flags & os.O_CLOEXEC)
            fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, struct.pack("QIIiI", *request))

    def _job_listens(self, host: str, port: int) -> bool:
        if not ipaddress.ip_address(host).is_loopback:
            return False
        for process in psutil.Process(self._server).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                own = process.net_connections("tcp")
                if any(bound.status == psutil.CONN_LISTEN and bound.laddr == (host, port) for bound in own):
                    return True
        return False

    def _listen(self, call: _Call) -> bool:
        """A socket may listen only where no other machine reaches it."""
        try:
            taken = kernel.take_descriptor(call.pid, call.integer(0))
        except OSError:
            # Containers forbid taking a descriptor. There the socket's kind is checked, and the call goes ahead.
            if os.getxattr(f"/proc/{call.thread}/fd/{call.integer(0)}", "system.sockprotoname").startswith(b"UNIX"):
                return True
            raise PermissionError(errno.EACCES, "can't see the socket's address") from None
        try:
            theirs = socket.socket(fileno=taken)
        except OSError:
            os.close(taken)
            raise
        with theirs:
            if theirs.family != socket.AF_UNIX and not ipaddress.ip_address(theirs.getsockname()[0]).is_loopback:
                self.refused.add(f"{theirs.getsockname()[0]} (to listen on)")
                raise PermissionError(errno.EACCES, "not loopback")
            theirs.listen(call.integer(1))
        return False

    def _signal(self, call: _Call) -> bool:
        """For kernels whose Landlock has no scopes. The target is in a register, so it can't change after the check."""
        target = abs(call.integer(0))
        if target == 0 or call.pid == self._server:
            return True
        if target != 1 and not os.path.exists(f"/proc/{target}"):
            if call.integer(0) < 0 and target in map(_group, psutil.Process(self._server).children(recursive=True)):
                return True
            raise ProcessLookupError(errno.ESRCH, "no such process")
        if self._server in (parent.pid for parent in psutil.Process(target).parents()):
            return True
        raise PermissionError(errno.EPERM, "outside the sandbox")


def _group(process: psutil.Process) -> int | None:
    with contextlib.suppress(ProcessLookupError):
        return os.getpgid(process.pid)
