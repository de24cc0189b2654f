"""Intranets' logins work, and a wrong password is tried at most twice by the whole cluster."""

import asyncio
import hashlib
import json
import platform
import subprocess
from base64 import b64decode, b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import asyncssh
import pytest
import spnego
import trustme

from crawler.browser import chromium
from crawler.errors import FetchError
from crawler.net.route import Route
from crawler.net.tls import Tls
from crawler.trees.base import Account
from crawler.trees.sftp import SftpClient
from crawler.trees.watchdog import Watchdog
from tests.support import servers, trees
from tests.support.ftp import write_tree
from tests.support.processes import program
from tests.support.site import Reply, page
from tests.support.trees import PASSWORD, USER

FILES = {f"d{n % 3}/{n}.txt": b"%d" % n for n in range(12)}
LOGIN = {"user": USER, "password": PASSWORD}


@pytest.fixture
def root():
    with servers.public_folder() as folder:
        yield write_tree(folder / "root", FILES)


def run(crawl, served, *flags, **options):
    seed = {"url": f"{served.url}/", **served.options, **options}
    return crawl.command("run", json.dumps(seed), *flags)


def set_password(root, kind, password):
    digest = hashlib.md5(f"{USER}:x:{password}".encode()).hexdigest()
    basic = b64encode(hashlib.sha1(password.encode()).digest()).decode()
    (root.parent / "users").write_text(
        f"{USER}:x:{digest}" if kind == "Digest" else f"{USER}:{{SHA}}{basic}"
    )


def protected(root, kind, more="", **options):
    set_password(root, kind, PASSWORD)
    modules = "authn_core", "authn_file", "authz_user", f"auth_{kind.lower()}"
    settings = f"""<Location />
        AuthType {kind}\nAuthName x\nAuthUserFile {root.parent}/users\nRequire valid-user
        </Location>\n{more}"""
    return trees.apache(root, modules=modules, settings=settings, **options)


@pytest.mark.parametrize(("kind", "dav"), [("Basic", False), ("Digest", False), ("Digest", True)])
def test_a_changed_password_is_refused_at_most_twice(crawl, root, kind, dav):
    with protected(root, kind, dav=dav) as served:
        assert "12 files, 0 redirects, 0 failures" in run(crawl, served, **LOGIN)
        set_password(root, kind, "another")
        assert "0 gone" in crawl.command("recrawl", "--workers", "3")
        log = (root.parent / "root-apache/error.log").read_text().lower()
        assert 1 <= log.count("password mismatch") <= 2
        assert all("password" in each["last_error"] for each in crawl.export("--kind", "file"))
        set_password(root, kind, PASSWORD)
        crawl.command("retry")
        run(crawl, served, **LOGIN)
        crawl.command("recrawl")
        assert not any(each["last_error"] for each in crawl.export("--kind", "file"))


def test_a_directory_that_is_closed_to_this_user_costs_no_other(crawl, root):
    closed = (
        "IndexOptions FancyIndexing ShowForbidden\n<Location /d0>\nRequire user boss\n</Location>"
    )
    with protected(root, "Basic", closed) as served:
        assert "8 files, 0 redirects, 1 failure" in run(crawl, served, **LOGIN)


@pytest.mark.parametrize("password", [PASSWORD, "wrong"])
@pytest.mark.parametrize(("form", "parts"), [("/{}/{}", "a-boss b c"), ("/{}-{}", "a boss c")])
def test_an_open_page_proves_no_password_and_a_closed_part_disproves_none(
    crawl, serve, password, form, parts
):
    paths, refused = [form.format(part, n) for part in parts.split() for n in range(5)], []
    right = f"Basic {b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}"

    def intranet(hit):
        if hit.path not in paths:
            return page(*paths) if hit.path == "/" else None
        if (given := hit.headers["Authorization"]) == right and "boss" not in hit.path:
            return page(text=hit.path)
        refused.extend([hit.path] * bool(given))
        return Reply("", 401, {"WWW-Authenticate": 'Basic realm="x"'})

    url = serve(intranet, latency=0.05).url
    said = crawl.command("run", url, "--user", USER, "--password", password)
    if password == PASSWORD:
        assert "11 pages, 0 files, 0 redirects, 5 failures" in said
    else:
        assert (len(refused), "15 failures" in said) == (2, True)


