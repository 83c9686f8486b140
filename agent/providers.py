"""One request through each provider's SDK. Each is imported when it is first called, as that takes seconds."""

import importlib
import os
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ..cache.calls import Message
from .prices import output_limit

KEY_VARIABLE = "AUXEVAL_API_KEY"
RETRIES = 2

_IMPORTING = threading.Lock()
_PLAIN_HEADERS = {"accept", "content-type", "user-agent", "authorization", "anthropic-version"}

Ending = Literal["complete", "cut_off", "refused"]
_ENDINGS: dict[str | None, Ending] = {
    "length": "cut_off",
    "max_tokens": "cut_off",
    "max_output_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "reasoning_deadline_exceeded": "cut_off",
    "content_filter": "refused",
    "refusal": "refused",
}


class ProviderError(Exception):
    """A request that can't be made or was not answered. The message names the cause and the cure."""


@dataclass(frozen=True)
class Endpoint:
    model: str
    """The whole name, with its provider."""
    base_url: str | None
    timeout: float

    @property
    def name(self) -> str:
        """What the provider calls the model."""
        return self.model.split("/", 1)[-1]


@dataclass(frozen=True)
class Answer:
    text: str
    ending: Ending = "complete"
    input_tokens: int | None = None
    output_tokens: int | None = None


def import_sdk(name: str) -> Any:
    if name == "litellm":
        # Without these, the import downloads a price list and loads .env into the environment.
        os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    # One at a time: a thread that meets a circular import in another's way gets a half-made module.
    with _IMPORTING:
        return importlib.import_module(name)


def ask_openai(endpoint: Endpoint, messages: Sequence[Message]) -> Answer:
    import openai

    key = _server_key() if endpoint.base_url else _variable("OPENAI_API_KEY")
    if not key:
        raise ProviderError("OPENAI_API_KEY is not set. Set it, or name a server of your own with --base-url.")
    with openai.OpenAI(
        api_key=key,
        base_url=endpoint.base_url,
        timeout=openai.Timeout(endpoint.timeout, connect=10),
        max_retries=RETRIES,
        default_headers={"Authorization": f"Bearer {key}"} if endpoint.base_url else None,
    ) as client:
        if endpoint.base_url or os.environ.get("OPENAI_BASE_URL"):
            # No limit on the reply: local servers refuse one that exceeds their context.
            headers = dict.fromkeys(_account_headers(endpoint, list(client.default_headers)), openai.omit)
            return _chat_answer(
                client.chat.completions.create(model=endpoint.name, messages=_plain(messages), extra_headers=headers)
            )
        response = client.responses.create(
            model=endpoint.name, input=_plain(messages), max_output_tokens=output_limit(endpoint.model), store=False
        )
    if response.error:
        raise ProviderError(f"the provider failed: {response.error.message} Try again later.")
    parts = [part for item in response.output if item.type == "message" for part in item.content]
    refusal = "".join(part.refusal for part in parts if part.type == "refusal")
    reason = "refusal" if refusal else response.incomplete_details.reason if response.incomplete_details else None
    tokens = (response.usage.input_tokens, response.usage.output_tokens) if response.usage else (None, None)
    return Answer(refusal or response.output_text, _ENDINGS.get(reason, "complete"), *tokens)


def ask_anthropic(endpoint: Endpoint, messages: Sequence[Message]) -> Answer:
    import anthropic

    with anthropic.Anthropic(
        api_key=_server_key() if endpoint.base_url else _variable("ANTHROPIC_API_KEY"),
        base_url=endpoint.base_url,
        timeout=anthropic.Timeout(endpoint.timeout, connect=10),
        max_retries=RETRIES,
        default_headers={"Authorization": f"Bearer {_server_key()}"} if endpoint.base_url else None,
    ) as client:
        if not (client.api_key or client.auth_token or client.credentials):
            raise ProviderError("ANTHROPIC_API_KEY is not set. Set it, or choose another model.")
        response = client.messages.create(
            model=endpoint.name,
            messages=_plain(messages),
            max_tokens=output_limit(endpoint.model),
            extra_headers=dict.fromkeys(_account_headers(endpoint, list(client.default_headers)), anthropic.omit),
        )
    text = "".join(block.text for block in response.content if block.type == "text")
    ending = _ENDINGS.get(response.stop_reason, "complete")
    return Answer(text, ending, response.usage.input_tokens, response.usage.output_tokens)


def ask_litellm(endpoint: Endpoint, messages: Sequence[Message]) -> Answer:
    sdk = import_sdk("litellm")
    sdk.suppress_debug_info = True  # It prints advice to standard output, which may be holding JSON.
    try:
        sdk.get_llm_provider(endpoint.model, api_base=endpoint.base_url)
    except sdk.BadRequestError:
        raise ProviderError(
            "the name has no known provider. Write it as openai/NAME, anthropic/NAME or another of litellm's "
            "PROVIDER/NAME forms. For a local server, write openai/NAME and give --base-url."
        ) from None
    server = {"api_base": endpoint.base_url, "api_key": _server_key()}
    options = server if endpoint.base_url else {"max_tokens": output_limit(endpoint.model)}
    attempt = 0
    while True:
        try:
            return _chat_answer(
                sdk.completion(endpoint.model, _plain(messages), timeout=endpoint.timeout, max_retries=0, **options)
            )
        # litellm's own retries also repeat a refused key, and come on top of those of the SDK beneath it.
        except (
            sdk.RateLimitError,
            sdk.Timeout,
            sdk.APIConnectionError,
            sdk.InternalServerError,
            sdk.BadGatewayError,
            sdk.ServiceUnavailableError,
        ):
            if attempt == RETRIES:
                raise
            time.sleep(0.5 * 2**attempt)
            attempt += 1


def _variable(name: str) -> str | None:
    """A key from a file saved on Windows ends in a carriage return, which no header may hold."""
    return os.environ.get(name, "").strip() or None


def _server_key() -> str:
    """The key for a server at `base_url`. Never empty, or an SDK would send the provider's own key there."""
    return _variable(KEY_VARIABLE) or "none"


def _account_headers(endpoint: Endpoint, names: Sequence[str]) -> list[str]:
    """Headers to keep from a server at `base_url`: the SDKs fill some from the provider's environment variables."""
    return [name for name in names if endpoint.base_url and name.lower() not in _PLAIN_HEADERS]


def _plain(messages: Sequence[Message]) -> Any:
    # Anthropic refuses an empty turn, which is what an empty reply becomes in a repair.
    return [{"role": turn.role, "content": turn.content if turn.content.strip() else "(empty)"} for turn in messages]


def _chat_answer(response: Any) -> Answer:
    if not getattr(response, "choices", None):
        raise ProviderError(
            "the server's answer is not a chat completion. Check the base URL, which usually ends in /v1."
        )
    choice, usage = response.choices[0], getattr(response, "usage", None)
    # litellm moves the fields that it doesn't know.
    extra: dict[str, Any] = getattr(choice.message, "provider_specific_fields", None) or {}
    refusal = getattr(choice.message, "refusal", None) or extra.get("refusal")
    ending = _ENDINGS.get("refusal" if refusal else choice.finish_reason, "complete")
    tokens = (usage.prompt_tokens, usage.completion_tokens) if usage else (None, None)
    return Answer(refusal or choice.message.content or "", ending, *tokens)
