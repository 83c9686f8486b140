"""Where a server is, and the token that opens it."""

import contextlib
import ipaddress
import os
import re
import secrets
from pathlib import Path

from ..harness.errors import UsageError
from ..harness.files import partial_name, read_text

DEFAULT_URL = "http://127.0.0.1:8765"
MAX_TOKEN_BYTES = 4096


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def token_file() -> Path:
    """In the user's home, not the store's: a client seldom runs in the server's working directory."""
    return Path.home() / ".auxeval" / "token"


def checked_token(token: str, where: str) -> str:
    token = token.strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError(f"The token in {where} must be printable ASCII with no spaces. Set AUXEVAL_TOKEN to one.")
    return token


def find_token(*, local: bool) -> str | None:
    """AUXEVAL_TOKEN, else the token of this user's servers, which is never sent to another machine."""
    if token := os.environ.get("AUXEVAL_TOKEN"):
        return checked_token(token, "AUXEVAL_TOKEN")
    if local and (file := token_file()).exists():
        return checked_token(read_text(file, "token file", MAX_TOKEN_BYTES), str(file))
    return None


def ensure_token() -> str:
    """The token for a server: the one that its local clients will find, made if there is none."""
    while (token := find_token(local=True)) is None:
        _make_token(token_file())
    return token


def _make_token(file: Path) -> None:
    partial = partial_name(file)
    try:
        file.parent.mkdir(mode=0o700, exist_ok=True)
        partial.touch(mode=0o600)
        partial.write_text(secrets.token_urlsafe(32) + "\n")
        # A link, unlike a rename, keeps the token of a server that starts at the same moment.
        with contextlib.suppress(FileExistsError):
            os.link(partial, file)
        partial.unlink()
        file.stat()
    except OSError as error:
        raise UsageError(f"Can't write the token file {file}: {error.strerror}. Set AUXEVAL_TOKEN.") from error
