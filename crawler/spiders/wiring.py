"""Which components `sites` runs with, in this project or in another."""

from functools import partial
from typing import TYPE_CHECKING

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from crawler import settings as defaults
from crawler.addon import change_base, use_frontier
from crawler.bridge.components import components_of
from crawler.bridge.downloader import ScrapyDownloader
from crawler.bridge.requests import RequestQueue
from crawler.bridge.scraping import Scraping
from crawler.browser.pool import BrowserPool
from crawler.schemes import SCHEMES
from crawler.steps.fetch.bodies import Bodies
from crawler.steps.fetch.hook_requests import HookRequests
from crawler.steps.fetch.login import Login
from crawler.steps.fetch.rendering import Renderer
from crawler.steps.fetch.robots import RobotsCheck
from crawler.steps.fetch.send import Downloader
from crawler.steps.fetch.subrequests import Subrequests
from crawler.steps.fetch.trees import Trees
from crawler.steps.fetch.web import Web
from crawler.steps.fetch.wire import Wire
from crawler.steps.read.links import Follower
from crawler.steps.read.pages import PageReader
from crawler.steps.relinking import Relinker
from crawler.steps.sites import SiteSteps
from crawler.steps.store.output import Output
from crawler.store.records import Store

if TYPE_CHECKING:
    from crawler.spiders.sites import SitesSpider

_STOCK = "scrapy.downloadermiddlewares"
_TABLES: dict[str, dict[str, int | str | None]] = {
    "DOWNLOAD_HANDLERS": {
        **{name: "crawler.handlers.tree.TreeHandler" for name, s in SCHEMES.items() if s.is_tree},
        **dict.fromkeys(("http", "https"), "crawler.handlers.http.HTTPHandler"),
        # No page may lead the crawler to its own disk.
        **dict.fromkeys(("file", "data", "s3")),
    },
    # The steps do these jobs under each URL's seed, and once for all workers.
    "DOWNLOADER_MIDDLEWARES": {
        f"{_STOCK}.offsite.OffsiteMiddleware": None,
        f"{_STOCK}.robotstxt.RobotsTxtMiddleware": None,
        f"{_STOCK}.httpauth.HttpAuthMiddleware": None,
        f"{_STOCK}.redirect.MetaRefreshMiddleware": None,
        f"{_STOCK}.redirect.RedirectMiddleware": None,
        f"{_STOCK}.retry.RetryMiddleware": None,
        f"{_STOCK}.cookies.CookiesMiddleware": None,
        f"{_STOCK}.stats.DownloaderStats": None,
    },
    # Links go to the frontier directly, so there are no requests for these to work on.
    "SPIDER_MIDDLEWARES": {
        "scrapy.spidermiddlewares.referer.RefererMiddleware": None,
        "scrapy.spidermiddlewares.urllength.UrlLengthMiddleware": None,
        "scrapy.spidermiddlewares.depth.DepthMiddleware": None,
        "scrapy.spidermiddlewares.metacopy.MetaCopyDetectionMiddleware": None,
    },
    "ITEM_PIPELINES": {
        "crawler.pipelines.warc.WarcPipeline": 10,
        "crawler.pipelines.files.FilePipeline": 20,
        "crawler.pipelines.store.StorePipeline": 900,
    },
}
# Scrapy imports these even when they are off, which takes a fifth of a worker's start.
_CONSOLES = {
    "REMOTE_CONTROL_ENABLED": "scrapy.extensions.remote_control.RemoteControl",
    "TELNETCONSOLE_ENABLED": "scrapy.extensions.telnet.TelnetConsole",
}


def wire_settings(settings: BaseSettings) -> None:
    settings.setdict(defaults.SITES, "addon")
    settings.set("REQUEST_FINGERPRINTER_CLASS", "crawler.dupefilters.Fingerprinter", "addon")
    # The environment is above a project's settings, and below a spider's and the command line.
    environment = defaults.from_environment(defaults.OWN | defaults.SITES)
    settings.setdict(environment, SETTINGS_PRIORITIES["project"] + 1)
    for name, table in _TABLES.items():
        change_base(settings, name, table)
    unused = [path for switch, path in _CONSOLES.items() if not settings.getbool(switch)]
    change_base(settings, "EXTENSIONS", dict.fromkeys(unused))
    use_frontier(settings)


def wire_steps(spider: "SitesSpider", queue: RequestQueue) -> SiteSteps:
    crawler, components = spider.crawler, components_of(spider.crawler)
    client, outages, config = components.worker.client, components.worker.outages, components.config
    on_full_disk = partial(outages.watch, components.spool.probe)
    scrapy = ScrapyDownloader(crawler)
    wire = Wire(scrapy, crawler.settings, client, components.worker.leases.network)
    downloader = Downloader(scrapy, wire, on_full_disk)
    bodies, scraping = (
        Bodies(crawler.settings, components.spool, spider.has_own_hook),
        Scraping(crawler),
    )
    robots, pool = RobotsCheck(client, downloader), BrowserPool(config, components.spool.new_path)
    subrequests = Subrequests(client, downloader, robots, bodies, components.archive)
    renderer = Renderer(config, pool, subrequests, components.archive)
    pages = PageReader(config.robots_agent, spider.process_value)
    web = Web(downloader, robots, Login(client, downloader, renderer), bodies, pages, renderer)
    follower, has_own_values = Follower(client, spider.filter_link), bool(spider.process_value)
    return SiteSteps(
        client,
        components.seeds,
        follower,
        Output(
            spider.parse_record,
            scraping,
            queue,
            components.recorder,
            components.spool,
            outages,
            components.archive,
        ),
        web=web,
        trees=Trees(downloader, components.spool, config.retry_times, web),
        hook_requests=HookRequests(spider, queue, scraping, downloader, web),
        relinker=Relinker(follower, components.seeds, Store(config), outages, has_own_values),
        renderer=renderer,
    )
