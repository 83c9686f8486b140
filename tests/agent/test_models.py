"""The real SDKs, with respx in place of the providers and a loopback server in place of a local model."""

import json
import os
import socket
import subprocess
import sys

import httpx
import httpx2
import pytest
import respx
from respx.mocks import HTTPCoreMocker

from auxeval.agent.models import Message, load_model
from auxeval.cache.store import Store
from auxeval.harness.errors import UsageError
from support.model_server import ModelServer

# The SDKs send through httpx2, which respx would let through to the real services.
HTTPCoreMocker.add_targets(*[t.replace("httpcore.", "httpcore2.") for t in HTTPCoreMocker.targets])

KEY = "sk-made-up-0123456789"
ASK = [Message("user", "Write metrics.")]
MODULE = "```python\ndef evaluate_auxiliary_metrics(program_output):\n    return {'a': 1.0}\n```"


def responses_body(text, ending):
    part = {"type": "refusal", "refusal": text} if ending == "refused" else {"type": "output_text", "text": text}
    return {
        "id": "r",
        "object": "response",
        "status": "incomplete" if ending == "cut" else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if ending == "cut" else None,
        "output": [
            {"type": "reasoning", "id": "t", "summary": []},
            *[{"type": "message", "id": "m", "role": "assistant", "content": [part]}] * bool(text),
        ],
        "usage": {"input_tokens": 1000, "output_tokens": 200, "total_tokens": 1200},
    }


def messages_body(text, ending):
    return {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "Hm.", "signature": "s"},
            *[{"type": "text", "text": text}] * bool(text),
        ],
        "stop_reason": {"cut": "max_tokens", "refused": "refusal"}.get(ending, "end_turn"),
        "usage": {"input_tokens": 1000, "output_tokens": 200},
    }


def chat_body(text, ending):
    message = {"role": "assistant", "content": None, "refusal" if ending == "refused" else "content": text or None}
    return {
        "id": "c",
        "object": "chat.completion",
        "created": 0,
        "model": "m",
        "choices": [{"index": 0, "message": message, "finish_reason": "length" if ending == "cut" else "stop"}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 200, "total_tokens": 1200},
    }


# name, the key's variable, address, body, dollars for the tokens above at the provider's list price
PROVIDERS = {
    "openai": ("openai/gpt-5.4-mini", "OPENAI", "https://api.openai.com/v1/responses", responses_body, 0.00165),
    "anthropic": (
        "anthropic/claude-sonnet-4-6",
        "ANTHROPIC",
        "https://api.anthropic.com/v1/messages",
        messages_body,
        0.006,
    ),
    "litellm": ("mistral/open-mistral-7b", "MISTRAL", "https://api.mistral.ai/v1/chat/completions", chat_body, 0.0003),
}


class Provider:
    def __init__(self, router, name, variable, address, body, cost):
        self.name, self.variable, self.body, self.cost = name, f"{variable}_API_KEY", body, cost
        self.route = router.post(address)

    def says(self, text, ending="complete"):
        return httpx.Response(200, json=self.body(text, ending))

    def fails(self, status, message="no"):
        return httpx.Response(status, json={"error": {"message": message}}, headers={"retry-after-ms": "1"})

    def ask(self, *answers, messages=ASK):
        self.route.side_effect = list(answers)
        return load_model(self.name).ask(messages)


@pytest.fixture(params=PROVIDERS)
def provider(request, monkeypatch):
    with respx.mock(assert_all_called=False) as router:
        made = Provider(router, *PROVIDERS[request.param])
        monkeypatch.setenv(made.variable, KEY)
        yield made


def test_a_reply_comes_with_tokens_and_cost(provider, capsys):
    call = provider.ask(provider.says(MODULE))
    assert (call.reply, call.error, call.input_tokens, call.output_tokens) == (MODULE, None, 1000, 200)
    assert call.cost == pytest.approx(provider.cost)
    request = provider.route.calls.last.request
    assert KEY in str(list(request.headers.values()))
    assert json.loads(request.content)["model"] == provider.name.partition("/")[2]
    assert capsys.readouterr().out == ""


