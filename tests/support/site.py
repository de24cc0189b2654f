"""A web site in a line or two: a dict of paths, or a function of the request."""

import random
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl


@dataclass
class Reply:
    body: str | bytes = ""
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Hit:
    method: str
    target: str
    headers: object
    body: bytes
    started: float
    client: str
    ended: float = 0

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2]))


def page(*links, text="", title="A page", head=""):
    """A link is an href, or an href and its text."""
    pairs = (link if isinstance(link, tuple) else (link, "link") for link in links)
    anchors = "".join(f'<li><a href="{href}">{label}</a>' for href, label in pairs)
    return f"<!doctype html><title>{title}</title>{head}<nav><ul>{anchors}</ul></nav><p>{text}</p>"


def redirect(location, status=302, **headers):
    return Reply("", status, {"Location": location, **headers})


def behind_basic(pages):
    """Serves the pages to anyone who sends a Basic login."""
    challenge = Reply("", 401, {"WWW-Authenticate": 'Basic realm="x"'})
    return lambda hit: pages.get(hit.target) if hit.headers["Authorization"] else challenge


def prose(seed, words=60):
    """Text that no other seed gives."""
    dice = random.Random(str(seed))
    syllables = [c + v for c in "bdfgklmnprstvz" for v in "aeiou"]
    return " ".join("".join(dice.choices(syllables, k=3)) for _ in range(words))


def tree_of_pages(count, fan=5):
    """Each page has one parent, so a lost link is a lost branch."""

    def serve(hit):
        if not hit.path[1:].isdecimal():
            return None
        number = int(hit.path[1:])
        children = range(number * fan + 1, min(number * fan + fan + 1, count))
        return page("/0", *(f"/{child}" for child in children), text=prose(number))

    return serve


class Site(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, pages, host="127.0.0.1", latency=0, tls=None):
        super().__init__((host, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.pages, self.latency, self.hits = pages, latency, []
        self.url = f"http{'s' * bool(tls)}://{host}:{self.server_port}"
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    @property
    def fetched(self):
        return [hit.target for hit in self.hits if hit.path != "/robots.txt"]

    def handle_error(self, request, client_address):
        pass  # Killed workers leave broken connections.

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hit = Hit(
            self.command, self.path, self.headers, body, time.monotonic(), self.client_address[0]
        )
        site.hits.append(hit)
        site.closing.wait(site.latency)
        reply = site.pages
        if isinstance(reply, dict):
            reply = reply.get(hit.target, reply.get(hit.path))
        reply = reply(hit) if callable(reply) else reply
        if not isinstance(reply, Reply):
            reply = Reply("Not here", 404) if reply is None else Reply(reply)
        data = reply.body.encode() if isinstance(reply.body, str) else reply.body
        kind = (
            "text/html; charset=utf-8"
            if isinstance(reply.body, str)
            else "application/octet-stream"
        )
        hit.ended = time.monotonic()
        with suppress(OSError):
            self.send_response(reply.status)
            for name, value in (
                {"Content-Type": kind, "Content-Length": len(data)} | reply.headers
            ).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else data)

    do_POST = do_PUT = do_HEAD = do_PROPFIND = do_GET

    def log_message(self, *args):
        pass


class Stalling:
    """Serves a site, and holds every request after the first few until it is told to go on."""

    def __init__(self, pages):
        self.pages, self.left, self._may_go_on = pages, None, threading.Event()
        self.is_stalled = False

    def stall_after(self, requests):
        self.left, self.is_stalled = requests, False
        self._may_go_on.clear()

    def go_on(self):
        self.left = None
        self._may_go_on.set()

    def __call__(self, hit):
        if self.left is not None:
            self.left -= 1
            if self.left < 0:
                self.is_stalled = True
                self._may_go_on.wait(90)
        return self.pages(hit)
