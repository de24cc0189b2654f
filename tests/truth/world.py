"""A small world of pages, directories and files whose bytes and text are known, and its servers.

FTP, SFTP and SMB serve its folder directly, and it is a seed itself. The web site, the index and
WebDAV each stand behind a `Gate`, which asks for logins, brings events about, and notes every
request.
"""

import gzip
import hashlib
import os
import random
import re
import secrets
import threading
import time
from base64 import b64encode
from collections import Counter
from email.utils import formatdate
from http.client import HTTPConnection
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from tests.support import trees
from tests.support.ftp import write_tree
from tests.support.site import Reply, page, prose, redirect

LOGIN_FORM = "<form method=post><input name=user><input type=password name=password></form>"
ACTING_LINK = "/posts/1/delete"
CLOSED, DROPPED = "closed", "dropped"  # Directories that events are about.
SIGNED = "open/signed.txt"  # Over HTTP, another host has its bytes.
PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(40)
PUBLIC_PAGES = 10
_LONG_AGO = 1_600_000_000


class World:
    def __init__(self, root, name):
        self.name, self.folder, dice = name, root / name, random.Random(name)
        folders = ["", "open/", "open/深/", f"{CLOSED}/", f"{CLOSED}/below/", f"{DROPPED}/"]
        names = [f"{folder}{prose([name, folder], 1)}.txt" for folder in folders]
        names += [dice.choice(folders) + name for name in ("отчёт 1.txt", "报告.txt", "a+b&c.txt")]
        self.texts = {path: prose([name, path]) for path in (*names, SIGNED, "open/log.txt.gz")}
        self.files = {path: text.encode() for path, text in self.texts.items()}
        self.files["open/log.txt.gz"] = gzip.compress(self.files["open/log.txt.gz"])
        self.files["large.dat"] = dice.randbytes(700_000)
        self.pages = {folder: prose([name, folder, "page"]) for folder in folders}
        write_tree(self.folder, self.files)
        # Each has a date of its own, as in a tree that has grown over time.
        for number, path in enumerate(self.folder.rglob("*")):
            os.utime(path, (_LONG_AGO + 3600 * number,) * 2)

    def edit(self):
        """Adds, changes and deletes a file, and returns their paths by `change`."""
        changed, gone = [path for path in self.texts if path.startswith("open/")][:2]
        for path in (changed, "open/new.txt"):
            self.texts[path] = prose([self.name, path, "edited"], 70)
            self.files[path] = self.texts[path].encode()
            (self.folder / path).write_bytes(self.files[path])
        del self.files[gone], self.texts[gone]
        (self.folder / gone).unlink()
        return {"new": "open/new.txt", "changed": changed, "gone": gone}

    def html(self, folder):
        """The web site has a page for each directory."""
        below = {path[len(folder) :] for path in self.files if path.startswith(folder)}
        names = sorted({"".join(path.partition("/")[:2]) for path in below})
        links = [*map(quote, names), (ACTING_LINK, "Delete"), f"/{self.name}/app"]
        return (
            page(*links, text=f"{self.pages[folder]} {names}")
            + f'<img src="/{self.name}/logo.png">'
        )


class PublicSite:
    """Its seed has no secret, so a crawl of it must go on by itself when Redis is lost."""

    def __init__(self):
        self.events = {}  # By the number of the page whose fetch brings each about.

    def __call__(self, hit):
        if not (name := hit.path[1:] or "0").isdecimal():
            return None
        self.events.pop(number := int(name), lambda: None)()
        # Its seed's own page, which is fetched again anyway, does not lead to the rest.
        links = {0: [1], 1: range(2, PUBLIC_PAGES)}.get(number, [])
        return page(*(f"/{n}" for n in links), text=prose(name))