def test_a_rate_limit_is_retried(provider):
    assert provider.ask(provider.fails(429), provider.says(MODULE)).reply == MODULE
    assert provider.route.call_count == 2


def test_an_outage_is_tried_three_times_in_all(provider):
    call = provider.ask(*[provider.fails(503, "overloaded") for _ in range(9)])
    assert provider.route.call_count == 3
    assert "503" in call.error and "Try again later" in call.error
    assert not call.answered


def test_a_wrong_key_names_its_variable_and_is_neither_retried_nor_quoted(provider, capsys):
    call = provider.ask(provider.fails(401, f"Incorrect API key provided: {KEY[:12]}"))
    assert provider.variable in call.error and KEY[:8] not in call.error
    assert (provider.route.call_count, call.repairable) == (1, False)
    assert capsys.readouterr().out == ""


def test_a_key_quoted_in_any_other_error_is_hidden(provider):
    call = provider.ask(provider.fails(400, f"bad header: Bearer {KEY}"))
    assert "bad header" in call.error and KEY not in call.error


def test_an_unknown_model_is_named(provider):
    call = provider.ask(provider.fails(404, "no such model"))
    assert provider.name in call.error and "Check the model's name" in call.error


def test_a_timeout_names_the_setting(provider, monkeypatch):
    monkeypatch.setenv("AUXEVAL_MODEL_TIMEOUT", "7")
    timeout = httpx.ReadTimeout if provider.body is chat_body else httpx2.ReadTimeout
    waits = []

    def slow(request):
        waits.append(request.extensions["timeout"]["read"])
        raise timeout("slow")

    provider.route.side_effect = slow
    call = load_model(provider.name).ask(ASK)
    assert "no reply in 7 s" in call.error and "AUXEVAL_MODEL_TIMEOUT" in call.error
    assert waits == [7, 7, 7]


def test_a_cut_off_reply_can_be_repaired_and_still_costs(provider):
    call = provider.ask(provider.says(MODULE[:-12], "cut"))
    assert "cut off" in call.error and call.repairable
    assert call.cost == pytest.approx(provider.cost)


def test_a_reply_cut_off_after_its_module_is_good(provider):
    assert provider.ask(provider.says(f"{MODULE}\n\nThis function first", "cut")).error is None


def test_a_refusal_is_quoted_and_not_repaired(provider):
    call = provider.ask(provider.says("I can't help with that.", "refused"))
    assert "refused to answer: I can't help with that." in call.error
    assert call.answered and not call.repairable


def test_an_empty_reply_can_be_sent_back_for_repair(provider):
    call = provider.ask(provider.says(""))
    assert "empty" in call.error and call.repairable
    provider.ask(provider.says(MODULE), messages=[*ASK, Message("assistant", ""), Message("user", call.error)])
    sent = json.loads(provider.route.calls.last.request.content)
    assert [bool(turn["content"]) for turn in sent.get("messages") or sent["input"]] == [True] * 3


@pytest.mark.parametrize("provider", ["openai", "anthropic"], indirect=True)
def test_a_missing_key_is_named_before_any_request(provider, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.delenv(provider.variable)
    assert f"{provider.variable} is not set" in provider.ask().error
    assert not provider.route.called


@pytest.mark.parametrize("provider", ["openai", "anthropic"], indirect=True)
def test_a_key_from_a_windows_file_works(provider, monkeypatch):
    monkeypatch.setenv(provider.variable, KEY + "\r")
    provider.ask(provider.says(MODULE))
    assert provider.route.calls.last.request.headers["authorization"] == f"Bearer {KEY}"


def test_a_name_without_a_provider_says_how_to_write_one():
    with respx.mock:
        assert "openai/NAME" in load_model("nosuch/model").ask(ASK).error


@pytest.mark.parametrize("name", ["openai/local", "local", "anthropic/local", "mistral/local"])
@pytest.mark.parametrize("own_key", [None, "the-server's-key"])
def test_a_base_url_gets_its_own_key_and_nothing_of_a_provider(name, own_key, monkeypatch):
    for variable in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "MISTRAL_API_KEY"):
        monkeypatch.setenv(variable, KEY)
    for variable in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(variable, f"X-Gateway: {KEY}\nauthorization: Bearer {KEY}")
    if own_key:
        monkeypatch.setenv("AUXEVAL_API_KEY", own_key)
    with ModelServer([MODULE]) as server:
        call = load_model(name, server.url).ask(ASK)
    (headers,) = server.headers
    assert KEY not in json.dumps(headers)
    assert headers["authorization"] == f"Bearer {own_key or 'none'}"
    assert call.reply == ("" if name.startswith("anthropic") else MODULE)


