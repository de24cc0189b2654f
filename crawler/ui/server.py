"""The one server: the page, our own API, Firecrawl's API, metrics and MCP."""

import asyncio
import socket
import ssl
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from crawler import urls
from crawler.api.assistant import Tools, mcp_server
from crawler.api.context import Context
from crawler.errors import CrawlerError, Outage
from crawler.rights.sign_ins import SignIns
from crawler.ui import routes
from crawler.ui.firecrawl.routes import Firecrawl
from crawler.ui.guards import Denied, Guards, Json, Tokens, TrustedProxies, is_loopback, refusal
from crawler.ui.live import Conflict, LiveView
from crawler.ui.reader import NotFound, ReaderView
from crawler.ui.readers import Readers
from crawler.worker.jobs import TooManyJobs

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

_KINDS = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_FOLDER = files(__package__) / "static"
_STATIC = {f"/{file.name}".removesuffix("index.html"): file.name for file in _FOLDER.iterdir()}
_STATUSES = {NotFound: 404, Conflict: 409, TooManyJobs: 429, Outage: 503}
_MOST_CONNECTIONS = 2000
_STOP_SECONDS = 2


class Service(NamedTuple):
    """What is served, and to whom."""

    context: Context
    tokens: Tokens
    is_read_only: bool
    allow_private: bool


class Address(NamedTuple):
    """Where it is served, and how."""

    host: str
    port: int
    tls_cert: str | None = None  # The names of PEM files. The first may hold the key too.
    tls_key: str | None = None
    proxies: Sequence[str] = ()


@contextmanager
def serve(service: Service, address: Address) -> Iterator[str]:
    """Serves in a thread, and gives the URL."""
    context = service.context
    host = address.host
    if not any(service.tokens) and not is_loopback(host):
        raise CrawlerError(f"listening on {host} needs --token or UI_TOKEN")
    warn = partial(context.say, "warning")
    view = (ReaderView if service.is_read_only else LiveView)(context)
    with (
        _listening(address) as listener,
        view,
        SignIns(context.config, context.store, warn) as sign_ins,
    ):
        port = listener.getsockname()[1]
        app = _application(service, view, Readers(sign_ins, port))
        guarded = TrustedProxies(Guards(app, service.tokens, set(_STATIC)), address.proxies)
        server = uvicorn.Server(_config(guarded, address))
        if service.is_read_only:
            _tell_of_readers(context, sign_ins, address)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            scheme = "https" if address.tls_cert else "http"
            yield f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}/"
        finally:
            server.should_exit = True
            thread.join()


def _listening(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server((address.host, address.port), family=family)
    except (OSError, OverflowError) as error:
        raise CrawlerError(
            f"cannot listen on port {address.port}: {error}. --port takes another"
        ) from None
    # Each connection inherits this. Without it, an answer's body waits 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _config(app: ASGIApp, address: Address) -> uvicorn.Config:
    if address.tls_key and not address.tls_cert:
        raise CrawlerError("--tls-key needs --tls-cert")
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        limit_concurrency=_MOST_CONNECTIONS,
        timeout_graceful_shutdown=_STOP_SECONDS,
        ssl_certfile=address.tls_cert,
        ssl_keyfile=address.tls_key,
        ssl_keyfile_password=" ",  # Or OpenSSL would ask the terminal for one.
    )
    try:
        config.load()
    except OSError as error:
        named = " and ".join(filter(None, (address.tls_cert, address.tls_key)))
        cause = "give a PEM certificate and its key, with no passphrase"
        cause = cause if isinstance(error, ssl.SSLError) else error.strerror or cause
        raise CrawlerError(f"cannot serve TLS with {named}: {cause}") from None
    return config


def _tell_of_readers(context: Context, sign_ins: SignIns, address: Address) -> None:
    for url in sign_ins.hidden_seeds():
        context.say(
            "warning",
            f"No reader sees {urls.readable(url)}, since a reader's own rights cannot be checked "
            'there. To show it to all, give that seed readers = "all" (--readers all).',
        )
    if servers := [each["server"] for each in sign_ins.servers("")]:
        context.say("note", f"Readers sign in with their own accounts on {', '.join(servers)}.")
        if not (address.tls_cert or address.proxies or is_loopback(address.host)):
            context.say(
                "warning",
                "Other machines cannot sign in over plain HTTP: give --tls-cert and --tls-key, "
                "or put a TLS proxy in front.",
            )


def _application(service: Service, view: ReaderView, readers: Readers) -> FastAPI:
    # FastAPI's own pages for the document would load scripts from another site.
    app = FastAPI(
        title="crawler",
        version="1",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        default_response_class=Json,
    )
    for path, name in _STATIC.items():
        app.add_route(path, partial(_static, name, view.is_read_only))
    app.include_router(routes.for_readers(view, readers, service.tokens))
    if isinstance(view, LiveView):
        app.include_router(routes.for_operators(view))
    app.include_router(Firecrawl(service.context, view, readers, service.allow_private).router)
    app.add_route("/mcp", _Mcp(service.context, readers), ["POST"], include_in_schema=False)  # type: ignore[arg-type]
    explain = partial(_explain, view)
    for each in (Denied, CrawlerError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(each, explain)
    return app


def _static(name: str, is_read_only: bool, request: Request) -> Response:
    data = (_FOLDER / name).read_bytes()
    if is_read_only:
        data = data.replace(b"<body>", b'<body class="read-only">')
    return Response(data, media_type=_KINDS[name.rpartition(".")[2]])


def _explain(view: ReaderView, request: Request, error: Exception) -> Response:
    """Gives every error a status, and a sentence with its cause."""
    if isinstance(error, Denied):
        return refusal(error.status, str(error), **error.details)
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

    def __init__(self, context: Context, readers: Readers) -> None:
        self._context = context
        self._readers = readers
        self._session = ContextVar("session", default="")

    @cached_property
    def _server(self) -> "MCPServer":
        tools = Tools(self._context, lambda: self._readers.sign_ins.sight(self._session.get()))
        return mcp_server(tools, self._context)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        server = await asyncio.to_thread(lambda: self._server)
        from mcp.server.transport_security import TransportSecuritySettings

        # `Guards` has checked the host and the origin.
        checked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        server.streamable_http_app(
            json_response=True, stateless_http=True, transport_security=checked
        )
        manager = server.session_manager
        self._session.set(self._readers.session_of(Request(scope)))
        async with self._readers.turns, manager.run():
            await manager.handle_request(scope, receive, send)
