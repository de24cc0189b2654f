"""No password crosses in clear where a server offers better, and no secret stays on the disk."""

import hashlib
import json
import re
import secrets
import socket
import stat
import threading
from base64 import b64decode, b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import spnego
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler, TLS_FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

from crawler.seeds.changes import split_secrets
from crawler.seeds.seed import Seed
from tests.support.ftp import stored_bytes, write_tree
from tests.support.site import Reply, Site, _Handler, page, prose, redirect, tree_of_pages

LOGIN = "--user", "ann", "--password", "open sesame"


class StrictDigest:
    """As Traefik has it: a nonce's counts must come in order, and it never says `stale`."""

    def __init__(self, pages, also=""):
        self._pages, self._also, self._counts, self._lock = pages, also, {}, threading.Lock()

    def __call__(self, hit):
        given = dict(re.findall(r'(\w+)="?([^",]*)', hit.headers.get("Authorization", "")))
        with self._lock:
            if self._counts.get(given.get("nonce"), 1e9) < int(given.get("nc", "0"), 16):
                self._counts[given["nonce"]] = int(given["nc"], 16)
                counted = ":".join(given[name] for name in ("nonce", "nc", "cnonce", "qop"))
                secret, asked = md5("ann:x:open sesame"), md5(f"{hit.method}:{hit.target}")
                if given["response"] == md5(f"{secret}:{counted}:{asked}"):
                    return self._pages(hit)
            self._counts[nonce := secrets.token_hex(8)] = 0
        offers = f'{self._also}Digest realm="x", nonce="{nonce}", qop="auth"'
        return Reply("", 401, {"WWW-Authenticate": offers})


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


@pytest.mark.parametrize("also", ["", 'Basic realm="x", '])
def test_the_strongest_scheme_is_taken_and_its_counts_stay_in_order(crawl, serve, also):
    site = serve(StrictDigest(tree_of_pages(120, fan=30), also), latency=0.01)
    assert "120 pages, 0 files, 0 redirects, 0 failures" in crawl.command(
        "run", f"{site.url}/0", *LOGIN, "--workers", 2
    )
    assert {hit.headers.get("Authorization", "none ").split()[0] for hit in site.hits} == {
        "none",
        "Digest",
    }


def test_a_site_that_never_asks_gets_the_password_only_over_verified_tls(
    crawl, serve, certificates
):
    plain, secure = serve({"/": "Open"}), serve({"/": "Open"}, tls=certificates.context)
    crawl.settings["SSL_CERT_FILE"] = certificates.authority
    crawl.run(plain.url, secure.url, *LOGIN)
    sent = [any(hit.headers["Authorization"] for hit in site.hits) for site in (plain, secure)]
    assert sent == [False, True]


@contextmanager
def breaking_ntlm_site(data, sent):
    """Each connection gives a third of the file, and breaks."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, context = "HTTP/1.1", None

        def do_GET(self):
            kind, _, token = self.headers.get("Authorization", "").partition(" ")
            sent.append(kind)
            challenge = "NTLM"
            if kind == "NTLM":
                if not self.context or self.context.complete:
                    own_code = spnego.NegotiateOptions.use_ntlm
                    self.context = spnego.server(protocol="ntlm", options=own_code)
                challenge += f" {b64encode(self.context.step(b64decode(token)) or b'').decode()}"
            if not (self.context and self.context.complete):
                return self.answer(401, {"WWW-Authenticate": challenge, "Content-Length": 0})
            if self.path != "/big.dat":
                return self.answer(404, {"Content-Length": 0})
            start = int(self.headers.get("Range", "=0-").partition("=")[2][:-1])
            headers = {"ETag": '"1"', "Content-Length": len(data) - start}
            if start:
                headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
            self.answer(206 if start else 200, headers)
            self.wfile.write(data[start : start + len(data) // 3] if self.command == "GET" else b"")
            self.close_connection = True
            return None

        do_HEAD = do_GET

        def answer(self, status, headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_download_under_ntlm_resumes_and_sends_no_basic(crawl, tmp_path, monkeypatch):
    (tmp_path / "users").write_text("OFFICE:ann:open sesame\n")
    monkeypatch.setenv("NTLM_USER_FILE", str(tmp_path / "users"))
    data, sent = secrets.token_bytes(900_000), []
    with breaking_ntlm_site(data, sent) as url:
        records = crawl.run(f"{url}/big.dat", "--user", "OFFICE\\ann", *LOGIN[2:])
    assert stored_bytes(records["/big.dat"]) == data
    assert set(sent) == {"", "NTLM"}


@pytest.mark.parametrize(
    ("offers_tls", "flags", "is_secure"),
    [(True, [], True), (False, [], False), (True, ["--no-ftp-tls"], False)],
)
def test_an_ftp_password_goes_through_tls_if_that_is_offered(
    crawl, ftp_root, certificates, offers_tls, flags, is_secure
):
    logins = []

    class Handler(TLS_FTPHandler if offers_tls else FTPHandler):
        certfile, authorizer = str(certificates.server), DummyAuthorizer()

        def on_login(self, user):
            logins.append(getattr(self, "_ssl_established", False))

    Handler.authorizer.add_user("ann", "open sesame", str(write_tree(ftp_root, {"a.txt": b"one"})))
    server, is_over = FTPServer(("127.0.0.1", 0), Handler, IOLoop()), threading.Event()

    def serve():
        while not is_over.is_set():
            server.serve_forever(0.05, blocking=False, handle_exit=False)
        server.close_all()

    threading.Thread(target=serve, daemon=True).start()
    try:  # Nobody trusts its certificate.
        records = crawl.run(f"ftp://127.0.0.1:{server.address[1]}/", *LOGIN, *flags)
    finally:
        is_over.set()
    assert (records["/a.txt"]["content"], set(logins)) == ("one", {is_secure})


FORM = {"pw": "zebraone", "pin": "zebratwo", "пароль": "zebrathree"}


def secrets_in_the_store(crawl):
    return [
        p.name for p in crawl.folder.glob("crawl-data/crawl.sqlite*") if b"zebra" in p.read_bytes()
    ]


def test_no_value_of_a_form_reaches_the_store(crawl, serve):
    site = serve({"/": page(text=prose(1))})
    [record] = crawl.run(json.dumps({"url": site.url, "method": "POST", "form": FORM})).values()
    assert record["form"] == "pw=***&pin=***&%D0%BF%D0%B0%D1%80%D0%BE%D0%BB%D1%8C=***"
    assert not secrets_in_the_store(crawl)
    crawl.command("recrawl")
    assert sum(b"pin=zebratwo" in hit.body for hit in site.hits) == 2


def open_to_others(folder):
    """Returns the files that another user could reach and read."""
    found = []
    for path in folder.iterdir() if folder.stat().st_mode & stat.S_IXOTH else ():
        is_readable = path.stat().st_mode & stat.S_IROTH
        found += open_to_others(path) if path.is_dir() else [path.name] if is_readable else []
    return found


@pytest.mark.parametrize("folder", ["new", "empty", "with other files"])
def test_other_users_of_the_machine_can_read_nothing(crawl, serve, folder):
    data, others = (
        crawl.folder / "crawl-data",
        ["notes.txt"] if folder == "with other files" else [],
    )
    if folder != "new":
        data.mkdir(mode=0o755)
        write_tree(data, dict.fromkeys(others, b"mine"))
    crawl.settings["REDIS_URL"] = None
    crawl.command("run", serve({"/": page("/a.txt"), "/a.txt": b"salaries"}).url, "--warc")
    assert open_to_others(data) == others
    assert stat.S_IMODE(data.stat().st_mode) == (0o755 if others else 0o700)


@pytest.mark.parametrize("command", [["reset"], ["forget", "/a.txt"]])
def test_bytes_go_and_the_warc_files_that_remain_are_named(crawl, serve, command):
    crawl.run(serve({"/": page("/a.txt"), "/a.txt": b"salaries"}).url, "--warc")
    deleting = crawl.start(*command, "--yes")
    assert deleting.wait(60) == 0
    [archive] = crawl.folder.glob("crawl-data/warc/*")
    assert archive.name in deleting.log
    assert not list(crawl.folder.glob("crawl-data/files/*/*"))


HOOK = r"""
import re
from crawler.spiders.sites import SitesSpider

