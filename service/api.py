"""The HTTP routes."""

import asyncio
import secrets
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from ..cache.database import StoreError
from .intake import parse, read_body
from .jobs import JobQueue
from .records import JOBS_ROUTE, MAX_WAIT_SECONDS, Accepted, EvaluateRequest, Health, Job, Problem, Refused
from .reference import reference_page

OPEN_ROUTES = ("/health", "/docs", "/openapi.json")
MAX_KEY_LENGTH = 1000
CANCEL_SECONDS = 10

_SCHEMAS = "#/components/schemas/{model}"
_REFUSALS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem}, "5XX": {"model": Problem}}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_SUBMIT = {
    "parameters": [
        {
            "name": "Idempotency-Key",
            "in": "header",
            "description": "The same key and request again give the same job.",
            "schema": {"type": "string", "maxLength": MAX_KEY_LENGTH},
        }
    ],
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": {"$ref": _SCHEMAS.format(model=EvaluateRequest.__name__)}}},
    },
}


def make_app(queue: JobQueue, token: str) -> ASGIApp:
    """The routes behind their token."""
    # FastAPI's own pages load scripts from other sites, which a cluster often can't reach.
    app = FastAPI(title="auxeval", version=version("auxeval"), docs_url=None, redoc_url=None, redirect_slashes=False)
    _add_job_routes(app, queue)
    _add_server_routes(app, queue)
    _complete_schema(app)

    def refuse(error: Exception) -> Response:
        refusal = _as_refusal(error)
        queue.monitor.refused.labels(refusal.status).inc()
        headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(refusal.status)
        body = Problem(error=str(refusal), field=refusal.field).model_dump_json()
        return Response(body, refusal.status, headers, "application/json")

    async def handle(_: Request, error: Exception) -> Response:
        return refuse(error)

    for kind in (Refused, StoreError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, handle)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in OPEN_ROUTES or _carries(scope, token):
            await app(scope, receive, send)
        else:
            message = (
                "Authorization: the token is missing or wrong. Send `Authorization: Bearer TOKEN`, or set "
                "AUXEVAL_TOKEN, with the server's AUXEVAL_TOKEN or else the content of its ~/.auxeval/token."
            )
            await refuse(Refused(message, 401, "Authorization"))(scope, receive, send)

    return guarded


def _add_job_routes(app: FastAPI, queue: JobQueue) -> None:
    @app.post(JOBS_ROUTE, response_model=Accepted, responses=_REFUSALS, openapi_extra=_SUBMIT)
    async def submit_job(request: Request) -> Response:  # pyright: ignore[reportUnusedFunction]
        """Queue a program for evaluation. The job is on disk before the reply."""
        key = request.headers.get("idempotency-key") or None
        if key and len(key) > MAX_KEY_LENGTH:
            raise Refused(f"Idempotency-Key: it is longer than {MAX_KEY_LENGTH} characters.", 422, "Idempotency-Key")
        body = await read_body(request)
        job_id = await run_in_threadpool(lambda: queue.submit(parse(body), key))
        return _json(Accepted(job_id=job_id).model_dump_json())

    @app.get(JOBS_ROUTE + "/{job_id}", response_model=Job, responses=_REFUSALS)
    async def get_job(  # pyright: ignore[reportUnusedFunction]
        job_id: str,
        wait: Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the job's end.")] = 0,
    ) -> Response:
        """A job's state, with its result once it has one."""
        return _json(await _state(queue, job_id, wait))

    @app.delete(JOBS_ROUTE + "/{job_id}", response_model=Job, responses=_REFUSALS)
    async def cancel_job(job_id: str) -> Response:  # pyright: ignore[reportUnusedFunction]
        """Stop a job and its processes. One that has already ended stays as it is."""
        await run_in_threadpool(queue.cancel, job_id)
        return _json(await _state(queue, job_id, CANCEL_SECONDS))


def _add_server_routes(app: FastAPI, queue: JobQueue) -> None:
    @app.get("/health", openapi_extra={"security": []})
    async def health() -> Health:  # pyright: ignore[reportUnusedFunction]
        """Whether the server takes jobs, and how many it has. Needs no token."""
        status = "draining" if queue.draining else "ok"
        return Health(
            status=status, version=app.version, workers=queue.workers, queued=queue.queued, running=queue.running
        )

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:  # pyright: ignore[reportUnusedFunction]
        """Counts and times, in Prometheus's text format."""
        return Response(queue.monitor.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:  # pyright: ignore[reportUnusedFunction]
        return HTMLResponse(reference_page(app.openapi()))


def _complete_schema(app: FastAPI) -> None:
    """Add what FastAPI can't see: the body that `parse` reads, and the token."""
    schema = app.openapi()
    request = EvaluateRequest.model_json_schema(ref_template=_SCHEMAS)
    schema["components"]["schemas"] |= request.pop("$defs") | {EvaluateRequest.__name__: request}
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]


async def _state(queue: JobQueue, job_id: str, wait: float) -> str:
    if wait:
        loop = asyncio.get_running_loop()
        ended: asyncio.Future[str] = loop.create_future()

        def wake(state: str) -> None:
            loop.call_soon_threadsafe(ended.set_result, state)

        with queue.watching(job_id, wake) as may_change:
            if may_change:
                await asyncio.wait([ended], timeout=wait)
        if ended.done():
            return ended.result()
    return queue.live_state(job_id) or await run_in_threadpool(queue.stored_state, job_id)


def _carries(scope: Scope, token: str) -> bool:
    scheme, _, given = dict[bytes, bytes](scope["headers"]).get(b"authorization", b"").partition(b" ")
    return scheme.lower() == b"bearer" and secrets.compare_digest(given.strip(), token.encode())


def _json(text: str) -> Response:
    return Response(text, media_type="application/json")


def _as_refusal(error: Exception) -> Refused:
    match error:
        case Refused():
            return error
        case StoreError():
            return Refused(str(error), 507)
        case RequestValidationError():
            problem = error.errors()[0]
            return Refused(f"{problem['loc'][-1]}: {problem['msg']}.", 422, problem["loc"][-1])
        case HTTPException():
            return Refused(f"{error.detail}. The routes are listed at /docs.", error.status_code)
        case _:
            return Refused(f"A fault in auxeval: {type(error).__name__}. The server's log has the details.", 500)
