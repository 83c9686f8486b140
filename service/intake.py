"""Reading a request's body: bounded, and refused with the name of the field at fault."""

import codecs

from pydantic import ValidationError
from starlette.requests import ClientDisconnect, Request

from ..harness.errors import nearest
from ..harness.settings import Settings
from .records import MAX_REQUEST_BYTES, AuxiliaryConfig, EvaluateRequest, EvaluationConfig, ProgramFile, Refused

MAX_VALUES = 100_000
"""In one body. A tiny value costs the parser hundreds of times its size, so bytes alone are no bound."""

_FIELDS = [
    prefix + name
    for prefix, record in [
        ("", EvaluateRequest),
        ("evaluation_config.", EvaluationConfig),
        ("auxiliary_config.", AuxiliaryConfig),
        ("program_files.0.", ProgramFile),
    ]
    for name in record.model_fields
]


async def read_body(request: Request) -> bytes:
    too_large = Refused(
        f"body: it is larger than the limit of {MAX_REQUEST_BYTES:,} bytes. Use program_path.", 413, "body"
    )
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_REQUEST_BYTES:
                raise too_large
    except ClientDisconnect:
        raise Refused("body: the connection closed before its end.", 400, "body") from None
    return bytes(body)


def parse(body: bytes) -> EvaluateRequest:
    """Whatever its Content-Type, since `curl -d` sends JSON as a form."""
    if _has_too_many_values(body):
        raise Refused(f"body: it holds more than the limit of {MAX_VALUES:,} values. Put data in a file.", 413, "body")
    try:
        return EvaluateRequest.model_validate_json(body.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        problems = error.errors(include_url=False, include_context=False, include_input=False)
    # A misspelt name also leaves the right one missing, and the misspelling says more.
    problem = min(problems, key=lambda problem: problem["type"] != "extra_forbidden")
    field = ".".join(map(str, problem["loc"]))[:200] or "body"
    why = (
        _unknown(field) if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, ") + "."
    )
    raise Refused(f"{field}: {why}", 422, field)


def _has_too_many_values(body: bytes) -> bool:
    """Counts the commas and brackets outside strings."""
    if len(body) <= MAX_VALUES:
        return False
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 4 * MAX_VALUES:
        return True
    structure = b"".join(unescaped.split(b'"')[::2])
    return sum(map(structure.count, (b",", b"[", b"{"))) > MAX_VALUES


def _unknown(field: str) -> str:
    name = field.rpartition(".")[2]
    if place := next((known for known in _FIELDS if known.rpartition(".")[2] == name), None):
        return f"unknown here. Did you mean {place!r}?"
    if name in Settings.model_fields:
        return "a request can't choose this. Set it as an option of `auxeval serve`, or in the task's auxeval.toml."
    return f"unknown field.{nearest(field, _FIELDS)}"
