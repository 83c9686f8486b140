"""Comparing absolute paths as text, which is many times quicker than pathlib."""

from __future__ import annotations

from collections.abc import Iterable


def is_under(path: str, roots: Iterable[str]) -> bool:
    """Whether `path` is one of `roots` or inside one."""
    return any(path == root or path.startswith(root.rstrip("/") + "/") for root in roots)
