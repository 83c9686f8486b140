"""Text from outputs, programs and evaluators, made fit to stand in a prompt."""

import re

# What could end or forge a section, a code block or a chat turn, and what UTF-8 or a terminal can't carry.
_ACTIVE = re.compile(r"<(?= ?/|\||[A-Z][A-Z_]{3})|`(?=``)|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def inert(text: str) -> str:
    """Spell markup as Python escapes, so that a string literal still means the same."""
    return _ACTIVE.sub(lambda found: rf"\x{code:02x}" if (code := ord(found[0])) < 256 else rf"\u{code:04x}", text)


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else (text[: max(limit - 3, 0)] + "...")[:limit]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