def test_without_a_password_the_error_names_the_login(crawl, root):
    with protected(root, "Digest") as served:
        assert "it wants a Digest login" in crawl.command("run", served.url)


def test_a_samba_account_stays_unlocked(crawl, root):
    with trees.samba(root, guests=False) as served:
        conf = root.parent / "root-samba/conf"

        def tool(name, *args, **more):
            flag = "-c" if name == "smbpasswd" else "-s"
            command = [program(name), flag, conf, *args]
            return subprocess.run(
                command, text=True, capture_output=True, check=True, **more
            ).stdout

        tool("pdbedit", "-P", "bad lockout attempt", "-C", "3")
        assert "12 files" in run(crawl, served)
        tool("smbpasswd", "-s", USER, input="another\n" * 2)
        crawl.command("recrawl", "--workers", "3")
        facts = dict(line.split(":", 1) for line in tool("pdbedit", "-v", USER).splitlines())
    facts = {name.strip(): value.strip() for name, value in facts.items()}
    assert (facts["Bad password count"], "L" in facts["Account Flags"]) == ("1", False)


def test_a_user_that_is_taken_for_a_guest_is_a_refused_login(crawl, root):
    with trees.samba(root, guests=False, maps_to_guest=True) as served:
        said = crawl.command("run", served.url, "--user", "nobdy", "--password", "x")
    assert "SMB login refused" in said