class Gate:
    """Answers for one host. `upstream` is the nginx that has its files and listings."""

    def __init__(self, world, upstream, elsewhere, login=None, has_pages=False):
        self.world, self._upstream, self._elsewhere = world, urlsplit(upstream), elsewhere
        self.login, self._has_pages = login, has_pages  # "form", "digest" or None.
        self.password, self._mark = secrets.token_hex(8), secrets.token_hex(8)
        self.key = secrets.token_hex(8)  # What a seed may send as a header.
        self.wall_until = 0
        self.away = None  # A path that answers 503.
        self.notice = None  # What is shown in place of every page and file.
        self.sessions, self.violations, self.readers = {}, [], set()
        self.is_closed, self.busy_until, self.refusals = False, 0, Counter()  # By user.
        self._lock, self._count, self._events = threading.Lock(), 0, []

    @property
    def secrets(self):
        return self.password, self.key, self._mark

    def after(self, requests, event):
        self._events.append((self._count + requests, event))

    def end_sessions(self):
        self.sessions.clear()

    def put_up_a_wall(self):
        self.wall_until = time.time() + 2.5

    def be_busy(self):
        self.busy_until = time.time() + 5  # Longer than retries alone would last.

    def __call__(self, hit):
        if hit.path == "/robots.txt":
            return None
        if hit.path == "/login":
            return self._log_in(hit)
        with self._lock:
            self._count += 1
            due = [event for at, event in self._events if at == self._count]
        for event in due:
            event()
        if time.time() < self.busy_until:
            return Reply("", 503, {"Retry-After": formatdate(self.busy_until + 1, usegmt=True)})
        if time.time() < self.wall_until:
            return f"<title>One moment</title><p>Checking your browser: {secrets.token_hex(8)}"
        user = self._user(hit)
        if hit.path == ACTING_LINK:
            self.violations += [f"{user} has deleted a post"] * bool(user)
            return page(text="Only its author can delete a post.")
        if self.login and not user:
            self.refusals.update(
                re.findall(r'username="(\w+)', hit.headers.get("Authorization", ""))
            )
            offers = 'Basic realm="files", Digest realm="files", nonce="1", qop="auth"'
            challenge = Reply("", 401, {"WWW-Authenticate": offers})
            return challenge if self.login == "digest" else self._turn_away(hit)
        self.readers.add(user)
        return self._answer(hit, unquote(hit.path).removeprefix(f"/{self.world.name}/"))

    def _answer(self, hit, path):
        if self.notice:
            return self.notice
        if path == self.away:
            return Reply("", 503, {"Retry-After": "86400"})
        if self.is_closed and path.startswith(f"{CLOSED}/"):
            return Reply("", 403)
        if path == SIGNED and hit.method != "PROPFIND":
            return redirect(f"{self._elsewhere}/blob?signature=1")
        if self._has_pages and (answer := self._of_the_site(path)):
            return answer
        connection = HTTPConnection(self._upstream.netloc)
        headers = {n: v for n, v in hit.headers.items() if n.startswith(("If-", "Depth", "Range"))}
        login = b64encode(f"{trees.USER}:{trees.PASSWORD}".encode()).decode()
        headers["Authorization"] = f"Basic {login}"
        connection.request(hit.method, hit.target, hit.body, headers)
        with connection.getresponse() as response:
            kept = ("Content-Type", "Content-Length", "ETag", "Last-Modified")
            headers = {name: response.headers[name] for name in kept if name in response.headers}
            if path.endswith(".gz") and not self._has_pages:
                headers["Content-Encoding"] = "gzip"  # As Apache's AddEncoding does.
            reply = Reply(response.read(), response.status, headers)
        connection.close()
        return reply

    def _of_the_site(self, path):
        if path in self.world.pages:
            return self.world.html(path)
        script = "fetch('api').then((r) => r.text()).then((text) => app.append(text))"
        return {
            "app": f"<!doctype html><title>App</title><div id=app></div><script>{script}</script>",
            "api": prose("api").encode(),
            "logo.png": Reply(PICTURE, headers={"Content-Type": "image/png"}),
        }.get(path)

    def _turn_away(self, hit):
        """Some sites redirect, and some show the form in place of what was asked for."""
        return redirect("/login?next=/") if self._has_pages else LOGIN_FORM

    def _log_in(self, hit):
        fields = dict(parse_qsl(hit.body.decode()))
        if fields.get("password") != self.password:
            self.refusals.update([fields.get("user")] if hit.method == "POST" else [])
            return LOGIN_FORM
        self.sessions[token := self._mark + secrets.token_hex(4)] = fields["user"]
        return Reply("Welcome", headers={"Set-Cookie": f"session={token}; Path=/"})

    def _user(self, hit):
        given = dict(re.findall(r'(\w+)="?([^",]*)', hit.headers.get("Authorization", "")))
        if "response" not in given:
            return self.sessions.get(hit.headers.get("Cookie", "").partition("=")[2])
        secret = _md5(given["username"], "files", self.password)
        counted = (given[name] for name in ("nonce", "nc", "cnonce", "qop"))
        is_right = given["response"] == _md5(secret, *counted, _md5(hit.method, hit.target))
        return given["username"] if is_right else None


def _md5(*parts):
    return hashlib.md5(":".join(parts).encode()).hexdigest()
