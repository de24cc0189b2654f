"""robots.txt, fetched once for all workers."""

import time

from scrapy import Request
from scrapy.crawler import Crawler

from crawler import urls
from crawler.errors import FetchError, HostBusy, Postponed
from crawler.middlewares.base import VisitMiddleware
from crawler.policy import robots
from crawler.policy.robots import Robots
from crawler.recent import Recent
from crawler.worker.visit import Visit


class RobotsMiddleware(VisitMiddleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._known: Recent[str, tuple[Robots, float]] = Recent(5000)
        self.worker.caches.append(self._known.clear)

    async def process_request(self, request: Request) -> None:
        visit, config = self.worker.running.get(request), self.worker.config
        if not visit or urls.is_ftp(request.url):
            return
        if not (visit.plan.obeys_robots if visit.plan else config.robotstxt_obey):
            return
        origin = urls.origin(request.url + "/")
        known = self._known.get(origin)
        if not known or known[1] < time.monotonic():
            known = self._known[origin] = await self._learn(visit, origin)
        rules = visit.robots = known[0]
        delay = max(visit.pace.delay, min(rules.delay, config.max_crawl_delay))
        visit.pace = visit.pace._replace(delay=delay)
        if delay and (visit.health != "untouched" or visit.lease.host_pace.slots > 1):
            # robots.txt has used this turn, or the host was claimed before its delay was known.
            visit.health = "well"
            raise Postponed("the delay applies")
        if not rules.allows(request.url):
            raise FetchError("robots.txt disallows it")

    async def _learn(self, visit: Visit, origin: str) -> tuple[Robots, float]:
        key = self.shared.robots_key(visit.lease.host, origin)
        if not (known := await self.learn_once(visit, key)):
            try:
                known = await self._fetch(visit, origin), robots.LIFETIME_SECONDS
                self.worker.pump.tell(self.shared.publish(key, known[0], robots.LIFETIME_SECONDS))
            finally:
                self.worker.pump.tell(self.shared.end_turn(key))
        rules = Robots(origin, known[0], self.worker.config.robots_agent)
        return rules, time.monotonic() + known[1]

    async def _fetch(self, visit: Visit, origin: str) -> bytes:
        response = await self.fetch_aside(visit, f"{origin}/robots.txt", robots.MAX_REDIRECTS)
        if response.status >= 500 or response.status == 429:
            visit.health, visit.cause = "ill", f"robots.txt answers {response.status}"
            raise HostBusy(visit.cause)
        return response.body[: robots.MAX_BYTES] if response.status < 300 else b""