def test_a_local_server_needs_no_key_and_no_other_sdk():
    script = (
        "import sys; from auxeval.agent.models import *;"
        "model = load_model('openai/gpt-5.4-mini', sys.argv[1]); assert 'openai' not in sys.modules;"
        "call = model.ask([Message('user', 'Hi')]);"
        "print(call.reply, call.cost > 0, sorted({'litellm', 'anthropic'} & set(sys.modules)))"
    )
    with ModelServer(["Hello"]) as server:
        done = subprocess.run(
            [sys.executable, "-c", script, server.url], capture_output=True, text=True, env=os.environ
        )
    assert done.stdout == "Hello True []\n", done.stderr


def test_a_server_that_is_down_is_named_without_its_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        call = load_model("openai/local", f"http://me:hunter2@{place}/v1").ask(ASK)
    assert f"can't reach the server at {place}" in call.error and "hunter2" not in call.error


def test_a_base_url_without_v1_gets_a_hint():
    with ModelServer([MODULE]) as server:
        assert "ends in /v1" in load_model("openai/local", server.url.removesuffix("/v1")).ask(ASK).error


@pytest.mark.parametrize("body", ["<html>Welcome</html>", "{}", '{"choices": [null]}', "[]"])
def test_a_server_that_answers_something_else_is_an_error(body):
    with respx.mock as router:
        router.post("http://127.0.0.1:1/v1/chat/completions").respond(200, text=body)
        assert "base URL" in load_model("openai/local", "http://127.0.0.1:1/v1").ask(ASK).error


def test_a_price_is_unknown_until_the_user_gives_it(monkeypatch):
    with ModelServer(["x" * 4000]) as server:
        assert load_model("openai/new", server.url).ask(ASK).cost is None
        monkeypatch.setenv("AUXEVAL_PRICES", "openai/other=1/1, openai/new = 0/20")
        assert load_model("openai/new", server.url).ask(ASK).cost == pytest.approx(0.02)


def test_a_huge_reply_with_broken_characters_is_bounded_and_can_be_stored():
    with ModelServer(["\ud800" + "x" * 2_000_000]) as server, Store() as store:
        call = load_model("openai/local", server.url).ask(ASK)
        store.calls.add(store.tasks.ensure("t").name, call)
        assert store.calls.all("t") == [call]
    assert len(call.reply) == 1 << 20 and call.repairable


def test_a_reply_file_saved_on_windows_is_read_for_nothing(tmp_path):
    file = tmp_path / "ma réponse.md"
    file.write_bytes(MODULE.replace("\n", "\r\n").encode("utf-8-sig"))
    call = load_model(f"file/{file}").ask(ASK)
    assert (call.reply, call.cost) == (MODULE, 0)
    assert "Can't read the reply file" in load_model(f"file/{tmp_path}/none.md").ask(ASK).error


@pytest.mark.parametrize(
    ("name", "base_url", "environment", "cure"),
    [
        ("", None, {}, "openai/NAME"),
        ("openai/", None, {}, "openai/NAME"),
        ("openai/gpt 5", None, {}, "openai/NAME"),
        ("openai/m", "localhost:8080", {}, "http://"),
        ("openai/m", None, {"AUXEVAL_MODEL_TIMEOUT": "soon"}, "number of seconds"),
        ("openai/m", None, {"AUXEVAL_PRICES": "openai/m=cheap"}, "MODEL=INPUT/OUTPUT"),
    ],
)
def test_a_malformed_setting_is_refused_with_its_cure(name, base_url, environment, cure, monkeypatch):
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value)
    with pytest.raises(UsageError, match=cure):
        load_model(name, base_url)
