"""A small site and FTP tree for `crawler demo`, served on loopback."""

import json
import logging
import os
import threading
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.filesystems import AbstractedFS
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

from crawler.errors import CrawlerError

_POLL_SECONDS = 0.05
_PAGES = {
    "rivers/volga.html": ("Волга", "Волга — самая длинная река Европы.", "windows-1251"),
    "rivers/lena.html": ("Лена", "Зимой по льду этой реки ездят грузовики.", "utf-8"),
    "rivers/yangtze.html": ("长江", "长江是亚洲最长的河流，流入东海。", "gbk"),
    "rivers/yellow.html": ("黄河", "黄河因为泥沙很多而得名。", "utf-8"),
    "rivers/amur.html": ("Amur", "The Amur river runs between Russia and China.", "utf-8"),
    "lakes/baikal.html": ("Baikal", "Hundreds of rivers feed the deepest lake on Earth.", "utf-8"),
}
_FILES = {
    "site/gauges.csv": b"river,gauge\nVolga,Volgograd\nYangtze,Datong\n",
    "ftp/README.txt": b"Sample field notes about rivers.\n",
    "ftp/отчёты/паводок.txt": "Весенний паводок на реке прошёл спокойно.\n".encode("cp1251"),
    "ftp/报告/水位.txt": "长江今年夏天的水位比去年高，沿岸的城市都做好了准备。\n".encode("gbk"),
    "ftp/notes/delta #1.rtf": rb"{\rtf1\ansi The river delta grows every year.}",
}


def _write_sample(folder: Path) -> None:
    menu = "".join(f'<li><a href="/{path}">{page[0]}</a>' for path, page in _PAGES.items())
    menu += '<li><a href="/gauges.csv">Gauges</a><li><a href="/rivers/styx.html">A broken link</a>'
    pages = _PAGES | {"index.html": ("Rivers and lakes", "A sample site about water.", "utf-8")}
    files = dict(_FILES)
    for path, (title, text, encoding) in pages.items():
        html = (
            f'<!doctype html><meta charset="{encoding}"><title>{title}</title>'
            f"<nav><ul>{menu}</ul></nav><main><h1>{title}</h1><p>{text}</p></main>"
        )
        files[f"site/{path}"] = html.encode(encoding, "xmlcharrefreplace")
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    with zipfile.ZipFile(folder / "ftp/archive.zip", "w") as archive:
        archive.writestr("ice.txt", "The ice on the river broke up in April.")


class _QuietHandler(SimpleHTTPRequestHandler):
    """Serves files without logging each request."""

    def log_message(self, format: str, *args: object) -> None:
        pass


class _StayingFS(AbstractedFS):  # type: ignore[misc]
    """pyftpdlib would change this whole process's directory, under the other threads' feet."""

    def chdir(self, path: str) -> None:
        os.scandir(path).close()
        self.cwd = self.fs2ftp(path)


@contextmanager
def serve_sample(folder: Path) -> Iterator[list[str]]:
    """Gives the two URLs. They have the same ports as last time, so that the crawl can resume."""
    if not folder.exists():
        _write_sample(folder)
    note = folder / "ports.json"
    web_port, ftp_port = json.loads(note.read_text()) if note.exists() else (0, 0)
    with ExitStack() as servers:
        try:
            web_port = servers.enter_context(_serve_web(folder / "site", web_port))
            ftp_port = servers.enter_context(_serve_ftp(folder / "ftp", ftp_port))
        except OSError as error:
            message = f"cannot serve the sample on ports {web_port} and {ftp_port}: {error}"
            raise CrawlerError(f"{message}; try another --dir") from None
        note.write_text(json.dumps([web_port, ftp_port]))
        yield [f"http://127.0.0.1:{web_port}/", f"ftp://127.0.0.1:{ftp_port}/"]


@contextmanager
def _serve_web(root: Path, port: int) -> Iterator[int]:
    with ThreadingHTTPServer(("127.0.0.1", port), partial(_QuietHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=[_POLL_SECONDS], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def _serve_ftp(root: Path, port: int) -> Iterator[int]:
    class Handler(FTPHandler):  # type: ignore[misc]
        abstracted_fs = _StayingFS
        authorizer = DummyAuthorizer()

    def serve() -> None:
        while not stop.is_set():
            server.ioloop.loop(_POLL_SECONDS, blocking=False)

    Handler.authorizer.add_anonymous(str(root))
    logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())
    stop = threading.Event()
    thread = threading.Thread(target=serve, daemon=True)
    with FTPServer(("127.0.0.1", port), Handler, ioloop=IOLoop()) as server:
        thread.start()
        try:
            yield server.address[1]
        finally:
            stop.set()
            thread.join()
