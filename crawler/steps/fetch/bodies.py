"""How large an HTTP body may be, and whether it is held in memory or goes to the spool."""

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from crawler.entries import Sitemap
from crawler.extract import sitemaps
from crawler.extract.page.html import MAX_PAGE_BYTES
from crawler.http.transfer import Download
from crawler.net.sinks import FileSink, Limit
from crawler.steps.visit import Visit
from crawler.store.spool import Spool

DEFAULT_LIMIT = Limit(8_000_000_000, "max_size", is_default=True)
_LARGEST_PART = 64 * 1024 * 1024
_PROJECT_COMPONENTS = (
    "DOWNLOADER_MIDDLEWARES",
    "SPIDER_MIDDLEWARES",
    "ITEM_PIPELINES",
    "EXTENSIONS",
)


class Bodies:
    """A seed's `max_size` limits its files. A DOWNLOAD_MAXSIZE that a user has set limits all."""

    def __init__(self, settings: BaseSettings, spool: Spool, has_hook: bool) -> None:
        self._spool = spool
        self._setting = settings.getint("DOWNLOAD_MAXSIZE")
        priority = settings.getpriority("DOWNLOAD_MAXSIZE") or 0
        self._is_set = priority > SETTINGS_PRIORITIES["addon"]
        # A project's own code may read `response.body`, and gets it as it would from Scrapy.
        has_own_code = has_hook or any(map(settings.getdict, _PROJECT_COMPONENTS))
        has_own_code |= settings.getbool("HTTPCACHE_ENABLED")
        self._in_memory = max((self._setting or 1 << 30) * has_own_code, MAX_PAGE_BYTES)

    def download_for(self, visit: Visit) -> tuple[Download, FileSink]:
        seed = visit.seed.options
        own = None if seed.max_size is None else max(int(seed.max_size), 1)
        if own and isinstance(visit.entry.purpose, Sitemap):
            own = max(own, sitemaps.MAX_BYTES)
        given = seed.meta.get("download_maxsize", self._setting if self._is_set else None)
        path = self._spool.new_path()
        sink = FileSink(path, _limit(own, given), self._in_memory, visit.slot.reserve)
        page_limit = _limit(max(own, MAX_PAGE_BYTES), given) if own else None
        return Download(sink, page_limit, delay=visit.slot.delay), sink

    def file_sink(self, visit: Visit) -> FileSink:
        """Returns the sink for a tree's file, which has no default limit and is not read back."""
        most = visit.seed.options.max_size
        return FileSink(self._spool.new_path(), Limit(most or 0, "max_size"))

    def limit_in_memory(self, visit: Visit) -> Limit:
        """Returns the limit on what a rendered page loads. A small max_size does not count."""
        most = self._setting or _LARGEST_PART
        own = visit.seed.options.max_size
        return _limit(max(own, MAX_PAGE_BYTES) if own else None, most)

    def discard(self, sink: FileSink | None) -> None:
        if sink and sink.has_file:
            self._spool.discard(sink.path)


def _limit(max_size: int | None, download_maxsize: int | str | None) -> Limit:
    setting = None if download_maxsize is None else Limit(int(download_maxsize), "DOWNLOAD_MAXSIZE")
    if max_size and not (setting and 0 < setting.size < max_size):
        return Limit(max_size, "max_size")
    return setting or DEFAULT_LIMIT
