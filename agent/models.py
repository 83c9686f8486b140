"""Models by name. A call ends in a `Call` record, whatever goes wrong."""

import math
import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from ..cache.calls import Call
from ..cache.calls import Message as Message
from ..harness.errors import UsageError
from ..harness.files import read_text
from .prices import given_prices, price_of
from .providers import KEY_VARIABLE, Answer, Endpoint, ProviderError, ask_anthropic, ask_litellm, ask_openai, import_sdk
from .reply import MAX_REPLY_CHARACTERS, NoModule, extract_module

TIMEOUT_VARIABLE = "AUXEVAL_MODEL_TIMEOUT"
DEFAULT_TIMEOUT = 300

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_MAX_DETAIL = 400


class Model(Protocol):
    @property
    def name(self) -> str: ...

    def ask(self, messages: Sequence[Message]) -> Call:
        """Never raises for a fault of the model: `Call.error` names its cause and cure."""
        ...


def load_model(name: str, base_url: str | None = None) -> Model:
    """The model of that name. It imports no SDK and opens no connection until it is asked."""
    provider, slash, rest = name.partition("/")
    if not provider or (slash and not rest) or (provider != "file" and re.search(r"\s", name)):
        raise UsageError(
            f"{name!r} is not a model name. Write openai/NAME, anthropic/NAME, litellm's PROVIDER/NAME or file/PATH."
        )
    if base_url and not re.fullmatch(r"https?://[^\s/]\S*", base_url):
        raise UsageError("The base URL must start with http:// or https://, as in http://127.0.0.1:8080/v1.")
    given_prices()  # A mistake in them must show before a call is paid for.
    if not (slash and provider in _PROVIDERS):
        provider = "openai" if base_url and not slash else "litellm"
    return _Model(Endpoint(name, base_url or None, _timeout()), provider)


@dataclass(frozen=True)
class _Model:
    endpoint: Endpoint
    provider: str

    @property
    def name(self) -> str:
        return self.endpoint.model

    def ask(self, messages: Sequence[Message]) -> Call:
        call = Call(model=self.name, messages=tuple(messages))
        start = time.monotonic()
        try:
            if self.provider != "file":
                import_sdk(self.provider)
                start = time.monotonic()  # The import is no part of the model's latency.
            call = self._answered(call, _PROVIDERS[self.provider](self.endpoint, messages))
        # A call is a job that ends here: the SDKs don't check a server's answer, so a bad one can raise anything.
        except Exception as error:
            call = replace(call, error=_storable(f"{self.name}: {self._explained(error)}"))
        return replace(call, seconds=time.monotonic() - start)

    def _answered(self, call: Call, answer: Answer) -> Call:
        text = _storable(answer.text[:MAX_REPLY_CHARACTERS])
        tokens_in, tokens_out = _count(answer.input_tokens), _count(answer.output_tokens)
        price = price_of(self.name)
        known = price and (self.provider == "file" or (tokens_in is not None and tokens_out is not None))
        cost = price.of(tokens_in or 0, tokens_out or 0) if price and known else None
        call = replace(call, reply=text, input_tokens=tokens_in, output_tokens=tokens_out, cost=cost)
        if answer.ending == "refused":
            said = f": {_detail(text)}" if text.strip() else "."
            return replace(call, error=f"{self.name} refused to answer{said} Try another template or model.")
        if (answer.ending == "cut_off" or len(answer.text) > MAX_REPLY_CHARACTERS) and not _holds_module(text):
            error = "The reply was cut off before the module ended. Send a shorter module, with no explanation."
            return replace(call, error=error, repairable=True)
        if not text.strip():
            return replace(call, error="The reply was empty. Send one fenced Python block.", repairable=True)
        return call

    def _explained(self, error: Exception) -> str:
        if isinstance(error, ProviderError | UsageError):
            return _redacted(str(error))
        base_url = self.endpoint.base_url
        server = f"the server at {urlsplit(base_url).netloc.rpartition('@')[2]}" if base_url else "the provider"
        # The three SDKs have separate exception classes, which agree in their names and in `status_code`.
        kinds = {kind.__name__ for kind in type(error).__mro__}
        status = getattr(error, "status_code", None)
        detail = _detail(str(error))
        if "APITimeoutError" in kinds:
            return f"{server} gave no reply in {self.endpoint.timeout:g} s. For a slow model, raise {TIMEOUT_VARIABLE}."
        if "APIConnectionError" in kinds:
            cure = "Check that it is running, and the base URL." if base_url else "Check the network."
            return f"can't reach {server} ({detail}). {cure}"
        if status == 401:
            # Without the provider's words, which quote part of the key.
            return f"{server} did not accept the key (401). {self._key_advice()}"
        cures = {
            403: f"Check that the key may use this model. {self._key_advice()}",
            404: "Check the model's name" + (", and the base URL, which usually ends in /v1." if base_url else "."),
            429: "Check the account's rate limit and credit, or try again later.",
        }
        if isinstance(status, int):
            other = "Try again later." if status >= 500 else "Check the model's name, and that the prompt fits it."
            return f"{server} answered {status} ({detail}). {cures.get(status, other)}"
        return f"the call failed with {type(error).__name__} ({detail}). Check the model's name and the base URL."

    def _key_advice(self) -> str:
        if self.endpoint.base_url:
            return f"Set {KEY_VARIABLE} to its key: a provider's own key is never sent to a base URL."
        provider, slash, _ = self.name.partition("/")
        return f"Set {provider.upper()}_API_KEY to a valid key." if slash else "Set the provider's API key."


def _read_reply(endpoint: Endpoint, _messages: Sequence[Message]) -> Answer:
    return Answer(read_text(Path(endpoint.name).expanduser(), "reply file", MAX_REPLY_CHARACTERS))


_PROVIDERS: dict[str, Callable[[Endpoint, Sequence[Message]], Answer]] = {
    "openai": ask_openai,
    "anthropic": ask_anthropic,
    "litellm": ask_litellm,
    "file": _read_reply,
}


def _timeout() -> float:
    given = os.environ.get(TIMEOUT_VARIABLE) or DEFAULT_TIMEOUT
    try:
        seconds = float(given)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise UsageError(f"{TIMEOUT_VARIABLE} is {given!r}. Set it to a number of seconds above 0.")
    return seconds


def _holds_module(reply: str) -> bool:
    """Small models often finish the module, and then explain it until they are cut off."""
    try:
        return extract_module(reply, cut_off=True) == extract_module(reply)
    except NoModule:
        return False


def _count(tokens: object) -> int | None:
    return tokens if isinstance(tokens, int) and 0 <= tokens < 1 << 40 else None


def _storable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which UTF-8 can't."""
    return text.encode(errors="replace").decode()


def _detail(text: str) -> str:
    line = " ".join(_redacted(text).split())
    return line if len(line) <= _MAX_DETAIL else f"{line[:_MAX_DETAIL]}..."


def _redacted(text: str) -> str:
    """Errors may quote a request's headers or address, and they are stored and shown."""
    for name, value in list(os.environ.items()):
        if _SECRET_NAME.search(name) and len(secret := value.strip()) >= 8:
            text = text.replace(secret, f"<{name}>")
    return re.sub(r"(?<=://)[^/@\s]{1,500}@", "", text)
