"""An encoded value that can pass between processes without being copied."""

from __future__ import annotations

import fcntl
import mmap
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

from . import codec, kernel

INLINE_BYTES = 1 << 18

_F_ADD_SEALS = 1033
_SHRINK_GROW_AND_WRITE = 0b1110


class Blob:
    """Encoded plain data that never changes. A small one is bytes; a large one is a file, mapped when read."""

    def __init__(self, content: bytes | int) -> None:
        """`content` is the encoded bytes, or a descriptor of a file that holds them, which the blob then owns."""
        self.content = content
        if isinstance(content, int):
            weakref.finalize(self, os.close, content)

    @classmethod
    def of(cls, value: object, inspect: Callable[[object], None] | None = None) -> Blob:
        """Encode a value. Raises `CodecError` if it is past a limit."""
        pieces = codec.encode(value, inspect)
        if sum(map(len, pieces)) <= INLINE_BYTES:
            return cls(b"".join(pieces))
        descriptor = _anonymous_file()
        blob = cls(descriptor)
        with open(descriptor, "wb", closefd=False) as file:
            file.writelines(pieces)
        seal(descriptor)
        return blob

    @property
    def size(self) -> int:
        return os.fstat(self.content).st_size if isinstance(self.content, int) else len(self.content)

    def view(self) -> memoryview:
        """The encoded bytes, read-only."""
        if isinstance(self.content, int):
            return memoryview(mmap.mmap(self.content, 0, mmap.MAP_PRIVATE, mmap.PROT_READ))
        return memoryview(self.content)

    def value(self) -> Any:
        """A private, writable copy of the value. Raises `CodecError` if the bytes are damaged."""
        if isinstance(self.content, int):
            return codec.decode(mmap.mmap(self.content, 0, access=mmap.ACCESS_COPY))
        return codec.decode(bytearray(self.content))


def seal(descriptor: int) -> None:
    """Make an anonymous file unchangeable: a reader that maps a file dies if its writer shrinks it."""
    if sys.platform == "linux":
        fcntl.fcntl(descriptor, _F_ADD_SEALS, _SHRINK_GROW_AND_WRITE)


def _anonymous_file() -> int:
    if sys.platform == "linux":
        return kernel.memory_file()
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
