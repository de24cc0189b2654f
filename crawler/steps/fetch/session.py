"""Who the crawler is on a site. Seeds with the same site and credentials share a session.

Its id is `Seed.session_id`. Other credentials, or none, are another session, which gets nothing of
this one. Its guard against links that act is `LinkRules`, which the same credentials turn on.
"""

import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

from scrapy import Request
from scrapy.http import Response

from crawler import urls
from crawler.bridge.faults import header, redirect_target
from crawler.entries import HookRequest
from crawler.errors import Fault, FetchError, Postponed
from crawler.extract.page import forms
from crawler.extract.page.html import Page
from crawler.frontier.commands import command
from crawler.frontier.shared import SharedState
from crawler.omissions import Omission
from crawler.schemes import scheme_of
from crawler.seeds.options import revealed
from crawler.seeds.seed import Seed
from crawler.steps.fetch.cookies import Cookies
from crawler.utils.recent import Recent
from crawler.worker.exchange.frontier_client import FrontierClient
from crawler.worker.leasing.slot import Slot
from crawler.worker.seeds import CompiledSeed

_RETURN = re.compile(r"=(/|%2f|http)|next|return|redirect|back|login|expired|timeout", re.I)
# A form that has refused a password is left alone so long, unless the seed changes or `retry` runs.
_FORM_REFUSAL_SECONDS = 3600
_FORM_BYTES = 1_000_000


class Sessions:
    """Opens sessions, and remembers what Redis has said about their logins."""

    def __init__(self, client: FrontierClient) -> None:
        self.client = client
        self.shared = SharedState(client.frontier)
        self.logged_in_at: Recent[str, float] = Recent(2000)
        client.add_cache(self.logged_in_at.clear)

    def open(self, slot: Slot, seed: CompiledSeed) -> "Session":
        return Session(self, slot, seed)


