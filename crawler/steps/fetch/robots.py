"""robots.txt, fetched once for all workers."""

import asyncio
import time
from typing import NamedTuple

from crawler import urls
from crawler.bridge.faults import retry_after
from crawler.errors import Fault, FetchError, Postponed
from crawler.frontier.shared import SharedState
from crawler.http.transfer import Download
from crawler.net.sinks import Limit, Sink
from crawler.policy import robots
from crawler.policy.robots import Robots
from crawler.steps.fetch.send import Sender
from crawler.steps.visit import Visit
from crawler.utils.recent import Recent
from crawler.worker.exchange.frontier_client import FrontierClient

_ASK_AGAIN_SECONDS = 0.05


class _CachedRules(NamedTuple):
    rules: Robots
    until: float  # On this machine's clock.
    since: float  # They were fetched after this time on Redis's clock.


class RobotsCheck:
    """Lets a URL through only if its origin's rules allow it, and only at their Crawl-delay."""

    def __init__(self, client: FrontierClient, sender: Sender) -> None:
        self._client = client
        self._sender = sender
        self._config = client.frontier.config
        self._shared = SharedState(client.frontier)
        self._known: Recent[str, _CachedRules] = Recent(5000)
        client.add_cache(self._known.clear)

    async def check(self, visit: Visit, url: str) -> Robots | None:
        """Returns the rules, unless the seed does not obey any."""
        if not visit.seed.obeys_robots:
            return None
        origin = urls.origin(url + "/")
        slot = visit.slot
        rules = await self._rules(visit, origin)
        if (delay := min(rules.delay, self._config.max_crawl_delay)) > slot.pace.delay:
            slot.pace = slot.pace._replace(delay=delay)
        if slot.delay and slot.is_used:
            raise Postponed("robots.txt has used this turn")
        if slot.pace.delay and slot.lease.host_pace.slots > 1:
            slot.note_request()  # So that the frontier takes up the new pace.
            raise Postponed("the host was claimed before its delay was known")
        if not rules.allows(url.partition("#")[0]):
            raise FetchError(Fault.ROBOTS)
        return rules

    async def allows_subrequest(self, visit: Visit, url: str) -> bool:
        """Whether robots.txt allows a request that cannot be postponed, since a page waits
        for it.
        """
        while visit.seed.obeys_robots:
            try:
                return (await self._rules(visit, urls.origin(url))).allows(url)
            except Postponed:
                await asyncio.sleep(_ASK_AGAIN_SECONDS)
        return True

    async def _rules(self, visit: Visit, origin: str) -> Robots:
        check = visit.entry.check
        known = self._known.get(origin)
        since = check.since if check else 0  # A later pass asks for them again.
        if not known or known.until < time.monotonic() or known.since < since:
            known = self._known[origin] = await self._learn(visit, origin, since)
        return known.rules

    async def _learn(self, visit: Visit, origin: str, since: float) -> _CachedRules:
        key = self._shared.robots_key(visit.lease.host, origin)
        expires_after = since and since + robots.LIFETIME_SECONDS
        if known := await self._client.read_or_take_turn(key, visit.slot, expires_after):
            body, seconds = known
        else:
            try:
                body = await self._fetch(visit, origin)
                seconds = robots.LIFETIME_SECONDS
                self._client.tell(self._shared.publish(key, body, robots.LIFETIME_SECONDS))
            finally:
                self._client.tell(self._shared.end_turn(key))
        rules = Robots(origin, body, self._config.robots_agent)
        return _CachedRules(rules, time.monotonic() + seconds, since)

    async def _fetch(self, visit: Visit, origin: str) -> bytes:
        url = f"{origin}/robots.txt"
        its_start = Download(Sink(Limit(robots.MAX_BYTES)), tolerated=[Fault.TOO_LARGE])
        meta = {"dont_merge_cookies": urls.host(url) != visit.session.cookies.host}
        response = await self._sender.follow(visit, url, robots.MAX_REDIRECTS, its_start, meta)
        if response.status >= 500 or response.status == 429:
            wait = retry_after(response)
            raise FetchError(Fault.ROBOTS_DOWN, response.status, retry_after=wait)
        body = response.body if response.status < 300 else b""
        # Half a rule would mean something else.
        return (
            body
            if len(body) <= robots.MAX_BYTES
            else body[: body.rfind(b"\n", 0, robots.MAX_BYTES) + 1]
        )
