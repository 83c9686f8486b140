"""A comparison's calls: each is paid for once, and all stay under a cap."""

import hashlib
import json
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..agent import policy
from ..agent.models import Model
from ..agent.prices import output_limit, price_of
from ..cache.calls import Call, Calls, Message

FAILURES_IN_A_ROW = 3


@dataclass(frozen=True)
class Spending:
    """What one comparison paid for. Replies from the cache are free."""

    calls: int = 0
    cost: float = 0.0
    unpriced_calls: int = 0


class Caller:
    """Shared by the threads of one comparison."""

    def __init__(self, calls: Calls, *, base_url: str | None, max_cost: float, max_calls: int | None) -> None:
        self.spending = Spending()
        self._calls = calls
        self._base_url = base_url
        self._max_cost = max_cost
        self._max_calls = max_calls
        self._changed = threading.Condition()
        self._reserved: list[float] = []
        self._stopped = False
        self._failures: Counter[str] = Counter()
        self._last_error: dict[str, str] = {}
        self._turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def model(self, model: Model, task: str, repeat: int) -> Model:
        """The model as one repeat of one cell sees it."""
        return _CellModel(self, model, task, repeat)

    def cached(self, model: Model, task: str, repeat: int, messages: Sequence[Message]) -> Call | None:
        return self._calls.cached(task, self._key(model, task, repeat, messages))

    def ask(self, model: Model, task: str, repeat: int, messages: Sequence[Message]) -> Call:
        if is_free(model):
            return model.ask(messages)
        key = self._key(model, task, repeat, messages)
        with self._changed:
            turn = self._turns[key]
        # Two templates may give the same prompt. They share one reply, as they will when it comes from the cache.
        with turn:
            if call := self._calls.cached(task, key):
                return replace(call, messages=tuple(messages))
            most = _most(model, messages)
            if refusal := self._reserve(model, most):
                return Call(model=model.name, messages=tuple(messages), error=refusal)
            call = replace(model.ask(messages), purpose="comparison")
            self._settle(call, most)
            self._calls.add(task, call, cache_key=key)
            return call

    def stop(self) -> None:
        """Start no further call. Those under way finish, and are kept."""
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _key(self, model: Model, task: str, repeat: int, messages: Sequence[Message]) -> str:
        # A repair request follows from the reply before it, but its words may hold a timing or a random value.
        said = [messages[0].content, *(message.content for message in messages if message.role == "assistant")]
        facts = [model.name, self._base_url, task, repeat, said, policy.VERSION if len(said) > 1 else None]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    def _reserve(self, model: Model, most: float) -> str | None:
        """Set aside the most that a call can cost, or say why it can't be made."""
        with self._changed:
            while True:
                if self._stopped:
                    return "The comparison was stopped."
                if self._failures[model.name] >= FAILURES_IN_A_ROW:
                    return self._last_error[model.name]
                if self._max_calls is not None and self.spending.calls + len(self._reserved) >= self._max_calls:
                    return f"The cap of {self._max_calls} calls is reached. Run again to go on, or raise --max-calls."
                if self.spending.cost + sum(self._reserved) + most <= self._max_cost:
                    self._reserved.append(most)
                    return None
                if not self._reserved:
                    return (
                        f"A further call to {model.name} could pass the cap of ${self._max_cost:g}, as one with "
                        f"the longest reply costs up to ${most:.2f}. Raise --max-cost."
                    )
                self._changed.wait()

    def _settle(self, call: Call, most: float) -> None:
        # A server that reports no tokens must not get round the cap.
        cost = most if call.cost is None and call.answered else call.cost or 0
        with self._changed:
            self._reserved.remove(most)
            was = self.spending
            unpriced = call.answered and price_of(call.model) is None
            self.spending = Spending(was.calls + 1, was.cost + cost, was.unpriced_calls + unpriced)
            self._failures[call.model] = 0 if call.answered else self._failures[call.model] + 1
            self._last_error[call.model] = call.error or ""
            self._changed.notify_all()


def is_free(model: Model) -> bool:
    """A reply file is read afresh every time, so that an edit to it shows."""
    return model.name.startswith("file/")


def _most(model: Model, messages: Sequence[Message]) -> float:
    price = price_of(model.name)
    # No tokeniser makes more than a token of each byte.
    size = sum(len(message.content.encode(errors="replace")) for message in messages)
    return price.of(size, output_limit(model.name)) if price else 0.0


@dataclass(frozen=True)
class _CellModel:
    caller: Caller
    model: Model
    task: str
    repeat: int

    @property
    def name(self) -> str:
        return self.model.name

    def ask(self, messages: Sequence[Message]) -> Call:
        return self.caller.ask(self.model, self.task, self.repeat, messages)
