"""A typed client of `auxeval serve`, sync and async.

Whatever a program does comes back as a `Job`. Only faults of the service or the call are raised, as `ServiceError`.
"""

import asyncio
import contextlib
import math
import os
import time
import uuid
from typing import Any, Generic, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import ValidationError

from ..harness.errors import UsageError
from .access import DEFAULT_URL, checked_token, find_token, is_loopback
from .records import (
    JOBS_ROUTE,
    Accepted,
    AuxiliaryConfig,
    EvaluateRequest,
    EvaluationConfig,
    Health,
    Job,
    Problem,
    ProgramFile,
    Refused,
    Reply,
    ServiceError,
    Unreachable,
)

__all__ = [
    "AsyncClient",
    "AuxiliaryConfig",
    "Client",
    "EvaluateRequest",
    "EvaluationConfig",
    "Job",
    "ProgramFile",
    "Refused",
    "ServiceError",
    "Unreachable",
]

POLL_SECONDS = 30.0
CONNECT_SECONDS = 5.0
REPLY_SECONDS = 30.0
PASSING_STATUSES = (429, 502, 503, 504)

R = TypeVar("R", bound=Reply)


class _Server:
    """The address, and how long to bear with it."""

    def __init__(self, url: str | None, token: str | None, patience: float) -> None:
        self.url = (url or os.environ.get("AUXEVAL_URL") or DEFAULT_URL).strip().rstrip("/")
        self.patience = patience
        self._token = checked_token(token, "the call") if token else None
        try:
            parsed = httpx.URL(self.url)
        except httpx.InvalidURL:
            parsed = httpx.URL()
        if parsed.scheme not in ("http", "https") or not parsed.host:
            raise UsageError(f"{self.url!r} is not a server's address. Set AUXEVAL_URL to one like {DEFAULT_URL}.")
        self._local = is_loopback(parsed.host)
        self.options: dict[str, Any] = {
            # A proxy from the environment can't reach our loopback, and would see the token.
            "trust_env": not self._local,
            # Loading certificates costs more than an evaluation.
            "verify": parsed.scheme == "https",
            # Long polls hold their connections, and must not starve other calls.
            "limits": httpx.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=30),
        }

    def headers(self) -> dict[str, str]:
        # Sought at each try until found: a server that starts after this client writes it only then.
        self._token = self._token or find_token(local=self._local)
        return {"Authorization": f"Bearer {self._token}"} if self._token else {}

    def submit(self, request: EvaluateRequest, key: str | None) -> "_Call[Accepted]":
        headers = {"Content-Type": "application/json", "Idempotency-Key": quote(key or uuid.uuid4().hex)}
        return _Call(self, Accepted, "POST", JOBS_ROUTE, headers, request.model_dump_json(exclude_none=True))

    def job(self, method: str, job_id: str, wait: float = 0) -> "_Call[Job]":
        query = f"?wait={wait:.3f}" if wait else ""
        return _Call(self, Job, method, f"{JOBS_ROUTE}/{quote(job_id, safe='')}{query}", wait=wait)


class _Call(Generic[R]):
    """One call and its retries. Every call may be repeated, since a submit carries an idempotency key."""

    def __init__(
        self,
        server: _Server,
        reply: type[R],
        method: str,
        route: str,
        headers: dict[str, str] | None = None,
        body: str | None = None,
        wait: float = 0,
    ) -> None:
        self._server = server
        self._reply = reply
        self._method = method
        self._route = route
        self._headers = headers or {}
        self._body = body
        self._timeout = httpx.Timeout(wait + REPLY_SECONDS, connect=CONNECT_SECONDS)
        self._deadline = math.inf
        self._pause = 0.025

    def request(self) -> httpx.Request:
        return httpx.Request(
            self._method,
            self._server.url + self._route,
            headers=self._headers | self._server.headers(),
            content=self._body,
            extensions={"timeout": self._timeout.as_dict()},
        )

    def read(self, response: httpx.Response) -> R:
        try:
            if response.is_success:
                return self._reply.model_validate_json(response.content)
            problem = Problem.model_validate_json(response.content)
        except ValidationError:
            raise Unreachable(
                f"What answers at {self._server.url} (status {response.status_code}) is not an auxeval server of this "
                "version. Check AUXEVAL_URL."
            ) from None
        raise Refused(problem.error, response.status_code, problem.field)

    def pause_after(self, fault: httpx.RequestError | ServiceError, response: httpx.Response | None) -> float:
        """Seconds until the next try. Raises if the fault is lasting, or patience has run out."""
        if response is not None and response.status_code not in PASSING_STATUSES:
            raise fault
        self._deadline = min(self._deadline, time.monotonic() + self._server.patience)
        left = self._deadline - time.monotonic()
        if left <= 0:
            if isinstance(fault, ServiceError):
                raise fault
            raise Unreachable(
                f"No auxeval server answers at {self._server.url}: {str(fault) or type(fault).__name__}. "
                "Start one with `auxeval serve`, or correct AUXEVAL_URL."
            ) from fault
        self._pause = min(2 * self._pause, 1.0)
        asked = "" if response is None else response.headers.get("Retry-After", "")
        return min(int(asked) if asked.isdecimal() else self._pause, left)


