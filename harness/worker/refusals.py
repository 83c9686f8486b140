"""Notes what the sandbox refuses, even where the exception is swallowed. The kernel does the refusing."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable
from typing import Any

from .paths import is_under
from .scene import EVALUATOR, Scene

Handlers = dict[str, Callable[..., None]]

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_PROBED_BY_LIBRARIES = ("/etc", "/usr", "/var/lib", "/var/run", "/run", "/dev", "/proc", "/sys")
_LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")
_AF_UNIX, _SOCK_STREAM = 1, 1


class Refusals:
    def __init__(self, scene: Scene, on_write: Callable[[str], None]) -> None:
        self._scene = scene
        self._on_write = on_write
        self._home = os.path.join(scene.scratch, "home", "")
        self._libraries = (os.path.join(sys.prefix, "lib"), os.path.join(sys.base_prefix, "lib"))

    def handlers(self) -> Handlers:
        """What to call for each audit event."""
        return {
            "open": self._open,
            "os.listdir": self._list,
            "os.scandir": self._list,
            "sqlite3.connect": self.read,
            "os.mkdir": self._make_folder,
            "os.remove": self._change,
            "os.rmdir": self._change,
            "os.truncate": self._change_at(0, None),
            "os.chmod": self._change_at(0, 2),
            "os.rename": self._rename,
            "os.link": self._change_at(1, 3),
            "os.symlink": self._change_at(1, 2),
            "socket.getaddrinfo": self._look_up,
            "socket.gethostbyname": self._look_up,
            "socket.connect": self._connect,
            "socket.__new__": self._socket,
        }

    def find_spec(self, name: str, path: Any, target: object = None) -> None:
        """The last finder asked: a module that exists and was not found is one that can't be read."""
        stem = name.rpartition(".")[2]
        for folder in path or sys.path:
            self.read(os.path.join(folder, f"{stem}.py"))
            self.read(os.path.join(folder, stem, "__init__.py"))

    def read(self, path: Any) -> None:
        if "files" not in self._scene.guards or not (name := _name(path)) or name.startswith(self._libraries):
            return
        try:
            mode = os.stat(name).st_mode
            if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
                os.close(os.open(name, os.O_RDONLY))
        except PermissionError:
            if os.access(name, os.R_OK):
                self._refused("read", os.path.realpath(name))
        except FileNotFoundError:
            # Hidden entries are the settings and caches that libraries look for, and do without.
            if name.startswith(self._home) and not name.startswith(f"{self._home}."):
                self._refused("home", name.removeprefix(self._home))
        except (OSError, ValueError):
            pass

    def _open(self, path: Any, _mode: object, flags: int) -> None:
        if flags & _WRITING:
            self._change(path)
        else:
            self.read(path)

    def _list(self, path: Any) -> None:
        # The import system lists every folder on its path, whether or not the module is there.
        if not any(frame.f_code.co_name == "_fill_cache" for frame in self._scene.stack()):
            self.read(path)

    def _make_folder(self, path: Any, _mode: int, folder: int | None) -> None:
        if not os.path.exists(path):
            self._change(path, folder)

    def _change_at(self, path: int, folder: int | None) -> Callable[..., None]:
        """The handler of an event that has its path, and the folder that the path starts from, at these places."""

        def handler(*arguments: Any) -> None:
            self._change(arguments[path], None if folder is None else arguments[folder])

        return handler

    def _rename(self, old: Any, new: Any, old_folder: int | None, new_folder: int | None) -> None:
        self._change(old, old_folder)
        self._change(new, new_folder)

    def _change(self, path: Any, folder: int | None = None) -> None:
        if not (name := _name(path)) or folder not in (None, -1) or "\0" in name:
            return
        real = os.path.realpath(name)
        if is_under(real, self._scene.writable):
            self._on_write(real)
        elif "files" in self._scene.guards and not name.startswith("/dev/"):
            self._refused("write", real)

    def _look_up(self, host: Any, *_: object) -> None:
        if "network" in self._scene.guards and (name := _name(host)) and name not in (*_LOCAL_HOSTS, os.uname()[1]):
            self._refused("network", name)

    def _connect(self, _socket: object, address: Any) -> None:
        # Only the broker knows whether the job itself listens there.
        if "network" in self._scene.guards:
            self._refused("connect", _name(address) or f"{address[0].replace('localhost', '127.0.0.1')}:{address[1]}")

    def _socket(self, _socket: object, family: int, kind: int, _protocol: int) -> None:
        if "network" in self._scene.guards and family > _AF_UNIX and kind > 0 and kind & 0xF != _SOCK_STREAM:
            self._refused("network", "a datagram socket")

    def _refused(self, kind: str, target: str) -> None:
        if "__pycache__" in target:
            return
        through_library = importing = False
        owner = None
        for frame in self._scene.stack():
            filename = frame.f_code.co_filename
            if owner := self._scene.owner(filename):
                break
            through_library = through_library or not filename.startswith(os.path.dirname(__file__))
            importing = importing or (frame.f_code.co_name == "<module>" and frame.f_globals["__name__"] != "__main__")
        # Libraries look around as they load, and carry on without what they can't have.
        if not importing and not (through_library and is_under(target, _PROBED_BY_LIBRARIES) and kind == "read"):
            self._scene.tell(kind, target, who=owner or EVALUATOR)


def _name(path: Any) -> str:
    return os.fsdecode(path) if isinstance(path, (str, bytes, os.PathLike)) else ""  # pyright: ignore
