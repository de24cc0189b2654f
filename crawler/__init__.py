"""A distributed web and FTP crawler on Scrapy and Redis. docs/library.md describes `Crawl`."""

from typing import TYPE_CHECKING, Any

from crawler.errors import CrawlerError

if TYPE_CHECKING:
    from crawler.crawl import Crawl

__version__ = "0.4.0"
__all__ = ["Crawl", "CrawlerError"]


def __getattr__(name: str) -> Any:
    # On first use, so that `import crawler` and `crawler --help` stay quick.
    if name == "Crawl":
        from crawler.crawl import Crawl

        return Crawl
    raise AttributeError(f"module 'crawler' has no attribute {name!r}")
