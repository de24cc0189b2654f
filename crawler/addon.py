"""`ADDONS = {"crawler.addon.Addon": 0}` puts any Scrapy project on the shared frontier."""

from scrapy.settings import BaseSettings

from crawler.errors import CrawlerError

_ASYNCIO_REACTOR = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"
_COMPONENTS = {
    "SCHEDULER": "crawler.scheduler.Scheduler",
    "DUPEFILTER_CLASS": "crawler.dupefilters.BloomDupeFilter",
    "DOWNLOADER": "crawler.worker.engine.Downloader",
}
# What a scrapy-redis project names in its settings only because it had to.
_SUPERSEDED = ("scrapy_redis.scheduler.Scheduler", "scrapy_redis.dupefilter.RFPDupeFilter")


class Addon:
    def update_settings(self, settings: BaseSettings) -> None:
        if settings["TWISTED_REACTOR"] != _ASYNCIO_REACTOR:
            raise CrawlerError(f"crawler needs TWISTED_REACTOR = {_ASYNCIO_REACTOR!r}, the default")
        for name, path in _COMPONENTS.items():
            overrule = settings[name] in _SUPERSEDED
            settings.set(name, path, settings.getpriority(name) or 0 if overrule else "addon")
        handlers = dict.fromkeys(("ftp", "ftps"), "crawler.handlers.ftp.FTPHandler")
        base = "DOWNLOAD_HANDLERS_BASE"
        settings.set(base, {**settings[base], **handlers}, "addon")