def _poll_seconds(deadline: float) -> float:
    return min(POLL_SECONDS, max(0.0, deadline - time.monotonic()))


class Client:
    """Safe to share between threads.

    `url` and `token` default to AUXEVAL_URL and AUXEVAL_TOKEN. A server that is away, stopping or full is tried
    again for `patience` seconds, so that a restart goes unnoticed.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, patience: float = 30) -> None:
        self._server = _Server(url, token, patience)
        self._http = httpx.Client(**self._server.options)
        self.url = self._server.url

    def evaluate(self, request: EvaluateRequest) -> Job:
        """Submit, and wait for the end. Ctrl-C cancels the job."""
        job_id = self.submit(request)
        try:
            return self.wait(job_id)
        except KeyboardInterrupt:
            with contextlib.suppress(httpx.RequestError):
                self._http.send(self._server.job("DELETE", job_id).request())
            raise

    def submit(self, request: EvaluateRequest, *, idempotency_key: str | None = None) -> str:
        """The job's id, once the job is on the server's disk. The same key again gives the same job."""
        return self._send(self._server.submit(request, idempotency_key)).job_id

    def status(self, job_id: str) -> Job:
        return self.wait(job_id, timeout=0)

    def wait(self, job_id: str, timeout: float = math.inf) -> Job:
        """The job as soon as it is done, or as it stands after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while True:
            job = self._send(self._server.job("GET", job_id, _poll_seconds(deadline)))
            if job.done or time.monotonic() >= deadline:
                return job

    def cancel(self, job_id: str) -> Job:
        """Stop a job. One that is already done stays as it is."""
        return self._send(self._server.job("DELETE", job_id))

    def health(self) -> Health:
        return self._send(_Call(self._server, Health, "GET", "/health"))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, call: _Call[R]) -> R:
        while True:
            response = None
            try:
                response = self._http.send(call.request())
                return call.read(response)
            except (httpx.RequestError, ServiceError) as fault:
                time.sleep(call.pause_after(fault, response))


class AsyncClient:
    """`Client` for asyncio. Use it within one event loop."""

    def __init__(self, url: str | None = None, token: str | None = None, *, patience: float = 30) -> None:
        self._server = _Server(url, token, patience)
        self._http = httpx.AsyncClient(**self._server.options)
        self.url = self._server.url

    async def evaluate(self, request: EvaluateRequest) -> Job:
        """Submit, and wait for the end. Cancelling the wait cancels the job."""
        job_id = await self.submit(request)
        try:
            return await self.wait(job_id)
        except asyncio.CancelledError:
            with contextlib.suppress(httpx.RequestError):
                await self._http.send(self._server.job("DELETE", job_id).request())
            raise

    async def submit(self, request: EvaluateRequest, *, idempotency_key: str | None = None) -> str:
        return (await self._send(self._server.submit(request, idempotency_key))).job_id

    async def status(self, job_id: str) -> Job:
        return await self.wait(job_id, timeout=0)

    async def wait(self, job_id: str, timeout: float = math.inf) -> Job:
        deadline = time.monotonic() + timeout
        while True:
            job = await self._send(self._server.job("GET", job_id, _poll_seconds(deadline)))
            if job.done or time.monotonic() >= deadline:
                return job

    async def cancel(self, job_id: str) -> Job:
        return await self._send(self._server.job("DELETE", job_id))

    async def health(self) -> Health:
        return await self._send(_Call(self._server, Health, "GET", "/health"))

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _send(self, call: _Call[R]) -> R:
        while True:
            response = None
            try:
                response = await self._http.send(call.request())
                return call.read(response)
            except (httpx.RequestError, ServiceError) as fault:
                await asyncio.sleep(call.pause_after(fault, response))
