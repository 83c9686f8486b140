"""What models cost."""

import functools
import importlib.util
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..harness.errors import UsageError

VARIABLE = "AUXEVAL_PRICES"
MAX_OUTPUT_TOKENS = 16_384
"""Room for a module and for the reasoning before it, which providers count as output."""

_GIVEN = re.compile(r"\s*(\S+?)\s*=\s*(\d+\.?\d*|\.\d+)\s*/\s*(\d+\.?\d*|\.\d+)\s*")


@dataclass(frozen=True)
class Price:
    """US dollars per million tokens."""

    input: float
    output: float

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (self.input * input_tokens + self.output * output_tokens) / 1e6


def price_of(model: str) -> Price | None:
    """The user's price for a model, else the listed one."""
    if model.startswith("file/"):
        return Price(0, 0)
    if given := given_prices().get(model):
        return given
    listed = _listing(model)
    if "input_cost_per_token" in listed and "output_cost_per_token" in listed:
        return Price(listed["input_cost_per_token"] * 1e6, listed["output_cost_per_token"] * 1e6)
    return None


def output_limit(model: str) -> int:
    """The most output tokens to ask for: providers refuse a request for more than a model can write."""
    return min(MAX_OUTPUT_TOKENS, _listing(model).get("max_output_tokens") or MAX_OUTPUT_TOKENS)


def given_prices() -> dict[str, Price]:
    prices: dict[str, Price] = {}
    for entry in filter(str.strip, os.environ.get(VARIABLE, "").split(",")):
        if not (match := _GIVEN.fullmatch(entry)):
            raise UsageError(
                f"Can't read {entry!r} in {VARIABLE}. Write MODEL=INPUT/OUTPUT in dollars per million tokens, "
                "as in openai/gpt-5.4-mini=0.75/4.5, with commas between models."
            )
        prices[match[1]] = Price(float(match[2]), float(match[3]))
    return prices


@functools.cache
def _listing(model: str) -> dict[str, Any]:
    """A model's entry in the list that litellm ships, read as a file because importing litellm takes seconds."""
    spec = importlib.util.find_spec("litellm")
    assert spec and spec.origin
    listed = json.loads(Path(spec.origin).with_name("model_prices_and_context_window_backup.json").read_bytes())
    provider, _, name = model.partition("/")
    entry = listed.get(name, {})
    return listed.get(model) or (entry if entry.get("litellm_provider", "").startswith(provider) else {})
