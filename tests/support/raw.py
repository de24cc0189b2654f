"""An HTTP server that writes exactly the bytes that it is given, and our client to ask it."""

import asyncio
import socket
import socketserver
import struct
import threading
from contextlib import suppress

from crawler import urls
from crawler.http.client import HttpClient
from crawler.http.pool import HttpRequest
from crawler.http.transfer import Download
from crawler.net.route import Route
from crawler.net.sinks import Sink
from crawler.net.tls import Tls

# Among an answer's pieces, a number is a pause in seconds. Without one of these, the server closes.
STAY, RESET = "keep the connection", "reset it"


class RawServer(socketserver.ThreadingTCPServer):
    """`answer(path, headers)` gives bytes, or pieces."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests, self.connections = answer, [], set()
        self.url, self.closing = f"http://127.0.0.1:{self.server_address[1]}", threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self)
        with suppress(OSError):
            while (line := self.rfile.readline()) and self._answer(line.split()[1].decode()):
                pass
        self.server.connections.discard(self)

    def _answer(self, path):
        lines = iter(lambda: self.rfile.readline().rstrip(b"\r\n"), b"")
        headers = {
            name.decode().lower(): value for name, _, value in (x.partition(b": ") for x in lines)
        }
        self.rfile.read(int(headers.get("content-length", 0)))
        self.server.requests.append((path, headers))
        pieces = self.server.answer(path, headers)
        for piece in [pieces] if isinstance(pieces, bytes) else pieces:
            if piece == RESET:
                self.connection.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )
                self.rfile.close()
                self.connection.close()
            if piece in (STAY, RESET):
                return piece == STAY
            self.wfile.write(piece) if isinstance(piece, bytes) else self.server.closing.wait(piece)
        return False


def head(*lines, status="200 OK"):
    encoded = (line if isinstance(line, bytes) else line.encode() for line in lines)
    return b"\r\n".join([f"HTTP/1.1 {status}".encode(), *encoded, b"", b""])


async def ask(client, url, timeout=20, download=None, method="GET", **route):
    route = Route(urls.hostname(url), **{"tls": Tls()} | route)
    request = HttpRequest(method, url, {}, b"", route)
    return await client.fetch(request, download or Download(Sink()), timeout)


def fetch(url, **options):
    async def once():
        client = HttpClient()
        try:
            return await ask(client, url, **options)
        finally:
            client.close()

    return asyncio.run(once())
