"""Reading text that users saved, and writing files whole."""

import os
import secrets
from pathlib import Path

from .errors import UsageError


def read_text(path: Path, what: str, limit: int) -> str:
    """Read a user's UTF-8 file of at most `limit` bytes. `what` names it in errors, as in "template"."""
    try:
        if path.stat().st_size > limit:
            raise UsageError(f"The {what} {path} is larger than the limit of {limit:,} bytes.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"Can't read the {what} {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"The {what} {path} is not UTF-8 text. Save it as UTF-8.") from error


def partial_name(path: Path) -> Path:
    """Where a file is assembled before it takes its name."""
    return path.with_name(f".{secrets.token_hex(4)}.auxeval-partial")


def write_atomic(path: Path, content: str | bytes) -> None:
    """Replace a file so that a kill at any moment leaves the old one or the new one."""
    partial = partial_name(path)
    try:
        partial.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        os.replace(partial, path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
