"""HTTP for the live page. No other site can read it or drive it."""

import json
import os
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from hmac import compare_digest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from ipaddress import ip_address
from itertools import chain
from typing import Any
from urllib.parse import parse_qsl, quote, unquote_to_bytes, urlsplit

from crawler.errors import CrawlerError, Outage
from crawler.ui.metrics import metrics
from crawler.ui.reader import NotFound, ReaderView

_MAX_BODY_BYTES = 16_384
_STATIC = {
    "/": ("index.html", "text/html"),
    "/style.css": ("style.css", "text/css"),
    **{
        f"/{n}.js": (f"{n}.js", "text/javascript")
        for n in ("app", "dom", "live", "failures", "results", "seeds")
    },
}
_SAFETY = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Denied(Exception):
    """A request that gets an error status."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@contextmanager
def serve(view: ReaderView, host: str, port: int, token: str | None) -> Iterator[str]:
    if not token and not is_loopback(host):
        raise CrawlerError(f"listening on {host} needs --token or UI_TOKEN")
    try:
        server = Server(host, port, view, token)
    except (OSError, OverflowError) as error:
        raise CrawlerError(f"cannot listen on port {port}: {error}") from None
    with server, view:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.url
        finally:
            server.shutdown()


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


class Server(ThreadingHTTPServer):
    """Holds what every request needs."""

    def __init__(self, host: str, port: int, view: ReaderView, token: str | None) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), Handler)
        self.view = view
        self.token = token
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_port}/"


class Handler(BaseHTTPRequestHandler):
    """Checks who asks, calls the view, and writes its answer."""

    server: Server
    timeout = 30

    def do_GET(self) -> None:
        self._answer(self._get)

    def do_POST(self) -> None:
        self._answer(self._post)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _answer(self, route: Callable[[str], None]) -> None:
        with suppress(ConnectionError):
            try:
                self._check_site()
                route(self.path.partition("?")[0])
            except Denied as denial:
                self._send_json({"error": str(denial)}, denial.status)
            except (CrawlerError, ValueError) as error:
                status = {NotFound: 404, Outage: 503}.get(type(error), 400)  # type: ignore[arg-type]
                self._send_json({"error": self.server.view.words_for(error)}, status)

    def _check_site(self) -> None:
        host = self.headers.get("Host", "")
        origin = self.headers.get("Origin")
        # Another site can point its own name at 127.0.0.1. With a token, that gains it nothing.
        if not self.server.token and not is_loopback(urlsplit(f"//{host}").hostname or ""):
            raise Denied(403, "without a token, the page answers only as localhost")
        if origin is not None and urlsplit(origin).netloc != host:
            raise Denied(403, "requests from other sites are refused")

    def _check_token(self) -> None:
        if not (token := self.server.token):
            return
        given = self.headers.get("Authorization", "").removeprefix("Bearer ").encode("latin-1")
        # A script escapes it for the header, and an address may have escaped it before.
        spellings = given, unquote_to_bytes(given), unquote_to_bytes(unquote_to_bytes(given))
        if not any(compare_digest(each, os.fsencode(token)) for each in spellings):
            raise Denied(401, "That token is wrong." if given else "This page needs its token.")

    def _ticket(self, query: dict[str, str]) -> str:
        """Returns a ticket for a download.

        A link cannot carry a header, so it carries this, which opens one file only.
        """
        what = [query.get("key"), query.get("url"), self.server.token]
        return sha256(json.dumps(what).encode()).hexdigest()

    def _get(self, path: str) -> None:
        query = dict(parse_qsl(self.path.partition("?")[2]))
        view = self.server.view
        if path in _STATIC:
            name, kind = _STATIC[path]
            data = (files(__package__) / "static" / name).read_bytes()
            if view.is_read_only:
                data = data.replace(b"<body>", b'<body class="read-only">')
            return self._send([data], kind)
        ticket = self._ticket(query)
        if path != "/download" or not compare_digest(
            query.get("ticket", "").encode(), ticket.encode()
        ):
            self._check_token()
        if path == "/download":
            return self._send_file(*view.download(query))
        if path == "/metrics" and not view.is_read_only:
            return self._send([metrics(view.status(query)).encode()], "text/plain; version=0.0.4")
        if (name := path.removeprefix("/api/")) not in view.reads:
            raise Denied(404, "there is no such page")
        answer = getattr(view, name)(query)
        return self._send_json(answer | {"ticket": ticket} if path == "/api/record" else answer)

    def _post(self, path: str) -> None:
        self._check_token()
        if self.server.view.is_read_only:
            raise Denied(403, "this page is read-only")
        if (name := path.removeprefix("/api/")) not in self.server.view.actions:
            raise Denied(404, "there is no such action")
        # A form on another site cannot send this type.
        if self.headers.get_content_type() != "application/json":
            raise Denied(415, "send application/json")
        if not 0 <= (length := int(self.headers.get("Content-Length", 0))) <= _MAX_BODY_BYTES:
            raise Denied(413, f"send at most {_MAX_BODY_BYTES} bytes")
        if not isinstance(fields := json.loads(self.rfile.read(length) or b"{}"), dict):
            raise Denied(400, "send a JSON object")
        self._send_json(getattr(self.server.view, name)(fields))

    def _send_json(self, answer: Any, status: int = 200) -> None:
        self._send([json.dumps(answer).encode()], "application/json", status)

    def _send_file(self, record: dict[str, Any], chunks: Iterable[bytes]) -> None:
        rest = iter(chunks)
        first = next(rest, b"")  # If the bytes are missing, that is known before the headers go.
        name = record.get("name") or "page.html"
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
            "Content-Length": str(record["size"]),
            "Content-Security-Policy": "sandbox",
        }
        self._send(chain([first], rest), "application/octet-stream", headers=headers)

    def _send(
        self,
        chunks: Iterable[bytes],
        kind: str,
        status: int = 200,
        headers: dict[str, str] | None = None,
    ) -> None:
        self.send_response(status)
        content_type = f"{kind}; charset=utf-8" if kind.startswith("text/") else kind
        for name, value in (_SAFETY | {"Content-Type": content_type} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.writelines(chunks)
