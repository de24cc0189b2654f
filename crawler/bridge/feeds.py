"""A warning for `-O FILE` on a crawl that does not start from nothing."""

from pathlib import Path

from scrapy.settings import BaseSettings


def overwritten_files(settings: BaseSettings) -> list[str]:
    """The local feeds that hold something now, and that Scrapy will empty."""
    feeds = settings.getdict("FEEDS").items()
    paths = (Path(str(uri).removeprefix("file://")) for uri, feed in feeds if feed.get("overwrite"))
    return [str(path) for path in paths if path.is_file() and path.stat().st_size]
