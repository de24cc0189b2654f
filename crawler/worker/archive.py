"""Writes fetches to a worker's WARC files, off the event loop."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from crawler.config import Config
from crawler.store.warc import Capture, Warc, close_abandoned
from crawler.worker.outages import Outages


class Archive:
    """`write` returns only once the records are in the file."""

    def __init__(self, config: Config, outages: Outages) -> None:
        self._folder = config.crawl_dir / "warc"
        self._warc = Warc(self._folder, config.warc_max_bytes)
        self._in_thread = partial(outages.outlast, ThreadPoolExecutor(1, "warc"))

    async def open(self) -> None:
        await self._in_thread(partial(close_abandoned, self._folder))

    async def close(self) -> None:
        await self._in_thread(self._warc.close)
        await self._in_thread(partial(close_abandoned, self._folder))

    async def write(self, capture: Capture) -> list[str]:
        """Returns what a later revisit must refer to."""
        return await self._in_thread(partial(self._warc.write, capture))
