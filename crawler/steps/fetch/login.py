"""Form login: once for all workers, and again when the site has ended the session."""

import re
from functools import partial

from scrapy.http import Response

from crawler import urls
from crawler.bridge.faults import describe_status
from crawler.browser.jobs import LoginForm
from crawler.browser.rendering import LoginFailed
from crawler.errors import Fault, FetchError, Postponed
from crawler.extract.page import forms
from crawler.extract.page.html import Page
from crawler.frontier.commands import command
from crawler.frontier.shared import SharedState
from crawler.seeds.options import SeedError, reveal
from crawler.seeds.seed import Seed
from crawler.steps.fetch.once import read_or_take_turn
from crawler.steps.fetch.rendering import Renderer
from crawler.steps.fetch.send import Downloader, redirect_target
from crawler.steps.visit import Visit
from crawler.utils.recent import Recent
from crawler.worker.exchange.frontier_client import FrontierClient

_REDIRECTS = 10
_SCRIPT = re.compile(r"<script|\son(?:submit|click)=", re.I)
_RETURN = re.compile(r"=(/|%2f|http)|next|return|redirect|back|login|expired|timeout", re.I)
# A refused password is not tried again for this long, unless the seed changes or `retry` runs.
_REFUSAL_SECONDS = 3600


class Login:
    """With `login_url`, no URL is fetched without a session, or stored as the login form."""

    def __init__(self, client: FrontierClient, downloader: Downloader, renderer: Renderer) -> None:
        self._client, self._downloader, self._renderer = client, downloader, renderer
        self._shared = SharedState(client.frontier)
        self._logged_in_at: Recent[str, float] = Recent(2000)
        client.add_cache(self._logged_in_at.clear)

    async def ensure_session(self, visit: Visit) -> None:
        if seed := _seed_with_login(visit):
            since = self._logged_in_at.get(seed.id) or await self._learn(visit, seed)
            if visit.lease.claimed_at <= since:
                raise Postponed("its cookies are from before the login")

    async def storage(self, visit: Visit) -> str | None:
        """What a login in the browser has left there, as JSON."""
        if not (seed := _seed_with_login(visit)):
            return None
        kept: bytes | None = await self._client.ask(
            command("GET", self._shared.storage_key(seed.id))
        )
        return kept.decode() if kept else None

    def check_session(self, visit: Visit, response: Response) -> None:
        if (seed := _seed_with_login(visit)) and _turns_away(response, seed):
            self._logged_in_at.forget(seed.id)
            self._client.tell(self._shared.end_session(seed.id, visit.lease.claimed_at))
            raise FetchError(Fault.LOGGED_OUT, status=response.status)

    async def _learn(self, visit: Visit, seed: Seed) -> float:
        """When the seed logged in. If nobody has yet, this visit does it, and is postponed."""
        key = self._shared.login_key(seed.id)
        if known := await read_or_take_turn(self._client, visit.slot, key):
            if not known.value.isdigit():
                raise FetchError(Fault.LOGIN_REFUSED, known.value.decode())
            since = self._logged_in_at[seed.id] = int(known.value) / 1000
            return since
        try:
            await self._log_in(visit, seed)
            self._client.tell(self._shared.begin_session(seed.id))
        except (forms.FormError, LoginFailed, SeedError) as error:
            self._client.tell(self._shared.publish(key, f"login failed: {error}", _REFUSAL_SECONDS))
        finally:
            self._client.tell(self._shared.end_turn(key))
        raise Postponed("the login has used this turn")

    async def _log_in(self, visit: Visit, seed: Seed) -> None:
        download = partial(self._downloader.download_aside, visit, redirects=_REDIRECTS)
        login_url = str(seed.login_url)
        page = _page(response := await download(login_url.partition("#")[0]))
        values = {name: reveal(value) for name, value in seed.login_fields.items()}
        if seed.renders and _SCRIPT.search(page.source):
            url = urls.with_route(page.url, login_url)
            storage = await self._renderer.log_in(
                visit, response, url, LoginForm(values, seed.login_form)
            )
            self._client.tell(command("SET", self._shared.storage_key(seed.id), storage))
            return
        form = forms.login_form(page, seed.login_form, seed.login_fields)
        if form is None:
            if _is_login_url(page.url, seed):
                raise forms.FormError(f"{page.url} has no form with {', '.join(seed.login_fields)}")
            return  # Sent elsewhere: the cookies are good as they are.
        url, method, body = forms.submit(page, form, values)
        if not seed.owns(url) and not urls.same_origin(url, login_url):
            raise forms.FormError(f"the form would send the password to {urls.origin(url)}")
        headers = {"Content-Type": forms.FORM_TYPE, "Referer": page.url}
        answer = await download(url, method=method, body=body, headers=headers)
        if forms.login_form(_page(answer), seed.login_form, seed.login_fields) is not None:
            raise forms.FormError("the site shows its login form again; check login_fields")


def _seed_with_login(visit: Visit) -> Seed | None:
    seed = visit.seed.options
    return seed if seed.login_url and seed.owns(visit.entry.url) else None


def _page(response: Response) -> Page:
    if response.status >= 500 or response.status == 429:
        raise FetchError(Fault.LOGIN_PAGE_DOWN, describe_status(response.status))
    if response.status >= 400:
        raise forms.FormError(f"HTTP {describe_status(response.status)}")
    content_type = (response.headers.get(b"Content-Type") or b"").decode("latin-1")
    return Page(response.url, response.body, content_type)


def _is_login_url(url: str, seed: Seed) -> bool:
    """The login page, perhaps with a parameter that says where to go next."""
    login, here = (f"{address}&".replace("?", "&") for address in (seed.login_url, url))
    return here == login or (here.startswith(login) and bool(_RETURN.search(here, len(login))))


def _turns_away(response: Response, seed: Seed) -> bool:
    if _is_login_url(response.url, seed):
        return False
    if target := redirect_target(response):
        location = (response.headers.get(b"Location") or b"").decode("latin-1")
        return _is_login_url(urls.with_route(target, location) if seed.renders else target, seed)
    if response.status == 401:
        return True
    if b"password" not in response.body[:1_000_000].lower():
        return False
    page = Page(response.url, response.body[:1_000_000])
    return forms.login_form(page, seed.login_form, seed.login_fields) is not None
