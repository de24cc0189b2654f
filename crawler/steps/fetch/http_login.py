"""Sends a request with its seed's `user` and `password`, in the way that the server asks for."""

import secrets
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from scrapy import Request
from scrapy.http import Response
from w3lib.http import basic_auth_header

from crawler import urls
from crawler.errors import Fault, FetchError
from crawler.http.authentication import Digest, Ntlm, challenges, strongest
from crawler.steps.fetch.passwords import Passwords, Reach, Refusal
from crawler.steps.visit import Visit
from crawler.utils.recent import Recent

_REFUSED = Refusal(Reach.ALL, "HTTP 401 Unauthorized: check user and password")
_REFUSED_IN_A_PART = Refusal(Reach.PART)
# Until a password is proven, requests take turns. After so many, it is worth one more to prove it.
_REQUESTS_BEFORE_A_PROOF = 8
_NO_HEAD = (405, 501)


class Proof(NamedTuple):
    """How one request shows who sends it."""

    authorization: Callable[[Request], str | bytes | None] = lambda _: None
    connection: str = ""  # NTLM logs a connection in. Requests that name the same one share it.
    # Gives the `Authorization` with which a broken download goes on, where the first is used up.
    renew: Callable[[], Awaitable[bytes | None]] | None = None


Send = Callable[[Request, Proof], Awaitable[Response]]


@dataclass
class _Site:
    """What a worker has learned about how a session logs in."""

    # By origin, once it has asked for one. What HTTPS was sent must not go to HTTP unasked.
    schemes: dict[str, str] = field(default_factory=dict)
    wants_kerberos: bool = False
    # A request has a nonce to itself, since some servers want its counts in order.
    idle_digests: list[Digest] = field(default_factory=list)
    idle_connections: list[str] = field(default_factory=list)
    guarded_url: str | None = None  # It needs the password, and has taken it.
    # These have taken it too, but may be open to all.
    latest_urls: deque[str] = field(default_factory=lambda: deque(maxlen=_REQUESTS_BEFORE_A_PROOF))
    unproven_requests: int = 0


class HttpLogin:
    """Waits for the server's challenge, and takes the strongest scheme that it offers.

    Some servers never ask. They get Basic, but only over HTTPS with a verified certificate.
    """

    def __init__(self, passwords: Passwords) -> None:
        self._passwords = passwords
        self._sites: Recent[str, _Site] = Recent(2000)

    async def send(self, visit: Visit, request: Request, send: Send, check: Send) -> Response:
        """Sends a request with the password, unless that has been refused.

        `check` sends a request of the login's own, whose body nobody wants.
        """
        seed = visit.seed.options
        passwords = self._passwords
        if not (refusal := await passwords.refusal(seed)) and passwords.has_just_worked(seed):
            if not _asks(response := await self._with_password(visit, request, send, check)):
                if passwords.has_just_worked(seed):
                    passwords.note_success(seed)
                return response
            passwords.distrust(seed)
            async with passwords.turn(seed) as refusal:
                if not refusal:
                    await self._judge(visit, request, check)
            return response
        if not refusal:
            async with passwords.turn(seed) as refusal:
                if not (refusal or passwords.has_just_worked(seed)):
                    return await self._try(visit, request, send, check)
            if not refusal:  # It was proven while this request waited.
                return await self.send(visit, request, send, check)
        if refusal.reach is Reach.ALL:
            raise FetchError(Fault.LOGIN_REFUSED, refusal.message, 401)
        if not _asks(response := await send(request, Proof())) or refusal.reach is Reach.PART:
            return response
        return await self._try_once_more(visit, request.copy(), send, check) or response

    async def _try(self, visit: Visit, request: Request, send: Send, check: Send) -> Response:
        """Sends a password that is not yet proven.

        An open page proves no password, so only a guarded one lets requests go out together.
        """
        seed = visit.seed.options
        site = self._site_of(visit)
        if _asks(response := await self._with_password(visit, request, send, check)):
            await self._judge(visit, request, check)
        elif site.guarded_url:
            if not await self._is_refused(visit, site.guarded_url, check):
                self._passwords.note_success(seed)
            else:
                await self._passwords.refuse(seed, Refusal(Reach.FOLDER, folder=site.guarded_url))
                site.guarded_url = None
        elif request.method in ("GET", "HEAD", "PROPFIND"):
            site.latest_urls.append(request.url)
            site.unproven_requests += 1
            is_time = site.unproven_requests % _REQUESTS_BEFORE_A_PROOF == 0
            if is_time and site.schemes and await _is_guarded(visit, request.url, check):
                site.guarded_url = request.url
                self._passwords.note_success(seed)
        return response

    async def _try_once_more(
        self, visit: Visit, request: Request, send: Send, check: Send
    ) -> Response | None:
        """Tries the password on a URL that needs it, after another has refused it."""
        seed = visit.seed.options
        passwords = self._passwords
        async with passwords.turn(seed) as refusal:
            if not refusal:
                return await self._try(visit, request, send, check)
            if refusal.reach is not Reach.FOLDER or request.url.startswith(refusal.folder):
                return None
            await visit.slot.wait_for_delay()
            if _asks(response := await self._with_password(visit, request, send, check)):
                await passwords.refuse(seed, _REFUSED_IN_A_PART)
            else:
                self._site_of(visit).guarded_url = request.url
                await passwords.clear_auth_failure(seed)
            return response

    async def _judge(self, visit: Visit, refused: Request, check: Send) -> None:
        """Finds out whether a 401 is about the password.

        A server also says 401 to a user who may not see one URL. So another one decides.
        """
        seed = visit.seed.options
        site = self._site_of(visit)
        known = seed.url, site.guarded_url, visit.entry.referrer, *reversed(site.latest_urls)
        own, *others = (urls.as_http(url) for url in known if url and seed.owns(url))
        folder = refused.url.partition("?")[0].rpartition("/")[0] + "/"
        closed = refused.url if own.startswith(folder) else folder
        refusal = _REFUSED if refused.url == own else Refusal(Reach.FOLDER, folder=closed)
        for url in dict.fromkeys((own, *others)):
            if url != refused.url and await _is_guarded(visit, url, check):
                if not await self._is_refused(visit, url, check):
                    site.guarded_url = url
                    self._passwords.note_success(seed)
                    return
                refusal = _REFUSED if own in (url, refused.url) else _REFUSED_IN_A_PART
                break
        await self._passwords.refuse(seed, refusal)

    async def _is_refused(self, visit: Visit, url: str, check: Send) -> bool:
        return await _is_asked(visit, url, lambda r: self._with_password(visit, r, check, check))

    def _site_of(self, visit: Visit) -> _Site:
        if not (site := self._sites.get(session_id := visit.seed.options.session_id)):
            site = self._sites[session_id] = _Site()
        return site

    async def _with_password(
        self, visit: Visit, request: Request, send: Send, check: Send
    ) -> Response:
        site = self._site_of(visit)
        login = _Login(site, *(visit.session.web_login or ("", "")), send, check)
        origin = urls.origin(request.url)
        if origin.startswith("https:") and visit.seed.options.verify:
            site.schemes.setdefault(origin, "basic")
        tried = [site.schemes.get(origin)]
        response = await login.send(request)
        while offered := _asks(response):
            usable = offered.keys() - {"negotiate"} if site.wants_kerberos else offered.keys()
            scheme = strongest(usable)
            # A refusal by a scheme that it offers is final. Another would cost a second try.
            if not scheme or scheme in tried or tried[-1] in usable:
                break
            site.schemes[origin] = scheme
            tried.append(scheme)
            await visit.slot.wait_for_delay()
            response = await login.send(request.copy(), offered[scheme])
        return response


