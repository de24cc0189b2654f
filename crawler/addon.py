"""`ADDONS = {"crawler.addon.Addon": 0}` puts any Scrapy project on the shared frontier."""

from collections.abc import Mapping

from scrapy.settings import BaseSettings

from crawler.config import SIZE_SETTINGS, Config
from crawler.errors import CrawlerError

_ASYNCIO_REACTOR = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"
_COMPONENTS = {
    "SCHEDULER": "crawler.scheduler.Scheduler",
    "DUPEFILTER_CLASS": "crawler.dupefilters.BloomDupeFilter",
}
# What a scrapy-redis project names in its settings only because it had to.
_SUPERSEDED = ("scrapy_redis.scheduler.Scheduler", "scrapy_redis.dupefilter.RFPDupeFilter")
_STOCK_COOKIES = "scrapy.downloadermiddlewares.cookies.CookiesMiddleware"


class Addon:
    """Replaces only what a project has left at Scrapy's or scrapy-redis's own values."""

    def update_settings(self, settings: BaseSettings) -> None:
        use_frontier(settings)
        if settings["SCHEDULER"] != _COMPONENTS["SCHEDULER"]:
            return
        pacing = {"crawler.middlewares.start.StartPacingMiddleware": 10}
        change_base(settings, "SPIDER_MIDDLEWARES", pacing)
        # Unless the project has moved or replaced it.
        is_untouched = _STOCK_COOKIES not in settings["DOWNLOADER_MIDDLEWARES"]
        if is_untouched and (order := settings["DOWNLOADER_MIDDLEWARES_BASE"][_STOCK_COOKIES]):
            shared = "crawler.middlewares.cookies.SharedCookiesMiddleware"
            change_base(settings, "DOWNLOADER_MIDDLEWARES", {_STOCK_COOKIES: None, shared: order})


def use_frontier(settings: BaseSettings) -> None:
    if settings["TWISTED_REACTOR"] != _ASYNCIO_REACTOR:
        raise CrawlerError(f"crawler needs TWISTED_REACTOR = {_ASYNCIO_REACTOR!r}, the default")
    for name, path in _COMPONENTS.items():
        overrule = settings[name] in _SUPERSEDED
        settings.set(name, path, (settings.getpriority(name) or 0) if overrule else "addon")
    config = Config.load(settings)
    for name in SIZE_SETTINGS:
        settings.set(name, int(getattr(config, name.lower())), settings.getpriority(name) or 0)
    handlers = dict.fromkeys(("ftp", "ftps"), "crawler.handlers.ftp.FTPHandler")
    change_base(settings, "DOWNLOAD_HANDLERS", handlers)


def change_base(settings: BaseSettings, table: str, changes: Mapping[str, object]) -> None:
    """Change Scrapy's defaults, so that a project's own table still has the last word."""
    settings.set(f"{table}_BASE", {**settings[f"{table}_BASE"], **changes}, "addon")
