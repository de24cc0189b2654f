"""Opens pages and files as a reader on a site or WebDAV server with Basic, Digest or NTLM."""

import asyncio
import re
import secrets
import time
from collections.abc import Callable
from hashlib import sha256
from urllib.parse import unquote

from w3lib.http import basic_auth_header

from crawler import urls
from crawler.errors import CrawlerError, Fault, FetchError
from crawler.extract.page.html import Page
from crawler.http.authentication import Digest, Ntlm, challenges, strongest
from crawler.http.client import HttpClient
from crawler.http.head import Head
from crawler.http.pool import HttpRequest
from crawler.http.transfer import Answer, Download
from crawler.items import iso_date
from crawler.net.sinks import Limit, Sink
from crawler.rights.connection import SILENCE_SECONDS, SMALL_FILE, Connection, Found, Login
from crawler.rights.guesses import account_of
from crawler.schemes import scheme_of
from crawler.store.noise import without_clocks
from crawler.store.sight import Guarded
from crawler.utils.terms import UNSPACED

_LARGEST_BODY = Limit(20_000_000)
_MOST_REDIRECTS = 5
_LOOKING_SECONDS = 5
_PROOF_SECONDS = 2
_REDIRECTS = (301, 302, 303, 307, 308)
_AWAY = (429, 502, 503, 504)


class NeverAsks(CrawlerError):
    """No URL of a site has asked for a password, so none can be checked."""

    def __init__(self, server: str) -> None:
        super().__init__(
            f"{server} has not asked for a password, so none can be checked. If all may see it, "
            'its seed needs readers = "all"'
        )


def words_in(text: str) -> frozenset[str]:
    return frozenset(re.findall(rf"[{UNSPACED}]+|[^\W{UNSPACED}]+", text.casefold()))


