"""The last defence for secrets that a job did get to see, as with `env` or `--sandbox off`."""

import json
from collections.abc import Iterable
from typing import TypeVar

from pydantic import BaseModel, JsonValue

from .worker.blob import INLINE_BYTES, Blob

MASK = "[hidden]"

_SHORTEST_PRIVATE_TEXT = 8

Model = TypeVar("Model", bound=BaseModel)


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = sorted(set(secrets), key=len, reverse=True)

    def with_values(self, metrics: dict[str, JsonValue]) -> "Redactor":
        texts = [value for value in metrics.values() if isinstance(value, str) and len(value) >= _SHORTEST_PRIVATE_TEXT]
        return Redactor([*self._secrets, *texts])

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def record(self, record: Model) -> Model:
        if not self._secrets:
            return record
        whole = record.model_dump_json()
        if not any(json.dumps(secret, ensure_ascii=False)[1:-1] in whole for secret in self._secrets):
            return record
        return record.model_validate(self._value(json.loads(whole)))

    def found_in(self, blob: Blob) -> bool:
        """Looks at the start of a large output, which is where its text lies."""
        head = bytes(blob.view()[: 16 * INLINE_BYTES]) if self._secrets else b""
        return any(json.dumps(secret)[1:-1].encode() in head for secret in self._secrets)

    def _value(self, value: JsonValue) -> JsonValue:
        if isinstance(value, dict):
            return {key: item if key == "kind" else self._value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value
