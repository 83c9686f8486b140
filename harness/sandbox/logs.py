"""Logs of bounded size."""


class BoundedLog:
    """Keeps the start and the end of what it is given."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._start = bytearray()
        self._end = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        room = self._half - len(self._start)
        self._start += data[:room]
        self._end += data[room:]
        if (excess := len(self._end) - self._half) > 0:
            del self._end[:excess]
            self._dropped += excess

    def text(self) -> str:
        gap = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
        return (self._start + gap + self._end).decode(errors="replace")


def shortened(text: str, limit: int) -> str:
    """The start and the end of `text`, in at most `limit` bytes."""
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return data.decode()
    half = max(limit - 40, 0) // 2
    start, end = data[:half].decode(errors="ignore"), data[len(data) - half :].decode(errors="ignore")
    return f"{start}\n[{len(data) - 2 * half:,} bytes left out]\n{end}"
