"""Notices when a firewall or a maintenance page has begun to answer for a site.

A wall is known by its signs, or by what it does: several URLs get one short text, or are refused.
Those may also be the site's own answers, so two more requests decide. It is a wall if the same URL
gets another answer a moment later, or if a URL that has worked now gets that one too.

The host then pauses, and goes on more slowly (frontier/lua/settle.lua). The crawler never
disguises itself, and solves no challenge.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from scrapy import Request
from scrapy.http import HtmlResponse, Response

from crawler import urls
from crawler.bridge.components import Components
from crawler.entries import HookRequest
from crawler.errors import Fault, FetchError
from crawler.frontier.shared import SharedState
from crawler.http.transfer import Download
from crawler.net.sinks import Limit, Sink
from crawler.policy import walls
from crawler.steps.fetch.send import OWN_HANDLING
from crawler.steps.visit import Visit
from crawler.store.retracting import retract
from crawler.utils.notices import REFUSAL
from crawler.utils.recent import Recent

Send = Callable[[Request, Download], Awaitable[Response]]
_FEWEST_URLS = 3
_BREATH_SECONDS = 1
_COMMIT_SECONDS = 0.5  # In this time, the answers that are under way have been stored.
_OTHER_WORKERS_SECONDS = 10  # They may have met the wall so much earlier.
_PROBE_LIMIT = Limit(200_000)
_ANSWERS_KEPT = 20
_SAFE_METHODS = ("GET", "HEAD", "PROPFIND")


@dataclass
class _Suspicion:
    """The URLs that have got one answer."""

    since: float
    urls: int = 0
    next_check: float = _FEWEST_URLS


@dataclass
class _Site:
    """What one pass of a seed has got from one host."""

    # The latest URL that has worked, and the latest before it that got another answer.
    witnesses: list[tuple[str, str | None]] = field(default_factory=list)
    suspicions: dict[str, _Suspicion] = field(default_factory=dict)
    checking: asyncio.Lock = field(default_factory=asyncio.Lock)
    wall: str = ""  # The answer that has last turned out to be a wall's.
    wall_found_at: float = 0


class Walls:
    """Watches the answers of web servers."""

    def __init__(self, components: Components) -> None:
        self._client = components.worker.client
        self._recorder = components.recorder
        self._sites: Recent[tuple[str, str, float | None], _Site] = Recent(2000)

    async def wait_for_verdict(self, visit: Visit) -> None:
        """Waits while the host is being checked, since further requests would keep a wall up."""
        if (site := self._sites.get(_site_key(visit))) and site.checking.locked():
            async with site.checking:
                pass

    async def check(self, visit: Visit, request: Request, response: Response, send: Send) -> None:
        """Raises if a wall has sent this response."""
        is_page = isinstance(response, HtmlResponse)
        is_bare = is_page and walls.has_few_links(response.body)
        if walls.has_a_challenges_header(response.headers) or (
            is_bare and walls.is_a_challenge(response.body)
        ):
            raise self._blocked(
                visit, "a firewall asks for a challenge to be solved", response, "sign"
            )
        if request.method not in _SAFE_METHODS or isinstance(visit.entry.purpose, HookRequest):
            return
        if not (site := self._sites.get(key := _site_key(visit))):
            site = self._sites[key] = _Site()
        answer = answer_of(response) if is_bare or response.status == 403 else None
        if answer and answer != REFUSAL:
            visit.slot.short_text = answer
        if answer and await self._is_a_wall(visit, site, request, answer, send):
            what = "refuses its pages" if answer == REFUSAL else "gives one text for its pages"
            raise self._blocked(visit, f"the site suddenly {what}", response, site.wall)
        is_good = response.status == 304 or (response.status == 200 and is_page)
        if is_good and urls.host(request.url) == visit.lease.host:
            others = [each for each in site.witnesses if each[1] != answer]
            site.witnesses = [(request.url, answer), *others[:1]]

    def _blocked(self, visit: Visit, cause: str, response: Response, wall: str) -> FetchError:
        self._client.tell(*SharedState(self._client.frontier).note_wall(visit.lease.host))
        error = FetchError(Fault.BLOCKED, f"{cause} (HTTP {response.status})")
        visit.slot.wall = wall
        visit.slot.note_error(error)
        return error

    async def _is_a_wall(
        self, visit: Visit, site: _Site, request: Request, answer: str, send: Send
    ) -> bool:
        loop = asyncio.get_running_loop()
        asked_at = loop.time()
        known, _, its_witness = (visit.lease.wall or site.wall).partition(" ")
        if known == answer != REFUSAL:  # No page of the site's own has this text.
            site.wall = visit.lease.wall or site.wall
            return True
        suspicion = site.suspicions.pop(answer, None) or _Suspicion(visit.lease.claimed_at)
        site.suspicions[answer] = suspicion
        if len(site.suspicions) > _ANSWERS_KEPT:
            del site.suspicions[next(iter(site.suspicions))]
        suspicion.urls += 1
        others = (url for url, its_answer in site.witnesses if its_answer != answer)
        witness = next(others, its_witness if visit.seed.options.owns(its_witness or "-") else "")
        if not witness or not (known == answer or suspicion.urls >= suspicion.next_check):
            return False
        async with site.checking:
            if site.wall_found_at >= asked_at:
                return site.wall.startswith(answer)
            if known != answer and suspicion.urls < suspicion.next_check:
                return False  # It has just been checked.
            if not await _is_unlike_the_site(visit, request, witness, answer, send):
                # A text that is the site's own stays so. A refusal may be a wall's next time.
                suspicion.next_check = 2 * suspicion.urls if answer == REFUSAL else float("inf")
                suspicion.since = visit.lease.claimed_at
                return False
            site.wall = f"{answer} {witness}"
            site.suspicions.pop(answer, None)
            await self._fetch_again(visit, answer, suspicion.since)
            site.wall_found_at = loop.time()
            return True

    async def _fetch_again(self, visit: Visit, answer: str, since: float) -> None:
        """Queues the URLs that have got this answer before it was known for a wall's."""
        await asyncio.sleep(_COMMIT_SECONDS)
        own = visit.entry.seed_id, urls.hostname(visit.entry.url), answer
        entries = await self._recorder.call(
            lambda store: retract(store, *own, since - _OTHER_WORKERS_SECONDS)
        )
        for entry in entries:
            entry.check = visit.entry.check
            entry.is_retry = entry.known is None
            admission = visit.seed.admission(entry, entry.depth, "revive")
            self._client.admit(admission._replace(key=None))


async def _is_unlike_the_site(
    visit: Visit, request: Request, witness: str, answer: str, send: Send
) -> bool:
    async def answer_to(asked: Request) -> str | None:
        return answer_of(await send(asked, Download(Sink(_PROBE_LIMIT), None, [Fault.TOO_LARGE])))

    await asyncio.sleep(max(visit.slot.delay, _BREATH_SECONDS))
    if await answer_to(request.copy()) != answer:
        return True
    await visit.slot.wait_for_delay()
    return await answer_to(Request(witness, meta=OWN_HANDLING)) == answer


def answer_of(response: Response) -> str | None:
    """Returns what a wall's answers would have in common with this one, if it can be a wall's."""
    if response.status == 403:
        return REFUSAL
    is_page = isinstance(response, HtmlResponse) and response.body and response.status < 300
    is_bare = is_page and walls.has_few_links(response.body)
    return walls.short_text(response.body) if is_bare else None


def _site_key(visit: Visit) -> tuple[str, str, float | None]:
    check = visit.entry.check
    return visit.lease.host, visit.entry.seed_id, check.since if check else None
