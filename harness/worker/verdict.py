"""An evaluator's verdict, in one form whatever the evaluator's kind."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

from . import codec
from .scene import as_text

MAX_DEPTH = 50


class ContractError(Exception):
    """The evaluator broke its contract. The message says how to mend it."""


class BadValue(ContractError):
    """A value that breaks the contract, and that may have come from the program."""


NO_SCORE = object()


class Verdict:
    def __init__(self, score: Any, correct: object) -> None:
        self.score = score
        self.correct = bool(correct)
        self.reason: object = None
        self.feedback: object = None
        self.public: object = {}
        self.private: object = {}
        self.extra: dict[str, object] = {}
        self.output: object = None

    def as_json(self, inspect: Callable[[object], None]) -> dict[str, Any]:
        for name, metrics in (("public", self.public), ("private", self.private)):
            if not isinstance(metrics, Mapping):
                raise ContractError(f"its {name} metrics must be a dict, not {type(metrics).__name__}")
        inspect(self.score)
        parts = {"public": self.public, "private": self.private, "extra": self.extra}
        try:
            plain = codec.decode(b"".join(codec.encode(parts, inspect)))
        except codec.CodecError as error:
            raise BadValue(f"its metrics can't be returned: {error}") from None
        score = (
            None
            if self.score is NO_SCORE or (self.score is None and not self.correct)
            else number(self.score, "combined_score")
        )
        words = {"reason": as_text(_words(self.reason)), "feedback": as_text(_words(self.feedback))}
        return {"score": score, "correct": self.correct, "metrics": _json(plain, 0), **words}


def number(value: Any, name: str) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        raise BadValue(f"its {name} must be a number, not {type(value).__name__}") from None


def _words(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return "\n".join(map(str, value))  # pyright: ignore[reportUnknownArgumentType]
    return "" if value is None else str(value)


def _json(value: Any, depth: int) -> Any:
    """Plain data as strict JSON. A number that is not finite becomes null."""
    if depth > MAX_DEPTH:
        raise BadValue(f"its metrics are nested deeper than the limit of {MAX_DEPTH} levels")
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {as_text(str(key)): _json(item, depth + 1) for key, item in value.items()}  # pyright: ignore
    if isinstance(value, (list, tuple, set, frozenset)):
        return [_json(item, depth + 1) for item in value]  # pyright: ignore[reportUnknownVariableType]
    if value is None or (isinstance(value, int) and value.bit_length() < 1024):
        return value
    if isinstance(value, numbers.Real):
        return real if math.isfinite(real := number(value, "metric")) else None
    return value.decode(errors="replace") if isinstance(value, (bytes, bytearray)) else as_text(str(value))