class _Login:
    """Sends one request by its site's scheme."""

    def __init__(self, site: _Site, user: str, password: str, send: Send, check: Send) -> None:
        self._site = site
        self._user = user
        self._password = password
        self._send = send
        self._check = check

    async def send(self, request: Request, challenge: str | None = None) -> Response:
        scheme = self._site.schemes.get(urls.origin(request.url))
        if scheme == "basic":
            header = basic_auth_header(self._user, self._password, "utf-8")
            return await self._send(request, Proof(lambda _: header))
        if scheme == "digest":
            return await self._by_digest(request, challenge)
        if scheme:
            return await self._by_ntlm(request, scheme)
        return await self._send(request, Proof())

    async def _by_digest(self, request: Request, challenge: str | None) -> Response:
        """Believes a refusal only of a new nonce, since not every server says `stale`."""
        idle = self._site.idle_digests
        if challenge is None:
            digest = idle.pop() if idle else None
            proof = self._digest_proof(digest, request) if digest else Proof()
            response = await self._send(request, proof)
            if (challenge := _asks(response).get("digest")) is None:
                if digest:
                    idle.append(digest)
                return response
        digest = Digest(challenge)
        response = await self._send(request.copy(), self._digest_proof(digest, request))
        if not _asks(response):
            idle.append(digest)
        return response

    def _digest_proof(self, digest: Digest, request: Request) -> Proof:
        def answer(sent: Request) -> bytes:
            return digest.answer(self._user, self._password, sent.method, urls.split(sent.url)[2])

        async def renew() -> bytes:
            return answer(request)

        return Proof(answer, renew=renew)

    async def _by_ntlm(self, request: Request, scheme: str) -> Response:
        idle = self._site.idle_connections
        is_logged_in = bool(idle)
        connection = idle.pop() if is_logged_in else secrets.token_hex(8)

        async def handshake(send: Send, opening: Request) -> tuple[Response, str | None]:
            ntlm = Ntlm(scheme, self._user, self._password, urls.hostname(request.url))
            first = ntlm.answer()
            answer = await send(opening, Proof(lambda _: first, connection))
            challenge = _asks(answer).get(scheme)
            return answer, ntlm.answer(challenge) if challenge else None

        async def renew() -> bytes | None:
            _, second = await handshake(self._check, _head(request.url))
            return second.encode() if second else None

        proof = Proof(connection=connection, renew=renew)
        response = await self._send(request, proof) if is_logged_in else None
        if response is None or _asks(response):
            response, second = await handshake(self._send, request.copy())
            if second:
                proof = proof._replace(authorization=lambda _: second)
                response = await self._send(request.copy(), proof)
            elif scheme == "negotiate" and _asks(response):
                self._site.wants_kerberos = True
        idle.append(connection)
        return response


async def _is_guarded(visit: Visit, url: str, check: Send) -> bool:
    """Asks without the password, which no account is charged for."""
    return await _is_asked(visit, url, lambda request: check(request, Proof()))


async def _is_asked(visit: Visit, url: str, send: Callable[[Request], Awaitable[Response]]) -> bool:
    """Whether the URL asks for a password. A server that knows no HEAD gets a GET."""
    await visit.slot.wait_for_delay()
    if (response := await send(_head(url))).status in _NO_HEAD:
        await visit.slot.wait_for_delay()
        response = await send(_head(url).replace(method="GET"))
    return bool(_asks(response))


def _head(url: str) -> Request:
    return Request(url, method="HEAD", meta={"verbatim_url": True, "dont_cache": True})


def _asks(response: Response) -> dict[str, str]:
    """Returns its challenges, if it asks for a password."""
    headers = response.headers.getlist(b"WWW-Authenticate") if response.status == 401 else []
    return challenges(headers) if headers else {}
