"""Objects that the Scrapy components of one process share."""

from functools import cached_property

from scrapy import Request
from scrapy.crawler import Crawler

from crawler.bridge.archive import Archive
from crawler.bridge.internals import ScrapyEngine
from crawler.config import Config
from crawler.frontier.crawl import Frontier
from crawler.frontier.queues import Lease
from crawler.store.records import Store
from crawler.store.spool import Spool
from crawler.worker.jobs import SeedsAndJobs
from crawler.worker.recorder import Recorder
from crawler.worker.seeds import Seeds
from crawler.worker.worker import Worker


class Components:
    """Scrapy builds each component from the crawler alone. So its `from_crawler` picks what it
    needs from here and passes that on, and keeps no hold on the rest. Building does no I/O.
    """

    def __init__(self, crawler: Crawler) -> None:
        spider = crawler.spider or crawler.spidercls  # `scrapy shell` has no spider yet.
        self.config = Config.load(crawler.settings, spider.name)
        frontier = Frontier(self.config, getattr(spider, "redis_key", None))
        self.worker = Worker(frontier, ScrapyEngine(crawler))
        self._has_own_values = bool(getattr(spider, "process_value", None))
        self.downloading: dict[Request, Lease] = {}  # The leases of a project's own requests.

    @cached_property
    def seeds(self) -> Seeds:
        worker = self.worker
        return SeedsAndJobs(
            worker.client, self.recorder, worker.look_at_store, self._has_own_values
        )

    @cached_property
    def recorder(self) -> Recorder:
        worker = self.worker
        store = Store(self.config, shares_connection=True)
        return Recorder(store, worker.outages, lambda: worker.leases.is_fetching, worker.client)

    @cached_property
    def archive(self) -> Archive:
        return Archive(self.config, self.worker.outages)

    @cached_property
    def spool(self) -> Spool:
        return Spool(self.config.crawl_dir / "spool")


def components_of(crawler: Crawler) -> Components:
    if "crawler_components" not in vars(crawler):
        vars(crawler)["crawler_components"] = Components(crawler)
    components: Components = vars(crawler)["crawler_components"]
    return components
