"""The settings and Scrapy components that `sites` runs with, in this project or in another."""

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from crawler import settings as defaults
from crawler.addon import change_base, use_frontier
from crawler.schemes import SCHEMES

_STOCK = "scrapy.downloadermiddlewares"
_TABLES: dict[str, dict[str, int | str | None]] = {
    "DOWNLOAD_HANDLERS": {
        **{
            name: "crawler.handlers.tree.TreeHandler"
            for name, s in SCHEMES.items()
            if s.tree_client
        },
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