class Spider(SitesSpider):
    def parse_record(self, response, record):
        for name in ("content", "markdown"):
            if record.get(name):
                record[name] = re.sub(r"\d{3}-\d{4}", "", record[name])
        yield record
"""


def test_reread_brings_back_nothing_that_a_hook_has_taken_out(crawl, serve):
    (crawl.folder / "hook.py").write_text(HOOK)
    crawl.run(
        serve({"/": page(text="Call 555-0100 now")}).url, "--keep-html", "--spider", "hook.py"
    )
    assert "--spider" in crawl.command("reread", "--markdown", status=1)
    assert "--spider sites" in crawl.command("recrawl", status=1)
    assert "555" not in crawl.records()[0]["content"]
    crawl.command("reread", "--markdown", "--spider", "hook.py")
    [record] = crawl.records()
    assert ("Call" in record["markdown"], "555" in record["content"] + record["markdown"]) == (
        True,
        False,
    )
    crawl.command("recrawl", "--spider", "sites")
    assert "555" in crawl.records()[0]["content"]


ASKS_FOR_BASIC = Reply("", 401, {"WWW-Authenticate": 'Basic realm="x"'})


def test_plain_http_gets_no_password_that_only_https_has_asked_for(crawl, certificates, stack):
    class BothOnOnePort(Site):
        def finish_request(self, request, address):
            if request.recv(1, socket.MSG_PEEK) == b"\x16":
                request = certificates.context.wrap_socket(request, server_side=True)
                address = ("tls", 0)
            _Handler(request, address, self)

    def answer(hit):
        if hit.client != "tls":
            return redirect(site.url.replace("http:", "https:") + hit.target, 301)
        if hit.path != "/robots.txt":
            return page(f"{site.url}/old") if hit.headers["Authorization"] else ASKS_FOR_BASIC
        return None

    site = stack.enter_context(BothOnOnePort(answer))
    crawl.settings["SSL_CERT_FILE"] = certificates.authority
    assert "2 pages" in crawl.command("run", site.url, *LOGIN)
    assert {hit.client for hit in site.hits if hit.headers["Authorization"]} == {"tls"}


def test_closed_pages_cost_no_others_on_a_server_that_knows_no_head(crawl, serve):
    def answer(hit):
        if hit.method == "HEAD" or hit.path == "/robots.txt":
            return Reply("", 405)
        if not hit.headers["Authorization"] or hit.path.startswith("/closed"):
            return ASKS_FOR_BASIC
        return page("/closed1", "/closed2", *(f"/{n}" for n in range(20)), text=prose(hit.path))

    crawl.settings["DOWNLOAD_DELAY"] = "0.02"
    assert "21 pages" in crawl.command("run", serve(answer).url, *LOGIN)


def test_a_typed_value_beside_a_variable_stays_out_of_the_store():
    def stored(header):
        return split_secrets(Seed.parse("http://a.test/", {"headers": {"X-Key": header}}))[0]

    assert "headers" in stored("Bearer ${CRAWLER_TOKEN}")
    assert "headers" not in stored("sid=abc; key=${CRAWLER_TOKEN}")