class WebConnection(Connection):
    """HTTP has no login but that of each request, and 401 may only mean that one URL is closed.

    So the password is proven on one URL, and again after each refusal. If it has been changed
    meanwhile, that costs the account two tries, and not one for each record.
    """

    def __init__(self, login: Login) -> None:
        super().__init__(login)
        self._server = login.server
        self._client = HttpClient()
        self._proven_at = 0.0
        self._takes_basic = set[str]()  # Origins.

    async def open(self) -> None:
        login = self.login
        if not login.expires_at:  # It is signing in.
            login.proof_url = await self._url_to_try()
        await self._prove()

    async def is_alive(self) -> bool:
        if time.monotonic() > self._proven_at + _PROOF_SECONDS:
            await self._prove()
        return True

    async def look_at(self, record: Guarded) -> Found | None:
        url = record.url
        if not (scheme_of(url).http_scheme and self._server.seed.owns(url)):
            return None

        def wants_body(head: Head) -> bool:
            is_large = head.lengths and head.lengths[-1] > SMALL_FILE
            is_dated = is_large and head.first(b"last-modified") and record.kind == "file"
            is_huge = head.lengths and head.lengths[-1] > _LARGEST_BODY.size
            return bool(record.sha256) and not (record.is_a_directory or is_dated or is_huge)

        for _ in range(_MOST_REDIRECTS):
            try:
                answer = await self._as_reader(url, wants_body, record.size)
            except (FetchError, OSError):
                await self._prove()  # One URL that is broken is not a server that is away.
                return None
            head = answer.head
            target = urls.resolve(urls.as_http(url), head.first(b"location").decode("latin-1"))
            # A file's bytes may lie elsewhere. They are asked for there without the password.
            if not (record.kind == "file" and head.status in _REDIRECTS and target):
                break
            if not (url := target).startswith("http"):
                return None
        if head.status in (401, 403):
            await self._prove()
        if head.status not in (200, 207):
            return None
        found = await _found_in(answer, record, wants_body(head))
        is_a_page = head.may_be_page and bool(head.first(b"content-type"))
        return found._replace(may_be_a_notice=url != record.url or is_a_page)

    def close(self) -> None:
        self._client.close()

    async def _url_to_try(self) -> str:
        """Returns where the password is tried. Each part of a site may be for other people."""
        login = self.login
        guarded = await self._guarded_urls()
        self._server.has_parts = len(guarded) > 1
        wanted = unquote(urls.as_http(login.wanted_url)) + "/"
        chosen = [url for url in guarded if wanted.startswith(unquote(urls.as_http(url)))]
        chosen += [url for url in guarded if url == login.proof_url]
        guarded.sort(key=lambda url: (account_of(login.user) not in unquote(url).casefold(), url))
        return chosen[0] if chosen else guarded[login.earlier_tries % len(guarded)]

    async def _guarded_urls(self) -> list[str]:
        """Returns the outermost URLs that need a password. It sends none."""
        found: list[str] = []
        deadline = time.monotonic() + _LOOKING_SECONDS
        for url in sorted(set(self._server.first_urls), key=lambda url: (url.count("/"), url)):
            folders = (each for each in found if each.endswith("/"))
            if any(map(url.startswith, folders)) or not self._server.seed.owns(url):
                continue
            head = (await self._send(url)).head
            if head.status == 401 or (head.status in (403, 404) and self._may_go_unasked(url)):
                found.append(url)
            if time.monotonic() > deadline:
                break
        if not found:
            raise NeverAsks(self._server.url)
        return found

    async def _prove(self) -> None:
        url = self.login.proof_url
        status = (await self._as_reader(url)).head.status
        if status >= 500:
            raise FetchError(Fault.HTTP_ERROR, status)
        if status < 300 or (status != 401 and await self._refuses_strangers(url)):
            self._proven_at = time.monotonic()
            return
        raise FetchError(Fault.LOGIN_REFUSED, f"HTTP {status}")

    async def _refuses_strangers(self, url: str) -> bool:
        """Whether a wrong password gets 401 there. Then any other answer proves a right one."""
        if self._server.refuses_strangers is None:
            stranger = WebConnection(Login(self._server, secrets.token_hex(8), "none"))
            self.close()  # So that this takes no further connection.
            try:
                status = (await stranger._as_reader(url)).head.status
            finally:
                stranger.close()
            self._server.refuses_strangers = status == 401
        return bool(self._server.refuses_strangers)

    def _may_go_unasked(self, url: str) -> bool:
        """Whether Basic may be sent to a server that never asks, as the crawl sends it."""
        return urls.as_http(url).startswith("https:") and self._server.seed.verify

    async def _as_reader(
        self, url: str, wants_body: Callable[[Head], bool] | None = None, size: int | None = None
    ) -> Answer:
        """Sends the password at most once, in the strongest way that the server offers."""
        user = self.login.user
        password = self.login.password
        origin = urls.origin(urls.as_http(url))

        async def send(authorization: bytes | None = None) -> Answer:
            return await self._send(url, authorization, wants_body, size)

        if origin in self._takes_basic:
            return await send(basic_auth_header(user, password, "utf-8"))
        answer = await send()
        if not self._server.seed.owns(url):
            return answer
        offered = _challenges_in(answer)
        scheme = strongest(offered)
        if scheme == "digest":
            target = urls.split(url.partition("#")[0])[2]
            return await send(Digest(offered[scheme]).answer(user, password, _method(url), target))
        if scheme in ("ntlm", "negotiate"):
            ntlm = Ntlm(scheme, user, password, urls.hostname(url))
            answer = await send((ntlm.answer() or "").encode())
            if (challenge := _challenges_in(answer).get(scheme)) and (
                proof := ntlm.answer(challenge)
            ):
                return await send(proof.encode())
            scheme = "basic" if "basic" in offered else scheme  # Negotiate may mean Kerberos alone.
        is_unasked = not offered and url == self.login.proof_url and self._may_go_unasked(url)
        if scheme == "basic" or (is_unasked and answer.head.status in (401, 403, 404)):
            self._takes_basic.add(origin)
            return await send(basic_auth_header(user, password, "utf-8"))
        return answer

    async def _send(
        self,
        url: str,
        authorization: bytes | None = None,
        wants_body: Callable[[Head], bool] | None = None,
        size: int | None = None,
    ) -> Answer:
        method = _method(url)
        given = {"User-Agent": self._server.config.user_agent, "Accept": "text/html,*/*;q=0.8"}
        if self._server.seed.owns(url):  # Its harmless ones, such as a language.
            given |= {name.title(): text for name, text in self._server.seed.headers.items()}
        given |= {"Accept-Encoding": "identity", "Depth": "0" if method == "PROPFIND" else None}
        headers = {name.encode(): [text.encode()] for name, text in given.items() if text}
        if authorization:
            headers[b"Authorization"] = [authorization]
        download = Download(
            Sink(_LARGEST_BODY),
            # A short body is read anyway, since that keeps the connection.
            wants_body=lambda head: bool(wants_body and wants_body(head)) or _is_short(head),
            keeps_coding=lambda head: size in head.lengths,
        )
        http_url = urls.as_http(url).partition("#")[0]
        request = HttpRequest(method, http_url, headers, b"", self._server.route(url))
        answer = await self._client.fetch(request, download, SILENCE_SECONDS)
        if answer.head.status in _AWAY:
            raise FetchError(Fault.HTTP_BUSY, answer.head.status)
        return answer


def _method(url: str) -> str:
    return "PROPFIND" if url.startswith("dav") and url.endswith("/") else "GET"


def _is_short(head: Head) -> bool:
    return head.status == 207 or (bool(head.lengths) and head.lengths[-1] <= SMALL_FILE)


def _challenges_in(answer: Answer) -> dict[str, str]:
    is_refusal = answer.head.status == 401
    return challenges(answer.head.headers.get(b"www-authenticate", [])) if is_refusal else {}


async def _found_in(answer: Answer, record: Guarded, has_body: bool) -> Found:
    head = answer.head
    modified = iso_date(head.first(b"last-modified").decode("latin-1"))
    if not has_body:
        return Found(head.lengths[-1] if head.lengths else None, modified)
    found = Found(len(answer.body), modified, sha256(answer.body).hexdigest())
    if record.kind != "page" or (found.sha256 == record.sha256 and not record.is_rendered):
        return found

    def words() -> frozenset[str]:
        page = Page(record.url, answer.body, head.first(b"content-type").decode("latin-1"))
        text = f"{page.title}\n{page.all_text()}"
        return words_in(text) | words_in(without_clocks(text))

    return Found(words=await asyncio.to_thread(words))
