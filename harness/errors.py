"""The error for faults that the user must put right."""

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """The call, the settings or the set-up are at fault. The message names the cause and the cure."""


def nearest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the closest known one, if any is close."""
    matches = difflib.get_close_matches(word, list(known), n=1, cutoff=0.5)
    return f" Did you mean {matches[0]!r}?" if matches else ""