class Session:
    """A session as one visit uses it: its cookies, its secrets, its login and its guard."""

    def __init__(self, sessions: Sessions, slot: Slot, seed: CompiledSeed) -> None:
        self._sessions = sessions
        self._client = sessions.client
        self._shared = sessions.shared
        self._slot = slot
        self._seed = seed.options
        self._rules = seed.rules
        self.cookies = Cookies(
            slot.lease.entry.url, slot.lease.cookies, seed.options, sessions.client
        )

    def refusal_of(self, url: str) -> Omission | None:
        """Says why a page or a redirect may not have `url` fetched, as when it would act."""
        return self._rules.refuses_part(url)

    @property
    def web_login(self) -> tuple[str, str] | None:
        """The user and the password for HTTP, if the seed has them."""
        seed = self._seed
        user = seed.http_user
        password = seed.http_pass
        if seed.ftp_user and scheme_of(seed.url).is_tree:  # WebDAV.
            user = seed.ftp_user
            password = seed.ftp_password
        return (revealed(user), revealed(password or "")) if user else None

    def logs_in_for(self, request: Request) -> bool:
        """Whether the session's password goes with this request.

        A hook's request may have a login of its own.
        """
        is_a_hooks = isinstance(self._slot.lease.entry.purpose, HookRequest)
        has_its_own = is_a_hooks and b"Authorization" in request.headers
        return bool(self.web_login) and self._seed.owns(request.url) and not has_its_own

    def client_cert(self, url: str) -> str:
        return revealed(cert) if (cert := self._seed.client_cert) and self._seed.owns(url) else ""

    def sign(self, request: Request, authorization: str | bytes | None) -> list[str]:
        """Adds the seed's headers to a request for the seed's own host, and returns their names."""
        seed = self._seed
        if not ((seed.headers or authorization) and seed.owns(request.url)):
            return []
        # All share what robots.txt answers, so a stranger's headers must have no say in that.
        if self._slot.lease.entry.is_of_a_job and request.url.endswith("/robots.txt"):
            return []
        headers: dict[str, str | bytes] = {n: revealed(text) for n, text in seed.headers.items()}
        if authorization:
            headers["Authorization"] = authorization
        if isinstance(self._slot.lease.entry.purpose, HookRequest):
            headers = {
                name: value for name, value in headers.items() if name not in request.headers
            }
        request.headers.update(headers)
        return list(headers)

    def tree_login(self, url: str) -> dict[str, Any]:
        """Returns how to log in to a file server, under the names of Scrapy's meta keys."""
        seed = self._seed
        login: dict[str, Any] = {"ftp_passive": seed.ftp_passive, "ftp_encoding": seed.ftp_encoding}
        if seed.owns(url):
            login["ftp_tls"] = seed.ftp_tls
            for name in ("ftp_user", "ftp_password", "ssh_key"):
                login[name] = getattr(seed, name) and revealed(getattr(seed, name))
        return {name: value for name, value in login.items() if value is not None}

    async def ensure_login(self, log_in: Callable[[], Awaitable[str | None]]) -> None:
        """Raises unless the visit has the cookies of a form login, if its seed has one.

        If nobody has logged in yet, it calls `log_in`, which returns the cause of any failure.
        """
        if not self._has_form_login:
            return
        key = self._shared.login_key(self._seed)
        client = self._client
        shared = self._shared
        if not (since := self._sessions.logged_in_at.get(key)):
            if not (known := await client.read_or_take_turn(key, self._slot)):
                try:
                    if cause := await log_in():
                        client.tell(shared.publish(key, cause, _FORM_REFUSAL_SECONDS))
                    else:
                        client.tell(shared.begin_session(self._seed))
                finally:
                    client.tell(shared.end_turn(key))
                raise Postponed("the login has used this turn")
            if not known[0].isdigit():
                raise FetchError(Fault.LOGIN_REFUSED, known[0].decode())
            since = self._sessions.logged_in_at[key] = int(known[0]) / 1000
        if self._slot.lease.claimed_at <= since:
            raise Postponed("its cookies are from before the login")

    def is_turned_away(self, response: Response) -> bool:
        """Whether the site answers with a request to log in."""
        seed = self._seed
        return self._has_form_login and seed.owns(response.url) and _asks_for_login(response, seed)

    def check_login(self, response: Response) -> None:
        """Raises if `response` shows that the site has ended the login. A new one follows."""
        if self.is_turned_away(response):
            seed = self._seed
            self._sessions.logged_in_at.forget(self._shared.login_key(seed))
            self._client.tell(self._shared.end_session(seed, self._slot.lease.claimed_at))
            raise FetchError(Fault.LOGGED_OUT, status=response.status)

    async def browser_storage(self) -> Any:
        """Returns what a login in the browser has left there."""
        if not self._has_form_login:
            return None
        kept = await self._client.ask(command("GET", self._shared.storage_key(self._seed)))
        return json.loads(kept or "null")

    def keep_browser_storage(self, storage: Any) -> None:
        self._client.tell(command("SET", self._shared.storage_key(self._seed), json.dumps(storage)))

    @property
    def _has_form_login(self) -> bool:
        return bool(self._seed.login_url) and self._seed.owns(self._slot.lease.entry.url)


def is_login_url(url: str, seed: Seed) -> bool:
    """Whether it is the login page, perhaps with a parameter that says where to go next."""
    login, here = (f"{address}&".replace("?", "&") for address in (seed.login_url, url))
    return here == login or (here.startswith(login) and bool(_RETURN.search(here, len(login))))


def _asks_for_login(response: Response, seed: Seed) -> bool:
    if is_login_url(response.url, seed):
        return False
    if target := redirect_target(response):
        location = header(response, b"Location")
        return is_login_url(urls.with_route(target, location) if seed.renders else target, seed)
    if response.status == 401:
        return True
    is_page = "html" in (header(response, b"Content-Type").lower() or "html")
    if not is_page or b"password" not in response.body[:_FORM_BYTES].lower():
        return False
    page = Page(response.url, response.body[:_FORM_BYTES])
    return forms.login_form(page, seed.login_form, seed.login_fields) is not None
