"""The one server: the page, our own API, Firecrawl's API, metrics and MCP."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from crawler.api.assistant import Tools, mcp_server
from crawler.api.context import Context
from crawler.errors import CrawlerError, Outage
from crawler.ui import routes
from crawler.ui.firecrawl.routes import Firecrawl
from crawler.ui.guards import Denied, Guards, Json, Tokens, is_loopback, refusal
from crawler.ui.live import LiveView
from crawler.ui.reader import NotFound, ReaderView
from crawler.worker.jobs import TooManyJobs

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

_STATIC = {
    "/": ("index.html", "text/html"),
    "/style.css": ("style.css", "text/css"),
    **{
        f"/{n}.js": (f"{n}.js", "text/javascript")
        for n in ("app", "dom", "live", "failures", "results", "seeds")
    },
}
_STATUSES = {NotFound: 404, TooManyJobs: 429, Outage: 503}
_MOST_CONNECTIONS = 2000
_STOP_SECONDS = 2


class Service(NamedTuple):
    """What is served, and to whom."""

    context: Context
    tools: Tools
    tokens: Tokens
    is_read_only: bool
    allow_private: bool


@contextmanager
def serve(service: Service, host: str, port: int) -> Iterator[str]:
    """Serves in a thread, and gives the URL."""
    if not any(service.tokens) and not is_loopback(host):
        raise CrawlerError(f"listening on {host} needs --token or UI_TOKEN")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise CrawlerError(f"cannot listen on port {port}: {error}") from None
    # Each connection inherits this. Without it, an answer's body waits 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    view = (ReaderView if service.is_read_only else LiveView)(service.context)
    config = uvicorn.Config(
        Guards(_application(service, view), service.tokens, set(_STATIC)),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        limit_concurrency=_MOST_CONNECTIONS,
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    with listener, view:
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def _application(service: Service, view: ReaderView) -> FastAPI:
    # FastAPI's own pages for the document would load scripts from another site.
    app = FastAPI(
        title="crawler",
        version="1",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        default_response_class=Json,
    )
    for path, (name, kind) in _STATIC.items():
        app.add_route(path, partial(_static, name, kind, view.is_read_only))
    app.include_router(routes.for_readers(view, service.tokens))
    if isinstance(view, LiveView):
        app.include_router(routes.for_operators(view))
    app.include_router(Firecrawl(service.context, view, service.allow_private).router)
    app.add_route("/mcp", _Mcp(service), ["POST"], include_in_schema=False)  # type: ignore[arg-type]
    explain = partial(_explain, view)
    for each in (Denied, CrawlerError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(each, explain)
    return app


def _static(name: str, kind: str, is_read_only: bool, request: Request) -> Response:
    data = (files(__package__) / "static" / name).read_bytes()
    if is_read_only:
        data = data.replace(b"<body>", b'<body class="read-only">')
    return Response(data, media_type=kind)


def _explain(view: ReaderView, request: Request, error: Exception) -> Response:
    """Gives every error a status, and a sentence with its cause."""
    if isinstance(error, Denied):
        return refusal(error.status, str(error))
    if isinstance(error, CrawlerError):
        status = next((n for kind, n in _STATUSES.items() if isinstance(error, kind)), 400)
        return refusal(status, view.words_for(error))
    if isinstance(error, RequestValidationError):
        return refusal(400, "; ".join(map(_problem, error.errors()[:5])))
    if not isinstance(error, HTTPException):
        return refusal(500, f"the server has met a bug ({type(error).__name__}): see its log")
    if error.status_code not in (404, 405):
        return refusal(error.status_code, error.detail)
    if view.is_read_only and request.method == "POST":
        return refusal(403, "this page is read-only")
    answer = refusal(error.status_code, f"there is no {request.method} {request.url.path[:100]}")
    answer.headers.update(error.headers or {})
    return answer


def _problem(error: dict[str, str]) -> str:
    if error["type"] == "json_invalid":
        return "the body is not JSON"
    name = ".".join(map(str, error["loc"][1:]))[:100] or "the body"
    if error["type"] == "extra_forbidden":
        return f"{name} is not supported"
    return f"{name}: {error['msg'].removeprefix('Value error, ')}"


class _Mcp:
    """MCP over streamable HTTP. It keeps no session, and is loaded when it is first asked."""

    def __init__(self, service: Service) -> None:
        self._service = service

    @cached_property
    def _server(self) -> "MCPServer":
        return mcp_server(self._service.tools, self._service.context)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        server = await asyncio.to_thread(lambda: self._server)
        from mcp.server.transport_security import TransportSecuritySettings

        # `Guards` has checked the host and the origin.
        checked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        server.streamable_http_app(
            json_response=True, stateless_http=True, transport_security=checked
        )
        manager = server.session_manager
        async with manager.run():
            await manager.handle_request(scope, receive, send)
