"""Gives a request what its seed says: budget, pace, credentials and meta."""

from scrapy import Request
from scrapy.crawler import Crawler
from w3lib.http import basic_auth_header

from crawler import urls
from crawler.errors import FetchError, Postponed
from crawler.frontier.parking import Parking
from crawler.frontier.seeds import SeedRegistry
from crawler.middlewares.base import VisitMiddleware
from crawler.recent import Recent
from crawler.seeds import Seed, SeedError, reveal
from crawler.spiders.plan import Plan
from crawler.worker.visit import Visit


class SeedMiddleware(VisitMiddleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._plans: Recent[str, Plan] = Recent(2000)
        self.worker.caches.append(self._plans.clear)

    async def process_request(self, request: Request) -> None:
        visit = self.worker.visit_of(request)
        if not visit or not visit.lease.entry.seed:
            return
        if not visit.plan:
            seed_id = visit.lease.entry.seed
            visit.plan = self._plans.get(seed_id) or await self._load(seed_id)
            visit.pace = visit.plan.pace(request.url)
            await self._spend_budget(visit, visit.plan)
        seed = visit.plan.seed
        request.meta.update(seed.meta)
        try:
            if urls.is_ftp(request.url):
                _sign_ftp(request, seed)
            elif seed.headers or seed.http_user:
                _sign_http(request, seed)
        except SeedError as error:
            raise FetchError(str(error)) from None

    async def _load(self, seed_id: str) -> Plan:
        reply = await self.worker.pump.ask(SeedRegistry(self.worker.crawl).lookup(seed_id))
        if not (seed := SeedRegistry.read(reply)):
            raise FetchError("its seed is no longer in Redis")
        plan = self._plans[seed_id] = Plan(seed, self.worker.config)
        return plan

    async def _spend_budget(self, visit: Visit, plan: Plan) -> None:
        entry = visit.lease.entry
        if plan.seed.max_pages and "known" not in entry.extra:
            spend = Parking(self.worker.crawl).spend(entry.seed, entry.key)
            if not await self.worker.pump.ask(spend):
                visit.outcome = "overspend"
                raise Postponed("max_pages is used up")


def _sign_http(request: Request, seed: Seed) -> None:
    if seed.owns(request.url):
        request.headers.update({name: reveal(value) for name, value in seed.headers.items()})
        if seed.http_user:
            user, password = reveal(seed.http_user), reveal(seed.http_pass or "")
            request.headers["Authorization"] = basic_auth_header(user, password, "utf-8")


def _sign_ftp(request: Request, seed: Seed) -> None:
    options = {"ftp_passive": seed.ftp_passive, "ftp_encoding": seed.ftp_encoding}
    if seed.owns(request.url):
        options["ftp_tls"] = seed.ftp_tls
        options["ftp_user"] = seed.ftp_user and reveal(seed.ftp_user)
        options["ftp_password"] = seed.ftp_password and reveal(seed.ftp_password)
    request.meta["ftp_fetch"]["max_size"] = seed.max_size  # A listing gives none for a link.
    if not seed.download:
        request.meta["ftp_fetch"]["sink"] = None
    request.meta.update({name: value for name, value in options.items() if value is not None})
