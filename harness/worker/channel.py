"""Messages over a Unix socket: plain data, blobs and file descriptors.

A frame is a count, a size for each part (-1 for a descriptor), then the parts that are bytes.
"""

from __future__ import annotations

import contextlib
import os
import socket
import struct
from collections.abc import Sequence
from typing import Any, Union

from .blob import INLINE_BYTES, Blob, seal
from .codec import MAX_BYTES, CodecError

Part = Union[bytes, int]
Message = tuple[Any, list[Blob]]

MAX_PARTS = 250
"""Just under the number of descriptors that Linux passes at once."""


def frame(parts: Sequence[Part]) -> tuple[bytes, list[int]]:
    if len(parts) > MAX_PARTS:
        raise CodecError(f"a message has at most {MAX_PARTS} parts")
    sizes = [-1 if isinstance(part, int) else len(part) for part in parts]
    head = struct.pack(f"<I{len(sizes)}i", len(sizes), *sizes)
    data = b"".join([head, *(part for part in parts if isinstance(part, bytes))])
    return data, [part for part in parts if isinstance(part, int)]


class Channel:
    def __init__(self, connection: socket.socket, *, trusted: bool = True) -> None:
        """From a peer that is not `trusted`, a blob is accepted only if the peer can no longer change it."""
        self.socket = connection
        self._trusted = trusted
        self._data = bytearray()
        self._descriptors: list[int] = []

    def fileno(self) -> int:
        return self.socket.fileno()

    def send(self, value: object, *blobs: Blob) -> None:
        head = Blob.of(value)
        self._write([head.content, *(blob.content for blob in blobs)])

    def receive(self) -> Message:
        """The next message. Raises `EOFError` when the peer is gone, and `CodecError` if it sent nonsense."""
        while (message := self.pop()) is None:
            self.fill()
        return message

    def send_descriptors(self, value: object, descriptors: Sequence[int]) -> None:
        head = Blob.of(value)
        self._write([head.content, *descriptors])

    def receive_descriptors(self) -> tuple[Any, list[int]]:
        """A message from a trusted peer, with descriptors that the caller must close."""
        while (parts := self._pop_parts()) is None:
            self.fill()
        return Blob(parts[0]).value(), [part for part in parts[1:] if isinstance(part, int)]

    @property
    def pending(self) -> bool:
        """Whether bytes have been read that no message has taken yet."""
        return bool(self._data)

    def fill(self) -> None:
        """Read once from the socket."""
        try:
            data, descriptors, _, _ = socket.recv_fds(self.socket, 1 << 16, MAX_PARTS)
        except ConnectionResetError:
            raise EOFError from None
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        self._descriptors += descriptors
        self._data += data
        if not data:
            raise EOFError
        if len(self._descriptors) > 2 * MAX_PARTS:
            raise CodecError("it sent descriptors that no message names")

    def pop(self) -> Message | None:
        """The next message, if all of it has been read."""
        if (parts := self._pop_parts()) is None:
            return None
        blobs = [Blob(part) for part in parts]
        if not self._trusted:
            for blob in blobs:
                _check(blob)
        return blobs[0].value(), blobs[1:]

    def close(self) -> None:
        self.socket.close()
        while self._descriptors:
            os.close(self._descriptors.pop())

    def _write(self, parts: Sequence[Part]) -> None:
        data, descriptors = frame(parts)
        sent = socket.send_fds(self.socket, [data], descriptors) if descriptors else 0
        if sent < len(data):
            self.socket.sendall(memoryview(data)[sent:])

    def _pop_parts(self) -> list[Part] | None:
        if len(self._data) < 4:
            return None
        (count,) = struct.unpack_from("<I", self._data)
        if not 0 < count <= MAX_PARTS:
            raise CodecError("a message has a bad count of parts")
        at = 4 + 4 * count
        if len(self._data) < at:
            return None
        sizes: tuple[int, ...] = struct.unpack_from(f"<{count}i", self._data, 4)
        if min(sizes) < -1 or max(sizes) > INLINE_BYTES or sizes.count(-1) > len(self._descriptors):
            raise CodecError("a message has a bad size")
        if len(self._data) < at + sum(size for size in sizes if size > 0):
            return None
        parts: list[Part] = []
        for size in sizes:
            parts.append(self._descriptors.pop(0) if size < 0 else bytes(self._data[at : at + size]))
            at += max(size, 0)
        del self._data[:at]
        return parts


def _check(blob: Blob) -> None:
    if not isinstance(blob.content, int):
        return
    with contextlib.suppress(OSError):
        seal(blob.content)
        if 0 < blob.size <= 2 * MAX_BYTES:
            return
    raise CodecError("it sent a file that is empty, too large or still changeable")
