"""Landlock rulesets. The host builds them, so a worker needs no library to be confined."""

import contextlib
import os
import stat
from collections.abc import Iterable
from typing import Self

from . import system

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_FILE, _MAKE_REGULAR = (1 << bit for bit in (0, 1, 2, 3, 5, 8))
_MAKE_DEVICE = 1 << 6 | 1 << 11
_TRUNCATE, _IOCTL_DEVICE = 1 << 14, 1 << 15
_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEVICE
_RIGHTS_BY_ABI = {1: 13, 2: 14, 3: 15, 4: 15}
_SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS = 0b11

LIST = _READ_DIR
READ = _EXECUTE | _READ_FILE | _READ_DIR
WRITE = 0xFFFF & ~_MAKE_DEVICE
APPEND = _WRITE_FILE
SHARE = _READ_FILE | _WRITE_FILE | _MAKE_REGULAR | _REMOVE_FILE | _TRUNCATE
"""Files can be made and used by name, but other programs' files can't be found."""


class Ruleset:
    """Everything is refused that is not allowed."""

    def __init__(self) -> None:
        from py_landlock import landlock_sys

        self._landlock = landlock_sys
        abi = system.landlock_abi()
        self._handled = (1 << _RIGHTS_BY_ABI.get(abi, 16)) - 1
        scopes = _SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS if abi >= system.SCOPED_ABI else 0
        self.descriptor = landlock_sys.create_ruleset(landlock_sys.RulesetAttr(self._handled, 0, scopes))

    def allow(self, rights: int, paths: Iterable[str]) -> Self:
        for path in paths:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                self._allow(rights, os.open(path, os.O_PATH))
        return self

    def _allow(self, rights: int, opened: int) -> None:
        try:
            rights &= self._handled if stat.S_ISDIR(os.fstat(opened).st_mode) else self._handled & _ON_FILES
            if rights:
                self._landlock.add_rule(self.descriptor, self._landlock.PathBeneathAttr(rights, opened))
        finally:
            os.close(opened)

    def close(self) -> None:
        os.close(self.descriptor)