@contextmanager
def ntlm_site(pages, scheme):
    """As IIS does it: a connection is logged in once. pyspnego checks the password."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, context = "HTTP/1.1", None

        def do_GET(self):
            kind, _, token = self.headers.get("Authorization", "").partition(" ")
            challenge = scheme
            if kind == scheme:
                if not self.context or self.context.complete:
                    self.context = spnego.server(
                        protocol="ntlm", options=spnego.NegotiateOptions.use_ntlm
                    )
                challenge += f" {b64encode(self.context.step(b64decode(token)) or b'').decode()}"
            is_in = self.context and self.context.complete
            body = pages.get(self.path, "").encode() if is_in else b"Who is it?"
            self.send_response((200 if body else 404) if is_in else 401)
            self.send_header(
                *(("Content-Type", "text/html") if is_in else ("WWW-Authenticate", challenge))
            )
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(("scheme", "render"), [("NTLM", "always"), ("Negotiate", "never")])
def test_ntlm(crawl, tmp_path, monkeypatch, scheme, render):
    (tmp_path / "users").write_text(f"OFFICE:{USER}:{PASSWORD}\n")
    monkeypatch.setenv("NTLM_USER_FILE", str(tmp_path / "users"))
    pages = {f"/{n}": page(text=f"Page {n}") for n in range(5)}
    script = "<script>fetch('/1').then(r => r.text()).then(t => document.body.append(t))</script>"
    with ntlm_site(pages | {"/": page(*pages, text="Home") + script}, scheme) as url:
        login = "--user", f"OFFICE\\{USER}", "--password", PASSWORD
        records = crawl.run(url, *login, "--render", render)
        assert [records[path]["content"] for path in pages] == [f"Page {n}" for n in range(5)]
        assert ("Page 1" in records["/"]["content"]) == (render == "always")
        # A seed without the login gets none of the connections that are logged in.
        assert crawl.run(f"{url}/other")["/other"]["status"] == 401


@pytest.mark.parametrize("where", ["{}", "<Location /d0>\n{}\n</Location>"], ids=["all", "a path"])
def test_a_client_certificate(crawl, root, where):
    authority, work = trustme.CA(), root.parent
    authority.cert_pem.write_to_path(work / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(work / "own.pem")
    client = authority.issue_cert("reader@example.org").private_key_and_cert_chain_pem.bytes()
    settings = f"""SSLEngine on\nSSLCertificateFile {work}/own.pem
        SSLCACertificateFile {work}/ca.pem\n{where.format("SSLVerifyClient require")}"""
    crawl.settings |= {"SSL_CERT_FILE": str(work / "ca.pem"), "CRAWLER_CERT": client.decode()}
    with trees.apache(root, modules=["ssl"], settings=settings) as served:
        served = served._replace(url=served.url.replace("http", "https"))
        said = crawl.command("run", f"{served.url}/d0/0.txt")
        assert ("client_cert" if where == "{}" else "403") in said
        given = "${CRAWLER_CERT}" if where == "{}" else client.decode()
        assert "11 files" in run(crawl, served, client_cert=given, deny="/0.txt")


def test_a_passphrase_is_never_sent_and_a_broken_known_hosts_line_is_passed_over(tmp_path):
    sent, host_key = [], asyncssh.generate_private_key("ssh-ed25519")
    key = asyncssh.generate_private_key("ssh-ed25519").export_private_key("pkcs8-pem", "phrase")

    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return bool(sent.append(password))

    async def log_in():
        async with asyncssh.listen(
            "127.0.0.1", 0, server_factory=Server, server_host_keys=[host_key]
        ) as server:
            own = f"[127.0.0.1]:{server.get_port()} ".encode() + host_key.export_public_key()
            own = own.strip() + b" caf\xe9"
            (tmp_path / "hosts").write_bytes(b"# caf\xe9\nbroken\nother ssh-rsa A\n" + own)
            where = {"key": key.decode(), "known_hosts": str(tmp_path / "hosts")}
            account = Account("sftp", "127.0.0.1", server.get_port(), USER, "phrase", **where)
            await SftpClient(account, Watchdog(30)).open(Route("127.0.0.1", Tls()), False)

    with pytest.raises(FetchError, match="SFTP login refused"):
        asyncio.run(log_in())
    assert sent == []


def test_on_macos_the_keychain_and_applications_are_used(monkeypatch, tmp_path):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(chromium, "_APPLICATIONS", [tmp_path])
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with pytest.raises(chromium.NoBrowser, match="brew install"):
        chromium.find_chromium(None)
    (chrome := tmp_path / "Google Chrome.app/Contents/MacOS/Google Chrome").parent.mkdir(
        parents=True
    )
    chrome.touch(0o755)
    assert chromium.find_chromium(None) == str(chrome)
    monkeypatch.setattr(platform, "system", iter(["Darwin", *["Linux"] * 9]).__next__)
    assert type(Tls().context("a.test", True)).__module__.startswith("truststore")


@pytest.mark.parametrize("dav", [False, True])
def test_ntlm_on_apache_and_through_a_proxy(crawl, root, monkeypatch, dav):
    if not Path("/usr/lib/apache2/modules/mod_auth_gssapi.so").exists():
        pytest.skip("mod_auth_gssapi is not installed: see .ci/install")
    (root.parent / "users").write_text(f"OFFICE:{USER}:{PASSWORD}\n")
    monkeypatch.setenv("NTLM_USER_FILE", str(root.parent / "users"))
    settings = """<Location />\nAuthType GSSAPI\nAuthName x\nGssapiAllowedMech ntlmssp
        GssapiConnectionBound On\nRequire valid-user\n</Location>"""
    modules = "authn_core", "authz_user", "auth_gssapi"
    with (
        trees.apache(root, modules=modules, settings=settings, dav=dav) as served,
        servers.proxy("socks5", crawl.folder) as proxy,
    ):
        monkeypatch.delenv("NTLM_USER_FILE")
        login = {"user": f"OFFICE\\{USER}", "proxy": [proxy] * dav}
        assert "password" in run(crawl, served, **login, password="wrong")
        assert "12 files, 0 redirects, 0 failures" in run(crawl, served, **login, password=PASSWORD)
