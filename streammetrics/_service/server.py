"""The monitor's HTTP server, which runs in a thread of its own."""

import asyncio
import gzip
import io
import socket
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

import uvicorn
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder, gzip_accepted
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import Receive, Scope, Send

from .access import Access
from .ledger import Post
from .monitor import Monitor

MAX_BODY_BYTES = 8 << 20
MAX_LINES = 100_000
MAX_QUEUED_BYTES = 64 << 20
MAX_KEY_LENGTH = 255
BODY_SECONDS = 30

# What a request and a line take in the queue beside their own bytes, so their numbers are limited.
_REQUEST_BYTES, _LINE_BYTES = 32 << 10, 64
_SHUTDOWN_SECONDS = 3
# A page can post a form or plain text to any address, but must ask first for any of these types.
_TYPES = ("x-ndjson", "ndjson", "jsonl", "jsonlines", "x-jsonlines", "json")
_HEADERS = [("X-Content-Type-Options", "nosniff"), ("Cross-Origin-Resource-Policy", "same-origin")]
_RETRY = {"Retry-After": "1"}


class App:
    """The paths, as an ASGI application.

    Args:
        monitor: It counts what is posted.
        access: Who may ask.
        registry: The series of `/metrics`.
        page: Renders `/` for the parameters of its URL.
    """

    def __init__(
        self,
        monitor: Monitor,
        access: Access,
        registry: CollectorRegistry,
        page: Callable[[Mapping[str, str]], str],
    ) -> None:
        self._monitor, self._access, self._registry, self._render = monitor, access, registry, page
        self._queued_bytes = 0
        self._turns = {"/": asyncio.Lock(), "/metrics": asyncio.Lock()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            await (await self._answer(request))(scope, receive, send)
        except HTTPException as error:
            if scope["path"] == "/events":
                self._monitor.refused_requests.labels(error.status_code).inc()
            await _refuse(error, request, send)
        except ClientDisconnect:
            pass

    async def _answer(self, request: Request) -> Response:
        path = request.scope["path"]
        if path != "/healthz":
            self._access.check(request)
        if path not in ("/", "/metrics", "/events", "/healthz"):
            raise HTTPException(404, "the paths are /, /metrics, /events and /healthz")
        if request.method not in (methods := ("POST",) if path == "/events" else ("GET", "HEAD")):
            raise HTTPException(405, f"use {methods[0]}", {"Allow": ", ".join(methods)})
        if path == "/healthz":
            return Response("ok\n", media_type="text/plain")
        if path == "/events":
            return await self._take(request)
        async with self._turns[path]:  # Many readers at once would only starve the counting.
            if await request.is_disconnected():
                raise ClientDisconnect
            await asyncio.wrap_future(self._monitor.caught_up())
            return await asyncio.to_thread(self._page if path == "/" else self._metrics, request)

    def _page(self, request: Request) -> Response:
        from .._reporting.page import HEADERS  # Few monitors are ever asked for it.

        return HTMLResponse(self._render(request.query_params), headers=HEADERS)

    def _metrics(self, request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        body, headers = encode(self._registry), {"Content-Type": content_type}
        if gzip_accepted(request.headers.get("accept-encoding", "")):
            body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
        return Response(body, headers=headers)

    async def _take(self, request: Request) -> Response:
        if not self._monitor.is_listening:
            raise HTTPException(403, "this monitor takes no events; start it with --listen")
        _check_headers(request.headers)
        with ExitStack() as queued:
            body = await _body(request, lambda size: queued.enter_context(self._room(size)))
            post = Post(body, request.headers.get("idempotency-key"))
            outcome = await asyncio.wrap_future(self._monitor.submit(post))
        if isinstance(outcome, OSError):
            raise HTTPException(503, f"nothing was taken ({outcome}); send this again", _RETRY)
        if outcome.is_conflict:
            raise HTTPException(422, "this Idempotency-Key came before with another body")
        _, taken, refused, faults = outcome.receipt
        errors = [{"line": at + 1, "reason": _printable(reason)} for at, reason in faults]
        reply = {"taken": taken, "refused": refused, "errors": errors}
        return JSONResponse(reply | {"repeat": outcome.is_repeat})

    @contextmanager
    def _room(self, size: int) -> Iterator[None]:
        if self._queued_bytes + size > MAX_QUEUED_BYTES:
            raise HTTPException(503, "the queue is full; send this again", _RETRY)
        self._queued_bytes += size
        try:
            yield
        finally:
            self._queued_bytes -= size


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _too_large() -> HTTPException:
    return HTTPException(
        413, f"a body has at most {MAX_BODY_BYTES:,} bytes and {MAX_LINES:,} lines; split it"
    )


def _check_headers(headers: Mapping[str, str]) -> None:
    """Refuse what can be refused before the body is read."""
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type not in (f"application/{name}" for name in _TYPES):
        raise HTTPException(415, "send JSON Lines with 'Content-Type: application/x-ndjson'")
    if headers.get("content-encoding", "identity") not in ("identity", "gzip"):
        raise HTTPException(415, "the only Content-Encoding is gzip")
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise _too_large()
    if not 0 < len(headers.get("idempotency-key", "none")) <= MAX_KEY_LENGTH:
        raise HTTPException(400, f"an Idempotency-Key has 1 to {MAX_KEY_LENGTH} characters")


async def _body(request: Request, take_room: Callable[[int], None]) -> bytes:
    """Room is taken as the bytes come, so that a sender who stalls keeps no other out."""
    take_room(_REQUEST_BYTES)
    received = io.BytesIO()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                take_room(received.write(chunk))
                if received.tell() > MAX_BODY_BYTES:
                    raise _too_large()
    except TimeoutError:
        raise HTTPException(408, f"the body took over {BODY_SECONDS} seconds") from None
    body = received.getvalue()
    if request.headers.get("content-encoding") == "gzip":
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise HTTPException(400, "the body is not whole, valid gzip") from None
        take_room(len(body))
    if len(body) > MAX_BODY_BYTES or (breaks := body.count(b"\n", 0, -1)) >= MAX_LINES:
        raise _too_large()
    take_room(breaks * _LINE_BYTES)
    return body


async def _refuse(error: HTTPException, request: Request, send: Send) -> None:
    """Answer at once, but linger: a sender that is cut off mid-body never reads the answer."""
    response = JSONResponse({"error": error.detail}, error.status_code, error.headers)
    start = {"status": response.status_code, "headers": response.raw_headers}
    await send({"type": "http.response.start", **start})
    await send({"type": "http.response.body", "body": response.body, "more_body": True})
    with suppress(TimeoutError, ClientDisconnect, RuntimeError):  # The last: all was read before.
        async with asyncio.timeout(BODY_SECONDS):
            async for _ in request.stream():
                pass
    await send({"type": "http.response.body"})


def bound(host: str, port: int) -> socket.socket:
    """A socket on which connections wait until they are served."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise ValueError(f"cannot serve on port {port} of {host}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each reply waits 40 ms.
    return listener


@contextmanager
def serving(app: App, listener: socket.socket) -> Iterator[str]:
    """Serve within this block, which is given the URL."""
    config = uvicorn.Config(
        app,
        http="h11",
        ws="none",
        loop="asyncio",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        headers=_HEADERS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)
    host, port, *_ = listener.getsockname()
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        server.should_exit = True
        thread.join()
