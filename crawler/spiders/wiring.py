"""Which components `sites` runs with, in this project or in another."""

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from crawler import settings as defaults
from crawler.addon import change_base, use_frontier

_STOCK = "scrapy.downloadermiddlewares"
_TABLES: dict[str, dict[str, int | str | None]] = {
    "DOWNLOAD_HANDLERS": {
        **dict.fromkeys(("http", "https"), "crawler.handlers.http.HTTPHandler"),
        # No page may lead the crawler to its own disk.
        **dict.fromkeys(("file", "data", "s3")),
    },
    "DOWNLOADER_MIDDLEWARES": {
        "crawler.middlewares.seed.SeedMiddleware": 50,
        "crawler.middlewares.robots.RobotsMiddleware": 100,
        "crawler.middlewares.cookies.CookiesMiddleware": 700,
        "crawler.middlewares.login.LoginMiddleware": 710,
        "crawler.middlewares.addresses.AddressMiddleware": 760,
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
        "scrapy.spidermiddlewares.start.StartSpiderMiddleware": None,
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


def wire(settings: BaseSettings) -> None:
    settings.setdict(defaults.SITES, "addon")
    settings.set("REQUEST_FINGERPRINTER_CLASS", "crawler.dupefilters.Fingerprinter", "addon")
    # The environment is above a project's settings, and below a spider's and the command line.
    environment = defaults.from_environment(defaults.OWN | defaults.SITES)
    settings.setdict(environment, SETTINGS_PRIORITIES["project"] + 1)
    use_frontier(settings)
    for name, table in _TABLES.items():
        change_base(settings, name, table)
